"""Covariances, differences and simultaneous intervals, against second implementations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, strategies as st
from scipy import stats

import knockon as ko
from benchmarks.studies.joint import SETTINGS, levels
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import family_wise
from knockon.inference.variance import Independent

ROLES = {"outcome": "y", "treatment": "d", "covariates": []}


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    school = np.arange(900) // 15
    table = pd.DataFrame({"school": school, "g": np.arange(900) % 3, "d": np.arange(900) // 3 % 2})
    shock = random.normal(size=60)[school]
    return table.assign(y=table.d * (0.2 * table.g + shock) + random.normal(size=900))


def test_independent_groups_agree_with_the_interacted_regression(table):
    ols = smf.ols("y ~ C(g) * d", table).fit(cov_type="HC0")
    gaps, names = ko.aipw(table, **ROLES).by("g").differences(), ["C(g)[T.1]:d", "C(g)[T.2]:d"]
    np.testing.assert_allclose(gaps.tidy().estimate, ols.params[names])
    np.testing.assert_allclose(gaps.covariance(), ols.cov_params().loc[names, names])
    test = ols.wald_test(", ".join(f"{name} = 0" for name in names), scalar=True)
    assert gaps.joint_p_value == pytest.approx(test.pvalue)


def test_groups_that_share_clusters_are_correlated_as_in_the_regression(table):
    errors = {"groups": table.school, "use_correction": False}
    ols = smf.ols("y ~ 0 + C(g) + C(g):d", table).fit(cov_type="cluster", cov_kwds=errors)
    found = ko.aipw(table, **ROLES, cluster="school").by("g").covariance().to_numpy()
    np.testing.assert_allclose(found, ols.cov_params().iloc[3:, 3:] * 60 / 59, rtol=0.002)
    assert found[0, 1] > 0.3 * found[0, 0]


def test_the_option_by_leaves_everyone_out_of_the_differences(table):
    with_everyone = ko.aipw(table, **ROLES, by="g").differences().tidy()
    expected = ko.aipw(table, **ROLES).by("g").differences().tidy()
    pd.testing.assert_frame_equal(with_everyone, expected, check_dtype=False)


def test_network_terms_keep_their_identity():
    sim = ko.simulate(n=2000, outcome="continuous")
    covariance = ko.aaipw(sim.units, sim.network, **sim.roles).covariance()
    parts = covariance.loc[["direct", "spillover"], ["direct", "spillover"]].to_numpy().sum()
    assert parts == pytest.approx(covariance.loc["total", "total"], rel=0.1)


@pytest.mark.parametrize("correlation", [0.0, 0.6, 0.99])
def test_the_joint_level_is_that_of_the_multivariate_normal(correlation):
    matrix = correlation + (1 - correlation) * np.eye(4)
    needed, adjusted = family_wise(matrix, 0.95, np.array([1e-9, 0.01, 0.05, 1.0]))
    edge = np.full(4, stats.norm.ppf((1 + needed) / 2))
    normal = stats.multivariate_normal(cov=matrix, seed=0)
    assert normal.cdf(edge, lower_limit=-edge) == pytest.approx(0.95, abs=0.003)
    edge = np.full(4, stats.norm.ppf(0.995))
    assert adjusted[1] == pytest.approx(1 - normal.cdf(edge, lower_limit=-edge), abs=0.003)
    assert 1e-9 <= adjusted[0] <= 4e-9


@given(st.integers(0, 1000))
def test_combining_twice_is_combining_once(seed):
    random = np.random.default_rng(seed)
    outcome, weights = random.normal(size=30), random.normal(size=(30, 4))
    found = Estimates.from_influence(outcome @ weights, weights * 0.1, weights, Independent())
    weighers = tuple(weights[:, term].copy for term in range(4))
    found = Estimates(**vars(found) | {"weighers": weighers})
    first, second = random.normal(size=(4, 3)), random.normal(size=(3, 2))
    twice, once = found.combine(first).combine(second), found.combine(first @ second)
    np.testing.assert_allclose(twice.covariance(), once.covariance(), atol=1e-10)
    np.testing.assert_allclose(twice.covariance(), twice.influence.T @ twice.influence, atol=1e-10)
    assert twice.outcome_weights(1) @ outcome == pytest.approx(once.values[1])


def test_room_for_bias_carries_into_differences():
    design = ko.causal_clustering(ties := ko.preferential_attachment(600), xi=2.0)
    table = design.assign().assign(y=np.sin(np.arange(600) ** 2), g=np.arange(600) % 2)
    groups = ko.cluster_effect(table, outcome="y", network=ties, spillover=1.0).by("g")
    plain = ko.cluster_effect(table, outcome="y", network=ties, spillover=0).by("g")
    room = (groups.tidy().conf_high - plain.tidy().conf_high).sum()
    wide, narrow = (fit.differences().tidy().conf_high[0] for fit in (groups, plain))
    assert wide - narrow == pytest.approx(room)
    assert room > 0.1


@pytest.mark.parametrize("setting", ["independent, aipw", "clusters, aipw", "network, aaipw"])
def test_joint_inference_holds_its_level(setting):
    """Loosely, as there are few runs. `benchmarks.studies.joint` has the precise figures."""
    for name, share in levels(SETTINGS[setting], 80, n_jobs=1).items():
        assert 0.87 <= share < 1, name


def test_slips_are_explained(table):
    fit = ko.aipw(table, **ROLES)
    with pytest.raises(ko.OptionError, match="with by"):
        fit.differences()
    with pytest.raises(ko.OptionError, match="before simultaneous"):
        fit.by("g").simultaneous().differences()
    with pytest.raises(ko.OptionError, match="two or more groups"):
        fit.by(np.zeros(900)).differences()
    with pytest.raises(ko.OptionError, match="3 entries for 900 rows"):
        fit.by([1, 2, 3])
    with pytest.raises(ko.OptionError, match="index is not the table's"):
        fit.by(table.g[1:])
