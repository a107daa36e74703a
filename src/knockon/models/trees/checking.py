"""Compiled code trusts its indices, so trees that come from a file are checked first."""

import numpy as np

from knockon.models.trees.growing import Grove, Training
from knockon.models.trees.splitting import COLUMN, LEFT

_TYPES = (np.int32, np.int32, np.uint16, np.float64, np.uint8, np.uint8)


def is_sound(grove: Grove, training: Training) -> bool:
    """Whether these are pairs of causal trees in which every path ends at a leaf."""
    rows, width = training.codes.shape
    splits, leaves, trees = len(grove.splits), len(grove.means), len(grove.roots)
    levels, bits = max(training.coding.level_starts[-1], 1), (trees, (rows + 7) // 8)
    shapes = (splits, 4), (trees,), (trees, levels), (leaves, 5), bits, bits
    if [(part.shape, part.dtype) for part in grove] != list(zip(shapes, _TYPES, strict=True)):
        return False
    children, columns = grove.splits[:, LEFT:], grove.splits[:, COLUMN]
    nodes = np.append(children, grove.roots)
    return bool(
        ((nodes >= -leaves) & (nodes < splits)).all()
        and ((children < 0) | (children > np.arange(splits)[:, None])).all()
        and ((columns >= 0) & (columns < width)).all()
        and np.array_equal(grove.unseen[::2], grove.unseen[1::2])
    )
