import networkx as nx
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.special import expit, gammaln, logsumexp
from scipy.stats import binom, hypergeom

import knockon as ko
from knockon.network.exposure import Exposure
from knockon.network.policies import Policy
from knockon.network.propensity.model import known_propensity
from knockon.network.propensity.probabilities import auto_logistic_law, log_policy_probability
from tests.network.brute_force import count, log_propensity, random_treatment, setting_on, with_hub

SUMMARIES = {"count": count, "full": lambda vectors: vectors, "any": lambda v: count(v) > 0}
HUB = np.array([0])


def law_of(setting, fields, eta, exposure="count", **options):
    chosen = Exposure.choose(setting, exposure, [])
    return auto_logistic_law(chosen, fields, eta, with_own=True, **options)


@given(st.integers(0, 1000), st.floats(0.15, 1), st.floats(-2, 2), st.sampled_from(list(SUMMARIES)))
def test_equals_enumeration_on_any_small_graph(seed, density, eta, exposure):
    generator = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(11, density, seed=seed)
    graph.add_edge(0, 1)
    setting, fields = setting_on(graph, random_treatment(11, generator)), generator.normal(size=11)
    law = law_of(setting, fields, eta, exposure)
    expected = [log_propensity(setting, i, fields, eta, SUMMARIES[exposure]) for i in range(11)]
    assert not law.approximate.any()
    np.testing.assert_allclose(np.exp(law.log_probability), np.exp(expected), rtol=1e-10)


def test_weighted_ties_and_a_wider_radius_equal_enumeration():
    generator = np.random.default_rng(0)
    graph = nx.gnp_random_graph(12, 0.25, seed=3)
    nx.set_edge_attributes(graph, {edge: generator.uniform(1, 3) for edge in graph.edges}, "w")
    setting = setting_on(graph, random_treatment(12, generator), weight="w", radius=2)
    fields = generator.normal(size=12)
    expected = [log_propensity(setting, i, fields, 0.5, lambda v: v) for i in range(12)]
    np.testing.assert_allclose(
        law_of(setting, fields, 0.5, "full").log_probability, expected, rtol=1e-10
    )


@pytest.mark.parametrize(
    ("density", "eta"), [(0.4, 0.1), (0.5, 0.3), (0.8, 0.25), (0.6, -0.3), (0.5, 1.5)]
)
def test_dense_neighbourhoods_of_twenty_are_within_one_percent(density, eta):
    generator = np.random.default_rng(1)
    graph = with_hub(nx.gnp_random_graph(20, density, seed=1))
    setting = setting_on(graph, random_treatment(21, generator))
    fields = generator.normal(size=21) - eta * 10 * density
    found = law_of(setting, fields, eta, units=HUB).log_probability[0]
    assert found == pytest.approx(log_propensity(setting, 0, fields, eta, count), abs=0.01)


@pytest.mark.parametrize(("size", "tolerance"), [(30, 1e-9), (100, 0.05)])
def test_cliques_against_their_closed_form(size, tolerance):
    treated = random_treatment(size, np.random.default_rng(2))
    eta, field, totals = 2 / size, -1.0, np.arange(size + 1)
    energy = field * totals + eta * totals * (totals - 1) / 2
    log_total = logsumexp(
        energy + gammaln(size + 1) - gammaln(totals + 1) - gammaln(size - totals + 1)
    )
    k = treated[1:].sum()
    expected = (
        energy[int(treated.sum())] + gammaln(size) - gammaln(k + 1) - gammaln(size - k) - log_total
    )
    law = law_of(setting_on(nx.complete_graph(size), treated), np.full(size, field), eta, units=HUB)
    assert law.log_probability[0] == pytest.approx(expected, abs=tolerance)


