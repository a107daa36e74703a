import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import knockon as ko
from knockon.data.ids import unique_ids


def ties(pairs, **columns):
    return pd.DataFrame(pairs, columns=["source", "target"]).assign(**columns)


def pairs_of(network):
    return set(network.edges()[["source", "target"]].itertuples(index=False, name=None))


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), min_size=1))
def test_every_row_is_a_tie_or_is_counted(pairs):
    network = ko.Network.from_edges(ties(pairs))
    cleaning = network.cleaning
    assert pairs_of(network) == {(min(p), max(p)) for p in pairs if p[0] != p[1]}
    assert cleaning.self_ties == sum(a == b for a, b in pairs)
    assert network.tie_count + cleaning.repeated + cleaning.reversed + cleaning.self_ties == len(
        pairs
    )
    assert set(network.nodes) == {node for pair in pairs for node in pair}


def test_spellings_of_a_number_are_one_unit_and_a_padded_code_is_another():
    edges = pd.DataFrame({"source": [7.0, 8.0, np.nan], "target": ["007", " 7", "7.0"]})
    network = ko.Network.from_edges(edges)
    assert list(network.nodes) == ["007", "7", "8"]
    assert (network.tie_count, network.cleaning.empty) == (2, 1)
    aligned = network.aligned(unique_ids(pd.Series([8, "007", 7.0, "new"])))
    assert list(aligned.degree) == [1, 1, 2, 0]


def test_long_ids_keep_their_digits_or_are_refused():
    big = 2**53 + 1
    edges = pd.DataFrame({"source": [big, big + 1], "target": [1.0, 2.0]})
    assert list(ko.Network.from_edges(edges).nodes) == [1, 2, big, big + 1]
    with pytest.raises(ko.DataError, match="lost digits"):
        ko.Network.from_edges(edges.astype(float))


def test_constructors_agree_and_keep_isolates():
    graph = nx.gnp_random_graph(30, 0.06, seed=1)
    built = [
        ko.Network.from_networkx(graph),
        ko.Network.from_sparse(nx.to_scipy_sparse_array(graph)),
        ko.Network.from_edges(nx.to_pandas_edgelist(graph), nodes=graph),
    ]
    for network in built:
        assert list(network.degree) == [degree for _, degree in graph.degree]
        assert pairs_of(network) == set(graph.edges)
        assert str(network.cleaning) == ""


def test_direction_and_weights():
    edges = ties([("a", "b"), ("a", "b"), ("b", "a"), ("b", "c"), ("c", "a")], w=[1, 3, 2, 5, 0])
    directed = ko.Network.from_edges(edges, weight="w", directed=True)
    assert directed.adjacency.toarray().tolist() == [[0, 3, 0], [2, 0, 5], [0, 0, 0]]
    both_ways = ko.Network.from_edges(edges, weight="w")
    assert both_ways.adjacency.toarray().tolist() == [[0, 3, 0], [3, 0, 5], [0, 5, 0]]
    with pytest.raises(ko.DataError, match="zero or more"):
        ko.Network.from_edges(edges.assign(w=-1), weight="w")


def test_nominations():
    survey = pd.DataFrame({"id": [1, 2, 3], "f1": [2, 1, np.nan], "f2": [3, np.nan, np.nan]})
    network = ko.Network.from_nominations(survey, "id", ["f1", "f2"], directed=True)
    assert pairs_of(network) == {(1, 2), (1, 3), (2, 1)}


def test_ties_to_strangers_are_refused_or_counted():
    network, ids = ko.Network.from_edges(ties([(1, 2), (2, 9)])), pd.Index([1, 2, 3])
    with pytest.raises(ko.DataError, match="1 ids that are not in the table: 9"):
        network.aligned(ids)
    assert network.aligned(ids, drop_unknown=True).cleaning.unknown == 1
    with pytest.raises(ko.DataError, match="No tie joins"):
        network.aligned(pd.Index([5, 6]), drop_unknown=True)


def test_an_igraph_graph():
    igraph = pytest.importorskip("igraph", reason="igraph is under the GPL, so is no dependency")
    graph = igraph.Graph.TupleList([("ann", "bo", 2.0), ("cy", "bo", 0.5)], weights=True)
    edges = ko.Network.from_networkx(graph, weight="weight").edges()
    assert edges.to_numpy().tolist() == [["ann", "bo", 2.0], ["bo", "cy", 0.5]]


def test_ids_of_several_columns_never_collide():
    survey = pd.DataFrame({"village": ["a+b", "a", "a"], "id": ["c", "b+c", "c"], "friend": None})
    assert len(ko.Network.from_nominations(survey, ["village", "id"], "friend")) == 3
    with pytest.raises(ko.DataError, match="name both columns"):
        ko.Network.from_nominations(survey, "id", "friend")
