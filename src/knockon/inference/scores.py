"""Doubly robust scores, from predictions that some other code has made.

With arm means m1 and m0, every average effect here is

    sum a (m1 - m0)  +  sum r1 (Y - m1)  -  sum r0 (Y - m0),

where a weights the target population, and r1 and r0 carry each arm's residuals over to it.
Weighting alone is the case m1 = m0 = 0, and regression alone is the case r1 = r0 = 0.
"""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Floats
from knockon.errors import DataError, OverlapError
from knockon.models.calibration import chance_limits

# The target population has density proportional to e^p (1 - e)^q, for propensity e.
TILTS = {"ate": (0, 0), "att": (1, 0), "atc": (0, 1), "overlap": (1, 1)}
ESTIMANDS = tuple(TILTS)


@dataclass(frozen=True, eq=False)
class Scores:
    """An estimate, each unit's influence on it, and its coefficients in Y, m1 and m0.

    If m1 = S1 Y and m0 = S0 Y, the outcome weights are
    `on_outcome + S1' on_treated_mean + S0' on_control_mean`.
    """

    estimate: float
    target: Floats  # a, which sums to 1
    treated: Floats  # r1
    control: Floats  # r0
    target_influence: Floats  # the influence through each of the three sums
    treated_influence: Floats
    control_influence: Floats

    @property
    def influence(self) -> Floats:
        """Scaled so that the estimate's error is its sum, with the predictions taken as known."""
        return self.target_influence + self.treated_influence - self.control_influence

    @property
    def on_outcome(self) -> Floats:
        return self.treated - self.control

    @property
    def on_treated_mean(self) -> Floats:
        return self.target - self.treated

    @property
    def on_control_mean(self) -> Floats:
        return self.control - self.target

    def textbook_influence(self, outcome: Floats, m1: Floats | float, m0: Floats | float) -> Floats:
        """That of the usual cross-fitted score, which takes the normalising constants as fixed."""
        filled = np.nan_to_num(outcome)
        residuals = self.treated * (filled - m1) - self.control * (filled - m0)
        return self.target * (m1 - m0 - self.estimate) + residuals

    def on_log_odds(self, treatment: Floats, propensity: Floats, estimand: str) -> Floats:
        """The derivative of the estimate in each unit's log odds of treatment."""
        p, q = TILTS[estimand]
        tilt = p - (p + q) * propensity
        slope = (tilt - 1 + propensity) * self.treated_influence
        slope -= (tilt + propensity) * self.control_influence
        if estimand == "overlap":
            slope += 2 * (1 - treatment - propensity) * self.target_influence
        return slope


def doubly_robust(
    outcome: Floats,
    treatment: Floats,
    propensity: Floats | None,
    treated_mean: Floats | float,
    control_mean: Floats | float,
    *,
    estimand: str = "ate",
    weights: Floats | None = None,
    normalize: bool = True,
    response: Floats | None = None,
) -> Scores:
    """Score one estimand. Zeros in `weights` confine it to a subgroup.

    With no propensity, this is regression adjustment. Outcomes that are NaN get no weight, and
    `response`, each row's chance of having an outcome, lets the others stand in for them.
    """
    weights = np.ones(len(outcome)) if weights is None else weights
    observed = ~np.isnan(outcome)
    target = weights * _membership(treatment, propensity, estimand)
    total = target.sum()
    if not total > 0:
        raise DataError(f"No unit with any weight is in the population that {estimand!r} is about.")
    target /= total
    reach = weights * observed / total
    if response is not None:
        reach = _divide(reach, response)

    if propensity is None:
        # An arm that is itself the target needs no model.
        treated, control = (target * observed * (estimand == name) for name in ("att", "atc"))
        normalize = False
    else:
        p, q = TILTS[estimand]
        treated = _arm_weights(reach * treatment, propensity, p, q, normalize)
        control = _arm_weights(reach * (1 - treatment), 1 - propensity, q, p, normalize)

    filled = np.where(observed, outcome, 0.0)
    contrast = target * (treated_mean - control_mean)
    treated_part = treated * (filled - treated_mean)
    control_part = control * (filled - control_mean)
    estimate = float(contrast.sum() + treated_part.sum() - control_part.sum())
    # Each sum is a ratio, and is centred on the total that shares its denominator.
    contrast -= target * (contrast.sum() if normalize else estimate)
    if normalize:
        treated_part -= treated * treated_part.sum()
        control_part -= control * control_part.sum()
    return Scores(estimate, target, treated, control, contrast, treated_part, control_part)


def difference_in_means(outcome: Floats, treatment: Floats, weights: Floats) -> Scores:
    """No adjustment at all: the case of a constant propensity and no outcome model."""
    return doubly_robust(outcome, treatment, np.full(len(outcome), 0.5), 0, 0, weights=weights)


def propensity_limits(clip: float, treated_share: float, estimand: str) -> tuple[float, float]:
    """The range that propensities are clipped to. Only an end that is divided by is moved."""
    (p, q), (low, high) = TILTS[estimand], chance_limits(clip, treated_share)
    return 0.0 if p else low, 1.0 if q else high


def _membership(treatment: Floats, propensity: Floats | None, estimand: str) -> Floats | float:
    if estimand == "overlap":
        # Its mean is e (1 - e), and unlike that product it is insensitive to errors in e.
        return (treatment - propensity) ** 2
    return 1.0 if estimand == "ate" else treatment if estimand == "att" else 1 - treatment


def _arm_weights(reach: Floats, chance: Floats, own: int, other: int, normalize: bool) -> Floats:
    weights = reach if own else _divide(reach, chance)
    if other:
        weights = weights * (1 - chance)
    if not weights.sum() > 0:
        raise OverlapError(
            "One arm has no unit with an outcome that resembles the population of interest. "
            "An effect needs both treated and untreated units there."
        )
    return weights / weights.sum() if normalize else weights


def _divide(weights: Floats, chance: Floats) -> Floats:
    if chance.min() > 0:
        return weights / chance
    impossible = int(((weights > 0) & (chance <= 0)).sum())
    if impossible:
        raise OverlapError(
            f"The model gives {impossible:,} units no chance of what happened to them, so their "
            "weight is infinite. Set `clip` above 0, or use a smoother model."
        )
    return weights / np.where(weights > 0, chance, 1.0)
