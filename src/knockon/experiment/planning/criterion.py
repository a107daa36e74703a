"""Scoring clusterings by their error, and the search for the one with the least."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.experiment.planning.noise import Noise, StatedNoise
from knockon.experiment.planning.objective import Objective, size_term
from knockon.experiment.planning.shrinkage import expected_variances
from knockon.progress import track

MANY_UNITS = 50_000
LOWEST_XI = 1e-6
RANGE_POINTS = 7


@dataclass(frozen=True, eq=False)
class Candidate:
    """A clustering and its costs. `bias` and `spillover_variance` are for a spillover of one."""

    labels: Ints
    xi: float
    size_term: float
    cut_share: float
    bias: float
    variance: float
    spillover_variance: float = 0.0
    uncertainty: float = 0.0  # the variance of the logarithm of an estimated `variance`

    @property
    def count(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def individual(self) -> bool:
        return self.count == len(self.labels)

    def groups_as(self, other: "Candidate") -> bool:
        """Whether the clusters are the same, whatever their numbers."""
        if self.count != other.count:
            return False
        translation = np.empty(self.count, dtype=other.labels.dtype)
        translation[self.labels] = other.labels
        return np.array_equal(translation[self.labels], other.labels)


@dataclass(frozen=True, eq=False)
class Criterion:
    """Variance plus `bias_weight` times squared bias, at one spillover or the ends of a range.

    `xis` holds the xi of each spillover, or nothing if the error is not of the form xi * S + b^2.
    """

    objective: Objective
    noise: Noise
    spillovers: tuple[float, ...]
    xis: tuple[float, ...]
    bias_weight: float
    share: float
    min_clusters: int

    @property
    def spillover(self) -> float:
        """The one spillover, or the middle of the range."""
        return sum(self.spillovers) / len(self.spillovers)

    def score(self, labels: Ints, xi: float = np.nan) -> Candidate:
        size, cut = size_term(labels), self.objective.cut_share(labels)
        if size == 1 and not isinstance(self.noise, StatedNoise):
            return Candidate(labels, xi, size, cut, cut, np.inf)
        variance = self.noise.variance(labels) / (4 * self.share * (1 - self.share))
        bias = cut * self.objective.amplification(labels)
        if isinstance(self.noise, StatedNoise):
            return Candidate(labels, xi, size, cut, bias, variance)
        # With the number treated fixed, two clusters land in different arms more often than not.
        bias /= 1 - size
        added = self.objective.spillover_variance(labels)
        return Candidate(labels, xi, size, cut, bias, variance, added)

    def expect(
        self, labels: Ints, xi: float = np.nan, levels: Sequence[Candidate] = ()
    ) -> Candidate:
        """`score`, with the variance to expect in place of the one that earlier outcomes showed.

        A clustering that is not among `levels` may share more than ties, so it borrows from none.
        """
        candidate = self.score(labels, xi)
        if isinstance(self.noise, StatedNoise) or candidate.count == 1:
            return candidate
        same = next(filter(candidate.groups_as, levels), None)
        return replace(same, xi=xi) if same else shrunk([self.individuals(), candidate])[1]

    def individuals(self) -> Candidate:
        return self.score(self.objective.singletons(), self.objective.highest_xi())

    def flip(self, candidates: Sequence[Candidate]) -> float:
        """The spillover above which one of `candidates` beats individual randomisation."""
        alone = self.individuals()
        squares = [
            max(candidate.variance - alone.variance, 0) / saved
            for candidate in candidates
            if (saved := self._spillover_cost(alone) - self._spillover_cost(candidate)) > 0
        ]
        return float(np.sqrt(min(squares, default=np.inf)))

    def admits(self, candidate: Candidate) -> bool:
        return candidate.individual or candidate.size_term * self.min_clusters <= 1 + 1e-9

    def regrets(self, candidates: Sequence[Candidate]) -> Floats:
        """Each candidate's error over the best one's, at the spillover where that is largest.

        Errors are linear in the squared spillover, so the worst case is an end of the range.
        """
        costs = np.outer([self._spillover_cost(c) for c in candidates], np.square(self.spillovers))
        errors = costs + [[candidate.variance + 1e-300] for candidate in candidates]
        return (errors / errors.min(axis=0)).max(axis=1)

    def best(self, candidates: Sequence[Candidate]) -> Candidate:
        return candidates[int(self.regrets(candidates).argmin())]

    def _spillover_cost(self, candidate: Candidate) -> float:
        return self.bias_weight * candidate.bias**2 + candidate.spillover_variance


def solutions(criterion: Criterion, seed: int, n_jobs: int | None) -> list[Candidate]:
    """The best clustering at the criterion's xi, or at each point of a grid over its range."""
    ends = np.clip(criterion.xis, LOWEST_XI, None)
    ends[np.isinf(ends)] = criterion.objective.highest_xi()
    grid = np.geomspace(ends[0], ends[1], RANGE_POINTS) if len(ends) == 2 else ends
    solve = criterion.objective.solve
    return [criterion.score(solve(xi, seed, n_jobs), float(xi)) for xi in grid]


def coarsen(criterion: Criterion, seed: int) -> list[Candidate]:
    """Clusterings from individuals up to a few large clusters, each grown from the one before."""
    rng = np.random.default_rng(seed)
    found = [criterion.individuals()]
    top = found[0].xi
    ratio, sweeps = pace(criterion.objective.units)
    xis = top / ratio ** np.arange(1, np.log(top / LOWEST_XI) / np.log(ratio))
    for xi in track(xis, len(xis), "Trying cluster sizes"):
        last = found[-1]
        if last.cut_share == 0 or last.size_term * max(criterion.min_clusters, 3) > 1:
            break
        labels = criterion.objective.improve(last.labels, xi, sweeps, rng)
        if not np.array_equal(labels, last.labels):
            found.append(criterion.score(labels, float(xi)))
    found = [level for level in found if level.count > 1]
    if not isinstance(criterion.noise, StatedNoise):
        found = shrunk(found)
    return list(filter(criterion.admits, found))


def pace(units: int) -> tuple[float, int]:
    """The ratio of xi between coarsening levels, and the sweeps at each.

    Large networks vary smoothly with xi, so a dozen or so levels serve them whatever their size.
    """
    return (units**0.1, 1) if units > MANY_UNITS else (2.0, 2)


def shrunk(levels: Sequence[Candidate]) -> list[Candidate]:
    """The coarsening levels, from individuals up, with variances shrunk towards a curve."""
    shown = np.array([level.variance for level in levels])
    variances, uncertainties = expected_variances([level.labels for level in levels], shown)
    return [
        replace(level, variance=float(variance), uncertainty=float(uncertainty))
        for level, variance, uncertainty in zip(levels, variances, uncertainties, strict=True)
    ]
