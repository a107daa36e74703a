"""The network HAC variance of Kojevnikov, Marmer and Song (2021)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse

from knockon.arguments import checked_class
from knockon.arrays import Floats, Ints, group_sums
from knockon.errors import OptionError, require_choice, require_count
from knockon.inference.pairs import PairRule
from knockon.inference.rings import map_ring_sums
from knockon.inference.variance import sum_of_squares

KERNELS = ("uniform", "bartlett", "parzen", "psd")
MAX_BANDWIDTH = 200
_PATH_SOURCES = 64


@checked_class
@dataclass(frozen=True)
class NetworkHAC:
    """A variance that lets units within `bandwidth` steps of each other be dependent.

    `bandwidth` is a number of steps, or "leung" for the rule of Leung (2022). By default it is
    twice the radius of spillover. The "psd" kernel weights a pair by the overlap of the balls of
    half the bandwidth around them, and so is never negative.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles, variance=ko.NetworkHAC("parzen", 4))
    """

    kernel: Literal["uniform", "bartlett", "parzen", "psd"] = "uniform"
    bandwidth: int | Literal["leung"] | None = None

    def __post_init__(self) -> None:
        require_choice("kernel", self.kernel, KERNELS)
        if self.bandwidth not in (None, "leung"):
            require_count("bandwidth", self.bandwidth, least=0, most=MAX_BANDWIDTH)

    def on(
        self,
        adjacency: sparse.csr_array,
        clusters: Ints | None = None,
        *,
        radius: int = 1,
        n_jobs: int | None = None,
    ) -> "NetworkRule":
        """The variance rule on an undirected graph. Pairs within a cluster count in full."""
        if self.kernel == "psd" and clusters is not None:
            raise OptionError("The psd kernel cannot be joined with `cluster`. Use another kernel.")
        if self.bandwidth == "leung":
            bandwidth = leung_bandwidth(adjacency, radius)
        else:
            bandwidth = 2 * radius if self.bandwidth is None else self.bandwidth
        return NetworkRule(adjacency, self.kernel, bandwidth, clusters, n_jobs)


@dataclass(frozen=True, eq=False)
class NetworkRule(PairRule):
    adjacency: sparse.csr_array
    kernel: str
    bandwidth: int
    clusters: Ints | None = None
    n_jobs: int | None = None

    def pair_sums(self, values: Floats) -> Floats:
        if self.kernel == "psd":
            return sum_of_squares(self._ball_sums(values))
        return kernel_weights(self.kernel, self.bandwidth) @ self.by_distance(values)

    def pair_products(self, values: Floats) -> Floats:
        if self.kernel == "psd":
            totals = self._ball_sums(values)
            return totals.T @ totals
        totals = values if self.clusters is None else group_sums(self.clusters, values)
        weights = kernel_weights(self.kernel, self.bandwidth)[1:]
        return totals.T @ totals + self._over_rings(
            lambda units, sums: values[units].T @ (weights @ sums[:, 1:]), values
        )

    def by_distance(self, values: Floats) -> Floats:
        """Sums of v_i v_j over the pairs at each distance. A cluster's pairs are at distance 0."""
        products = np.zeros((self.bandwidth + 1, values.shape[1]))
        products += self._over_rings(
            lambda units, sums: np.einsum("sc,sdc->dc", values[units], sums), values
        )
        totals = values if self.clusters is None else group_sums(self.clusters, values)
        products[0] = sum_of_squares(totals)
        return products

    def _over_rings(self, reduce: Callable[[Ints, Floats], Floats], values: Floats) -> Any:
        if self.bandwidth == 0:
            return 0.0
        options: dict[str, Any] = {"groups": self.clusters, "n_jobs": self.n_jobs}
        return sum(map_ring_sums(reduce, self.adjacency, values, self.bandwidth, **options))

    def _ball_sums(self, values: Floats) -> Floats:
        def ball_sums(columns: Floats) -> Floats:
            totals = np.empty(columns.shape)
            for units, sums in map_ring_sums(
                lambda units, sums: (units, sums.sum(axis=1)),
                self.adjacency,
                columns,
                (self.bandwidth + 1) // 2,
                n_jobs=self.n_jobs,
            ):
                totals[units] = sums
            return totals

        sizes = ball_sums(np.ones((len(values), 1)))
        return ball_sums(values / np.sqrt(sizes))


def kernel_weights(kernel: str, bandwidth: int) -> Floats:
    """Weights for distances 0 to `bandwidth`. Tapered kernels reach zero one step later."""
    x = np.arange(bandwidth + 1) / (bandwidth + 1)
    if kernel == "bartlett":
        return 1 - x
    if kernel == "parzen":
        return np.where(x <= 0.5, 1 - 6 * x**2 + 6 * x**3, 2 * (1 - x) ** 3)
    return np.ones_like(x)


def leung_bandwidth(adjacency: sparse.csr_array, radius: int) -> int:
    """Half the mean path length in a small world, or else its cube root; 2 x radius at least.

    The path length is that of the largest component, from evenly spaced sources.
    """
    from scipy.sparse.csgraph import connected_components, dijkstra

    size = adjacency.shape[0]
    component = connected_components(adjacency, directed=False)[1]
    giant = np.flatnonzero(component == np.bincount(component).argmax())
    sources = giant[:: -(-len(giant) // _PATH_SOURCES)]
    totals = [dijkstra(adjacency, indices=s, unweighted=True)[giant].sum() for s in sources]
    length = np.mean(totals) / max(len(giant) - 1, 1)
    small_world = length * np.log(max(adjacency.nnz / size, 1)) < 2 * np.log(size)
    return round(max(length / 2 if small_world else length ** (1 / 3), 2 * radius))
