"""Outcomes that rest on a few large values: rare events, amounts that are mostly zero, revenue.

An arm that happens to hold few of them shows too small a variance, just when its mean is too low.
Both allowances take the shape of the tail from all units, since such an arm cannot show it.
Columns of `loadings` are coefficients on the outcomes, whose signs tell the arms apart.
"""

import numpy as np

from knockon.arrays import Floats, ratio
from knockon.inference.variance import effective_size, sum_of_squares

_SPARSE = 0.3  # of the units, that in effect hold all of the outcome's variation
_FEW, _MANY = 20, 40  # events in an arm; between them the allowance fades
_UNSEEN = 2
_SAMPLED_ROWS = 10_000
_MILD_SKEWNESS, _FEWEST_DOF = 3.0, 6
_UNDERSTATED = 2  # a long tail's squared skewness, over that of a typical sample from it


def event_sizes(outcome: Floats) -> Floats | None:
    """How far each outcome is from the value that most units share, if such events are few."""
    seen = outcome[~np.isnan(outcome)]
    usual, known = np.median(seen[:: 1 + len(seen) // _SAMPLED_ROWS]), len(seen)
    sizes = np.nan_to_num(np.abs(outcome - usual), copy=False)
    sparse = np.count_nonzero(sizes) < known / 2 and 0 < effective_size(sizes) < _SPARSE * known
    return sizes if sparse else None


def unseen_variance(sizes: Floats, loadings: Floats, risk: Floats | None = None) -> Floats:
    """That of two more events in each arm, as in the interval of Agresti and Caffo (2000).

    They fall on units in proportion to their weight, and to their `risk` if a model gives one.
    """
    typical, added = sizes @ sizes / sizes.sum(), np.zeros(loadings.shape[1])
    for side in (np.maximum(loadings, 0), np.maximum(-loadings, 0)):
        squares, falling = side**2, side if risk is None else side * risk[:, None]
        events = ratio((sizes @ side) ** 2, sizes**2 @ squares)
        unseen = np.interp(events, [_FEW, _MANY], [_UNSEEN, 0])
        added += unseen * typical**2 * ratio((squares * falling).sum(axis=0), falling.sum(axis=0))
    return added


def excess_skewness(outcome: Floats) -> float:
    """The outcome's squared skewness, beyond what a t interval bears."""
    centred = outcome[~np.isnan(outcome)] - np.nanmean(outcome)
    squares = np.square(ratio(centred, centred.std()))
    return max((ratio(squares @ centred, centred.std()) / len(centred)) ** 2 - _MILD_SKEWNESS**2, 0)


def skewed_dof(dof: Floats, skewness: float, loadings: Floats) -> Floats:
    """Lower degrees of freedom, for an estimate of skewness g: 1 / dof grows by about g^2.

    That matches the Edgeworth correction to a two-sided t interval (Hall 1992). Equal arms cancel
    each other's skewness, and so pay nothing.
    """
    lopsided = ratio(np.power(loadings, 3).sum(axis=0) ** 2, sum_of_squares(loadings) ** 3)
    with np.errstate(divide="ignore"):
        lowered = 1 / (1 / dof + _UNDERSTATED * skewness * lopsided)
    return np.maximum(lowered, np.minimum(dof, _FEWEST_DOF))
