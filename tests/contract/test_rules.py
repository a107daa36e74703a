"""The core's statistical rules: every estimator gives the same labels and the same verdict."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor

import knockon as ko
from tests.contract.cases import (
    CASES,
    COVARIATES,
    INCOME,
    OUTCOME,
    SIZE,
    UNITS,
    make_units,
    reference,
)

AVERAGES = [name for name, case in CASES.items() if case.takes("treatment")]
OBSERVATIONAL = [name for name in AVERAGES if name != "cluster_effect"]
CROSS_FITTED = [name for name in AVERAGES if CASES[name].takes("folds") and "contagion" not in name]
PLANS = ("causal_clustering", "saturation_design", "impact_power")
WITH_EFFECTS = [name for name in CASES if name not in PLANS]
LARGE = make_units(3000)


def each(names):
    return pytest.mark.parametrize("name", names)


def main_rows(fit):
    table = fit.tidy()
    return table[table.term == (fit.headline or table.term)[0]].reset_index(drop=True)


def treatment_of(name):
    return CASES[name].options["treatment"]


@each(WITH_EFFECTS)
def test_the_covariance_agrees_with_the_table(name):
    fit = reference(name)
    covariance, row = fit.covariance().to_numpy(), main_rows(fit).iloc[0]
    assert (fit.estimate, fit.std_error) == (row.estimate, row.std_error)
    np.testing.assert_allclose(np.sqrt(np.diag(covariance)), fit.tidy().std_error)
    known = covariance[np.ix_(*[~np.isnan(np.diag(covariance))] * 2)]
    np.testing.assert_allclose(known, known.T)
    assert np.linalg.eigvalsh(known).min() > -1e-9 * known.max()


@each(WITH_EFFECTS)
def test_simultaneous_intervals_hold_the_single_ones(name):
    single, joint = reference(name).tidy().dropna(), reference(name).simultaneous().tidy().dropna()
    assert (joint.conf_low <= single.conf_low + 1e-12).all()
    assert (joint.conf_high >= single.conf_high - 1e-12).all()
    assert (joint.p_value >= single.p_value * (1 - 1e-9)).all()


@each(WITH_EFFECTS)
def test_every_diagnostic_has_a_table_and_a_plot(name):
    fit = reference(name)
    kinds = ["weights", "balance"] if name in AVERAGES and name != "auto_g" else []
    kinds += ["overlap"] if name in OBSERVATIONAL else []
    for kind in kinds or ["residuals"]:
        assert len(fit.diagnostic(kind))
        assert fit.plot(kind).axes
    with pytest.raises(ko.OptionError, match="kind cannot be 'colour'"):
        fit.diagnostic("colour")


@each(AVERAGES)
def test_subgroups_have_the_same_labels(name):
    # The band is no covariate, and is missing for some.
    band = pd.Categorical.from_codes(np.arange(SIZE) % 3 - 1, ["young", "old"])
    fit = CASES[name].on(UNITS.assign(band=band))
    assert list(main_rows(fit.by("band")).group) == ["young", "old", "(missing)"]
    assert list(main_rows(fit.by("rooms", bins=2)).group) == ["1.00 to 3.00", "4.00 to 5.00"]
    twice = fit.by("region").by("rooms", bins=2)
    assert list(main_rows(twice).group[:2]) == ["east, 1.00 to 3.00", "east, 4.00 to 5.00"]
    assert twice.estimate == fit.estimate
    assert twice.call.text.endswith(".by('region').by('rooms', bins=2)")
    with pytest.raises(ko.LimitError, match="`bins`"):
        fit.by(INCOME)
    with pytest.raises(ko.DataError, match="Did you mean 'band'"):
        fit.by("bands")


@each(AVERAGES)
def test_subgroups_come_from_a_column_a_series_or_ids(name):
    data = CASES[name].data.sample(frac=1, random_state=1)
    fit = CASES[name].fit(data, unit="id")
    by_id = UNITS.set_index("id").region
    for given in (data.region, data.region.sort_index(), data.region.to_numpy(), by_id[::-1]):
        assert_frame_equal(fit.by(given).tidy(), fit.by("region").tidy())


@each(AVERAGES)
def test_a_tiny_subgroup_is_withheld_and_the_rest_are_compared(name):
    fit = CASES[name].on(LARGE.assign(site=np.where(LARGE.index < 4, "a", LARGE.region))).by("site")
    rows, gaps = main_rows(fit), fit.differences()
    assert list(rows.status) == ["withheld", "sound", "sound", "sound"]
    assert list(main_rows(gaps).versus) == ["east"] * 3
    expected = (rows.estimate - rows.estimate[1]).drop(1)
    np.testing.assert_allclose(main_rows(gaps).estimate, expected)
    assert 0.001 < gaps.joint_p_value <= 1


@each(AVERAGES)
def test_a_subgroup_is_a_subset(name):
    if "aaipw" in name:
        pytest.skip("on a network the outcome model is fitted to the subset")
    east = CASES[name].on(UNITS.assign(east=UNITS.region == "east"), subset="east")
    row = main_rows(reference(name).by("region")).iloc[0]
    assert (east.estimate, east.std_error) == pytest.approx((row.estimate, row.std_error))


@each([name for name in AVERAGES if name not in ("aaipw forest", "aaipw contagion", "auto_g")])
def test_outcome_weights_give_the_estimate_and_a_balance(name):
    data = CASES[name].data.sample(frac=1, random_state=2)
    fit = CASES[name].fit(data)
    assert fit.outcome_weights @ data[OUTCOME] == pytest.approx(fit.estimate, rel=1e-8)
    assert INCOME in set(ko.balance(fit).tidy().covariate)


@each([name for name in AVERAGES if not CASES[name].takes("time")])
def test_missing_outcomes_are_made_up_for(name):
    """The effect grows with income, and so does the chance of having an outcome."""
    random, treated = np.random.default_rng(3), LARGE[treatment_of(name)]
    whole = LARGE.assign(**{OUTCOME: treated * (1 + 2 * LARGE[INCOME]) + random.normal(size=3000)})
    seen = random.random(3000) < expit(1 + 1.2 * LARGE[INCOME])
    fit = CASES[name].on(whole.assign(**{OUTCOME: whole[OUTCOME].where(seen)}))
    assert f"is missing for {(~seen).sum()} (" in " ".join(fit.notes)
    assert main_rows(fit).status[0] == "sound"
    # Two estimate a slope that is taken to be the same for everyone, and reach no own effect.
    if name not in ("partial_linear", "auto_g") and "reach" not in name:
        complete = CASES[name].on(whole).estimate
        dropped = CASES[name].on(whole[seen]).estimate
        assert abs(fit.estimate - complete) < 0.2 < 0.4 < dropped - complete


@each([name for name in OBSERVATIONAL if name != "partial_linear"])
@pytest.mark.parametrize(("share", "status"), [(0.2, "extrapolated"), (0.03, "sound")])
def test_a_category_that_only_the_treated_have(name, share, status):
    alone = LARGE.index < share * len(LARGE)
    units = LARGE.assign(region=LARGE.region.mask(alone, "isle"), treated=LARGE.treated | alone)
    fit = CASES[name].on(units)
    assert main_rows(fit).status[0] == status
    assert "region = isle" in " ".join(fit.notes)
    assert ("leave the average" in " ".join(fit.notes)) == (status == "sound")
    assert main_rows(fit.by("region")).status.isin(["withheld"]).sum() == (status != "sound")


@each(OBSERVATIONAL)
def test_a_covariate_that_decides_the_treatment_is_refused(name):
    with pytest.raises(ko.OverlapError, match="decide"):
        CASES[name].on(UNITS.assign(treated=UNITS[INCOME] > 0))


@each(CROSS_FITTED)
def test_folds_keep_clusters_whole(name):
    units = UNITS.assign(fold=np.arange(SIZE) % 2, whole=UNITS.village // 2 % 2)
    options = {"cluster": "village", "outcome_model": "forest", "trees": 20}
    with pytest.raises(ko.DataError, match="splits a cluster"):
        CASES[name].on(units, **options, folds="fold")
    assert CASES[name].on(units, **options, folds="whole").facts["cross-fitting"] == "by whole"


@each([name for name in CROSS_FITTED if name not in ("ipw", "regression_adjustment")])
def test_an_overfitted_learner_gets_no_interval(name):
    fit = CASES[name].fit(outcome_model=DecisionTreeRegressor(), folds=1)
    row = main_rows(fit).iloc[0]
    assert row.status == "no interval"
    assert row.reason.startswith("without cross-fitting DecisionTreeRegressor can overfit")
    assert np.isnan(fit.covariance().to_numpy()).all()


@each(AVERAGES)
def test_ids_and_cluster_codes_are_no_covariates(name):
    units = UNITS.assign(id=np.arange(SIZE))
    with pytest.raises(ko.OptionError, match="'id' holds the ids"):
        CASES[name].on(units, unit="id", covariates=[*COVARIATES, "id"])
    with pytest.raises(ko.OptionError, match="'village' names the clusters"):
        CASES[name].on(units, cluster="village", covariates=[*COVARIATES, "village"])
    if CASES[name].takes("outcome_model") and not CASES[name].takes("leaf_size"):
        with pytest.raises(ko.OptionError, match="'id' holds the ids"):
            CASES[name].on(units, unit="id", outcome_model=["rooms", "id"])
