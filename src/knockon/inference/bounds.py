"""Bounds under unmeasured confounding (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis).

A confounder that explains shares Ry and Rd of what is left in the outcome and in the estimator's
weights moves the effect by at most

    |rho| sqrt(Ry Rd / (1 - Rd)) sigma nu,

where sigma^2 is the outcome's residual variance and nu^2 the mean squared weight.
"""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import t_quantile
from knockon.inference.variance import dense


@dataclass(frozen=True)
class BiasBound:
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


def linear_bounds(
    found: Estimates, loadings: Floats, residual: Floats, rows: Flags, level: float
) -> list[BiasBound]:
    """For estimates with a column each of coefficients on the outcomes, most of them in `rows`."""
    count, bounds = rows.sum(), []
    sigma2 = np.mean(residual[rows] ** 2)
    for k, loading in enumerate(loadings.T):
        nu2 = count * loading @ loading
        relative = count * loading**2 / nu2 + rows * (residual**2 / sigma2 - 2) / count
        influence = np.column_stack(
            [dense(found.influence[:, [k]]), np.sqrt(sigma2 * nu2) * relative / 2]
        )
        spread = found.rule.products(influence)
        scale = np.array([found.std_errors[k] / np.sqrt(spread[0, 0]), 1])
        quantile = t_quantile(found.dof[k], level)
        bounds.append(
            BiasBound(found.values[k], sigma2, nu2, spread * np.outer(scale, scale), quantile)
        )
    return bounds
