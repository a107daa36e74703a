"""Least squares and logistic regression as a learner."""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.data.covariates import Covariates
from knockon.errors import FitError
from knockon.models.glm import FIRM_PENALTY, Glm, fit_glm, suits_logistic, with_intercept
from knockon.models.learners.base import FittedModel, Learner, Role, Task
from knockon.models.learners.smoothers import not_a_smoother
from knockon.models.regression import restored

_SMALL_CELLS = 1_000_000
_ROWS_PER_COEFFICIENT = 10


class Linear(Learner):
    name = "linear"
    parametric = True

    def features(self, covariates: Covariates) -> Floats:
        return with_intercept(covariates.expand().values)

    def _fit(self, task: Task, rows: Ints, seed: int, held_out: bool) -> "LinearFit":
        everyone = len(rows) == len(task.target)
        design, target = task.features if everyone else task.rows(rows), task.target.take(rows)
        logistic = not task.least_squares and design.shape[1] > 1 and suits_logistic(target)
        # Missing outcomes are often few. And under separation the likelihood would be certain of
        # held-out rows, and often wrong.
        few_events = task.role is Role.RESPONSE
        shrunk = logistic and (few_events or (held_out and _separates(design, target)))
        penalty = FIRM_PENALTY if shrunk else 0.0
        glm = fit_glm(
            design, target, logistic=logistic, weights=task.weights.take(rows), penalty=penalty
        )
        if glm.rank >= len(rows) and not few_events:
            raise FitError(
                f"A linear model has {design.shape[1]:,} coefficients and only {len(rows):,} rows "
                "to fit them on. Use fewer covariates, merge categories, or use 'forest'."
            )
        return LinearFit(task, rows, glm)

    def worth_spreading(self, task: Task) -> bool:
        return task.features.size >= _SMALL_CELLS

    def worth_keeping(self, task: Task) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class LinearFit(FittedModel):
    glm: Glm

    def predict(self, features: Floats) -> Floats:
        return self.glm.predict(features)

    def predict_rows(self, rows: Ints) -> Floats:
        return self.glm.mean((self.task.queries @ self.glm.coefficients).take(rows))

    def transposed(self, vector: Floats, rows: Ints) -> Floats:
        if self.glm.logistic:
            raise not_a_smoother("logistic regression")
        return self._sensitivity(vector[:, None], rows)[:, 0]

    def influence(self, slopes: Floats, rows: Ints, on_log_odds: bool) -> Floats:
        """This is the sandwich variance of the stacked estimating equations, a model at a time."""
        if on_log_odds != self.glm.logistic:
            mean = self.predict_rows(rows)[:, None]
            slopes = slopes / (mean * (1 - mean)) if on_log_odds else slopes * self.glm.slope(mean)
        fitted = self.glm.predict(self.task.features).take(self.trained)
        residual = self.task.target.take(self.trained) - fitted
        if self.crowded:
            design, weights = self.task.rows(self.trained), self.task.weights[self.trained]
            residual = restored(residual, design, self.glm, weights, fitted)
        return self._sensitivity(slopes, rows) * residual[:, None]

    @property
    def crowded(self) -> bool:
        return _ROWS_PER_COEFFICIENT * (self.glm.rank - 1) > len(self.trained)

    def _sensitivity(self, on_index: Floats, rows: Ints) -> Floats:
        """How far a unit of each training row's residual moves sums of the indexes of `rows`."""
        design, padded = self.task.features, on_index
        if len(rows) < len(design):
            padded = np.zeros((len(design), on_index.shape[1]))
            padded[rows] = on_index
        moves = self.glm.sensitivity(design, self.task.queries.T @ padded)
        return (self.task.weights[:, None] * moves).take(self.trained, axis=0)


def _separates(design: Floats, target: Floats) -> bool:
    """Whether some column alone settles the class of some rows, as a rare category does."""
    step = 1 + len(target) // 5000
    # A column that mixes the classes in a few rows mixes them in all.
    suspects = np.flatnonzero(_unmixed(design[::step], target[::step]))
    return any(np.ptp(design[:, j]) > 0 and _unmixed(design[:, j], target) for j in suspects)


def _unmixed(columns: Floats, target: Floats) -> Flags:
    first, second = columns[target == 0], columns[target == 1]
    below = first.max(axis=0, initial=-np.inf) <= second.min(axis=0, initial=np.inf)
    return below | (second.max(axis=0, initial=-np.inf) <= first.min(axis=0, initial=np.inf))
