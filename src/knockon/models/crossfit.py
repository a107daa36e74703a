"""Predicting each fold from a model of the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.columns import is_binary
from knockon.errors import FitError
from knockon.models.calibration import calibrated_chance, calibration_line
from knockon.models.folds import Folds
from knockon.models.learners.base import FittedModel, Learner, Role, Task
from knockon.models.learners.smoothers import not_a_smoother, same_sum
from knockon.parallel import algebra_threads, map_tasks, worker_count
from knockon.reuse import once


@dataclass(frozen=True, eq=False)
class CrossFit:
    learner: Learner
    task: Task
    folds: Folds
    seed: int
    predictions: Floats
    fits: tuple[FittedModel | None, ...] = ()  # None where it would be fitted again on demand
    intercept: float = 0.0  # the calibration: predictions are intercept + slope * the fits' own
    slope: float = 1.0

    @classmethod
    def fit(
        cls,
        learner: Learner,
        task: Task,
        folds: Folds,
        stream: Sequence[int],
        *,
        keep: bool | None = None,
    ) -> "CrossFit":
        """Fit every fold. `keep` says whether to hold the fits; by default the learner decides."""
        work = partial(cls._fit, learner, task, folds, stream, keep)
        if task.role is not Role.ARM:
            return work()
        data = task.features, task.target, task.weights, folds.labels
        return once(work, "treatment model", type(learner), learner.penalised, *stream, *data)

    @classmethod
    def _fit(
        cls, learner: Learner, task: Task, folds: Folds, stream: Sequence[int], keep: bool | None
    ) -> "CrossFit":
        seed = int(np.random.default_rng(stream).integers(1 << 31))
        folds = Folds.none(len(task.target)) if learner.better_in_sample(task) else folds
        plan = cls(learner, task, folds, seed, np.empty(0))
        keep = learner.worth_keeping(task) if keep is None else keep

        def work(fold: int) -> tuple[Floats, FittedModel | None]:
            fitted = plan._fit_fold(fold)
            return fitted.predict_rows(folds.held_out(fold)), fitted if keep else None

        if len(folds) > 1 and learner.worth_spreading(task):
            # Folds that each used every core for their algebra would only get in each other's way.
            with algebra_threads(max(1, worker_count(None) // len(folds))):
                done = list(map_tasks(work, range(len(folds)), task.n_jobs, "Fitting"))
        else:
            done = list(map(work, range(len(folds))))
        predictions = np.empty(len(task.target))
        for fold, (values, _) in enumerate(done):
            predictions[folds.held_out(fold)] = values
        if not np.isfinite(predictions).all():
            raise FitError(f"{learner.name} made predictions that are missing or infinite.")
        # A fit that came back from another process would bring its own copy of the features.
        fits = tuple(fitted and replace(fitted, task=task) for _, fitted in done)
        crossfit = replace(plan, predictions=predictions, fits=fits)
        return crossfit._calibrated() if learner.shrinks else crossfit

    def predict(self, units: Ints, features: Floats) -> Floats:
        """Predict other features of these units, each by the model that never saw the unit."""
        predicted = np.empty(len(units))
        for fold in range(len(self.fits)):
            rows = np.flatnonzero(self.folds.labels[units] == fold)
            if rows.size:
                predicted[rows] = self._fitted(fold).predict(features[rows])
        return self.intercept + self.slope * predicted

    def at(self, features: Floats) -> "CrossFit":
        """The same fits, asked about other features of every unit."""
        task = replace(self.task, asked=features)
        fits = tuple(replace(self._fitted(fold), task=task) for fold in range(len(self.fits)))
        predictions = self.predict(np.arange(len(features)), features)
        return replace(self, task=task, fits=fits, predictions=predictions)

    def transposed(self, vector: Floats) -> Floats:
        """S' @ vector, where the predictions are S @ target."""
        task, total = self.task, np.zeros(len(vector))
        if self.slope != 1:
            total = task.weights / task.weights.sum() * vector.sum()
        inner = self.slope * (vector - total)
        for fold in range(len(self.fits)):
            fitted, rows = self._fitted(fold), self.folds.held_out(fold)
            total[fitted.trained] += fitted.transposed(inner[rows], rows)
        # A learner's options, such as a sign constraint, can make it something else.
        if not same_sum(total, task.target, vector @ self.predictions, np.abs(vector).sum()):
            raise not_a_smoother(f"{self.learner.name}, with these options")
        return total

    def influence(self, slopes: Floats, on_log_odds: bool = False) -> Floats:
        """Each row's influence, through the fits, on an estimate or on a column of each.

        `slopes` holds the estimate's derivative in each prediction, or in its log odds.
        """
        columns = slopes.reshape(len(slopes), -1)
        total = np.zeros(columns.shape)
        for fold, fitted in enumerate(self.fits if self.learner.parametric else ()):
            if fitted is not None:
                rows = self.folds.held_out(fold)
                asked = columns if len(rows) == len(columns) else columns.take(rows, axis=0)
                found = fitted.influence(asked, rows, on_log_odds)
                if len(self.fits) > 1:
                    found = found + total.take(fitted.trained, axis=0)
                total[fitted.trained] = found
        return total.reshape(slopes.shape)

    def _fitted(self, fold: int) -> FittedModel:
        return self.fits[fold] or self._fit_fold(fold)

    def _fit_fold(self, fold: int) -> FittedModel:
        seed = int(np.random.default_rng([self.seed, fold]).integers(1 << 31))
        rows = self.folds.training(fold, self.task.weights > 0, self.learner)
        return self.learner.fit(self.task, rows, seed, held_out=len(self.folds) > 1)

    def _calibrated(self) -> "CrossFit":
        """The product of the outcome's and the propensity's shrinkage would be AIPW's bias."""
        task = self.task
        if task.role is Role.ARM and is_binary(task.target):
            weights = task.weights / task.weights[task.weights > 0].mean()
            return replace(
                self, predictions=calibrated_chance(self.predictions, task.target, weights)
            )
        if task.role not in (Role.OUTCOME, Role.ARM):
            return self
        intercept, slope = calibration_line(self.predictions, task.target, task.weights)
        predictions = intercept + slope * self.predictions
        return replace(self, predictions=predictions, intercept=intercept, slope=slope)
