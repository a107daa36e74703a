"""The three kinds of nuisance model, behind one interface.

A learner holds its features for every row. `fit` takes the rows to train on, and what it returns
can predict any rows, and apply the transpose of its smoother.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.data.covariates import Covariates
from knockon.data.formulas import Formula
from knockon.data.sample import Sample
from knockon.errors import FitError
from knockon.models.glm import Glm, fit_glm, with_intercept
from knockon.models.learners import Model, fit_estimator, mean_predictor
from knockon.models.smoothers import find_transpose, not_a_smoother


class Fitted(Protocol):
    def predict(self, rows: Ints) -> Floats: ...

    def transposed(self, vector: Floats, rows: Ints) -> Floats:
        """S' @ vector, for each training row, where S makes the predictions for `rows`."""


@dataclass(frozen=True, eq=False)
class Learner:
    model: Model
    features: Floats
    categorical: Flags
    sample: Sample
    trees: int
    n_jobs: int | None
    held_out: bool = False  # whether it will predict rows that it has not seen
    shrink: bool = False  # whether a logistic model always gets a mild ridge penalty
    logistic: bool = True  # whether a linear model of a yes/no column is logistic
    by_level: bool = False  # whether a forest restores its categories' means; not for chances

    @classmethod
    def prepare(cls, model: Model, sample: Sample, trees: int, n_jobs: int | None) -> "Learner":
        covariates = covariates_of(model, sample)
        if model.is_forest:
            features = covariates.values
        elif model.is_linear:
            features = linear_design(model, sample)
        else:
            features = covariates.expand(scaled=False).values
        return cls(model, features, covariates.categorical, sample, trees, n_jobs)

    def fit(self, target: Floats, rows: Ints, seed: int) -> Fitted:
        values, weights = target[rows], self.sample.weights[rows]
        if values.min() == values.max():
            return _Mean(values[0], weights / weights.sum())
        features = take_rows(self.features, rows)
        if self.model.is_linear:
            return self._fit_linear(features, values, weights, rows)
        if not self.model.is_forest:
            weights = weights if np.ptp(weights) else np.ones(len(rows))
            estimator = fit_estimator(self.model.learner, features, values, weights, seed)
            return _Estimator(estimator, self.features, rows, weights)

        from knockon.models.trees.levels import LevelledForest
        from knockon.models.trees.regression import Forest

        clusters = self.sample.clusters
        forest = Forest.grow(
            features,
            values,
            weights=weights,
            clusters=None if clusters is None else clusters[rows],
            categorical=self.categorical,
            trees=self.trees,
            seed=seed,
            n_jobs=self.n_jobs,
        )
        levelled = LevelledForest.around(forest, values) if self.by_level else forest
        return _Forest(levelled, self.features, rows)

    def _fit_linear(self, design: Floats, values: Floats, weights: Floats, rows: Ints) -> "Linear":
        logistic = self.logistic and design.shape[1] > 1 and ((values == 0) | (values == 1)).all()
        # Under separation the likelihood would be certain of held-out rows, and often wrong.
        shrunk = logistic and (self.shrink or (self.held_out and _separates(design, values)))
        glm = fit_glm(design, values, logistic=logistic, weights=weights, penalty=float(shrunk))
        if glm.rank >= len(rows) and not self.shrink:
            raise FitError(
                f"A linear model has {design.shape[1]:,} coefficients and only {len(rows):,} rows "
                "to fit them on. Use fewer covariates, merge categories, or use 'forest'."
            )
        return Linear(glm, self.features, rows, weights)


@dataclass(frozen=True, eq=False)
class Linear:
    glm: Glm
    design: Floats
    trained: Ints
    weights: Floats

    def predict(self, rows: Ints) -> Floats:
        return self.glm.mean((self.design @ self.glm.coefficients)[rows])

    def transposed(self, vector: Floats, rows: Ints) -> Floats:
        if self.glm.logistic:
            raise not_a_smoother("logistic regression")
        return self.pull(vector, rows)

    def pull(self, on_index: Floats, rows: Ints) -> Floats:
        """How far a unit of each training row's residual moves a sum of the indexes of `rows`."""
        padded = np.zeros(len(self.design))
        padded[rows] = on_index
        return self.weights * self.glm.sensitivity(self.design, padded @ self.design)[self.trained]


@dataclass(frozen=True, eq=False)
class _Mean:
    """The fit to a constant, such as take-up among those who were never offered treatment."""

    value: float
    shares: Floats

    def predict(self, rows: Ints) -> Floats:
        return np.full(len(rows), self.value)

    def transposed(self, vector: Floats, rows: Ints) -> Floats:
        return self.shares * vector.sum()


@dataclass(frozen=True, eq=False)
class _Forest:
    """Without cross-fitting it is asked for every row, and answers its own out of bag."""

    forest: Any
    features: Floats
    trained: Ints

    def predict(self, rows: Ints) -> Floats:
        predictions = self.forest.predict(self.features[rows])
        if len(rows) == len(self.features):
            predictions[self.trained] = self.forest.out_of_bag()
        return predictions

    def transposed(self, vector: Floats, rows: Ints) -> Floats:
        if len(rows) < len(self.features):
            return self.forest.smooth_transposed(vector, self.features[rows])
        others = vector.copy()
        others[self.trained] = 0
        own = self.forest.smooth_transposed(vector[self.trained])
        return own + self.forest.smooth_transposed(others, self.features)


@dataclass(frozen=True, eq=False)
class _Estimator:
    estimator: Any
    features: Floats
    trained: Ints
    weights: Floats

    def predict(self, rows: Ints) -> Floats:
        return mean_predictor(self.estimator)(self.features[rows])

    def transposed(self, vector: Floats, rows: Ints) -> Floats:
        training, queries = self.features[self.trained], self.features[rows]
        transpose = find_transpose(self.estimator)
        return transpose(self.estimator, training, self.weights, queries, vector)


def covariates_of(model: Model, sample: Sample) -> Covariates:
    """The table's columns that a model reads."""
    if model.formula is None:
        return model.covariates(sample)
    return Covariates.from_frame(sample.frame, model.reads(sample.frame.columns))


def linear_design(model: Model, sample: Sample) -> Floats:
    if model.formula is None:
        return with_intercept(model.covariates(sample).expand().values)
    roles = (sample.outcome_name, sample.treatment_name)
    return with_intercept(Formula.learn(model.formula, sample.frame, forbidden=roles)[1].values)


def _separates(design: Floats, values: Floats) -> bool:
    """Whether some column alone settles the class of some rows, as a rare category does."""
    step = 1 + len(values) // 5000
    # A column that mixes the classes in a few rows mixes them in all.
    suspects = np.flatnonzero(_unmixed(design[::step], values[::step]))
    return any(np.ptp(design[:, j]) > 0 and _unmixed(design[:, j], values) for j in suspects)


def _unmixed(columns: Floats, values: Floats) -> Flags:
    first, second = columns[values == 0], columns[values == 1]
    below = first.max(axis=0, initial=-np.inf) <= second.min(axis=0, initial=np.inf)
    return below | (second.max(axis=0, initial=-np.inf) <= first.min(axis=0, initial=np.inf))


def take_rows(matrix: Floats, rows: Ints) -> Floats:
    """Rows of a matrix that is stored column by column, and kept so."""
    return np.take(matrix.T, rows, axis=1).T
