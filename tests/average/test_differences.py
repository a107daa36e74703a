import numpy as np
import pandas as pd
import pytest

import knockon as ko

ROLES = {"outcome": "y", "treatment": "d", "covariates": ["x1"], "unit": "id", "time": "t"}


@pytest.fixture
def long(table):
    table = table.rename_axis("id").reset_index()
    periods = [table.assign(t=0, y=table.w), table.assign(t=1, y=table.w + table.y)]
    return pd.concat(periods, ignore_index=True)


@pytest.fixture
def expected(table):
    roles = {"outcome": "y", "treatment": "d", "covariates": ["x1"], "unit": "id"}
    return ko.aipw(table.rename_axis("id").reset_index(), **roles, estimand="att").estimate


@pytest.mark.parametrize(
    "labels",
    [
        (9, 10),
        ("9", "10"),
        ("pre", "post"),
        ("Before", "After"),
        ("wave 9", "wave 10"),
        ("31 Jan 2020", "2 Feb 2020"),
        (pd.Timestamp("2019-12-01"), pd.Timestamp("2020-01-01")),
    ],
    ids=str,
)
def test_the_order_of_periods_is_understood(long, expected, labels):
    shuffled = long.assign(t=long.t.map(dict(enumerate(labels))))[::-1]
    assert ko.did(shuffled, **ROLES).estimate == pytest.approx(expected)


@pytest.mark.parametrize("labels", [("male", "female"), ("02/01/2020", "01/02/2020")])
def test_an_unclear_order_is_asked_for(long, expected, labels):
    long["t"] = long.t.map(dict(enumerate(labels)))
    with pytest.raises(ko.DataError, match="`periods`"):
        ko.did(long, **ROLES)
    assert ko.did(long, **ROLES, periods=labels).estimate == pytest.approx(expected)


def test_treatment_may_start_in_the_later_period_and_covariates_come_before(long, expected):
    long = long.assign(d=long.d * long.t, x1=long.x1 + long.t * long.y)
    assert ko.did(long, **ROLES).estimate == pytest.approx(expected)


def test_repeats_are_averaged_and_unpaired_units_named(long, expected):
    twice = long[::7]
    extras = [twice.assign(y=twice.y + 1), twice.assign(y=twice.y - 1), long[:1].assign(id=9999)]
    messy = pd.concat([long, *extras]).sample(frac=1, random_state=0)
    fit = ko.did(messy, **ROLES)
    assert fit.estimate == pytest.approx(expected)
    assert fit.outcome_weights @ messy.y == pytest.approx(expected, rel=1e-9)
    assert "1 of 401 units" in fit.notes[0]
    assert "9999" in fit.notes[0]
    assert abs(ko.balance(fit).tidy().std_difference[1]) < 1e-9


def test_plain_is_the_regression_with_clustered_errors(long):
    import statsmodels.formula.api as smf

    options = {"groups": long.village, "use_correction": False}
    ols = smf.ols("y ~ d * t", long).fit(cov_type="cluster", cov_kwds=options)
    fit = ko.did(long, **ROLES | {"covariates": []}, cluster="village")
    assert fit.estimate == pytest.approx(ols.params["d:t"])
    # Each village holds about a fiftieth of each arm, which is its leverage.
    assert fit.std_error == pytest.approx(ols.bse["d:t"] * np.sqrt(50 / 49), rel=0.003)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("d = d * (1 - t)", "already treated"),
        ("id = id + 1000 * t", "No unit"),
        ("t = t + fold", "must have two values"),
        ("village = village + t", "more than one value"),
    ],
)
def test_bad_panels_are_explained(long, change, message):
    with pytest.raises(ko.DataError, match=message):
        ko.did(long.eval(change), **ROLES, cluster="village")
