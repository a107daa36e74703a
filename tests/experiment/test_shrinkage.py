import networkx as nx
import numpy as np
import pytest
from scipy import stats

import knockon as ko
from knockon.experiment.planning.noise import EarlierNoise
from knockon.experiment.planning.shrinkage import expected_variances

UNITS = 1024
LADDER = [np.arange(UNITS) // 2**step for step in range(8)]


def estimates(values):
    shown = np.array([EarlierNoise(values - values.mean()).variance(rung) for rung in LADDER])
    return shown, expected_variances(LADDER, shown)[0]


@pytest.mark.parametrize("shared", [0, 0.3])
def test_expected_variance_is_nearer_the_truth_than_that_shown(shared):
    rng, sizes = np.random.default_rng(0), 2 ** np.arange(8)
    truth = 4 / UNITS * (1 + shared * np.minimum(sizes, 8))
    outcomes = rng.normal(size=(100, UNITS)) + rng.normal(0, shared**0.5, (100, 128)).repeat(8, 1)
    errors = np.log([estimates(values) / truth for values in outcomes])
    shown, expected = np.sqrt(np.mean(errors**2, axis=0))
    assert expected[-1] < 0.8 * shown[-1]
    assert np.abs(errors[:, 1, :5].mean(axis=0)).max() < 0.1


def test_a_search_does_not_promise_less_noise_than_independent_outcomes_have():
    ring, ratios = ko.Network.from_networkx(nx.cycle_graph(400)), []
    for seed in range(20):
        earlier = np.random.default_rng(seed).normal(size=400)
        design = ko.causal_clustering(ring, spillover=0.05, pre_outcome=earlier)
        ratios.append(design.tidy()["std_error"][0] / (2 * earlier.std() / 20))
    assert min(ratios) > 0.99 and np.mean(ratios) < 1.15


def test_the_chosen_clusters_score_the_same_under_other_names(design):
    scores = design.score(-design.labels)
    assert scores["std_error"][2] == scores["std_error"][0]


@pytest.mark.parametrize("kept", [0, 0.2, 3])
def test_power_uses_the_standard_error_in_the_table(kept):
    villages = nx.disjoint_union_all([nx.complete_graph(5)] * 100)
    earlier = np.random.default_rng(0).normal(size=(100, 5))
    earlier += (kept - 1) * earlier.mean(axis=1, keepdims=True)
    design = ko.causal_clustering(
        villages, spillover=0.1, pre_outcome=earlier.ravel(), clusters=np.arange(500) // 5
    )
    textbook = stats.nct.sf(stats.t.ppf(0.975, 98), 98, 2.5)
    assert design.power(2.5 * design.tidy()["std_error"][0]) == pytest.approx(textbook, abs=0.03)
