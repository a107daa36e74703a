"""Predicting each fold from a model of the others."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit
from threadpoolctl import threadpool_limits

from knockon.arrays import Flags, Floats, Ints
from knockon.average.learning import Fitted, Learner, Linear
from knockon.errors import DataError, FitError
from knockon.inference.scores import propensity_limits
from knockon.models.glm import fit_glm, with_intercept
from knockon.models.smoothers import find_transpose, not_a_smoother
from knockon.parallel import map_tasks, worker_count

# Forests are kept for outcome weights up to this many rows times trees, and past it grown again.
_KEEP_FOREST_CELLS = 50_000_000
_SMALL_LINEAR_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Task:
    """One column to predict, with everything that it takes to fit the same models again."""

    learner: Learner
    target: Floats
    usable: Flags  # the rows that may be trained on
    folds: Ints  # all zero for no cross-fitting
    order: Ints
    seed: int

    def held_out(self, fold: int) -> Ints:
        return np.flatnonzero(self.folds == fold)

    def training(self, fold: int) -> Ints:
        chosen = self.usable & (self.folds != fold) if self.folds.any() else self.usable
        if chosen.sum() < 2:
            raise DataError(
                "Leaving out one fold leaves fewer than two rows of an arm to learn from. Use "
                "folds that each hold both arms, or set `folds` to 1."
            )
        # Only learners that draw rows at random care about their order.
        if self.learner.model.is_linear:
            return np.flatnonzero(chosen)
        return self.order[chosen[self.order]]

    def fit(self, fold: int) -> Fitted:
        seed = np.random.default_rng([self.seed, fold]).integers(1 << 31)
        return self.learner.fit(self.target, self.training(fold), int(seed))

    def run(self, smoother: bool) -> "CrossFit":
        """Fit every fold. `smoother` says that outcome weights may be asked for later."""
        learner, model = self.learner, self.learner.model
        small_forest = model.is_forest and len(self.target) * learner.trees <= _KEEP_FOREST_CELLS
        keep = model.is_linear or (smoother and small_forest)

        def work(fold: int) -> tuple[Floats, Fitted | None]:
            fitted = self.fit(fold)
            return fitted.predict(self.held_out(fold)), fitted if keep else None

        # A forest spreads its own trees over the cores.
        alone = model.is_forest or (model.is_linear and learner.features.size < _SMALL_LINEAR_CELLS)
        folds = range(self.folds.max() + 1)
        if alone:
            done = list(map(work, folds))
        else:
            # Folds that each used every core for their algebra would only get in each other's way.
            with threadpool_limits(max(1, worker_count(None) // len(folds)), "blas"):
                done = list(map_tasks(work, folds, learner.n_jobs, "Fitting"))
        predictions, fits = np.empty(len(self.target)), []
        for fold, (values, fitted) in enumerate(done):
            predictions[self.held_out(fold)] = values
            # A fit that came back from another process would bring its own copy of the design.
            if isinstance(fitted, Linear):
                fitted = replace(fitted, design=learner.features)
            fits.append(fitted)
        if not np.isfinite(predictions).all():
            raise FitError(f"{model.name} made predictions that are missing or infinite.")
        return CrossFit(self, predictions, tuple(fits))


@dataclass(frozen=True, eq=False)
class CrossFit:
    task: Task
    predictions: Floats
    fits: tuple[Fitted | None, ...]
    stretch: float = 1.0  # what the fits' departures from their mean were multiplied by

    def calibrated(self, as_chance: bool) -> "CrossFit":
        """Undo a forest's pull towards the mean, judging its size from held-out predictions.

        Forests shrink the outcome and the propensity alike, and the product of those two errors
        is AIPW's bias.
        """
        task, shares = self.task, self._shares()
        if as_chance:
            chance = stretched(self.predictions, task.target, shares * task.usable.sum())
            return replace(self, predictions=chance)
        target = np.where(task.usable, task.target, 0.0)
        mean, centred = shares @ target, self.predictions - shares @ self.predictions
        spread, together = shares @ centred**2, shares @ (centred * (target - mean))
        if together <= spread or spread <= 1e-12 * (shares @ (target - mean) ** 2):
            return self
        slope = together / spread
        return replace(self, predictions=mean + slope * centred, stretch=slope)

    def transposed(self, vector: Floats) -> Floats:
        """S' @ vector, where the predictions are S @ target."""
        task, model = self.task, self.task.learner.model
        if not isinstance(model.learner, str):
            find_transpose(model.learner)
        total = self._shares() * vector.sum() * (self.stretch != 1)
        inner = self.stretch * (vector - total)
        for fold, fitted in enumerate(self.fits):
            rows = task.held_out(fold)
            total[task.training(fold)] += (fitted or task.fit(fold)).transposed(inner[rows], rows)
        # A learner's options, such as a sign constraint, can make it something else.
        gap = total[task.usable] @ task.target[task.usable] - vector @ self.predictions
        if abs(gap) > 1e-7 * np.abs(vector).sum() * np.abs(task.target[task.usable]).max():
            raise not_a_smoother(f"{model.name}, with these options")
        return total

    def influence(self, slopes: Floats, on_log_odds: bool = False) -> Floats:
        """Each row's influence on an estimate through the coefficients of linear models.

        `slopes` holds the estimate's derivative in each prediction, or in its log odds. This is
        the sandwich variance of the stacked estimating equations, one model at a time.
        """
        total = np.zeros(len(slopes))
        for fold, fitted in enumerate(self.fits):
            if isinstance(fitted, Linear):
                rows = self.task.held_out(fold)
                mean = self.predictions[rows]
                if not on_log_odds:
                    on_index = slopes[rows] * fitted.glm.slope(mean)
                else:
                    on_index = slopes[rows] / (1 if fitted.glm.logistic else mean * (1 - mean))
                residual = self.task.target[fitted.trained] - fitted.predict(fitted.trained)
                total[fitted.trained] += fitted.pull(on_index, rows) * residual
        return total

    def _shares(self) -> Floats:
        weights = self.task.learner.sample.weights * self.task.usable
        return weights / weights.sum()


def stretched(chance: Floats, event: Floats, weights: Floats, least_slope: float = 1.0) -> Floats:
    """Held-out chances, recalibrated by a logistic fit if they lie too close to their mean."""
    odds = logit(np.clip(chance, *propensity_limits(0.001, event.mean(), "ate")))
    design = with_intercept((odds - odds.mean())[:, None])
    glm = fit_glm(design, event, logistic=True, weights=weights, penalty=1.0)
    return glm.predict(design) if glm.coefficients[1] > least_slope else chance
