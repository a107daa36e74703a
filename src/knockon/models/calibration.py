"""Undoing a learner's shrinkage towards the mean, and keeping chances away from 0 and 1."""

import numpy as np
from scipy.special import logit

from knockon.arrays import Floats
from knockon.models.glm import FIRM_PENALTY, fit_glm, with_intercept

_RARE_SHARE = 0.1


def chance_limits(margin: float, share: float) -> tuple[float, float]:
    """The range within `margin` of 0 and 1, for an event that happens to this share of units.

    At a rare end the margin shrinks in step, as otherwise every unit would lie outside it.
    """
    low, high = (margin * min(1.0, side / _RARE_SHARE) for side in (share, 1 - share))
    return low, 1 - high


def calibrated_chance(
    chance: Floats, event: Floats, weights: Floats, least_slope: float = 1.0
) -> Floats:
    """Held-out chances, refitted on their log odds if that has a slope above `least_slope`."""
    odds = logit(np.clip(chance, *chance_limits(0.001, event.mean())))
    design = with_intercept((odds - odds.mean())[:, None])
    glm = fit_glm(design, event, logistic=True, weights=weights, penalty=FIRM_PENALTY)
    return glm.predict(design) if glm.coefficients[1] > least_slope else chance


def calibration_line(predictions: Floats, target: Floats, weights: Floats) -> tuple[float, float]:
    """The target's regression on held-out predictions if its slope is above 1, or else (0, 1)."""
    shares, target = weights / weights.sum(), np.where(weights > 0, target, 0.0)
    mean, centre = shares @ target, shares @ predictions
    spread = shares @ (predictions - centre) ** 2
    together = shares @ ((predictions - centre) * (target - mean))
    if together <= spread or spread <= 1e-12 * (shares @ (target - mean) ** 2):
        return 0.0, 1.0
    return mean - together / spread * centre, together / spread
