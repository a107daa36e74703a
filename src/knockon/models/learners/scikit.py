"""A user's scikit-learn estimator as a learner."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.columns import is_binary
from knockon.data.covariates import Covariates
from knockon.errors import FitError, KnockonError, OptionError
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

        copy, name = clone(self.estimator), self.name
        for part in _parts(copy):
            if getattr(part, "random_state", seed) is None:
                part.random_state = seed
        features, target, weights = task.rows(rows), task.target[rows], task.weights[rows]
        if is_classifier(copy) and not is_binary(target):
            raise OptionError(
                f"{name} is a classifier, but its column is not 1 and 0. Use a regressor."
            )
        if is_classifier(copy) and not hasattr(copy, "predict_proba"):
            raise OptionError(f"{name} gives no probabilities. Use one with predict_proba.")
        try:
            if np.ptp(weights) == 0:
                return ScikitFit(task, rows, copy.fit(features, target), np.ones(len(rows)))
            return ScikitFit(task, rows, _fit_weighted(copy, features, target, weights), weights)
        except KnockonError:
            raise
        except (ValueError, TypeError) as error:
            raise FitError(f"{name} could not be fitted: {error}") from error


def _parts(value: Any) -> Iterator[Any]:
    """An estimator and all that it holds: steps, splitters, and the candidates of a search."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value
        yield from _parts(value.get_params(deep=False))
    elif hasattr(value, "get_n_splits"):
        yield value


def _fit_weighted(estimator: Any, features: Floats, target: Floats, weights: Floats) -> Any:
    """Give the weights to every part that predicts or scores, and to no step that transforms."""
    from sklearn import config_context
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    last, keyword = estimator, "sample_weight"
    if isinstance(estimator, Pipeline):
        last, keyword = estimator[-1], f"{estimator.steps[-1][0]}__sample_weight"
    predictors = [part for part in _parts(last) if hasattr(part, "predict")]
    for part in predictors:
        innermost = not any(hasattr(inner, "predict") for inner in list(_parts(part))[1:])
        if innermost and not has_fit_parameter(part, "sample_weight"):
            raise OptionError(
                f"{type(part).__name__} takes no observation weights. Use a learner that does."
            )
    nested = any(isinstance(part, Pipeline) for part in predictors)
    if nested or not has_fit_parameter(last, "sample_weight"):
        # Some estimators, such as AdaBoost, take weights only with routing turned off.
        with config_context(enable_metadata_routing=True), suppress(NotImplementedError):
            for part in _parts(estimator):
                _request_weights(part)
            return estimator.fit(features, target, sample_weight=weights)
    with config_context(enable_metadata_routing=False):
        return estimator.fit(features, target, **{keyword: weights})


def _request_weights(part: Any) -> None:
    from sklearn.metrics import get_scorer

    for method in ("fit", "score"):
        request = getattr(part, f"set_{method}_request", None)
        if request and "sample_weight" in signature(request).parameters:
            request(sample_weight=hasattr(part, "predict"))
    if isinstance(getattr(part, "scoring", None), str):
        part.scoring = get_scorer(part.scoring).set_score_request(sample_weight=True)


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
