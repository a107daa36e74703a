"""Outcomes of known covariance, on which a variance formula can be tried and put right."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.arrays import Floats, ratio
from knockon.inference.variance import sum_of_squares
from knockon.models.regression import Regression
from knockon.network.setting import Setting, Stream

_FEWEST_DRAWS, _DRAWS_TIMES_ROOT = 8, 4000  # a larger sample's draws vary less


@dataclass(frozen=True, eq=False)
class Noise:
    """Independent shocks, and a smooth field that makes neighbours as alike as residuals are."""

    setting: Setting
    regression: Regression

    @property
    def residuals(self) -> Floats:
        """What the regression would leave of each draw: a column for each."""
        return self._mixed[0]

    def variance(self, loading: Floats) -> float:
        """Of the sum of this noise with these coefficients."""
        reach, sizes = self.setting.reach.T, 1 + self.setting.reach_size
        spread = loading
        for _ in range(2):
            spread = spread / sizes + reach @ (spread / sizes)
        return float(loading @ loading + self._mixed[1] * spread @ spread)

    @cached_property
    def _mixed(self) -> tuple[Floats, float]:
        """The residuals, and the field's variance before it was smoothed."""
        setting, residual = self.setting, self.regression.residual[:, None]
        count = max(int(_DRAWS_TIMES_ROOT / np.sqrt(len(setting))), _FEWEST_DRAWS)
        generator = setting.generator(Stream.NOISE)
        alone, field = (generator.choice([-1.0, 1.0], (len(setting), count)) for _ in range(2))
        for _ in range(2):
            field = (field + setting.reach @ field) / (1 + setting.reach_size[:, None])
        alone, field = self._left(alone), self._left(field)
        seen = ratio(*self._moments(residual))
        lacking, added = (self._moments(part) @ [1, -seen] for part in (alone, field))
        # Residuals that are smoother still than the field get the field all but alone.
        strength = max(float(ratio(-lacking, max(added, self._moments(field)[0] / 100))), 0)
        return alone + np.sqrt(strength) * field, strength

    def _moments(self, columns: Floats) -> Floats:
        """The sum of products between neighbours, and the sum of squares."""
        products = np.einsum("ic,ic->", columns, self.setting.reach @ columns)
        return np.array([products, sum_of_squares(columns).sum()])

    def _left(self, outcomes: Floats) -> Floats:
        design, weights = self.regression.design.values, self.regression.weights[:, None]
        fitted = self.regression.glm.sensitivity(design, design.T @ (weights * outcomes))
        return (outcomes - fitted) * (weights > 0)
