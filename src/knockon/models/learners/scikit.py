"""A user's scikit-learn estimator as a learner."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.columns import is_binary
from knockon.data.covariates import Covariates
from knockon.errors import OptionError
from knockon.models.learners.base import FittedModel, Learner, Task
from knockon.models.learners.smoothers import find_transpose


class ScikitLearner(Learner):
    def __init__(self, estimator: Any) -> None:
        self.estimator, self.name = estimator, type(estimator).__name__
        self.overfits = not type(estimator).__module__.startswith("sklearn.linear_model")

    def features(self, covariates: Covariates) -> Floats:
        return covariates.expand(scaled=False).values

    def _fit(self, task: Task, rows: Ints, seed: int, held_out: bool) -> "ScikitFit":
        """Fit a copy, seeded wherever the user left it unseeded."""
        from sklearn.base import clone, is_classifier
        from sklearn.pipeline import Pipeline
        from sklearn.utils.validation import has_fit_parameter

        copy, name = clone(self.estimator), self.name
        settings = copy.get_params().items()
        copy.set_params(
            **{k: seed for k, v in settings if k.endswith("random_state") and v is None}
        )
        features, target, weights = task.rows(rows), task.target[rows], task.weights[rows]
        if is_classifier(copy) and not is_binary(target):
            raise OptionError(
                f"{name} is a classifier, but its column is not 1 and 0. Use a regressor."
            )
        if is_classifier(copy) and not hasattr(copy, "predict_proba"):
            raise OptionError(f"{name} gives no probabilities. Use one with predict_proba.")
        if np.ptp(weights) == 0:
            return ScikitFit(task, rows, copy.fit(features, target), np.ones(len(rows)))
        step, last = copy.steps[-1] if isinstance(copy, Pipeline) else (None, copy)
        if not has_fit_parameter(last, "sample_weight"):
            raise OptionError(f"{name} takes no observation weights. Use a learner that does.")
        keyword = "sample_weight" if step is None else f"{step}__sample_weight"
        return ScikitFit(task, rows, copy.fit(features, target, **{keyword: weights}), weights)


@dataclass(frozen=True, eq=False)
class ScikitFit(FittedModel):
    estimator: Any
    weights: Floats

    def predict(self, features: Floats) -> Floats:
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(features) @ self.estimator.classes_
        return np.ravel(self.estimator.predict(features))

    def transposed(self, vector: Floats, rows: Ints) -> Floats:
        training, queries = self.task.features[self.trained], self.task.features[rows]
        transpose = find_transpose(self.estimator)
        return transpose(self.estimator, training, self.weights, queries, vector)
