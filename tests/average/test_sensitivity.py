import io

import numpy as np
import pandas as pd
import pytest

import knockon as ko


def test_the_worst_bound_is_the_regression_with_the_confounder(table, linear):
    """With one omitted column and least squares, the bound is attained exactly."""
    table = table.assign(dose=table.w + 0.3 * table.bend, y=table.y - table.bend)
    options = linear | {"treatment": "dose", "folds": 1}
    long, short = (
        ko.partial_linear(table, **options | {"covariates": names})
        for names in (["x1", "bend"], ["x1"])
    )
    gains = ko.sensitivity(long, benchmark="bend").tidy().iloc[2]
    shares = {name: gains[name] / (1 + gains[name]) for name in ("outcome_r2", "treatment_r2")}
    bounds = ko.sensitivity(short, **shares).tidy()
    assert bounds.lower[1] == pytest.approx(long.estimate)


def test_a_benchmark_gives_the_shares_of_a_twin_that_is_hidden():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40_000, 4)), columns=["seen", "hidden", "u", "v"])
    table = table.eval("d = 0.8 * (seen + hidden) + u").eval("y = d + seen + hidden + v")
    fit = ko.partial_linear(table, outcome="y", treatment="d", covariates="seen")
    share = ko.sensitivity(fit, benchmark="seen").tidy().treatment_r2[2]
    assert share == pytest.approx(0.64 / 1.64, abs=0.015)


def test_robustness_values_reach_the_null(table, linear):
    fit = ko.aipw(table, **linear, cluster="village", repeats=2)
    result = ko.sensitivity(fit, null=0.2, rho=0.7)
    assert result.tidy().conf_low[0] == pytest.approx(fit.tidy().conf_low[0])
    values = {"lower": result.robustness_value, "conf_low": result.interval_robustness_value}
    for end, value in values.items():
        reached = ko.sensitivity(fit, outcome_r2=value, treatment_r2=value, rho=0.7).tidy()
        assert reached[end][1] == pytest.approx(0.2)
    assert f"{result.robustness_value:.1%}" in str(result)
    result.plot().savefig(io.BytesIO())


def test_each_bound_has_its_own_margin():
    """Skewed treated outcomes raise the estimate and the bias together."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(120):
        d = rng.integers(2, size=600)
        table = pd.DataFrame({"d": d, "y": d * rng.exponential(size=600)})
        fit = ko.aipw(table, outcome="y", treatment="d", covariates=[])
        rows.append(ko.sensitivity(fit, outcome_r2=0.3, treatment_r2=0.3).tidy().iloc[1])
    runs = pd.DataFrame(rows)
    assert runs.upper.std() > 1.5 * runs.lower.std()
    assert (runs.conf_high - runs.upper).mean() == pytest.approx(1.96 * runs.upper.std(), rel=0.2)
    assert (runs.lower - runs.conf_low).mean() == pytest.approx(1.96 * runs.lower.std(), rel=0.2)


def test_bad_requests_are_explained(table, linear):
    fit = ko.aipw(table, **linear)
    for result, options, message in [
        (fit.reuse("ipw"), {}, "takes the result of aipw"),
        (ko.aipw(table, **linear, instrument="z"), {}, "No bound is known"),
        (fit, {"treatment_r2": 1}, "are shares"),
        (fit, {"benchmark": "x2"}, "not a covariate"),
    ]:
        with pytest.raises(ko.OptionError, match=message):
            ko.sensitivity(result, **options)
