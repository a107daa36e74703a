"""Outcomes that rest on a few events: rare ones, small counts, and amounts that are mostly zero.

An arm that happens to hold few events shows too small a variance, just when its mean is too low.
So it is given the variance of two more, as in the interval of Agresti and Caffo (2000).
"""

import numpy as np

from knockon.arrays import Floats, ratio
from knockon.inference.variance import effective_size

_SPARSE = 0.3  # of the units, that in effect hold all of the outcome's variation
_FEW, _MANY = 20, 40  # events in an arm; between them the allowance fades
_UNSEEN = 2
_SAMPLED_ROWS = 10_000


def event_sizes(outcome: Floats) -> Floats | None:
    """How far each outcome is from the value that most units share, if such events are few."""
    seen = outcome[~np.isnan(outcome)]
    usual, known = np.median(seen[:: 1 + len(seen) // _SAMPLED_ROWS]), len(seen)
    sizes = np.nan_to_num(np.abs(outcome - usual), copy=False)
    sparse = np.count_nonzero(sizes) < known / 2 and 0 < effective_size(sizes) < _SPARSE * known
    return sizes if sparse else None


def unseen_variance(sizes: Floats, loadings: Floats) -> Floats:
    """To add for each column of coefficients on the outcomes, whose signs tell the arms apart."""
    typical, added = sizes @ sizes / sizes.sum(), np.zeros(loadings.shape[1])
    for side in (np.maximum(loadings, 0), np.maximum(-loadings, 0)):
        squares = side**2
        events = ratio((sizes @ side) ** 2, sizes**2 @ squares)
        unseen = np.interp(events, [_FEW, _MANY], [_UNSEEN, 0])
        added += unseen * typical**2 * ratio((squares * side).sum(axis=0), side.sum(axis=0))
    return added
