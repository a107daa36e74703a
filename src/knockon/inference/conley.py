"""Conley's variance: a sum over the pairs within a distance, none of which is stored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from knockon.arrays import Floats, Ints, group_sums
from knockon.data.places import EARTH_RADIUS, Vicinity
from knockon.inference.pairs import PairRule
from knockon.inference.variance import Spread, sum_of_squares
from knockon.parallel import map_chunks

_LEAF_SIZE = 16
_POINTS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Tree:
    """Points in halves, and halves of those. Node k has the children 2k + 1 and 2k + 2."""

    order: Ints
    space: Floats
    edges: Ints  # of the leaves, among the ordered points
    lows: Floats  # each node's bounding box
    highs: Floats

    @classmethod
    def of(cls, space: Floats) -> "Tree":
        from scipy.spatial import KDTree

        order, edges = KDTree(space, leafsize=_LEAF_SIZE // 2).indices, np.array([0, len(space)])
        while edges[1] > _LEAF_SIZE:
            edges = np.union1d(edges, (edges[:-1] + edges[1:]) // 2)
        space = space[order]
        lows, highs = (_by_node(each, space, edges) for each in (np.minimum, np.maximum))
        return cls(order, space, edges, lows, highs)


@dataclass(frozen=True, eq=False)
class ConleyRule(PairRule):
    vicinity: Vicinity
    clusters: Ints | None = None
    n_jobs: int | None = None

    def spread(self, influence: Floats, loading: Floats, squares: Floats | None = None) -> Spread:
        if self.vicinity.asked.adjust:
            return super().spread(influence, loading, squares)
        pairs = self.pair_sums(influence)
        variance = np.where(pairs > 0, pairs, sum_of_squares(influence))
        return Spread(variance, np.full(len(variance), np.inf))

    def pair_sums(self, values: Floats) -> Floats:
        return np.einsum("ic,ic->c", values, self._nearby(values))

    def pair_products(self, values: Floats) -> Floats:
        return values.T @ self._nearby(values)

    def _nearby(self, values: Floats) -> Floats:
        """For each unit i, the sum over j of kernel(i, j) v_j."""
        tree, asked, points = self._tree, self.vicinity.asked, self.vicinity.points
        ordered = np.array(values[tree.order], dtype=np.float64, order="C")
        sums, totals = np.zeros(ordered.shape), _by_node(np.add, ordered, tree.edges)
        codes = np.empty(0) if self.clusters is None else self.clusters[tree.order]
        nodes = tree.space, tree.edges, tree.lows, tree.highs
        taper = 1 / asked.distance if asked.kernel == "bartlett" else 0.0
        kernel = float(points.chord(asked.distance)), taper, points.geographic
        arguments = *nodes, ordered, totals, codes.astype(np.int64), *kernel, sums
        map_chunks(
            lambda start, stop: _sum_nearby(start, stop, *arguments),
            len(values),
            _POINTS_AT_ONCE,
            self.n_jobs,
            "Summing over pairs",
        )
        nearby = np.empty(sums.shape)
        nearby[tree.order] = sums
        if self.clusters is not None:
            nearby += group_sums(self.clusters, values)[self.clusters]
        return nearby

    @cached_property
    def _tree(self) -> Tree:
        return Tree.of(self.vicinity.points.in_space)


def _by_node(reduce: np.ufunc, values: Floats, edges: Ints) -> Floats:
    levels = [reduce.reduceat(values, edges[:-1])]
    while len(levels[0]) > 1:
        levels.insert(0, reduce(levels[0][::2], levels[0][1::2]))
    return np.concatenate(levels)


@njit(cache=True, nogil=True)
def _sum_nearby(
    start: int,
    stop: int,
    space: Floats,
    edges: Ints,
    lows: Floats,
    highs: Floats,
    values: Floats,
    totals: Floats,
    clusters: Ints,
    chord: float,
    taper: float,
    geographic: bool,
    sums: Floats,
) -> None:
    """Leaves out a unit's own cluster. A node that lies wholly within reach adds its total."""
    first_leaf, width, limit = len(edges) - 2, values.shape[1], chord * chord
    clustered, stack = len(clusters) > 0, np.empty(64, np.int64)
    for unit in range(start, stop):
        stack[0], waiting = 0, 1
        while waiting:
            waiting -= 1
            node, nearest, furthest = stack[waiting], 0.0, 0.0
            for axis in range(3):
                below = lows[node, axis] - space[unit, axis]
                above = space[unit, axis] - highs[node, axis]
                nearest += max(below, above, 0.0) ** 2
                furthest += min(below, above) ** 2
            if nearest > limit:
                continue
            if furthest <= limit and taper == 0 and not clustered:
                for c in range(width):
                    sums[unit, c] += totals[node, c]
            elif node < first_leaf:
                stack[waiting], stack[waiting + 1] = 2 * node + 1, 2 * node + 2
                waiting += 2
            else:
                for other in range(edges[node - first_leaf], edges[node - first_leaf + 1]):
                    squared = 0.0
                    for axis in range(3):
                        squared += (space[other, axis] - space[unit, axis]) ** 2
                    weight = 1.0 * (squared <= limit)
                    if clustered and clusters[other] == clusters[unit]:
                        continue
                    if taper and weight:
                        distance = np.sqrt(squared)
                        if geographic:
                            half_angle = np.arcsin(min(distance / (2 * EARTH_RADIUS), 1.0))
                            distance = 2 * EARTH_RADIUS * half_angle
                        weight -= taper * distance
                    for c in range(width):
                        sums[unit, c] += weight * values[other, c]
