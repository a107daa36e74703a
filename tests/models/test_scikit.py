"""Weights and the seed reach every part of a scikit-learn estimator."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import knockon as ko

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RANDOM.normal(size=200), "arm": RANDOM.integers(0, 2, 200)})
TABLE["y"] = TABLE["x"] ** 2 + TABLE["arm"] + RANDOM.normal(size=200)
TABLE["w"] = np.exp(TABLE["x"])
SCALED = make_pipeline(StandardScaler(), LinearRegression())


def estimate(model, **options):
    roles = {"outcome": "y", "treatment": "arm", "covariates": ["x"], "folds": 2, "n_jobs": 1}
    return ko.aipw(
        TABLE, **roles, outcome_model=model, treatment_model="linear", **options
    ).estimate


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        SCALED,
        GridSearchCV(LinearRegression(), {"copy_X": [True]}, cv=2),
        GridSearchCV(SCALED, {}, cv=2, scoring="neg_mean_squared_error"),
        VotingRegressor([("plain", LinearRegression()), ("scaled", SCALED)]),
        TransformedTargetRegressor(LinearRegression(), transformer=StandardScaler()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_wrapped_regression_is_weighted_as_the_bare_one(model, routing):
    expected = estimate(LinearRegression(), weights="w")
    with config_context(enable_metadata_routing=routing):
        assert estimate(model, weights="w") == pytest.approx(expected)


def test_a_part_that_takes_no_weights_is_named():
    with pytest.raises(ko.OptionError, match="KNeighborsRegressor takes no observation weights"):
        estimate(GridSearchCV(KNeighborsRegressor(), {}), weights="w")


def test_a_splitter_is_seeded():
    search = GridSearchCV(
        DecisionTreeRegressor(), {"min_samples_leaf": [2, 3, 4, 6]}, cv=KFold(2, shuffle=True)
    )
    assert len({estimate(search) for _ in range(3)}) == 1
    assert search.cv.random_state is None