def test_a_long_chain_of_neighbours_is_exact():
    generator, size, eta = np.random.default_rng(3), 200, 0.2
    treated, fields = random_treatment(size + 1, generator), generator.normal(size=size + 1)
    masses = []
    for own in (0, 1):
        table = np.zeros((2, size + 1))  # by the last unit's treatment, and the count
        table[0, 0] = np.exp(own * fields[0])
        for field in fields[1:] + eta * own:
            on = (table[0] + table[1] * np.exp(eta)) * np.exp(field)
            table = np.array([table.sum(axis=0), np.roll(on, 1)])
        masses.append(table.sum(axis=0))
    expected = masses[int(treated[0])][int(treated[1:].sum())] / np.sum(masses)
    law = law_of(setting_on(with_hub(nx.path_graph(size)), treated), fields, eta, units=HUB)
    assert not law.approximate[0]
    assert np.exp(law.log_probability[0]) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("share", [0.3, 0.9])
def test_degree_ten_thousand_does_not_underflow(share):
    treated = random_treatment(10_001, np.random.default_rng(4), share)
    law = law_of(setting_on(nx.star_graph(10_000), treated), np.full(10_001, -1.0), 0.0)
    chance = expit(-1)
    expected = binom.logpmf(treated[1:].sum(), 10_000, chance) + binom.logpmf(treated[0], 1, chance)
    assert law.log_probability[0] == pytest.approx(expected, rel=1e-9)


def test_derivatives_follow_finite_differences():
    generator, step = np.random.default_rng(5), 1e-6
    setting = setting_on(nx.gnp_random_graph(200, 0.04, seed=5), random_treatment(200, generator))
    fields, direction = generator.normal(size=(2, 200))
    law = law_of(setting, fields, 0.2)
    members = setting.reach.copy()
    members.data = law.member_slope
    slopes = {
        (step, 0): law.own_slope * direction + members @ direction,
        (0, step): law.eta_slope,
    }
    for (along, eta_step), slope in slopes.items():
        moved = law_of(setting, fields + along * direction, 0.2 + eta_step)
        numeric = (moved.log_probability - law.log_probability) / step
        assert np.linalg.norm(slope - numeric) < 0.03 * np.linalg.norm(numeric)


def test_counting_within_classes_turns_the_model_into_the_policy():
    graph, generator = with_hub(nx.cycle_graph(5)), np.random.default_rng(6)
    fields, eta = generator.normal(size=6), 0.7
    policy = Policy("p", np.array([0.5, 0.2, 0.8, 0.2, 0.8, 0.8]))
    vectors = np.arange(64)[:, None] >> np.arange(6) & 1
    energy = (
        vectors @ fields
        + eta * ((vectors @ nx.to_numpy_array(graph, range(6))) * vectors).sum(1) / 2
    )
    graph.add_nodes_from([6, 7])
    policy = Policy("p", np.r_[policy.by_unit, 0.2, 0.2])
    total = 0.0
    for vector, log_chance in zip(vectors, energy - logsumexp(energy), strict=True):
        exposure = Exposure.choose(setting_on(graph, [*vector, 0, 1]), "count", [policy])
        law = auto_logistic_law(exposure, np.r_[fields, 0, 0], eta, with_own=True)
        weight = np.exp(log_policy_probability(exposure, policy) - law.log_probability)[0]
        total += (
            np.exp(log_chance) * weight * vector[0] * vector[[1, 3]].sum() * vector[[2, 4, 5]].sum()
        )
    assert total == pytest.approx(2 * 0.2 * 3 * 0.8)


def test_redrawing_a_design_gives_its_exact_probabilities():
    treated = np.arange(40) % 4 == 0
    setting = setting_on(nx.random_regular_graph(3, 40, seed=0), treated)
    found = known_propensity(
        Exposure.choose(setting, "count", []),
        ko.CompleteRandomization(),
        20_000,
        setting.sample.covariates,
    )
    own = np.where(treated, 0.25, 0.75)
    expected = own * hypergeom.pmf(setting.treated_in_reach, 39, 10 - treated, 3)
    assert (np.abs(np.exp(found.log_probability) - expected) < 4 * np.sqrt(expected / 20_000)).all()
