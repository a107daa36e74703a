import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import sparse

import knockon as ko
from benchmarks.studies.design import GRAPHS, best_known, load, partitions, share_of_optima_found
from knockon.experiment.planning.multilevel import Graph, sweep


def random_ties(seed, n=7, density=0.35, weighted=False):
    rng = np.random.default_rng(seed)
    ties = np.triu(rng.random((n, n)) < density, 1) * (rng.uniform(1, 9, (n, n)) if weighted else 1)
    return 1.0 * (ties + ties.T)


def cut_share(ties, labels, taken=None):
    apart = labels[:, None] != labels
    strength = ties.sum(axis=1)
    return np.average((ties * apart).sum(axis=1) / np.where(strength, strength, 1), weights=taken)


def objective(ties, labels, xi, taken=None):
    return xi * np.mean(labels[:, None] == labels) + cut_share(ties, labels, taken) ** 2


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("xi", [1, 4, 15])
def test_reaches_the_best_known_objective(shared_data, graph, xi):
    shared_data(f"graphs/{graph}")
    assert ko.causal_clustering(load(graph), xi=xi).objective <= 1.005 * best_known(graph, xi)


def test_finds_the_optimum_of_nine_nodes():
    assert share_of_optima_found(150) >= 0.97


@given(st.integers(0, 10_000), st.floats(0.1, 20), st.booleans())
def test_objective_is_that_of_the_labels(seed, xi, directed):
    ties = random_ties(seed, 15, 0.2, weighted=True)
    ties = np.triu(ties) if directed else ties
    taken = np.random.default_rng(seed).uniform(0.1, 2, 15)
    network = ko.Network.from_sparse(ties, directed=directed)
    design = ko.causal_clustering(network, xi=xi, susceptibility=taken)
    assert design.objective == pytest.approx(objective(ties, design.labels.to_numpy(), xi, taken))


@given(st.integers(0, 10_000), st.floats(0.01, 50))
def test_a_sweep_never_does_harm(seed, xi):
    rng = np.random.default_rng(seed)
    graph = Graph.of(sparse.csr_array(random_ties(seed, 30, 0.1, weighted=True) / 900))
    start = rng.integers(6, size=30).astype(np.int32)
    assert graph.objective(sweep(graph, start, xi, rng), xi) <= graph.objective(start, xi) + 1e-12


@pytest.mark.parametrize("seed", range(4))
def test_several_networks_average_their_objectives(seed):
    first, second = random_ties(seed), random_ties(seed + 50)
    values = [
        0.7 * objective(first, labels, 1.5) + 0.3 * objective(second, labels, 1.5)
        for labels in partitions(7)
    ]
    networks = [sparse.csr_array(first), sparse.csr_array(second)]
    design = ko.causal_clustering(networks, xi=1.5, network_weights=[7, 3])
    assert design.objective == pytest.approx(min(values))


def test_two_steps_is_the_squared_graph():
    graph = nx.watts_strogatz_graph(80, 4, 0.1, seed=0)
    far = ko.causal_clustering(graph, xi=2, radius=2)
    assert far.labels.equals(ko.causal_clustering(nx.power(graph, 2), xi=2).labels)


def test_two_steps_with_weights_take_the_mean_tie_on_the_way():
    path = np.array([[0, 1, 0], [1, 0, 3], [0, 3, 0.0]])
    labels = np.array([0, 0, 1])
    design = ko.causal_clustering(sparse.csr_array(path), xi=1, radius=2, clusters=labels)
    path[0, 2] = path[2, 0] = 2
    assert design.objective == pytest.approx(objective(path, labels, 1))


def test_a_range_has_less_regret_than_either_end(town):
    ends = {xi: ko.causal_clustering(town.network, xi=xi) for xi in (0.3, 60)}

    def regret(design):
        scored = (
            end.score(design.labels)["objective"].iloc[-1] / end.objective for end in ends.values()
        )
        return max(scored)

    hedged = ko.causal_clustering(town.network, xi=(0.3, 60))
    assert regret(hedged) < min(map(regret, ends.values()))
    assert hedged.verdict == "cluster"


@pytest.mark.parametrize("seed", range(6))
def test_lower_bound_is_below_the_optimum_and_near_it(seed):
    ties, xi = random_ties(seed), (0.5, 2, 10)[seed % 3]
    optimum = min(objective(ties, labels, xi) for labels in partitions(7))
    design = ko.causal_clustering(sparse.csr_array(ties), xi=xi, solver="sdp")
    assert 0.75 * optimum < design.lower_bound <= optimum <= design.objective + 1e-12


def test_relaxation_agrees_with_the_reference(shared_data):
    shared_data("graphs/fb_ego414")
    design = ko.causal_clustering(load("fb_ego414"), xi=15, solver="sdp")
    assert design.lower_bound == pytest.approx(0.9472, rel=0.01)
    assert design.lower_bound <= best_known("fb_ego414", 15) <= design.objective * 1.001 < 0.97


def test_threads_and_row_order_change_nothing():
    edges = nx.to_pandas_edgelist(nx.barabasi_albert_graph(5000, 3, seed=0)).map("u{}".format)
    one = ko.causal_clustering(edges, xi=4, n_jobs=1)
    other = ko.causal_clustering(edges.sample(frac=1, random_state=0), xi=4, n_jobs=2)
    pd.testing.assert_series_equal(one.labels, other.labels)


def test_a_network_with_no_ties_needs_no_clusters():
    design = ko.causal_clustering(nx.empty_graph(12), spillover=1, pre_outcome=np.arange(12.0))
    assert (design.verdict, design.n_clusters, design.flip_spillover) == ("individual", 12, np.inf)


def test_limits_are_refused_at_once():
    with pytest.raises(ko.LimitError, match="1,000 units"):
        ko.causal_clustering(nx.path_graph(1001), xi=1, solver="sdp")
    with pytest.raises(ko.LimitError, match="paths of two steps"):
        ko.causal_clustering(nx.star_graph(11_000), xi=1, radius=2)


def test_reordering_a_large_graph_finds_as_good_a_clustering(town, monkeypatch):
    shuffle = np.random.default_rng(0).permutation(town.size)
    ties = town.network.adjacency[shuffle][:, shuffle]
    usual = ko.causal_clustering(ties, xi=4).objective
    monkeypatch.setattr("knockon.experiment.planning.multilevel.REORDERED_SIZE", 0)
    assert ko.causal_clustering(ties, xi=4).objective == pytest.approx(usual, rel=0.005)
