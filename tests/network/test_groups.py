"""Observational groups: the random-intercept law against enumeration, and the estimator on it."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from pandas.testing import assert_frame_equal
from scipy import integrate, optimize, stats
from scipy.special import expit

import knockon as ko
from knockon.data.ties import Cliques
from knockon.models.glm import MILD_PENALTY, fit_glm, with_intercept
from knockon.models.random_intercepts import RandomIntercepts
from knockon.network.propensity.groups import GroupFactor, arrangements

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x"], "unit": "id", "n_jobs": 1}
POLICIES = {"policy": 0.6, "baseline": 0.4}


def villages(sizes, seed=0, spread=0.7):
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x, noise = rng.normal(size=(2, len(group)))
    keen, shock = rng.normal(size=(2, len(sizes)))[:, group]
    treated = 1.0 * (rng.random(len(group)) < expit(0.6 * x + spread * keen))
    table = pd.DataFrame({"id": range(len(group)), "group": group, "x": x, "a": treated})
    others = np.bincount(group, treated)[group] - treated
    share = others / np.maximum(np.take(sizes, group) - 1, 1)
    return table.assign(y=x + treated + 2 * share + 0.4 * shock + noise)


def fit(table, estimator=ko.aaipw, /, **options):
    return estimator(table, ko.Network.from_groups(table, "id", "group"), **ROLES | options)


def intercepts(table):
    design, treated = with_intercept(table[["x"]].to_numpy()), table.a.to_numpy()
    pooled = fit_glm(design, treated, logistic=True)
    return RandomIntercepts.fit(design, treated, table.group.to_numpy(), pooled)


def vector_probability(fields, treated, sigma):
    def density(u):
        return stats.norm.pdf(u) * expit((2 * treated - 1) * (fields + sigma * u)).prod()

    return integrate.quad(density, -8, 8)[0]


@given(st.lists(st.tuples(st.floats(-6, 6), st.booleans()), min_size=1, max_size=7))
def test_arrangements_equal_enumeration(members):
    fields, treated = np.array(members, dtype=float).T
    vectors = np.array(list(product([0.0, 1.0], repeat=len(fields))))
    vectors = vectors[vectors.sum(axis=1) == treated.sum()]
    odds = np.exp((vectors - treated) @ fields)
    found = arrangements(Cliques(np.zeros(len(fields), dtype=int)), fields, treated)
    assert found.log_ratio == pytest.approx(np.log(odds @ (vectors == treated)), abs=1e-7)
    assert found.inclusion == pytest.approx(odds @ vectors / odds.sum(), abs=1e-7)


@pytest.mark.parametrize("count", [0, 1, 40, 1500, 3000])
def test_arrangements_in_a_group_of_thousands(count):
    treated = 1.0 * (np.arange(3000) < count)
    found = arrangements(Cliques(np.zeros(3000, dtype=int)), np.full(3000, 0.3), treated)
    ways = stats.binom.logpmf(count - treated, 2999, 0.5) + 2999 * np.log(2)
    assert found.log_ratio == pytest.approx(ways, abs=1e-6)


def test_the_fit_is_the_maximum_of_the_integrated_likelihood():
    table = villages([1, 2, 3, 6, 9] * 8, spread=1.2)
    model, nodes = intercepts(table), np.linspace(-8, 8, 401)

    def loss(theta):
        index = (theta[0] + theta[1] * table.x.to_numpy())[:, None] + theta[2] * nodes
        logs = pd.DataFrame(np.log(expit((2 * table[["a"]].to_numpy() - 1) * index)))
        masses = np.exp(logs.groupby(table.group).sum()) @ stats.norm.pdf(nodes) * 0.04
        return MILD_PENALTY * theta[1:] @ theta[1:] / 2 - np.log(masses).sum()

    assert model.parameters == pytest.approx(optimize.minimize(loss, [0, 0, 1]).x, abs=2e-3)
    steps = 1e-3 * np.eye(3)
    hessian = [
        [
            sum(i * j * loss(model.parameters + i * a + j * b) for i in (1, -1) for j in (1, -1))
            for a in steps
        ]
        for b in steps
    ]
    expected = np.linalg.inv(np.array(hessian) / 4e-6)
    assert model.inverse_information == pytest.approx(expected, abs=1e-3)


def test_groups_that_are_alike_get_no_random_effect():
    table = villages([8] * 100).assign(a=np.resize([0.0, 1.0], 800))
    assert intercepts(table).sigma < 0.01


def test_weighting_equals_a_slow_second_implementation():
    table = villages([1, 2, 3, 4, 5] * 30)
    found = fit(table, **POLICIES, estimator="weighting", treatment_model="~ x", cap=False)
    intercept, slope, sigma = found.coefficients("treatment")[["Intercept", "x", "sd(group)"]]
    chances = []
    for _, rows in table.groupby("group"):
        fields, treated = intercept + slope * rows.x.to_numpy(), rows.a.to_numpy()
        places = combinations(range(len(rows)), int(treated.sum()))
        vectors = np.array([np.isin(range(len(rows)), each) for each in places], dtype=float)
        masses = np.array([vector_probability(fields, each, sigma) for each in vectors])
        chances.extend(masses @ (vectors == treated))
    sizes, others = (table.groupby("group").a.transform(how) for how in ("size", "sum"))

    def mean(own, policy):
        weights = stats.binom.pmf(others - table.a, sizes - 1, policy) * (table.a == own) / chances
        return np.average(table.y, weights=weights)

    expected = [mean(own, policy) for policy in (0.4, 0.6) for own in (0, 1)]
    assert list(found.means().tidy().estimate) == pytest.approx(expected, rel=1e-5)


def test_the_treatment_models_part_in_the_variance_is_its_derivative():
    table = villages([10] * 60)
    model, groups = intercepts(table), Cliques(table.group.to_numpy())
    slopes = (table.x.to_numpy() + table.a.to_numpy())[:, None]

    def total(parameters):
        moved = RandomIntercepts(model.design, model.target, model.groups, parameters, model.kept)
        ratio = arrangements(groups, moved.fields, model.target).log_ratio
        return -slopes[:, 0] @ (moved.posterior.log_likelihood[groups.codes] + ratio)

    gradient = optimize.approx_fprime(model.parameters, total, 1e-6)[:, None]
    factor = GroupFactor(model, groups, arrangements(groups, model.fields, model.target).inclusion)
    expected = model.influence(gradient)
    assert np.abs(factor.influence(slopes) - expected).max() < 0.02 * np.abs(expected).max()


@pytest.mark.parametrize("options", [{}, {"exposure": "full"}, {"exposure": "any"}])
def test_groups_equal_their_cliques_under_a_known_coin(options):
    table = villages([2, 3, 4] * 120, spread=0).assign(chance=lambda t: expit(0.6 * t.x))
    pairs = table.merge(table, on="group").query("id_x < id_y")
    cliques = ko.Network.from_edges(pairs, "id_x", "id_y")
    options = options | {"treatment_model": ko.Bernoulli("chance"), "outcome_model": "~ x"}
    ours = fit(table, **POLICIES, **options).tidy()
    listed = ko.aaipw(table, cliques, **ROLES, **POLICIES, **options, cluster="group").tidy()
    # With levels, ties weight by the level, and groups by the count within it.
    close = 0.1 if options.get("exposure") == "any" else 1e-9
    assert list(ours.estimate) == pytest.approx(list(listed.estimate), abs=close)
    assert list(ours.std_error) == pytest.approx(list(listed.std_error), rel=0.15)


def test_intervals_cover_with_a_wrong_outcome_model():
    options = POLICIES | {"outcome_model": "~ 1", "propensity_feature": False}
    options |= {"treatment_model": "~ x"}
    rows = pd.concat(fit(villages([3, 6] * 60, seed), **options).tidy()[1:] for seed in range(100))
    truth = rows.term.map({"direct": 1, "spillover": 0.4, "total": 1.4, "overall": 0.6})
    assert 0.91 < ((rows.conf_low < truth) & (truth < rows.conf_high)).mean() < 0.985


def test_large_groups_get_a_smoothed_policy_and_say_so():
    found = fit(villages([1, 1, 3000, *[400] * 40]))
    (policy,), (baseline,) = found.policies.values()
    row = found.tidy().set_index("term").loc["spillover"]
    assert row.status == "sound" and row.conf_low < 2 * (policy - baseline) < row.conf_high
    assert any("a chance of its own" in note for note in found.notes)
    assert found.support().effective_groups.min() > 5


def test_spaced_counts_average_a_curve_as_every_count_does(monkeypatch):
    table = villages([60] * 40).assign(y=lambda t: t.y > 1.5)
    exact = fit(table, **POLICIES).tidy()
    monkeypatch.setattr("knockon.network.outcome.scenarios._MOST_ROWS", 1)
    assert list(fit(table, **POLICIES).tidy().estimate) == pytest.approx(
        list(exact.estimate), abs=3e-4
    )


def test_an_average_of_groups_weights_by_size():
    table = villages([2, 12] * 100)
    table["y"] += 3 * table.a * (table.groupby("group").a.transform("size") == 2)
    units, groups = (fit(table, **POLICIES, average=each) for each in ("units", "groups"))
    assert units.estimate == pytest.approx(1 + 3 * 2 / 14, abs=2.5 * units.std_error)
    assert groups.estimate == pytest.approx(1 + 3 / 2, abs=2.5 * groups.std_error)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (ko.aaipw, {"outcome_model": "forest", "treatment_model": "forest", "trees": 30}),
        (ko.aaipw, {"policy": "aimed"}),
        (ko.aaipw, {"treatment": "other", "spillover_from": "a", "covariates": ["x"]}),
        (ko.aaipw, {"estimator": "regression"}),
        (ko.auto_g, {"contagion": False}),
    ],
)
def test_other_options_work_on_groups(estimator, options):
    table = villages([4] * 500).assign(other=np.resize([0, 0, 1], 2000))
    table["aimed"] = np.resize([0.55, 0.65], 2000)
    row = fit(table, estimator, **POLICIES | options).tidy().iloc[2]
    assert row.status == "sound" and row.estimate == pytest.approx(0.4, abs=3 * row.std_error)


def test_the_order_of_rows_and_the_names_of_groups_do_not_matter():
    table = villages([3, 5] * 50)
    other = table.assign(group=[f"v{99 - g}" for g in table.group]).sample(frac=1, random_state=0)
    assert_frame_equal(fit(other).tidy(), fit(table).tidy(), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": 2}, "no second step"),
        ({"contagion": True}, "needs ties or places"),
        ({"variance": "independent"}, "by group"),
        ({"cluster": "half"}, "split some groups"),
        ({"covariates": ["x", "name"]}, "tells the groups apart"),
        ({"covariates": ["x", "coverage"]}, "share of the group treated"),
    ],
)
def test_what_groups_cannot_do_is_refused(options, message):
    table = villages([6] * 40).eval("half = id // 3")
    table = table.assign(name="v" + table.group.astype(str))
    table["coverage"] = table.groupby("group").a.transform("mean")
    with pytest.raises(ko.KnockonError, match=message):
        fit(table, **options)


def test_no_unit_is_lost_between_the_table_and_its_groups():
    table = villages([6] * 40)
    with pytest.raises(ko.DataError, match=r"'group' \(group\) is empty in 1 of"):
        fit(table.assign(group=table.group.where(table.id > 0)))
    whole, part = (ko.Network.from_groups(rows, "id", "group") for rows in (table, table[1:]))
    with pytest.raises(ko.DataError, match="1 units have no group"):
        ko.aaipw(table, part, **ROLES)
    with pytest.raises(ko.DataError, match="1 units of the network are not in the table"):
        ko.aaipw(table[1:], whole, **ROLES)
    kept = ko.aaipw(table[1:], whole, **ROLES, drop_unknown=True)
    assert kept.estimate == fit(table[1:]).estimate and "5 ties" in kept.facts["network"]


def test_aipw_takes_groups_as_clusters():
    table = villages([6] * 40)
    options = ROLES | {"outcome_model": "linear", "treatment_model": "linear"}
    in_groups = ko.aipw(table, **options, network=ko.Network.from_groups(table, "id", "group"))
    assert_frame_equal(in_groups.tidy(), ko.aipw(table, **options, cluster="group").tidy())
