"""A sample placed on its network: who can reach whom, and with what treatment."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.columns import indicator
from knockon.data.network import Network, rings_of
from knockon.data.sample import Sample
from knockon.data.ties import Cliques, Ties, compact, neighbour_counts, pattern, with_values
from knockon.errors import DataError, OptionError
from knockon.models.saturation import Saturations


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
    NOISE = 11
    FOCAL = 12


@dataclass(frozen=True, eq=False)
class Setting:
    sample: Sample  # sorted by id, so that nothing depends on the order of the rows
    network: Network
    ties: Ties  # undirected, with weights of mean 1
    rings: tuple[Ties, ...]  # the neighbours at each step or distance, likewise
    ring_scales: tuple[float, ...]  # the mean weight that each had
    sent: Floats  # the treatment that reaches other units
    sent_name: str
    seed: int
    n_jobs: int | None
    saturations: Saturations | None = None  # under a two-stage design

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
        if spillover_from == sample.outcome_name:
            raise OptionError("`spillover_from` is the outcome. To let it spread, use `contagion`.")
        sample = sample.sorted_by_id()
        network = sample.network(network, drop_unknown)
        if network.tie_count == 0:
            raise DataError("The network has no ties. Without any, use ko.aipw.")
        sample = sample.within(network)
        sent, sent_name = sample.treatment, spillover_from or sample.treatment_name
        if sent_name != sample.treatment_name:
            sent = indicator(sample.column(sent_name, "spillover_from"), "spillover_from")
            if sent.min() == sent.max():
                raise DataError(f"Column {sent_name!r} (spillover_from) never varies.")
        rings, scales = zip(*map(_unit_mean, rings_of(network, radius)), strict=True)
        ties = (
            _unit_mean(network.undirected())[0] if network.directed or network.places else rings[0]
        )
        return cls(sample, network, ties, rings, scales, sent, sent_name, seed, n_jobs)

    def __len__(self) -> int:
        return len(self.sample)

    @property
    def separate_spillover(self) -> bool:
        return self.sent_name != self.sample.treatment_name

    @property
    def groups(self) -> Cliques | None:
        return self.network.groups

    @property
    def steps(self) -> int:
        """How far along `ties` the outermost ring lies."""
        return 1 if self.network.places else len(self.rings)

    @cached_property
    def reach(self) -> Ties:
        """Ones for every unit within the radius."""
        if self.groups is not None or (self.network.places and not self.network.weighted):
            return self.network.adjacency
        return pattern(self.rings[0] if len(self.rings) == 1 else compact(sum(self.rings)))

    @cached_property
    def reach_size(self) -> Ints:
        return neighbour_counts(self.reach).astype(np.int64)

    @cached_property
    def degrees(self) -> tuple[Ints, Ints]:
        """The distinct sizes of reach, and which of them each unit has."""
        present = np.bincount(self.reach_size) > 0
        return np.flatnonzero(present), (present.cumsum() - 1)[self.reach_size]

    @cached_property
    def by_saturation(self) -> Saturations | None:
        """The two-stage design, if its groups are the neighbourhoods: it then needs no model."""
        run, groups = self.saturations, self.groups
        if run is None or groups is None or len(run.sizes) != len(groups.sizes):
            return None
        first = np.empty(len(run.sizes), dtype=np.int64)
        first[run.groups] = groups.codes
        return run if (first[run.groups] == groups.codes).all() else None

    @cached_property
    def treated_in_reach(self) -> Ints:
        return (self.reach @ self.sent).astype(np.int64)

    @cached_property
    def ring_sizes(self) -> Floats:
        """The total weight of each ring, with a column for each."""
        return np.column_stack([ring.sum(axis=1) for ring in self.rings])

    def generator(self, stream: Stream, *parts: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, *parts])


def _unit_mean(ties: Ties) -> tuple[Ties, float]:
    if isinstance(ties, Cliques) or ties.nnz == 0:
        return ties, 1.0
    if ties.data.min() == ties.data.max():
        return pattern(ties), float(ties.data[0])
    return with_values(ties, ties.data / ties.data.mean()), float(ties.data.mean())
