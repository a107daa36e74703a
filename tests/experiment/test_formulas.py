"""Bias and variance against every possible assignment."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import knockon as ko
from knockon.experiment.planning.noise import EarlierNoise

LABELS = np.array([0, 0, 0, 1, 1, 2, 2, 2, 2, 3, 4, 4])


def graph(seed):
    ties = nx.to_numpy_array(nx.gnp_random_graph(12, 0.3, seed=seed))
    isolates = [3, 9][: seed % 3]
    ties[isolates] = ties[:, isolates] = 0
    return sparse.csr_array(ties), ties / np.maximum(ties.sum(axis=1, keepdims=True), 1)


def coin_flips():
    return np.array(list(product([0, 1], repeat=5)))[:, LABELS]


def centred_estimates(outcomes, treatments):
    """The estimator that the worst case is stated for: outcomes less their overall mean."""
    return 2 * np.mean((2 * treatments - 1) * (outcomes - outcomes.mean()), axis=1)


@pytest.mark.parametrize("seed", range(6))
def test_bias_under_coin_flips(seed):
    network, shares = graph(seed)
    rng, treatments = np.random.default_rng(seed), coin_flips()
    taken = rng.uniform(0, 1.4, 12) if seed % 2 else np.full(12, 0.7)
    outcomes = rng.normal(size=12) + 2 * treatments + taken * (treatments @ shares.T)
    truth = 2 + np.mean(taken * shares.sum(axis=1))
    design = ko.causal_clustering(
        network, spillover=taken.mean(), outcome_sd=1, susceptibility=taken, clusters=LABELS
    )
    bias = truth - centred_estimates(outcomes, treatments).mean()
    assert design.tidy()["bias"][0] == pytest.approx(bias)


def test_worst_case_variance_is_reached_when_clusters_move_as_one():
    treatments = coin_flips()
    worst = max(
        np.var(2 * np.mean((2 * treatments - 1) * (outcome - 0.5), axis=1))
        for outcome in product([0, 1], repeat=12)
        for outcome in [np.array(outcome)]
    )
    design = ko.causal_clustering(graph(1)[0], spillover=1, outcome_sd=0.5, clusters=LABELS)
    assert design.tidy()["std_error"][0] ** 2 == pytest.approx(worst)


@pytest.mark.parametrize("seed", range(6))
def test_variance_that_spillover_adds(seed):
    network, shares = graph(seed)
    treatments, earlier = coin_flips(), np.arange(12.0)
    variances = [
        ko.causal_clustering(network, spillover=size, pre_outcome=earlier, clusters=LABELS).tidy()[
            "std_error"
        ][0]
        ** 2
        for size in (0, 3)
    ]
    added = centred_estimates(3 * treatments @ shares.T, treatments).var()
    assert variances[1] - variances[0] == pytest.approx(added)


@pytest.mark.parametrize("seed", range(3))
def test_difference_in_means_with_half_of_the_clusters_treated(seed):
    network, shares = graph(seed)
    labels, earlier = np.arange(12) // 2, np.random.default_rng(seed).normal(size=12)
    treatments = np.array([np.isin(labels, some) for some in combinations(range(6), 3)])
    weights = (2 * treatments - 1) / 6
    options = {"pre_outcome": earlier, "clusters": labels}
    shown = EarlierNoise(earlier - earlier.mean()).variance(labels)
    assert shown == pytest.approx((weights @ earlier).var())
    seen = (weights * (treatments @ shares.T)).sum(axis=1).mean()
    leaky = ko.causal_clustering(network, spillover=1, **options).tidy()
    assert leaky["bias"][0] == pytest.approx(shares.sum() / 12 - seen)


@pytest.mark.parametrize(("psi", "threshold"), [(4, 2.3), (1, 1.15)])
def test_rule_of_thumb(psi, threshold):
    count, size = 25, 400
    # Each unit has two ties along a ring in its cluster, and two to other clusters.
    torus = nx.grid_2d_graph(count, size, periodic=True)
    torus = nx.convert_node_labels_to_integers(torus, ordering="sorted")
    labels = np.arange(count * size) // size
    design = ko.causal_clustering(torus, spillover=1, outcome_sd=psi**0.5 / 2, clusters=labels)
    assert design.tidy()["cut_share"][0] == pytest.approx(0.5)
    assert design.flip_spillover * count**0.5 == pytest.approx(threshold, abs=0.01)


def test_feedback_raises_the_bias_as_the_exact_sum_does(town):
    shares, labels = town.shares.toarray(), town.streets.to_numpy()
    echoed = 0.5 * shares @ np.linalg.inv(np.eye(town.size) - 0.5 * shares)
    exact = (echoed * (labels[:, None] != labels)).sum() / town.size
    design = ko.causal_clustering(
        town.network, spillover=1, outcome_sd=1, feedback=0.5, clusters=town.streets
    )
    assert design.tidy()["bias"][0] == pytest.approx(exact, rel=0.03)
