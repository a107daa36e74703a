"""S' times a vector, for scikit-learn estimators whose predictions are S times their target."""

from collections.abc import Callable
from typing import Any

import numpy as np

from knockon.arrays import Floats
from knockon.errors import OptionError

# Takes the fitted estimator, its training rows and their weights, the rows predicted and a vector.
Transpose = Callable[[Any, Floats, Floats, Floats, Floats], Floats]


_REMEDY = (
    "Set `outcome_model` to 'forest', or to scikit-learn's LinearRegression, Ridge, nearest "
    "neighbours or a random forest."
)


def not_a_smoother(name: str, remedy: str = _REMEDY) -> OptionError:
    return OptionError(
        f"The outcome model ({name}) is not a linear smoother: its predictions are not weighted "
        f"sums of outcomes, so this estimate has no outcome weights. {remedy}"
    )


def same_sum(weights: Floats, target: Floats, wanted: Any, size: float) -> bool:
    """Whether `weights @ target` is as wanted, up to rounding in weights of about this `size`."""
    known = np.nan_to_num(target)
    return bool(abs(weights @ known - wanted) <= 1e-7 * size * np.abs(known).max())


def find_transpose(estimator: Any) -> Transpose:
    from sklearn import ensemble, linear_model, neighbors, pipeline, tree

    if isinstance(estimator, pipeline.Pipeline):
        find_transpose(estimator[-1])
        return _pipeline
    if hasattr(estimator, "smooth_transposed"):
        return lambda fitted, _, __, queries, vector: fitted.smooth_transposed(vector, queries)
    if isinstance(
        estimator, linear_model.LinearRegression | linear_model.Ridge | linear_model.RidgeCV
    ):
        return _ridge
    if isinstance(estimator, neighbors.KNeighborsRegressor | neighbors.KNeighborsClassifier):
        return _neighbours
    if isinstance(estimator, tree.DecisionTreeRegressor | tree.DecisionTreeClassifier):
        return _tree
    if isinstance(
        estimator,
        ensemble.RandomForestRegressor
        | ensemble.RandomForestClassifier
        | ensemble.ExtraTreesRegressor
        | ensemble.ExtraTreesClassifier,
    ):
        return _forest
    raise not_a_smoother(type(estimator).__name__)


def _pipeline(fitted: Any, rows: Floats, weights: Floats, queries: Floats, v: Floats) -> Floats:
    if len(fitted) > 1:
        rows, queries = fitted[:-1].transform(rows), fitted[:-1].transform(queries)
    return find_transpose(fitted[-1])(fitted[-1], rows, weights, queries, v)


def _ridge(fitted: Any, rows: Floats, weights: Floats, queries: Floats, v: Floats) -> Floats:
    rows, queries = (m.toarray() if hasattr(m, "toarray") else m for m in (rows, queries))
    centre = fitted.fit_intercept * np.average(rows, axis=0, weights=weights)
    root = np.sqrt(weights)
    left, singular, right = np.linalg.svd((rows - centre) * root[:, None], full_matrices=False)
    penalty = getattr(fitted, "alpha_", getattr(fitted, "alpha", 0.0))
    rank = getattr(fitted, "rank_", (singular > 1e-15 * singular[0]).sum())
    gain = singular[:rank] / (singular[:rank] ** 2 + penalty)
    slopes = root * (left[:, :rank] @ (gain * (right[:rank] @ (v @ (queries - centre)))))
    return slopes + fitted.fit_intercept * v.sum() * weights / weights.sum()


def _neighbours(fitted: Any, rows: Floats, _: Floats, queries: Floats, v: Floats) -> Floats:
    distances, nearest = fitted.kneighbors(queries)
    if callable(fitted.weights):
        shares = fitted.weights(distances)
    elif fitted.weights == "distance":
        exact = distances == 0
        shares = np.where(exact.any(axis=1, keepdims=True), exact, 1 / (distances + exact))
    else:
        shares = np.ones_like(distances)
    shares = shares * (v / shares.sum(axis=1))[:, None]
    return np.bincount(nearest.ravel(), shares.ravel(), minlength=len(rows))


def _tree(fitted: Any, rows: Floats, weights: Floats, queries: Floats, v: Floats) -> Floats:
    leaves, nodes = fitted.apply(rows), fitted.tree_.node_count
    arriving = np.bincount(fitted.apply(queries), v, minlength=nodes)
    return weights * arriving[leaves] / np.bincount(leaves, weights)[leaves]


def _forest(fitted: Any, rows: Floats, weights: Floats, queries: Floats, v: Floats) -> Floats:
    total = np.zeros(len(rows))
    for tree, drawn in zip(fitted.estimators_, fitted.estimators_samples_, strict=True):
        counts = np.bincount(drawn, minlength=len(rows))
        # Some releases apply observation weights in the draw itself, and others after it.
        in_draw = np.isclose(tree.tree_.weighted_n_node_samples[0], counts.sum(), rtol=1e-12)
        used = counts if fitted.bootstrap and in_draw else counts * weights
        total += _tree(tree, rows, used, queries, v)
    return total / len(fitted.estimators_)
