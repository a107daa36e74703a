import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, fisher_exact, sem

import knockon as ko
from knockon.inference.intervals import t_quantile
from knockon.inference.tails import event_sizes, excess_skewness, skewed_dof, unseen_variance

ROLES = {"outcome": "y", "treatment": "z", "n_jobs": 1}
METHODS = {
    "aipw": lambda t: ko.aipw(t, **ROLES, covariates="x"),
    "ipw": lambda t: ko.ipw(t, **ROLES, covariates="x"),
    "partial_linear": lambda t: ko.partial_linear(t, **ROLES, covariates="x"),
    "matching": lambda t: ko.matching(t, **ROLES, covariates="x"),
    "causal_forest": lambda t: ko.causal_forest(t, **ROLES, covariates="x", trees=48),
    "cluster_effect": lambda t: ko.cluster_effect(t, **ROLES),
    "aaipw": lambda t: ko.aaipw(
        t,
        pd.DataFrame({"source": t.id, "target": np.roll(t.id, 7)}),
        **ROLES,
        covariates="x",
        unit="id",
    ),
}


def holdout(buyers, spend=1.0, size=3000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(size), "x": rng.normal(size=size), "y": 0.0})
    table["z"] = rng.permutation(size) >= size // 20
    table.loc[table.index[table.z][:buyers], "y"] = spend
    return table


def main_row(fit):
    return fit.tidy().query("term != 'mean'").iloc[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("spend", [1.0, 250.0])
def test_no_buyers_in_a_small_holdout_prove_nothing(method, spend):
    assert fisher_exact([[20, 2830], [0, 150]]).pvalue > 0.5
    assert main_row(METHODS[method](holdout(20, spend))).p_value > 0.3


def test_many_buyers_against_none_are_still_found():
    assert main_row(METHODS["aipw"](holdout(300))).p_value < 0.001


@pytest.mark.parametrize("rates", [(0.002, 0.002), (0.002, 0.009), (0.01, 0.002), (0.02, 0.02)])
def test_exact_coverage_of_two_proportions(rates):
    sizes = np.array([1900, 400])
    loadings = np.repeat([1, -1] / sizes, sizes)[:, None]
    covered = 0.0
    counts = [np.arange(binom.ppf(0.999, n, p) + 1) for n, p in zip(sizes, rates, strict=True)]
    for pair in np.reshape(np.meshgrid(*counts), (2, -1)).T:
        outcome = np.concatenate([np.arange(n) < k for n, k in zip(sizes, pair, strict=True)])
        shares = pair / sizes
        variance = (shares * (1 - shares) / sizes).sum()
        variance += unseen_variance(1.0 * outcome, loadings)[0] if outcome.any() else 0
        if abs(shares[0] - shares[1] - rates[0] + rates[1]) < 1.96 * np.sqrt(variance):
            covered += binom.pmf(pair, sizes, rates).prod()
    assert covered > 0.93


def test_an_ordinary_outcome_gets_no_allowance():
    rng = np.random.default_rng(0)
    for outcome in (rng.normal(size=40), rng.integers(2, size=40) * 1.0):
        assert event_sizes(outcome) is None


@pytest.mark.parametrize("method", ["aipw", "partial_linear"])
def test_rounding_error_is_not_tested(method):
    table = holdout(0)
    row = main_row(METHODS[method](table.assign(y=3.3 * table.x + 0.1)))
    assert (row.estimate, row.std_error, row.p_value) == (0, 0, 1)


def test_a_small_arm_with_a_long_tail_covers():
    rng, arms = np.random.default_rng(0), np.repeat([1, 0], [200, 1800])
    loadings = np.where(arms, 1 / 200, -1 / 1800)[:, None]
    plain, lowered = [], []
    for outcome in rng.lognormal(0, 1.3, (2000, 2000)):
        error = np.hypot(*(sem(outcome[arms == arm]) for arm in (0, 1)))
        dof = skewed_dof(np.array([np.inf]), excess_skewness(outcome), loadings)[0]
        plain.append(abs(outcome @ loadings[:, 0]) / error)
        lowered.append(plain[-1] < t_quantile(dof, 0.95))
    assert np.mean(np.array(plain) < 1.96) < 0.93 < np.mean(lowered) < 0.97


@pytest.mark.parametrize("method", METHODS)
def test_only_a_long_tail_lowers_the_degrees_of_freedom(method):
    noise = np.random.default_rng(1).normal(size=3000)
    rows = [main_row(METHODS[method](holdout(0).assign(y=y))) for y in (noise, np.exp(1.5 * noise))]
    mild, long = ((row.conf_high - row.estimate) / row.std_error for row in rows)
    assert mild < 2.1 and 2.25 < long < 2.45


def test_equal_arms_pay_nothing_for_skewness():
    loadings = np.repeat([[1.0], [-1.0]], 50, axis=0)
    assert skewed_dof(np.array([98.0]), 100, loadings) == pytest.approx(98)


def test_a_logistic_model_alone_finds_nothing_in_a_holdout_with_no_buyers():
    table = holdout(20)
    ties = pd.DataFrame({"source": table.id, "target": np.roll(table.id, 7)})
    fit = ko.auto_g(table, ties, **ROLES, covariates="x", unit="id", contagion=False)
    assert main_row(fit).p_value > 0.3
