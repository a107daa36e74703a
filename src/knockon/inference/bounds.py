"""Bounds under unmeasured confounding (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis).

A confounder that explains shares Ry and Rd of what is left in the outcome and in the estimator's
weights moves the effect by at most

    |rho| sqrt(Ry Rd / (1 - Rd)) sigma nu,

where sigma^2 is the outcome's residual variance and nu^2 the mean squared weight.
"""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Floats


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
