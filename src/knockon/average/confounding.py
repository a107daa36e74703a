"""The two scales that bound the bias of AIPW, or of partialling out, under hidden confounding."""

import numpy as np

from knockon.arrays import Floats
from knockon.average.methods import PARTIAL, Method
from knockon.average.nuisances import Nuisances
from knockon.inference.bounds import BiasBound
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import t_quantile
from knockon.inference.scores import TILTS
from knockon.inference.variance import VarianceRule
from knockon.models.learners.base import Role


def measure_bias_bound(
    nuisances: Nuisances, method: Method, weights: Floats, rule: VarianceRule, level: float
) -> BiasBound:
    sample, values, spreads = nuisances.sample, [], []
    for repeat in range(len(nuisances.folds)):
        found = method.estimate(nuisances, repeat, weights)
        if method.name == PARTIAL:
            leftover = nuisances.residuals(Role.ARM, repeat)[0]
            errors = nuisances.residuals(Role.OUTCOME, repeat)[0] - found.value * leftover
            variance, moves = _mean(leftover**2, weights * sample.observed)
            nu2, nu2_moves = 1 / variance, -moves / variance**2
        else:
            means = [nuisances.fit(Role.OUTCOME, repeat, arm).predictions for arm in (1, 0)]
            errors = np.nan_to_num(sample.outcome - np.where(sample.treatment == 1, *means))
            nu2, nu2_moves = _squared_weights(nuisances, method, repeat, weights)
        sigma2, sigma2_moves = _mean(errors**2, weights * sample.observed)
        scale_moves = (sigma2 * nu2_moves + nu2 * sigma2_moves) / (2 * np.sqrt(sigma2 * nu2))
        influence, loading = np.c_[found.influence, scale_moves], np.c_[found.on_outcome, weights]
        both = Estimates.from_influence([found.value, 0], influence, loading, rule)
        values.append((found.value, sigma2, nu2, both.dof[0]))
        spreads.append(both.covariance())
    spread = np.mean(spreads, axis=0)
    spread[0, 0] += np.var([value for value, *_ in values])
    value, sigma2, nu2, dof = np.mean(values, axis=0)
    return BiasBound(value, sigma2, nu2, spread, t_quantile(dof, level))


def _squared_weights(
    nuisances: Nuisances, method: Method, repeat: int, weights: Floats
) -> tuple[float, Floats]:
    """nu^2, by a score that is insensitive to errors in the propensity."""
    e, arm = method.propensity(nuisances, repeat), nuisances.sample.treatment
    p, q = TILTS[method.estimand]
    member = arm**p * (1 - arm) ** q
    share = np.average(member, weights=weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        treated, control = e ** (p - 1) * (1 - e) ** q / share, e**p * (1 - e) ** (q - 1) / share
        plain = np.where(weights > 0, np.where(arm == 1, treated, control) ** 2, 0)
        both = np.where(member * weights > 0, treated + control, 0)
        debiased = _mean(2 * both / share - plain, weights)
    # It can fall below zero where the propensity model is poor.
    return debiased if 0 < debiased[0] < np.inf else _mean(plain, weights)


def _mean(values: Floats, weights: Floats) -> tuple[float, Floats]:
    """A weighted mean, and each row's influence on it."""
    mean = float(weights @ values / weights.sum())
    return mean, weights * (values - mean) / weights.sum()
