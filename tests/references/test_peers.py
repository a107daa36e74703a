"""Agreement with other packages, on any machine: their figures are in figures.json."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import knockon as ko
from knockon.forest.ranking import areas_and_curve
from tests.references.tables import COVARIATES, people

FIGURES = json.loads(Path(__file__).with_name("figures.json").read_text())
TABLE = people()
ROLES = {"outcome": "y", "treatment": "d", "covariates": COVARIATES}
LINEAR = ROLES | {"outcome_model": "linear", "treatment_model": "linear"}
OFFERED = {"outcome": "y_took", "treatment": "took", "instrument": "offer"}


def check(fit, name):
    assert [fit.estimate, fit.std_error] == pytest.approx(FIGURES[name], rel=1e-6)


@pytest.mark.parametrize(
    ("name", "estimator", "options"),
    [
        ("irm ate", ko.aipw, {"normalize": False}),
        ("irm att", ko.aipw, {"normalize": False, "estimand": "att"}),
        ("irm normalized", ko.aipw, {}),
        ("plr", ko.partial_linear, {}),
        ("iivm", ko.aipw, OFFERED | {"normalize": False}),
        ("pliv", ko.partial_linear, OFFERED | {"treatment_model": LinearRegression()}),
    ],
)
def test_doubleml(name, estimator, options):
    check(estimator(TABLE, **LINEAR | options, folds="fold"), name)


def test_doublemls_groups():
    groups = ko.aipw(TABLE, **LINEAR, folds="fold", normalize=False).by("x3").tidy()
    np.testing.assert_allclose(groups[["estimate", "std_error"]], FIGURES["gate"], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("drdid_panel", {}),
        ("reg_did_panel", {"method": "regression_adjustment"}),
        ("std_ipw_did_panel", {"method": "ipw"}),
        ("ipw_did_panel", {"method": "ipw", "normalize": False}),
    ],
)
def test_drdid(name, options):
    long = pd.concat([TABLE.assign(year=1, y=TABLE.before), TABLE.assign(year=2)])
    check(ko.did(long, **LINEAR, unit="id", time="year", **options), name)


@pytest.mark.parametrize("estimand", ["ate", "att"])
@pytest.mark.parametrize("neighbours", [1, 3])
def test_matching(estimand, neighbours):
    fit = ko.matching(TABLE, **ROLES, estimand=estimand, neighbours=neighbours)
    check(fit, f"match {estimand} {neighbours}")


@pytest.mark.parametrize("estimator", [ko.cluster_effect, ko.aipw])
def test_sandwichs_cr2(estimator):
    table = TABLE.assign(village=np.sqrt(TABLE.id) // 3).eval("arm = village % 3 == 0")
    check(estimator(table, outcome="y", treatment="arm", covariates=[], cluster="village"), "cr2")


def test_grfs_rank_weighted_effects_of_the_same_scores():
    scores, size = TABLE.y[np.argsort(-TABLE.x2)].to_numpy(), len(TABLE)
    factors = np.random.default_rng(0).standard_exponential((1000, size))
    found, *draws = (
        areas_and_curve(each / size, each * scores / size, np.arange(size))[:2]
        for each in (np.ones(size), *factors)
    )
    estimates, errors = np.transpose([FIGURES["autoc"], FIGURES["qini"]])
    assert found == pytest.approx(estimates, rel=1e-6)
    assert np.std(draws, axis=0) == pytest.approx(errors, rel=0.07)


def test_grf():
    """Both forests are random, so they agree only to a part of a standard error."""
    as_grf = {"outcome_model": "forest", "treatment_model": "forest", "leaf_size": 5}
    forest = ko.causal_forest(TABLE, **ROLES, **as_grf, trees=1000)
    for target, estimand in {"all": "ate", "treated": "att", "overlap": "overlap"}.items():
        (estimate, error), ours = FIGURES[f"forest {target}"], forest.average(estimand)
        assert ours.estimate == pytest.approx(estimate, abs=error / 2)
        assert ours.std_error == pytest.approx(error, rel=0.1)
    (slopes, errors), ours = (
        np.transpose(FIGURES["forest projection"]),
        forest.best_linear_projection(),
    )
    assert (np.abs(ours.tidy().estimate - slopes) < 0.75 * errors).all()
    np.testing.assert_allclose(ours.tidy().std_error, errors, rtol=0.1)
    assert np.corrcoef(forest.predict().estimate[:100], FIGURES["forest effects"])[0, 1] > 0.98
