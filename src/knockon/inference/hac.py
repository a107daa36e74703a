"""The network HAC variance of Kojevnikov, Marmer and Song (2021)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.errors import OptionError, require_choice, require_count
from knockon.inference.rings import map_ring_sums
from knockon.inference.variance import Independent, group_sums, variance_rule

KERNELS = ("uniform", "bartlett", "parzen", "psd")
MAX_BANDWIDTH = 200
_PATH_SOURCES = 64


@dataclass(frozen=True)
class NetworkHAC:
    """A variance that lets units within `bandwidth` steps of each other be dependent.

    `bandwidth` is a number of steps, or "leung" for the rule of Leung (2022). By default it is
    twice the radius of spillover. The "psd" kernel weights a pair by the overlap of the balls of
    half the bandwidth around them, and so is never negative.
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
class NetworkRule:
    adjacency: sparse.csr_array
    kernel: str
    bandwidth: int
    clusters: Ints | None = None
    n_jobs: int | None = None

    @property
    def dof(self) -> float:
        return variance_rule(self.clusters).dof

    def variance(self, influence: Floats) -> Floats:
        """The sum over pairs, which can be negative, held to that of independent units or more."""
        pairs = self.pair_sums(influence.reshape(len(influence), -1)).reshape(influence.shape[1:])
        return np.maximum(pairs, Independent().variance(influence))

    def pair_sums(self, values: Floats) -> Floats:
        """For each column, the sum over all i and j of kernel(i, j) v_i v_j."""
        if self.kernel == "psd":
            return self._ball_overlaps(values)
        return kernel_weights(self.kernel, self.bandwidth) @ self.by_distance(values)

    def by_distance(self, values: Floats) -> Floats:
        """Sums of v_i v_j over the pairs at each distance. A cluster's pairs are at distance 0."""
        products = np.zeros((self.bandwidth + 1, values.shape[1]))
        if self.bandwidth > 0:
            products += sum(
                map_ring_sums(
                    lambda units, sums: np.einsum("sc,sdc->dc", values[units], sums),
                    self.adjacency,
                    values,
                    self.bandwidth,
                    groups=self.clusters,
                    n_jobs=self.n_jobs,
                )
            )
        totals = values if self.clusters is None else group_sums(self.clusters, values)
        products[0] = Independent().variance(totals)
        return products

    def _ball_overlaps(self, values: Floats) -> Floats:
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
        return Independent().variance(ball_sums(values / np.sqrt(sizes)))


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
