"""Whether an instrument is strong enough for the usual interval."""

import numpy as np

from knockon.inference.estimates import Estimates
from knockon.inference.intervals import t_quantile
from knockon.inference.status import NO_INTERVAL, Verdict
from knockon.rounding import format_number

_STRONG = 10  # the first stage's F statistic


def judge_instrument(both: Estimates, level: float) -> tuple[Verdict, str]:
    """From the first stage and the effect: a verdict, and the first stage in words.

    A weak one gets the Anderson-Rubin set, which is valid however weak the instrument.
    """
    (uptake, effect), covariance = both.values, both.covariance()
    relative, shared = covariance[0] / [uptake**2, uptake]
    statistic = 1 / relative if relative > 1e-20 else np.inf
    described = f"{uptake:.3g}, with F statistic {statistic:,.1f}"
    if statistic >= _STRONG:
        return Verdict(), described
    curvature, found = t_quantile(both.dof[1], level) ** -2 - relative, "is unbounded"
    if curvature > 0:
        half = np.sqrt(shared**2 + curvature * covariance[1, 1])
        low, high = (effect - (shared + sign * half) / curvature for sign in (1, -1))
        found = f"runs from {format_number(low)} to {format_number(high)}"
    reason = (
        f"the instrument is weak (F statistic {statistic:.1f}) and the usual interval would "
        f"mislead; the {level * 100:g}% Anderson-Rubin set {found}"
    )
    return Verdict(NO_INTERVAL, reason), described
