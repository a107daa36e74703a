"""Sums over the units at each distance from a unit, by bounded breadth-first search."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numba import njit
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.data.ties import pattern
from knockon.parallel import map_chunks

R = TypeVar("R")

_HUB_DEGREE = 100


def map_ring_sums(
    reduce: Callable[[Ints, Floats], R],
    adjacency: sparse.csr_array,
    values: Floats,
    reach: int,
    *,
    sources: Ints | None = None,
    groups: Ints | None = None,
    n_jobs: int | None = None,
) -> list[R]:
    """Call `reduce(units, sums)` on batches of the sources, in no useful order.

    `sums[s, d, c]` adds column c of `values` over the units exactly d steps from `units[s]`,
    leaving out those in its own group if there are `groups`.
    """
    size = adjacency.shape[0]
    values = np.array(values, dtype=np.float64, order="C")
    sources = np.arange(size) if sources is None else sources.astype(np.int64)
    around = pattern(adjacency) @ values
    hubs = np.full(len(sources), -1)
    if reach == 2 and groups is None:
        hubs = _largest_hubs(adjacency)[sources]
        order = np.argsort(hubs, kind="stable")
        sources, hubs = sources[order], hubs[order]
    codes = np.empty(0, dtype=np.int64) if groups is None else np.array(groups, dtype=np.int64)

    def work(start: int, stop: int) -> R:
        units = sources[start:stop]
        sums = np.zeros((len(units), reach + 1, values.shape[1]))
        graph = adjacency.indptr, adjacency.indices
        _ring_sums(*graph, units, hubs[start:stop], values, around, codes, sums)
        return reduce(units, sums)

    chunk = min(max(1024, size // 128), np.iinfo(np.uint16).max)
    return map_chunks(work, len(sources), chunk, n_jobs, "Summing over pairs")


def _largest_hubs(adjacency: sparse.csr_array) -> Ints:
    """Each unit's neighbour of highest degree, or -1 if it has no hub for a neighbour."""
    degree = np.diff(adjacency.indptr)
    largest = np.full(len(degree), -1)
    hubs = np.flatnonzero(degree >= _HUB_DEGREE)
    for hub in hubs[np.argsort(degree[hubs], kind="stable")]:
        largest[adjacency.indices[adjacency.indptr[hub] : adjacency.indptr[hub + 1]]] = hub
    return largest


@njit(cache=True, nogil=True)
def _ring_sums(
    indptr: Ints,
    indices: Ints,
    sources: Ints,
    hubs: Ints,
    values: Floats,
    around: Floats,
    groups: Ints,
    sums: Floats,
) -> float:
    """Two shortcuts spare most reads of `values`, which miss the cache on a large graph.

    A unit whose neighbours are mostly new adds their ready-made total, less those already seen.
    And sources that share a hub share one marking of its neighbours, or a star would be quadratic.
    """
    if len(indices) == 0:
        indices = np.zeros(1, np.int32)
    size, reach, width = len(values), sums.shape[1] - 1, sums.shape[2]
    seen = np.zeros(size, np.uint16)  # narrow stamps keep these two in cache
    beside_hub = np.zeros(size, np.uint16)
    hub_stamp = 0
    queue = np.empty(size, np.int32)
    repeats = np.empty(size, np.int32)
    grouped, warmed = len(groups) > 0, 0.0
    for s in range(len(sources)):
        source, hub, stamp = sources[s], hubs[s], s + 1
        if hub >= 0 and (s == 0 or hub != hubs[s - 1]):
            hub_stamp = stamp
            for entry in range(indptr[hub], indptr[hub + 1]):
                beside_hub[indices[entry]] = hub_stamp
        seen[source] = stamp
        queue[0] = source
        if not grouped:
            for c in range(width):
                sums[s, 0, c] = values[source, c]
        head, tail = 0, 1
        for distance in range(1, reach + 1):
            ring_end = tail
            skip_hub = distance == 2 and hub >= 0
            # Reads that do not wait on each other bring the ring's rows into the cache together.
            for position in range(head, ring_end):
                unit = queue[position]
                last = max(indptr[unit + 1] - 1, 0)
                warmed += indices[min(indptr[unit], last)] + indices[last]
                warmed += around[unit, 0] + around[unit, width - 1]
            for position in range(head, ring_end):
                unit, first_new, repeated = queue[position], tail, 0
                whole = skip_hub and unit == hub
                if whole:
                    for earlier in range(ring_end):
                        if beside_hub[queue[earlier]] == hub_stamp:
                            repeats[repeated] = queue[earlier]
                            repeated += 1
                else:
                    for entry in range(indptr[unit], indptr[unit + 1]):
                        other = indices[entry]
                        if seen[other] == stamp or (skip_hub and beside_hub[other] == hub_stamp):
                            repeats[repeated] = other
                            repeated += 1
                        else:
                            seen[other] = stamp
                            queue[tail] = other
                            tail += 1
                if whole or (not grouped and repeated + 1 < tail - first_new):
                    for c in range(width):
                        sums[s, distance, c] += around[unit, c]
                    for r in range(repeated):
                        for c in range(width):
                            sums[s, distance, c] -= values[repeats[r], c]
                else:
                    for r in range(first_new, tail):
                        if not grouped or groups[queue[r]] != groups[source]:
                            for c in range(width):
                                sums[s, distance, c] += values[queue[r], c]
            head = ring_end
    return warmed  # or the compiler would drop those reads
