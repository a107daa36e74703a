"""Outcome weights reproduce the estimate, and are the smoothers' true weights."""

import pickle

import numpy as np
import pytest
from sklearn import ensemble, linear_model, neighbors, pipeline, preprocessing, tree

import knockon as ko
from knockon.models.learners import forest

METHODS = ["aipw", "ipw", "regression_adjustment", "partial_linear"]
WEIGHTED = [
    "linear",
    "forest",
    "~ x1 * region",
    linear_model.LinearRegression(),
    linear_model.Ridge(30.0),
    linear_model.Ridge(fit_intercept=False),
    linear_model.RidgeCV(),
    pipeline.make_pipeline(preprocessing.PolynomialFeatures(), linear_model.LinearRegression()),
    tree.DecisionTreeRegressor(min_samples_leaf=5),
    ensemble.RandomForestRegressor(4),
    ensemble.ExtraTreesRegressor(4),
    ko.RegressionForest(8),
]
UNWEIGHTED = [neighbors.KNeighborsRegressor(), neighbors.KNeighborsRegressor(weights="distance")]


def assert_reproduces(fit, outcome):
    assert fit.outcome_weights @ outcome.fillna(0) == pytest.approx(fit.estimate, rel=1e-9)


@pytest.mark.parametrize(
    ("model", "weights"),
    [*((model, None) for model in WEIGHTED + UNWEIGHTED), *((model, "w") for model in WEIGHTED)],
    ids=str,
)
def test_every_smoother(table, linear, model, weights):
    options = linear | {"outcome_model": model, "weights": weights, "trees": 8, "n_jobs": 1}
    fit = ko.aipw(table, **options, folds=2)
    for method in METHODS:
        assert_reproduces(fit.reuse(method), table.y)


@pytest.mark.parametrize("model", ["linear", "forest"])
@pytest.mark.parametrize(
    "options",
    [
        {"folds": 1},
        {"estimand": "att"},
        {"estimand": "atc", "normalize": False},
        {"estimand": "overlap"},
        {"instrument": "z"},
        {"repeats": 2, "cluster": "village"},
        {"subset": "north", "by": "fold"},
        {"outcome": "patchy", "estimand": "att"},
    ],
    ids=str,
)
def test_every_option(table, roles, model, options):
    table = table.assign(north=table.region == "north", patchy=table.y.where(table.w < 1.7))
    models = {"outcome_model": model, "treatment_model": model, "trees": 8, "n_jobs": 1}
    fit = ko.aipw(table, **roles | models | options)
    for method in METHODS:
        if (method, fit.estimand) != ("regression_adjustment", "overlap"):
            assert_reproduces(fit.reuse(method), table[fit.outcome_name])


@pytest.mark.parametrize("model", ["linear", linear_model.Ridge(9.0), UNWEIGHTED[1]], ids=str)
def test_weights_give_the_estimate_for_any_other_outcome(table, linear, model):
    options = linear | {"outcome_model": model, "folds": "fold", "n_jobs": 1}
    other = table.assign(y=table.w**3)
    expected = ko.aipw(other, **options).estimate
    assert ko.aipw(table, **options).outcome_weights @ other.y == pytest.approx(expected, rel=1e-9)


def test_forests_too_large_to_keep_are_grown_again(table, roles, monkeypatch):
    kept = ko.aipw(table, **roles, trees=8, n_jobs=1).outcome_weights
    monkeypatch.setattr(forest, "_KEPT_CELLS", 0)
    fit = pickle.loads(pickle.dumps(ko.aipw(table, **roles, trees=8, n_jobs=1)))
    np.testing.assert_array_equal(fit.outcome_weights, kept)


@pytest.mark.parametrize(
    "options",
    [
        {"outcome_model": linear_model.Lasso(0.1)},
        {"outcome_model": linear_model.LinearRegression(positive=True), "outcome": "falling"},
        {"outcome": "z"},
    ],
    ids=str,
)
def test_other_learners_have_no_weights(table, linear, options):
    fit = ko.aipw(table.assign(falling=-table.y), **linear | options, n_jobs=1)
    assert np.isfinite(fit.std_error)
    with pytest.raises(ko.OptionError, match="not a linear smoother"):
        ko.balance(fit)


def test_weights_cannot_be_changed(table, linear):
    fit = ko.aipw(table, **linear)
    fit.outcome_weights[:] = 0
    assert_reproduces(fit, table.y)
