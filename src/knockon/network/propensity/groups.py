"""The probability of each unit's exposure in its group, under a random intercept or by coins.

With K the number treated, P(own = a, others = k) = P(K = k + a) P(own = a | K). Given K, which
members were treated does not depend on the group's intercept. So that part is worked out at the
intercept that makes K typical, where a short Fourier series is exact to rounding.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from knockon.arrays import Floats, group_sums, ratio
from knockon.data.ties import Cliques
from knockon.models.random_intercepts import RandomIntercepts, group_modes

_TERMS = 16
_PERIOD = 9  # standard deviations of K, which the series cannot tell from none
_FREE_INTERCEPT = 30.0  # a standard deviation so large that the group's count alone decides


class Arrangements(NamedTuple):
    log_ratio: Floats  # log P(own treatment, others' count) - log P(the group's whole vector)
    inclusion: Floats  # P(own = 1 | K)


def arrangements(groups: Cliques, fields: Floats, treated: Floats) -> Arrangements:
    codes = groups.codes
    tilted = (
        fields + _FREE_INTERCEPT * group_modes(fields, treated, codes, _FREE_INTERCEPT)[0][codes]
    )
    chance, log_own = expit(tilted), log_expit((2 * treated - 1) * tilted)
    spread = np.sqrt(np.bincount(codes, chance * (1 - chance)))
    # An odd period keeps away from the angle pi, at which a fair coin's factor is zero.
    period = 2 * np.maximum(np.ceil(_PERIOD * spread / 2), _TERMS) + 1
    order, starts = np.argsort(codes, kind="stable"), groups.sizes.cumsum() - groups.sizes
    of_all, of_others = 1 / period, (1 / period)[codes]
    away = np.where(treated == 1, 1 - chance, chance)
    for term in range(1, _TERMS + 1):
        # The characteristic function of each unit's treatment, less the one that it had.
        turn = np.exp(2j * np.pi * term / period)[codes]
        factors = 1 - away + away * np.where(treated == 1, turn.conj(), turn)
        whole = 2 * np.multiply.reduceat(factors[order], starts) / period
        of_all += whole.real
        of_others += (whole[codes] / factors).real
    own = np.clip((1 - away) * of_others / of_all[codes], 0, 1)
    return Arrangements(np.log(of_others) - groups @ log_own, np.where(treated == 1, own, 1 - own))


@dataclass(frozen=True, eq=False)
class GroupFactor:
    """The random-intercept model's part in the variance."""

    model: RandomIntercepts
    groups: Cliques
    inclusion: Floats  # or the treatment itself, where the weights are of whole vectors

    def influence(self, on_log_weight: Floats) -> Floats:
        """Given K, one unit's treatment displaces the others' in proportion to their variances."""
        model, groups, (plain, scaled) = self.model, self.groups, self.model.residuals
        totals = group_sums(groups.codes, on_log_weight)[groups.codes]
        surprise = (model.target - self.inclusion)[:, None]
        variance = (self.inclusion * (1 - self.inclusion))[:, None]
        own = on_log_weight * surprise
        displaced = variance * (groups @ ratio(own, np.maximum(groups @ variance, 1e-9)))
        on_fields = totals * (plain[:, None] - surprise) + own - displaced
        return model.influence(-model.total(on_fields, totals * scaled[:, None]))
