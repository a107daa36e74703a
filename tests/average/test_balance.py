import io

import numpy as np
import pytest

import knockon as ko


def test_against_weighted_moments(table, linear):
    table.loc[::10, "x2"] = np.nan
    fit = ko.ipw(table, **linear, estimand="atc")
    rows = ko.balance(fit, covariates=["x2", "region"]).tidy().query("method == 'IPW'")
    rows = rows.set_index("covariate")
    table["weight"] = np.abs(fit.outcome_weights)
    control, treated = (arm for _, arm in table.dropna().groupby("d"))
    means = [np.average(arm.x2, weights=arm.weight) for arm in (treated, control)]
    spreads = [np.cov(arm.x2, aweights=arm.weight) for arm in (treated, control)]
    assert rows.std_difference["x2"] == pytest.approx((means[0] - means[1]) / control.x2.std())
    assert rows.variance_ratio["x2"] == pytest.approx(spreads[0] / spreads[1])
    for name, flag in (
        ("region: west", table.region == "west"),
        ("x2: (missing)", table.x2.isna()),
    ):
        gap = fit.outcome_weights @ flag / flag[table.d == 0].std(ddof=0)
        assert rows.std_difference[name] == pytest.approx(gap)


def test_least_squares_balances_exactly_what_it_was_given(table, linear):
    fit = ko.regression_adjustment(table.assign(one=1), **linear | {"covariates": ["x1", "one"]})
    gaps = ko.balance(fit, covariates=["x1", "one", "bend"]).tidy().query("method == 'Regression'")
    assert list(gaps.std_difference[:2]) == pytest.approx([0, 0], abs=1e-9)
    assert gaps.std_difference.iloc[2] > 0.3


def test_any_weighted_fits_side_by_side(table, roles, linear):
    forest = ko.causal_forest(table, **roles, trees=40, n_jobs=1)
    point = forest.at({"x1": 0.5, "bend": 0.0})
    assert point.outcome_weights @ table.y == pytest.approx(point.tidy().estimate[0], rel=1e-9)
    fit = ko.aipw(table, **linear)
    result = ko.balance(fit, fit, ko.matching(table, **roles), forest)
    assert result.tidy().method.nunique() == 5
    assert "AIPW 2" in str(result)
    assert "AIPW (att)" in str(ko.balance(fit, fit.reuse("aipw", estimand="att"), point))


def test_plots_keep_names_as_text(table, linear):
    odd = table.rename(columns={"x1": "$x_1$ \\frac", "d": "$d^$"})
    fit = ko.aipw(odd, **linear | {"covariates": ["$x_1$ \\frac"], "treatment": "$d^$"})
    love = ko.balance(fit, labels=["$_$"]).plot()
    assert love.axes[0].get_yticklabels()[0].get_text() == r"\$x_1\$ \frac"
    for figure in (love, fit.plot_overlap()):
        figure.savefig(io.BytesIO())


def test_bad_requests_are_explained(table, linear):
    fit = ko.aipw(table, **linear)
    with pytest.raises(ko.OptionError, match="not a DataFrame"):
        ko.balance(table)
    with pytest.raises(ko.DataError, match="differ in table"):
        ko.balance(fit, ko.aipw(table[1:], **linear))
    with pytest.raises(ko.DataError, match="more than two values"):
        ko.balance(ko.partial_linear(table, **linear | {"treatment": "w"}))
