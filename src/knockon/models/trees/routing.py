"""Send rows down trees, and carry values between rows and leaves."""

import numpy as np
from numba import njit

from knockon.arrays import Floats, Ints
from knockon.models.trees.splitting import COLUMN, CUT, LEFT, widen

BLOCK = 512


@njit(cache=True, nogil=True)
def descend(
    splits: Ints, root: int, places: Ints, categorical: int, codes: Ints, rows: Ints, leaves: Ints
) -> None:
    """Write each row's leaf into `leaves`. `places` ranks the levels of the categorical columns.

    A block of rows steps down together, one level at a time. No step waits on the one before it
    or branches on the data, which is several times faster than following one row to its leaf.
    """
    active = np.empty(BLOCK, np.uint32)
    last_level = np.uint16(len(places) - 1)
    for start in range(0, len(rows), BLOCK):
        count = min(len(rows) - start, BLOCK)
        for i in range(count):
            active[i] = start + i
            leaves[start + i] = ~root
        while count and root >= 0:
            remaining = 0
            for i in range(count):
                at = active[i]
                split = np.uint32(~leaves[at])
                column = np.uint32(splits[split, COLUMN])
                code = codes[rows[at], column]
                if categorical:
                    place = places[code if code < last_level else last_level]
                    code = np.uint16(code + (column < categorical) * (widen(place) - code))
                child = splits[split, np.uint32(LEFT + (code > splits[split, CUT]))]
                leaves[at] = ~child
                active[np.uint32(remaining)] = at
                remaining += child >= 0
            count = remaining


@njit(cache=True, nogil=True)
def visit(
    splits: Ints,
    roots: Ints,
    places: Ints,
    categorical: int,
    codes: Ints,
    chosen: Ints,
    start: int,
    stop: int,
) -> tuple[Ints, Ints, Ints]:
    """Pair rows `start:stop` with their leaves, tree after tree; also say where each tree starts.

    A tree takes the rows whose bit is set in its row of `chosen`, or all if `chosen` is empty.
    """
    rows = np.empty(len(roots) * (stop - start) + 1, np.uint32)
    leaves = np.empty(len(rows), np.int32)
    starts = np.zeros(len(roots) + 1, np.int64)
    count = 0
    for tree in range(len(roots)):
        for row in range(start, stop):
            rows[np.uint64(count)] = row
            byte = widen(chosen[tree, np.uint64(row >> 3)]) if len(chosen) else 255
            count += byte >> (row & 7) & 1
        first, starts[tree + 1] = starts[tree], count
        root = widen(roots[tree])
        descend(
            splits, root, places[tree], categorical, codes, rows[first:count], leaves[first:count]
        )
    return rows[:count], leaves[:count], starts


@njit(cache=True, nogil=True)
def carry(source: Floats, origins: Ints, target: Floats, destinations: Ints) -> None:
    """Add row `origins[i]` of `source` to row `destinations[i]` of `target`, for every i."""
    for i in range(len(origins)):
        for j in range(source.shape[1]):
            target[destinations[i], j] += source[origins[i], j]
