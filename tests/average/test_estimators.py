import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st
from sklearn.ensemble import RandomForestRegressor

import knockon as ko


@pytest.mark.parametrize("model", ["linear", "forest", RandomForestRegressor(3)], ids=str)
@pytest.mark.parametrize("cluster", [None, "village"])
def test_row_order_library_and_threads_do_not_matter(table, linear, model, cluster):
    table = table.round(0).assign(x1=table.x1.round(1))
    options = linear | {"outcome_model": model, "cluster": cluster, "trees": 8, "folds": 2}
    fit = ko.aipw(table, **options, n_jobs=1)
    other = ko.aipw(pl.from_pandas(table.sample(frac=1, random_state=0)), **options, n_jobs=2)
    pd.testing.assert_frame_equal(fit.tidy(), other.tidy(), rtol=1e-9)
    assert ko.aipw(table, **options, seed=1, n_jobs=1).estimate != fit.estimate


@given(st.integers(0, 1000), st.floats(0.01, 100), st.floats(-100, 100))
def test_swapping_arms_and_rescaling(draw, linear, seed, scale, shift):
    table = draw(150, seed)
    mirrored = table.assign(d=1 - table.d, y=scale * table.y + shift, x1=table.x1 / scale + shift)
    fit = ko.aipw(table, **linear, folds=1, estimand="att")
    other = ko.aipw(mirrored, **linear, folds=1, estimand="atc")
    assert other.estimate == pytest.approx(-scale * fit.estimate, rel=1e-6)
    assert other.std_error == pytest.approx(scale * fit.std_error, rel=1e-6)


@pytest.mark.parametrize("method", [ko.aipw, ko.ipw, ko.partial_linear])
def test_whole_weights_act_as_copies(table, linear, method):
    copies = table.loc[table.index.repeat(table.fold)]
    weighted = method(table, **linear, folds=1, weights="fold")
    assert weighted.estimate == pytest.approx(method(copies, **linear, folds=1).estimate)


def test_no_covariates_is_the_difference_in_means(table, roles):
    arms = table.groupby("d").y
    fit = ko.aipw(table, **roles | {"covariates": []})
    assert fit.estimate == pytest.approx(arms.mean().diff()[1])
    assert fit.std_error**2 == pytest.approx((arms.var(ddof=0) / arms.size()).sum())


def test_partialling_out_is_least_squares(table, linear):
    import statsmodels.formula.api as smf

    ols = smf.ols("y ~ x2 + x1 + bend", table).fit(cov_type="HC0")
    fit = ko.partial_linear(table, **linear | {"treatment": "x2"}, folds=1)
    assert (fit.estimate, fit.std_error) == pytest.approx((ols.params.x2, ols.bse.x2))


def test_a_known_design_supplies_the_propensity(table, roles):
    fit = ko.ipw(table, **roles, treatment_model=ko.Bernoulli("chance"), normalize=False)
    terms = table.eval("y * (d / chance - (1 - d) / (1 - chance))")
    assert (fit.estimate, fit.std_error) == pytest.approx((terms.mean(), terms.sem(ddof=0)))


def test_reuse_equals_fitting_afresh(table, roles):
    options = roles | {"trees": 8, "n_jobs": 1}
    shared = ko.aipw(table, **options).reuse("regression_adjustment", estimand="att")
    assert shared.estimate == ko.regression_adjustment(table, **options, estimand="att").estimate
    assert shared.call.text.endswith(".reuse('regression_adjustment', estimand='att')")


def test_groups_are_subsets_and_tiny_ones_are_withheld(table, linear):
    table.loc[:3, "region"] = "isle"
    rows = ko.aipw(table, **linear, by="region").tidy().set_index("group")
    assert ko.aipw(table, **linear).by("region").tidy().set_index("group").equals(rows[1:])
    assert rows.estimate["all"] == ko.aipw(table, **linear).estimate
    west = ko.aipw(table, **linear, subset=table.region == "west")
    assert rows.estimate["west"] == pytest.approx(west.estimate)
    assert rows.status["isle"] == "withheld"


