import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import knockon as ko
from benchmarks.forests.scenarios import fit_panel, panel


def test_a_varying_effect_is_recovered():
    table, truth = panel(0, rows=5000)
    fit = fit_panel(table, trees=300)
    assert np.corrcoef(fit.predict().estimate, truth)[0, 1] > 0.9
    row = fit.tidy().iloc[0]
    assert row.term == "att"
    assert row.conf_low < 1 < row.conf_high < fit.unadjusted.tidy().estimate[0]
    assert fit.outcome_weights @ table.y == pytest.approx(row.estimate, abs=1e-9)


def test_the_plain_figure_is_the_clustered_regression():
    table = panel(1, rows=400)[0].assign(area=lambda t: t.id % 40)
    fit = fit_panel(table, trees=8, cluster="area")
    errors = {"groups": table.area, "use_correction": False}
    peer = smf.ols("y ~ w * time", table).fit(cov_type="cluster", cov_kwds=errors)
    row = fit.unadjusted.tidy().iloc[0]
    assert row.estimate == pytest.approx(peer.params.iloc[-1])
    assert row.std_error == pytest.approx(peer.bse.iloc[-1] * np.sqrt(40 / 39), rel=0.003)
    assert "Plain difference-in-differences" in str(fit)


def test_units_without_a_pair_are_named():
    table = panel(2, rows=200)[0].assign(time=lambda t: t.time.map({0: "men", 1: "women"}))
    table = table[~((table.id == 7) & (table.time == "men"))].assign(odd=lambda t: t.id % 2)
    fit = fit_panel(table, trees=8, periods=["men", "women"], keep="odd")
    assert list(fit.unpaired) == [7]
    assert "(7)" in " ".join(fit.notes)
    assert list(fit.predict().index) == [unit for unit in range(200) if unit != 7]
    assert list(fit.by("odd").tidy().group) == [0, 1]


def test_the_placebo_from_the_supported_work_experiment(shared_data):
    wide = pd.read_csv(shared_data("iid/nsw_cps_did/nsw_cps_did.csv")).assign(constant=1)
    long = pd.concat([wide.assign(year=year, pay=wide[f"re{year}"]) for year in (75, 78)])
    roles = {"outcome": "pay", "treatment": "experimental", "unit": "id", "time": "year"}
    plain = ko.did_forest(long, **roles, covariates="constant", trees=8)
    for result in plain, plain.unadjusted:
        row = result.tidy().iloc[0]
        assert (row.estimate, row.std_error) == pytest.approx((867.508998, 329.986300), rel=1e-6)
    covariates = ["age", "educ", "black", "married", "nodegree", "hisp", "re74"]
    row = ko.did_forest(long, **roles, covariates=covariates, trees=200).tidy().iloc[0]
    assert row.conf_low < -871 < 0 < row.conf_high < 868
