"""The sum of the covariates that best predicts treatment, as one more column to search.

A curve in such a sum, as when uptake levels off, would take very many products of single columns.
"""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.covariates import Features
from knockon.models.glm import fit_glm, with_intercept
from knockon.models.search.rounds import ROWS_PER_SLOPE, correlations, sampled

NAME = "(treatment index)"
_DOMINANT = 0.98  # a correlation with one column, which then serves as well


@dataclass(frozen=True)
class Index:
    coefficients: tuple[float, ...] = ()  # the intercept first; none if there is no index

    @classmethod
    def fit(cls, columns: Floats, treatment: Floats, rows: Ints) -> "Index":
        rows = sampled(rows)
        if columns.shape[1] < 2 or ROWS_PER_SLOPE * columns.shape[1] > len(rows):
            return cls()
        design, target = with_intercept(columns[rows]), treatment[rows] - treatment[rows].mean()
        coefficients = fit_glm(design, target, logistic=False).coefficients
        index = design @ coefficients
        if not index.std() > 1e-9 or np.abs(correlations(design, index)).max() > _DOMINANT:
            return cls()
        return cls(tuple((coefficients / index.std()).round(6).tolist()))

    def appended(self, columns: Floats) -> Floats:
        if not self.coefficients:
            return columns
        index = self.coefficients[0] + columns @ self.coefficients[1:]
        # Units that agree must stay on one side of a step, whatever the rounding.
        return np.column_stack([columns, index.round(9)])

    def named(self, columns: Features) -> Features:
        names = (*columns.names, NAME) if self.coefficients else columns.names
        return Features(names, self.appended(columns.values))
