import networkx as nx
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.sparse.csgraph import shortest_path

import knockon as ko


def prepare(graph, seed=0):
    adjacency = ko.Network.from_networkx(graph).adjacency
    values = np.random.default_rng(seed).normal(size=(len(graph), 3))
    return adjacency, shortest_path(adjacency, unweighted=True), values


def dense(weights, values):
    return np.diag(values.T @ weights @ values)


@given(st.integers(0, 1000), st.floats(0.02, 0.4), st.integers(0, 4), st.booleans())
def test_equals_a_dense_computation(seed, density, bandwidth, clustered):
    adjacency, distance, values = prepare(nx.gnp_random_graph(40, density, seed=seed), seed)
    clusters = np.arange(40) % 6 if clustered else None
    x = np.minimum(distance / (bandwidth + 1), 1)
    parzen = np.where(x <= 0.5, 1 - 6 * x**2 + 6 * x**3, 2 * (1 - x) ** 3)
    for kernel, weights in {"uniform": x < 1, "bartlett": 1 - x, "parzen": parzen}.items():
        if clustered:
            weights = np.where(clusters[:, None] == clusters, 1, weights)
        rule = ko.NetworkHAC(kernel, bandwidth).on(adjacency, clusters)
        np.testing.assert_allclose(rule.pair_sums(values), dense(weights, values), atol=1e-9)


def test_hubs_take_the_shortcut_to_the_same_answer():
    graph = nx.barabasi_albert_graph(1200, 3, seed=0)
    generator = np.random.default_rng(0)
    for hub in (0, 1, 500):
        graph.add_edges_from((hub, other) for other in generator.choice(1200, 400))
    adjacency, distance, values = prepare(graph)
    found = ko.NetworkHAC().on(adjacency).by_distance(values)
    np.testing.assert_allclose(found, [dense(distance == d, values) for d in range(3)])


def test_the_psd_form_weights_pairs_by_the_overlap_of_balls():
    adjacency, distance, values = prepare(nx.gnp_random_graph(60, 0.05, seed=2))
    balls = (distance <= 2) / np.sqrt((distance <= 2).sum(axis=1, keepdims=True))
    found = ko.NetworkHAC("psd", 4).on(adjacency).pair_sums(values)
    np.testing.assert_allclose(found, dense(balls @ balls.T, values))


@pytest.mark.parametrize("kernel", ["uniform", "bartlett"])
@pytest.mark.parametrize("clustered", [False, True])
def test_products_between_columns_equal_the_dense_sum(kernel, clustered):
    adjacency, distance, values = prepare(nx.random_geometric_graph(150, 0.1, seed=1))
    clusters = np.arange(150) % 30 if clustered else None
    weights = np.where(distance <= 2, 1 - distance / 3 if kernel == "bartlett" else 1, 0)
    if clustered:
        weights = np.where(clusters[:, None] == clusters, 1, weights)
    # Smooth columns are positively dependent, so the floor of independent units plays no part.
    smooth = weights @ values
    found = ko.NetworkHAC(kernel, 2).on(adjacency, clusters).products(smooth)
    np.testing.assert_allclose(found, smooth.T @ weights @ smooth)


def test_variance_is_never_below_that_of_independent_units():
    rule = ko.NetworkHAC(bandwidth=1).on(prepare(nx.cycle_graph(10))[0])
    alternating = np.resize([1.0, -1.0], 10)
    assert rule.pair_sums(alternating[:, None]) == -10
    assert rule.spread(alternating[:, None], np.ones((10, 1))).variance == 10


@pytest.mark.parametrize(
    ("graph", "expected"), [(nx.cycle_graph(500), 5), (nx.complete_graph(9), 2)]
)
def test_leung_rule(graph, expected):
    # The ring's mean path is 125 steps, whose cube root is 5; the clique falls to the floor.
    assert ko.NetworkHAC(bandwidth="leung").on(prepare(graph)[0]).bandwidth == expected
