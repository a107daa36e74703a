"""A sample placed on its network: who can reach whom, and with what treatment."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.data.columns import indicator
from knockon.data.network import Network, compact, pattern, with_values
from knockon.data.sample import Sample
from knockon.errors import DataError, LimitError, OptionError, require_count

MAX_RADIUS = 5
MAX_REACH = 200_000_000  # pairs of a unit and another within its radius


class Stream(IntEnum):
    """Each use of random numbers has its own stream of the one seed."""

    SIGNATURES = 0
    DESIGN_DRAWS = 1
    FOLDS = 2
    POLICY_DRAWS = 3
    OBSERVED_CHAINS = 4
    POLICY_CHAINS = 5
    BURN_IN = 6
    COVARIATE_DRAWS = 7
    OVERLAP_PLOT = 8
    CODING_SET = 9
    REDRAWS = 10


@dataclass(frozen=True, eq=False)
class Setting:
    sample: Sample  # sorted by id, so that nothing depends on the order of the rows
    network: Network
    ties: sparse.csr_array  # undirected, with weights of mean 1
    rings: tuple[sparse.csr_array, ...]  # neighbours by tie weight, then those 2 steps away, ...
    sent: Floats  # the treatment that reaches other units
    sent_name: str
    seed: int
    n_jobs: int | None

    @classmethod
    def build(
        cls,
        sample: Sample,
        network: Any,
        *,
        radius: int = 1,
        spillover_from: str | None = None,
        drop_unknown: bool = False,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> "Setting":
        require_count("radius", radius, most=MAX_RADIUS)
        if spillover_from == sample.outcome_name:
            raise OptionError("`spillover_from` is the outcome. To let it spread, use `contagion`.")
        sample = sample.sorted_by_id()
        network = sample.network(network, drop_unknown)
        if network.tie_count == 0:
            raise DataError("The network has no ties. Without any, use ko.aipw.")
        sent, sent_name = sample.treatment, spillover_from or sample.treatment_name
        if sent_name != sample.treatment_name:
            sent = indicator(sample.column(sent_name, "spillover_from"), "spillover_from")
            if sent.min() == sent.max():
                raise DataError(f"Column {sent_name!r} (spillover_from) never varies.")
        neighbours = _unit_mean(network.adjacency)
        ties = _unit_mean(network.undirected()) if network.directed else neighbours
        return cls(sample, network, ties, _rings(neighbours, radius), sent, sent_name, seed, n_jobs)

    def __len__(self) -> int:
        return len(self.sample)

    @property
    def separate_spillover(self) -> bool:
        return self.sent_name != self.sample.treatment_name

    @cached_property
    def reach(self) -> sparse.csr_array:
        """Ones for every unit within the radius."""
        return pattern(self.rings[0] if len(self.rings) == 1 else compact(sum(self.rings)))

    @cached_property
    def reach_size(self) -> Ints:
        return np.diff(self.reach.indptr).astype(np.int64)

    @cached_property
    def treated_in_reach(self) -> Ints:
        return (self.reach @ self.sent).astype(np.int64)

    @cached_property
    def ring_sizes(self) -> Floats:
        """The total weight of each ring, with a column for each."""
        return np.column_stack([ring.sum(axis=1) for ring in self.rings])

    def generator(self, stream: Stream, *parts: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, *parts])


def _unit_mean(matrix: sparse.csr_array) -> sparse.csr_array:
    if matrix.data.min() == matrix.data.max():
        return pattern(matrix)
    return with_values(matrix, matrix.data / matrix.data.mean())


def _rings(neighbours: sparse.csr_array, radius: int) -> tuple[sparse.csr_array, ...]:
    rings = [neighbours]
    for distance in range(2, radius + 1):
        size = neighbours.shape[0]
        walks = np.minimum(pattern(rings[-1]) @ np.diff(neighbours.indptr), size).sum()
        if walks > MAX_REACH:
            raise LimitError(
                f"Up to {walks:,.0f} pairs of units are {distance} steps apart, and the limit is "
                f"{MAX_REACH:,}. Use a smaller `radius`."
            )
        reached = rings[-1].astype(bool) @ neighbours.astype(bool)
        nearer = (sum(rings) + sparse.eye_array(size, format="csr")).astype(bool)
        rings.append(compact(reached > nearer))
    return tuple(rings)
