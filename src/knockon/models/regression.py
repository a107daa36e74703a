"""A fitted regression, kept with what is needed to carry its estimation error into an effect."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.arrays import Floats
from knockon.data.covariates import Features
from knockon.errors import require_choice
from knockon.models.glm import MILD_PENALTY, Glm, fit_glm, leverages

Scaling = Callable[[str], tuple[float, float]]  # a column's centre and scale, by its name

MOST_LEVERAGE = 0.95


@dataclass(frozen=True, eq=False)
class Regression:
    design: Features
    glm: Glm
    weights: Floats
    fitted: Floats
    residual: Floats  # zero where the weight is

    @classmethod
    def fit(
        cls,
        design: Features,
        target: Floats,
        *,
        logistic: bool,
        penalty: float = MILD_PENALTY,
        weights: Floats | None = None,
    ) -> "Regression":
        weights = np.ones(len(target)) if weights is None else weights
        glm = fit_glm(design.values, target, logistic=logistic, weights=weights, penalty=penalty)
        fitted = glm.predict(design.values)
        return cls(design, glm, weights, fitted, np.where(weights > 0, target - fitted, 0))

    @cached_property
    def corrected_residual(self) -> Floats:
        return restored(self.residual, self.design.values, self.glm, self.weights, self.fitted)

    def sensitivity(self, gradient: Floats) -> Floats:
        """How far functions of the coefficients, one to a column, move with each unit's target."""
        return self.glm.sensitivity(self.design.values, gradient) * self.weights[:, None]

    def influence(self, gradient: Floats) -> Floats:
        return self.sensitivity(gradient) * self.residual[:, None]

    def coefficients(self, scaling: Scaling) -> dict[str, float]:
        """The coefficients that were kept, with the columns' scaling undone."""
        centres, scales = np.transpose([scaling(name) for name in self.design.names])
        values = self.glm.coefficients / scales
        values[0] -= values @ centres
        kept = np.diag(self.glm.inverse_information) > 0
        return {n: float(v) for n, v, k in zip(self.design.names, values, kept, strict=True) if k}

    def with_coefficients(self, given: Mapping[str, float], scaling: Scaling) -> "Regression":
        """The model at known coefficients, which have no estimation error. Any left out are 0."""
        for name in given.keys():  # noqa: SIM118 - a Series iterates over its values
            require_choice("A name in coefficients", name, self.design.names)
        centres, scales = np.transpose([scaling(name) for name in self.design.names])
        values = np.array([given.get(name, 0.0) for name in self.design.names])
        values[0] += values @ centres
        glm = Glm(values * scales, 0 * self.glm.inverse_information, self.glm.logistic)
        fitted = glm.predict(self.design.values)
        residual = (self.residual + self.fitted - fitted) * (self.weights > 0)
        return Regression(self.design, glm, self.weights, fitted, residual)


def restored(residual: Floats, design: Floats, glm: Glm, weights: Floats, fitted: Floats) -> Floats:
    """Residuals with their variance restored (HC2), since each row bends the fit to itself."""
    leverage = weights * glm.slope(fitted) * leverages(design, glm)
    return residual / np.sqrt(1 - np.minimum(leverage, MOST_LEVERAGE))