def test_clusters_stay_in_one_fold(table, linear):
    folds = ko.aipw(table, **linear, cluster="village").predictions().fold
    assert (folds.groupby(table.village).nunique() == 1).all()
    assert folds.nunique() == 5


@pytest.mark.parametrize("method", [ko.aipw, ko.ipw, ko.regression_adjustment, ko.matching])
def test_poor_overlap_is_reported_and_none_is_refused(table, roles, linear, method):
    options = roles if method is ko.matching else linear
    fit = method(table.assign(d=table.x1 + table.w > 1.25), **options)
    assert "Poor overlap" in fit.notes[1]
    assert fit.tidy().status[0] == "extrapolated"
    with pytest.raises(ko.OverlapError, match="'x1' decides 'd'"):
        method(table.assign(d=table.x1 > 0), **options)


def test_a_forest_does_not_hide_a_rule_in_two_covariates(table, roles, forests):
    with pytest.raises(ko.OverlapError):
        ko.aipw(table.assign(d=table.x1 > table.x2), **roles | {"covariates": ["x1", "x2"]})
    options = forests | {"covariates": ["x1", "x2"], "trees": 20, "n_jobs": 1}
    fit = ko.aipw(table.assign(d=table.x1 > table.x2), **options)
    assert fit.tidy().status[0] == "extrapolated"
    assert ko.aipw(table, **options).notes == ()
    copied = ko.partial_linear(table.assign(d=2 * table.x1), **options)
    assert copied.tidy().status[0] == "extrapolated"


def test_a_category_that_one_arm_lacks_is_named(table, linear):
    table.loc[table.query("d == 0").index[:6], "region"] = "isle"
    options = linear | {"covariates": ["x1", "region"]}
    assert "region = isle" in " ".join(ko.aipw(table, **options).notes)
    assert "region = isle" not in " ".join(ko.aipw(table, **options, estimand="att").notes)


def test_a_crowded_model_without_cross_fitting_is_flagged(table, linear):
    fit = ko.aipw(table, **linear | {"outcome_model": "~ C(village)"}, folds=1)
    assert "ten rows for each coefficient" in fit.notes[-1]


def test_a_rare_treatment_is_not_clipped_flat(draw, linear):
    table = draw(100_000)
    table["d"] = np.random.default_rng(1).random(len(table)) < 0.004 * np.exp(0.6 * table.x1)
    table["y"] = table.x1 + table.d
    assert ko.ipw(table, **linear).estimate == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimand": "ATE"}, "Did you mean 'ate'"),
        ({"estimand": "late"}, "needs an `instrument`"),
        ({"instrument": "z", "estimand": "att"}, "effect on compliers"),
        ({"instrument": "x1"}, "no other role"),
        ({"instrument": "region"}, "two values"),
        ({"clip": 0.5}, "clip must be"),
        ({"folds": 0}, "folds must be"),
        ({"folds": "d"}, "all but decide"),
        ({"folds": "fold", "cluster": "village"}, "splits a cluster"),
        ({"folds": 1, "repeats": 2}, "draws the folds again"),
        ({"cluster": "d"}, "only one cluster"),
        ({"subset": "d"}, "fewer than 2 untreated"),
        ({"outcome_model": "~ x1 + d"}, "'d' is the treatment"),
        ({"outcome_model": "~ C(village) * (x1 + x2 + w + bend + chance + I(w**2) + z)"}, "only"),
        ({"by": "x2"}, "with `bins`"),
        ({"network": "ties"}, "needs `unit`"),
    ],
    ids=str,
)
def test_bad_options_are_explained(table, linear, options, message):
    with pytest.raises(ko.KnockonError, match=message):
        ko.aipw(table, **linear | options)
