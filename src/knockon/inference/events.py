"""Outcomes that rest on a few events: rare ones, mostly zero ones, and those with a long tail.

An arm that happens to hold few events shows too small a variance, just when its mean is too low.
So it is given the variance of two more, as in the interval of Agresti and Caffo (2000).
"""

import numpy as np

from knockon.arrays import Floats, ratio
from knockon.inference.variance import effective_size

_SPARSE = 0.3  # of the units, that in effect hold all of the outcome's variation
_FEW, _MANY = 20, 40  # events in an arm; between them the allowance fades
_UNSEEN = 2


def unseen_variance(outcome: Floats, fitted: Floats | None, loadings: Floats) -> Floats:
    """To add for each column of coefficients on the outcomes, whose signs tell the arms apart."""
    sizes, added = _event_sizes(outcome, fitted), np.zeros(loadings.shape[1])
    if not 0 < effective_size(sizes) < _SPARSE * np.count_nonzero(~np.isnan(outcome)):
        return added
    typical = sizes @ sizes / sizes.sum()
    for side in (np.maximum(loadings, 0), np.maximum(-loadings, 0)):
        squares = side**2
        events = ratio((sizes @ side) ** 2, sizes**2 @ squares)
        unseen = np.interp(events, [_FEW, _MANY], [_UNSEEN, 0])
        added += unseen * typical**2 * ratio((squares * side).sum(axis=0), side.sum(axis=0))
    return added


def _event_sizes(outcome: Floats, fitted: Floats | None) -> Floats:
    """How far each outcome is from the usual value or, if there is none, from its prediction."""
    sizes = np.abs(outcome - np.nanmedian(outcome))
    if np.count_nonzero(sizes == 0) < np.count_nonzero(sizes > 0):
        if fitted is None:
            return np.zeros(len(outcome))
        sizes = np.abs(outcome - fitted - np.nanmedian(outcome - fitted))
    return np.nan_to_num(sizes)
