"""The default solver: several multilevel descents on the objective, crossed with one another.

A sweep is the Leiden scheme (move, split, contract, repeat), but moves are judged on
xi * S + cut^2 itself, so there is no resolution to search for.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.data.ties import compact
from knockon.experiment.planning import kernels
from knockon.parallel import map_chunks, stop_if_abandoned

# Small graphs have rugged objectives and cheap descents, so they get more of them.
DESCENT_BUDGET = 600_000
FEWEST_DESCENTS, MOST_DESCENTS = 2, 16
# Each descent opens at its own multiple of xi. Large ones keep early merges from overshooting.
OPENINGS = (3.0, 1.5, 6.0, 0.7, 2.0, 1.0, 4.0, 0.3)
# Below this many ties and nodes, threads spend longer waiting for the interpreter than working.
THREADED_SIZE = 30_000
# Above this many, a graph outgrows the cache unless the nodes of a cluster lie side by side.
REORDERED_SIZE = 1_500_000
VISIT_BLOCK = 4096
LAST_SWEEPS, LEAST_GAIN = 4, 1e-4


class Graph(NamedTuple):
    """Symmetric tie weights in CSR form, and each node's share of the units."""

    indptr: Ints
    indices: Ints
    weights: Floats
    sizes: Floats

    @classmethod
    def of(cls, influence: sparse.csr_array) -> "Graph":
        """The graph whose cut equals the sum of `influence` over pairs in different clusters."""
        ties = compact(influence + influence.T)
        n = ties.shape[0]
        return cls(ties.indptr, ties.indices, ties.data, np.full(n, 1 / n))

    @property
    def size(self) -> int:
        return len(self.indices) + len(self.sizes)

    def singletons(self) -> Ints:
        return np.arange(len(self.sizes), dtype=np.int32)

    def cut(self, labels: Ints) -> float:
        return kernels.cut_weight(self.indptr, self.indices, self.weights, labels)

    def objective(self, labels: Ints, xi: float) -> float:
        return float(xi * np.square(np.bincount(labels, self.sizes)).sum() + self.cut(labels) ** 2)

    def contracted(self, pieces: Ints, count: int) -> "Graph":
        return Graph(*kernels.contract(*self, pieces, count))


def minimise(graph: Graph, xi: float, seed: int, n_jobs: int | None = None) -> Ints:
    """The best clustering found, numbered from zero."""
    if graph.size < REORDERED_SIZE:
        return best_descent(graph, None, xi, seed, n_jobs)
    opened = sweep(graph, graph.singletons(), xi * OPENINGS[0], np.random.default_rng(seed))
    order = np.argsort(opened, kind="stable")
    places = graph.singletons()
    places[order] = graph.singletons()
    reordered = graph.contracted(places, len(places))
    return best_descent(reordered, opened[order], xi, seed, n_jobs)[places]


def best_descent(
    graph: Graph, opened: Ints | None, xi: float, seed: int, n_jobs: int | None
) -> Ints:
    """Cross several descents. Each makes its own opening sweep, unless given one to share."""
    descents = min(max(DESCENT_BUDGET // graph.size, FEWEST_DESCENTS), MOST_DESCENTS)

    def descend(number: int, _: int) -> Ints:
        rng = np.random.default_rng([seed, number])
        opening = OPENINGS[number % len(OPENINGS)]
        labels = sweep(graph, graph.singletons(), xi * opening, rng) if opened is None else opened
        for factor in (opening**0.5, 1, 1):
            labels = sweep(graph, labels, xi * factor, rng)
        return labels

    threads = n_jobs if graph.size >= THREADED_SIZE else 1
    best, *rivals = map_chunks(descend, descents, 1, threads, "Searching for clusters")
    rng = np.random.default_rng([seed, descents])
    for rival in rivals:
        best = cross(graph, best, rival, xi, rng)
    for _ in range(LAST_SWEEPS):
        before, best = best, sweep(graph, best, xi, rng)
        # On a small graph an idle sweep is cheap, and the next may yet find something.
        if opened is not None and (
            graph.objective(best, xi) > (1 - LEAST_GAIN) * graph.objective(before, xi)
        ):
            break
    return best


def sweep(graph: Graph, labels: Ints, xi: float, rng: np.random.Generator) -> Ints:
    """Improve `labels` by moving single nodes, then ever larger pieces. Never makes them worse."""
    cut, labels = graph.cut(labels), labels.copy()
    levels = []
    while True:
        stop_if_abandoned()
        order = visiting_order(len(labels), rng)
        cut = kernels.move_nodes(*graph, labels, order.copy(), float(xi), cut)
        stop_if_abandoned()
        pieces, labels = kernels.split_clusters(*graph, labels, order, float(xi), cut)
        if len(labels) == len(pieces):
            break
        graph = graph.contracted(pieces, len(labels))
        levels.append(pieces)
    for pieces in reversed(levels):
        labels = labels[pieces]
    return labels


def cross(graph: Graph, first: Ints, second: Ints, xi: float, rng: np.random.Generator) -> Ints:
    """Fuse the nodes that both clusterings keep together, and search again from each of them."""
    _, examples, pieces = np.unique(
        first.astype(np.int64) * len(first) + second, return_index=True, return_inverse=True
    )
    fused = graph.contracted(pieces.astype(np.int32), len(examples))
    children = [sweep(fused, parent[examples], xi, rng) for parent in (first, second)]
    return min(children, key=lambda labels: fused.objective(labels, xi))[pieces]


def visiting_order(n: int, rng: np.random.Generator) -> Ints:
    """A random order that stays within one block of nodes at a time, to spare the cache."""
    order = np.arange(n, dtype=np.int32)
    for start in range(0, n, VISIT_BLOCK):
        rng.shuffle(order[start : start + VISIT_BLOCK])
    return order
