"""Intervals for terms with an arm that comes from a logistic model alone."""

import numpy as np
from scipy.special import expit, logit

from knockon.arrays import ratio
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import Interval, t_quantile, t_tail
from knockon.network.estimator import Mixture

_STEPS = np.linspace(0, 40, 4001)  # standard errors


def along_logistic_curves(found: Estimates, parts: Mixture, level: float) -> dict[int, Interval]:
    """Such an arm is nearer normal in its log odds, so its terms' intervals follow that scale.

    Far from the data it is close to 0 or 1, where its standard error shrinks with it, and a
    symmetric interval misses on one side.
    """
    curved, intervals = np.array([arm.logistic_alone for arm in parts.arms.values()], bool), {}
    chances = np.array([arm.value for arm in parts.arms.values()])[curved]
    for row in np.flatnonzero(parts.mixing[curved].any(axis=0) & (found.std_errors > 0)).tolist():
        estimate, error, dof = found.values[row], found.std_errors[row], found.dof[row]
        influence, coefficients = found.influence[:, row], parts.mixing[curved, row]
        # How far each arm tends to move when the term moves by one standard error. What was added
        # to that error, as for unseen events, moves no arm along its curve.
        seen = min(parts.estimates.std_errors[row], error) ** 2 / error
        drift = influence @ parts.arm_influence[:, curved] * ratio(seen, influence @ influence)
        steps = np.concatenate([-_STEPS[:0:-1], _STEPS])
        moved = expit(logit(chances) + np.outer(steps, drift / (chances * (1 - chances))))
        path = estimate + steps * (error - coefficients @ drift) + (moved - chances) @ coefficients
        up = np.maximum.accumulate(path[len(_STEPS) - 1 :])
        down = np.minimum.accumulate(path[len(_STEPS) - 1 :: -1])
        low, high = (np.interp(t_quantile(dof, level), _STEPS, side) for side in (down, up))
        to_zero = np.interp(0, -down if estimate > 0 else up, _STEPS)
        intervals[row] = Interval(low, high, 2 * t_tail(dof, to_zero))
    return intervals
