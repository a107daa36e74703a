"""Standard errors and intervals from per-unit influences."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtr, stdtrit

from knockon.arrays import Floats
from knockon.inference.hac import NetworkRule
from knockon.inference.variance import Independent
from knockon.network.scores import Estimates

_STEPS = np.linspace(0, 40, 4001)  # standard errors


def standard_errors(rule: NetworkRule, estimates: Estimates) -> tuple[Floats, Floats]:
    """Standard errors, and their degrees of freedom.

    Those are Satterthwaite's. They fall when a few units carry the variance and, as far as the
    variance comes from dependent pairs, when a few neighbourhoods do. Influences sum to zero, which
    costs the sum over pairs one neighbourhood's worth, as it does with clusters.
    """
    totals = estimates.expected_squares.sum(axis=0)
    shares = estimates.expected_squares / np.where(totals > 0, totals, 1)
    pairs, crowding = np.split(rule.pair_sums(np.hstack([estimates.influence, shares])), 2)
    alone, concentration = map(Independent().variance, (estimates.influence, shares))
    crowding = np.clip(crowding, 1e-12, 0.5)
    variance = np.maximum(pairs / (1 - crowding), alone)
    from_pairs = 1 - alone / np.where(variance > 0, variance, 1)
    # Clusters were named because their members are dependent, whatever this sample shows.
    blend = 1 if rule.clusters is not None else from_pairs**2
    return np.sqrt(variance), 1 / ((1 - blend) * concentration + blend * crowding) - blend


def follow_logistic_curves(
    table: pd.DataFrame, estimates: Estimates, freedom: Floats, level: float
) -> None:
    """Bend the intervals of terms with an arm that comes from a logistic model alone.

    Such an arm is nearer normal in its log odds. Far from the data it is close to 0 or 1, where its
    standard error shrinks with it, and a symmetric interval misses on one side.
    """
    curved = np.array([arm.logistic_alone for arm in estimates.arms.values()])
    chances = np.array([arm.value for arm in estimates.arms.values()])[curved]
    for row in np.flatnonzero(estimates.mixing[curved].any(axis=0) & (table["std_error"] > 0)):
        estimate, error = table.loc[row, ["estimate", "std_error"]]
        influence, coefficients = estimates.influence[:, row], estimates.mixing[curved, row]
        # How far each arm tends to move when the term moves by one standard error.
        drift = influence @ estimates.arm_influence[:, curved] * error / (influence @ influence)
        steps = np.concatenate([-_STEPS[:0:-1], _STEPS])
        moved = expit(logit(chances) + np.outer(steps, drift / (chances * (1 - chances))))
        path = estimate + steps * (error - coefficients @ drift) + (moved - chances) @ coefficients
        up = np.maximum.accumulate(path[len(_STEPS) - 1 :])
        down = np.minimum.accumulate(path[len(_STEPS) - 1 :: -1])
        quantile = stdtrit(freedom[row], (1 + level) / 2)
        to_zero = np.interp(0, -down if estimate > 0 else up, _STEPS)
        table.loc[row, ["conf_low", "conf_high", "p_value"]] = (
            np.interp(quantile, _STEPS, down),
            np.interp(quantile, _STEPS, up),
            2 * stdtr(freedom[row], -to_zero),
        )
