"""Remove the leaves that no honest row reached."""

import numpy as np
from numba import njit

from knockon.arrays import Ints
from knockon.models.trees.splitting import COLUMN, CUT, LEFT, RIGHT

EMPTY = np.iinfo(np.int32).min


@njit(cache=True, nogil=True)
def prune(splits: Ints, leaves: Ints, first_split: int, first_leaf: int) -> tuple[Ints, int, Ints]:
    """Replace each split that has an empty child by its other child.

    `leaves` holds each honest row's leaf, and is renumbered in place from 0. The splits that are
    returned count from `first_split` and `first_leaf`, ready to follow other trees. Also returns
    the root, and the number of honest rows in each leaf.
    """
    sizes = np.zeros(len(splits) + 1, np.int32)
    for i in range(len(leaves)):
        sizes[leaves[i]] += 1
    new_leaves = np.empty(len(sizes), np.int32)
    leaf_count = 0
    for leaf in range(len(sizes)):
        new_leaves[leaf] = ~(first_leaf + leaf_count) if sizes[leaf] else EMPTY
        sizes[leaf_count] = sizes[leaf]
        leaf_count += sizes[leaf] > 0
    for i in range(len(leaves)):
        leaves[i] = ~new_leaves[leaves[i]] - first_leaf

    kept = np.empty((leaf_count - 1, 4), np.int32)
    new_splits = np.empty(len(splits), np.int32)
    place = len(kept)
    for split in range(len(splits) - 1, -1, -1):
        left, right = splits[split, LEFT], splits[split, RIGHT]
        left = new_leaves[~left] if left < 0 else new_splits[left]
        right = new_leaves[~right] if right < 0 else new_splits[right]
        if left == EMPTY or right == EMPTY:
            new_splits[split] = right if left == EMPTY else left
        else:
            place -= 1
            kept[place, COLUMN], kept[place, CUT] = splits[split, COLUMN], splits[split, CUT]
            kept[place, LEFT], kept[place, RIGHT] = left, right
            new_splits[split] = first_split + place
    return kept, new_splits[0] if len(splits) else new_leaves[0], sizes[:leaf_count]
