"""What a clustering costs in bias and variance."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.experiment.planning.multilevel import Graph, minimise, sweep
from knockon.experiment.walks import walks_across

MOST_TILTS, TILT_BUDGET = 40, 20_000
FAINTEST_FEEDBACK = 0.01
MOST_PROBES, PROBE_BUDGET = 16, 200_000


def size_term(labels: Ints) -> float:
    """S: the chance that two units drawn with replacement share a cluster."""
    return float(np.square(np.bincount(labels) / len(labels)).sum())


def renumbered(labels: Ints) -> Ints:
    """The same clusters, numbered from zero without gaps."""
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


class Objective:
    """xi * S + b^2, where b^2 is averaged over one or more networks on the same units.

    `weights` sum to one, and `susceptibility` has mean one. `feedback` is the share of spillover
    that each step passes on to the next. It is no part of b, which counts the first step alone.
    """

    def __init__(
        self,
        shares: Sequence[sparse.csr_array],
        weights: Floats,
        susceptibility: Floats,
        feedback: float,
    ) -> None:
        self.shares, self.weights, self.susceptibility = shares, weights, susceptibility
        self.feedback, self.units = feedback, len(susceptibility)
        self.graphs = [Graph.of(influence) for influence in self.influences()]

    def influences(self) -> list[sparse.csr_array]:
        """For each network, the matrix whose sum over pairs in different clusters is b."""
        scale = sparse.diags_array(self.susceptibility / self.units)
        return [scale @ shares for shares in self.shares]

    @cached_property
    def mean_shares(self) -> sparse.csr_array:
        if len(self.shares) == 1:
            return self.shares[0]
        return sparse.csr_array(sum(w * s for w, s in zip(self.weights, self.shares, strict=True)))

    def singletons(self) -> Ints:
        return self.graphs[0].singletons()

    def closest_pair(self) -> Ints:
        """Individuals, but for the two with the strongest tie: the first cluster worth making."""
        labels = self.singletons()
        graph = self.tangent(labels)
        if len(graph.weights):
            tie = graph.weights.argmax()
            labels[graph.indices[tie]] = np.searchsorted(graph.indptr, tie, side="right") - 1
        return renumbered(labels)

    def highest_xi(self) -> float:
        """A value of xi at which no tie is worth keeping inside a cluster."""
        strongest = max(graph.weights.max(initial=0) for graph in self.graphs)
        return max(float(strongest) * self.units**2, 1.0)

    def cut_share(self, labels: Ints) -> float:
        """b, or its root mean square over the networks."""
        return float(np.sqrt(self.weights @ np.square(self._cuts(labels))))

    def value(self, labels: Ints, xi: float) -> float:
        return xi * size_term(labels) + self.cut_share(labels) ** 2

    def leak(self, treatment: Floats) -> Floats:
        """What contact with the other arm adds to each outcome, for a spillover of one."""
        further = int(np.log(FAINTEST_FEEDBACK) / np.log(self.feedback)) if self.feedback else 0
        strengths = self.feedback ** np.arange(further + 1.0)
        walks = walks_across(self.mean_shares, treatment, further + 1)
        across = sum(s * walk for s, walk in zip(strengths, walks, strict=True)) / strengths.sum()
        return across * self.susceptibility * (1 - 2 * treatment)

    def amplification(self, labels: Ints) -> float:
        """How many times larger feedback makes the bias, judged from a few random assignments."""
        if not self.feedback:
            return 1.0
        rng, with_feedback, direct = np.random.default_rng(0), 0.0, 0.0
        for _ in range(min(1 + PROBE_BUDGET // self.units, MOST_PROBES)):
            treatment = (rng.permutation(labels.max() + 1) % 2)[labels]
            with_feedback += np.abs(self.leak(treatment)).sum()
            direct += next(walks_across(self.mean_shares, treatment, 1)) @ self.susceptibility
        return with_feedback / direct if direct else 1.0

    def spillover_variance(self, labels: Ints) -> float:
        """The variance that a spillover of size one adds when clusters are treated by fair coin.

        Some comes from which cut ties end up joining the two arms, and some from clusters that
        take more spillover than others.
        """
        total = 0.0
        for weight, graph, shares in zip(self.weights, self.graphs, self.shares, strict=True):
            between = graph.contracted(labels, int(labels.max()) + 1).weights
            taken = self.susceptibility * (np.diff(shares.indptr) > 0)
            uneven = np.bincount(labels, taken - taken.mean()) / self.units
            total += weight * (between @ between / 2 + uneven @ uneven)
        return float(total)

    def solve(self, xi: float, seed: int, n_jobs: int | None) -> Ints:
        """The best clustering found at `xi`."""
        best = minimise(self.tangent(self.singletons()), xi, seed, n_jobs)
        if len(self.graphs) == 1:
            return best
        # A tangent only approximates several networks, so try some on either side of it too.
        rng = np.random.default_rng(seed)
        value = partial(self.value, xi=xi)
        best = min(best, minimise(self.tangent(best), xi, seed, n_jobs), key=value)
        for _ in range(min(2 + TILT_BUDGET // self.units, MOST_TILTS)):
            tilted = self.tangent(best, rng.lognormal(0, 0.3, len(self.graphs)))
            rival = sweep(tilted, self.singletons(), xi, rng)
            best = min(best, rival, sweep(tilted, best, xi, rng), key=value)
        return min(best, self.improve(best, xi, 2, rng), key=value)

    def improve(self, labels: Ints, xi: float, sweeps: int, rng: np.random.Generator) -> Ints:
        """A quick solution at `xi`, from a clustering that suits a value nearby."""
        graph = self.tangent(labels)
        for _ in range(sweeps):
            labels = sweep(graph, labels, xi, rng)
        return labels

    def tangent(self, labels: Ints, tilt: Floats | float = 1.0) -> Graph:
        """One graph whose cut matches `cut_share` to first order around `labels`."""
        if len(self.graphs) == 1:
            return self.graphs[0]
        # The floor keeps a network in view when none of its ties is cut at present.
        cuts = np.maximum(self._cuts(labels), 1e-3)
        slopes = tilt * self.weights * cuts / np.sqrt(self.weights @ cuts**2)
        return Graph.of(sum(s * m for s, m in zip(slopes, self.influences(), strict=True)))

    def _cuts(self, labels: Ints) -> Floats:
        return np.array([graph.cut(labels) for graph in self.graphs])
