"""Bounds under unmeasured confounding (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis).

A confounder that explains shares Ry and Rd of what is left in the outcome and in the estimator's
weights moves the effect by at most

    |rho| sqrt(Ry Rd / (1 - Rd)) sigma nu,

where sigma^2 is the outcome's residual variance and nu^2 the mean squared weight.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from knockon.arrays import Floats
from knockon.average.inference import Inference, covariance
from knockon.average.nuisances import Analysis
from knockon.average.scores import PARTIAL, Method, residuals, used_propensity
from knockon.inference.scores import TILTS


@dataclass(frozen=True)
class Leverage:
    """How far an estimate can be moved. `strength` is the factor that multiplies sigma nu."""

    estimate: float
    sigma2: float
    nu2: float
    spread: Floats  # the covariance of the estimate and of sigma nu
    quantile: float

    @property
    def scale(self) -> float:
        return float(np.sqrt(self.sigma2 * self.nu2))

    def bound(self, strength: Floats) -> Floats:
        return self.estimate + strength * self.scale

    def limit(self, strength: float, side: float) -> float:
        """The outer confidence limit of the lower (-1) or upper (1) bound."""
        both = np.array([1, side * strength])
        margin = self.quantile * np.sqrt(max(both @ self.spread @ both, 0))
        return self.estimate + side * (strength * self.scale + margin)

    def robustness(self, null: float, rho: float) -> tuple[float, float]:
        """The equal shares at which the bound, and its confidence limit, reach `null`."""
        from scipy.optimize import brentq

        side, needed = np.sign(null - self.estimate), abs(self.estimate - null) / self.scale
        sooner = 0.0
        if side * (self.limit(0, side) - null) < 0:
            sooner = brentq(lambda s: self.limit(s, side) - null, 0, 1.001 * needed, xtol=1e-15)
        squares = np.array([needed, sooner]) ** 2 / rho**2
        first, second = (np.sqrt(squares**2 + 4 * squares) - squares) / 2
        return float(first), float(second)


def measure_leverage(inference: Inference, method: Method) -> Leverage:
    analysis, sample = inference.analysis, inference.analysis.sample
    weights = sample.weights * sample.subset
    values, spreads = [], []
    for repeat in range(analysis.repeats):
        estimate = method.estimate(analysis, repeat, weights)
        if method.name == PARTIAL:
            leftover = residuals(analysis, "arm", repeat)[0]
            errors = residuals(analysis, "outcome", repeat)[0] - estimate.value * leftover
            variance, moves = _mean(leftover**2, weights * sample.observed)
            nu2, nu2_moves = 1 / variance, -moves / variance**2
        else:
            means = [analysis.fit("outcome", repeat, arm).predictions for arm in (1, 0)]
            errors = np.nan_to_num(sample.outcome - np.where(analysis.arm == 1, *means))
            nu2, nu2_moves = _squared_weights(analysis, method, repeat, weights)
        sigma2, sigma2_moves = _mean(errors**2, weights * sample.observed)
        scale_moves = (sigma2 * nu2_moves + nu2 * sigma2_moves) / (2 * np.sqrt(sigma2 * nu2))
        values.append((estimate.value, sigma2, nu2))
        spreads.append(covariance(inference.rule, estimate.influence, scale_moves))
    spread = np.mean(spreads, axis=0)
    spread[0, 0] += np.var(values, axis=0)[0]
    quantile = stdtrit(min(inference.dof(weights), 1e12), (1 + inference.level) / 2)
    value, sigma2, nu2 = np.mean(values, axis=0)
    return Leverage(value, sigma2, nu2, spread, quantile)


def _squared_weights(
    analysis: Analysis, method: Method, repeat: int, weights: Floats
) -> tuple[float, Floats]:
    """nu^2, by a score that is insensitive to errors in the propensity."""
    e, arm = used_propensity(analysis, method, repeat), analysis.arm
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
