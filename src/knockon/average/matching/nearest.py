"""Exact nearest neighbours with ties: a k-d tree for few columns, matrix products for many."""

from functools import partial

import numpy as np
from numba import njit
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.parallel import map_chunks

_LEAF = 64
_MOST_TREE_COLUMNS = 24
_BLOCK_CELLS = 1 << 22
_FAR = 1e100  # fills the spare places of a leaf


def nearest(
    queries: Floats, points: Floats, counts: Ints, wanted: int, tolerance: float, n_jobs: int | None
) -> sparse.csr_array:
    """A row for each query, with ones at the nearest points that hold `wanted` units in all.

    Point j holds `counts[j]` units. Any point within `tolerance` of the farthest of those, in
    squared distance, is tied with it and included.
    """
    wanted = min(wanted, int(counts.sum()))
    if points.shape[1] > _MOST_TREE_COLUMNS:
        order, chunk = np.arange(len(queries)), max(1, _BLOCK_CELLS // len(points))
        search = partial(_compare_all, points, (points**2).sum(axis=1), counts, wanted, tolerance)
    else:
        # Queries that lie together visit the same leaves, which then stay in cache.
        order, chunk = np.concatenate(_leaves(queries)), 2048
        search = partial(_search_tree, *_tree(points, counts), wanted, tolerance)

    def work(start: int, stop: int) -> tuple[Ints, Ints]:
        owners, found = search(np.ascontiguousarray(queries[order[start:stop]]))
        return order[start + owners], found

    parts = map_chunks(work, len(queries), chunk, n_jobs, "Matching")
    owners, found = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((np.ones(len(found)), (owners, found)), (len(queries), len(points)))


def _compare_all(
    points: Floats, lengths: Floats, counts: Ints, wanted: int, tolerance: float, queries: Floats
) -> tuple[Ints, Ints]:
    distances = (-2 * queries) @ points.T  # less the query's own length, which changes no order
    distances += lengths
    rows, reach = np.arange(len(queries)), np.zeros(len(queries))
    lacking, remaining = (
        np.full(len(queries), wanted),
        distances.copy() if wanted > 1 else distances,
    )
    while True:
        closest = remaining.argmin(axis=1)
        reach = np.where(lacking > 0, remaining[rows, closest], reach)
        lacking -= counts[closest]
        if (lacking <= 0).all():
            return np.divmod(np.flatnonzero(distances <= reach[:, None] + tolerance), len(points))
        remaining[rows, closest] = np.inf


def _leaves(points: Floats) -> list[Ints]:
    """Halve the points along their most spread column until each part fits a leaf."""
    parts = [np.arange(len(points))]
    while len(parts[-1]) > _LEAF:
        halves = []
        for part in parts:
            widest = points[part[:: 1 + len(part) // 256]].var(axis=0).argmax()
            ranked = part[np.argpartition(points[part, widest], len(part) // 2)]
            halves += [ranked[: len(part) // 2], ranked[len(part) // 2 :]]
        parts = halves
    return parts


def _tree(points: Floats, counts: Ints) -> tuple[Floats, Floats, Floats, Ints, Ints]:
    """Boxes in heap order from node 1, then each leaf's coordinates, members and counts."""
    leaves = _leaves(points)
    low, high = np.empty((2, 2 * len(leaves), points.shape[1]))
    blocks = np.full((len(leaves), points.shape[1], _LEAF), _FAR)
    members = np.zeros((len(leaves), _LEAF), dtype=np.int64)
    for leaf, part in enumerate(leaves):
        inside = points[part]
        blocks[leaf, :, : len(part)], members[leaf, : len(part)] = inside.T, part
        low[len(leaves) + leaf], high[len(leaves) + leaf] = inside.min(axis=0), inside.max(axis=0)
    width = len(leaves)
    while width := width // 2:
        left, right = slice(2 * width, 4 * width, 2), slice(2 * width + 1, 4 * width, 2)
        low[width : 2 * width] = np.minimum(low[left], low[right])
        high[width : 2 * width] = np.maximum(high[left], high[right])
    return low, high, blocks, members, counts.astype(np.int64)


@njit(cache=True, nogil=True, fastmath=True)
def _search_tree(
    low: Floats,
    high: Floats,
    blocks: Floats,
    members: Ints,
    counts: Ints,
    wanted: int,
    tolerance: float,
    queries: Floats,
) -> tuple[Ints, Ints]:
    leaves, columns = blocks.shape[:2]
    owners, found = [0][:0], [0][:0]
    best, distances = np.empty(wanted), np.empty(_LEAF)
    seen, seen_distances = np.empty(members.size, np.int64), np.empty(members.size)
    stack, gaps = np.empty(64, np.int64), np.empty(64)
    for owner in range(len(queries)):
        best[:] = _FAR
        reach, met, depth = _FAR, 0, 1
        stack[0], gaps[0] = 1, 0.0
        while depth:
            depth -= 1
            node = stack[depth]
            if gaps[depth] > reach:
                continue
            if node < leaves:
                left, right = 0.0, 0.0
                for j in range(columns):
                    x = queries[owner, j]
                    left += (x - min(max(x, low[2 * node, j]), high[2 * node, j])) ** 2
                    right += (x - min(max(x, low[2 * node + 1, j]), high[2 * node + 1, j])) ** 2
                stack[depth], gaps[depth] = 2 * node + (left <= right), max(left, right)
                stack[depth + 1], gaps[depth + 1] = 2 * node + (left > right), min(left, right)
                depth += 2
                continue
            leaf = node - leaves
            for place in range(_LEAF):
                distances[place] = 0.0
            for j in range(columns):
                x = queries[owner, j]
                for place in range(_LEAF):
                    distances[place] += (blocks[leaf, j, place] - x) ** 2
            within = 0
            for place in range(_LEAF):
                within += distances[place] <= reach
            for place in range(_LEAF if within else 0):
                if distances[place] <= reach:
                    seen[met], seen_distances[met] = members[leaf, place], distances[place]
                    for _ in range(min(counts[seen[met]], wanted)):
                        _keep_smallest(best, distances[place])
                    reach, met = best[wanted - 1] + tolerance, met + 1
        for at in range(met):
            if seen_distances[at] <= reach:
                owners.append(owner)
                found.append(seen[at])
    return np.array(owners), np.array(found)


@njit(cache=True, nogil=True)
def _keep_smallest(ordered: Floats, value: float) -> None:
    for at in range(len(ordered)):
        if value < ordered[at]:
            ordered[at], value = value, ordered[at]
