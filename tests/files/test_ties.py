"""Networks from edge lists, with and without headers, surveys, matrices and graph files."""

import networkx as nx
import pandas as pd
import pytest

from knockon import FileWarning
from knockon.errors import DataError, OptionError
from knockon.files import read_network

pytestmark = pytest.mark.filterwarnings("error::knockon.FileWarning")

TIES = "1,2\n1,3\n2,3\n4,1\n"
EXPECTED = {(1, 2), (1, 3), (2, 3), (4, 1)}


def ties(path, **options):
    edges = read_network(path, directed=True, **options).edges()
    return set(edges.itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "text",
    [
        "source,target\n" + TIES,
        TIES,
        "\ufeff" + TIES.replace(",", ";").replace("\n", "\r\n"),
        TIES.replace(",", " "),
        " 1   2\n 1   3\n 2   3\n 4   1 \n",
        "# Directed graph: friends.txt\n# Nodes: 4 Edges: 4\n# FromNodeId\tToNodeId\n"
        + TIES.replace(",", "\t"),
        "% sym unweighted\n% 4 4 4\n" + TIES.replace(",", " "),
        "Ties in the village\n\n" + TIES,
        TIES.replace("\n4", "\n# added later\n4"),
        "lender,borrower\n" + TIES,
        "Target,Source\n2,1\n3,1\n3,2\n1,4\n",
        "wave,from_id,to_id\n9,1,2\n9,1,3\n9,2,3\n9,4,1\n",
        "edge_id,node1,node2\n7,1,2\n8,1,3\n9,2,3\n10,4,1\n",
        '"","a","b"\n"1",1,2\n"2",1,3\n"3",2,3\n"4",4,1\n',
        "a,b,weight\n1,2,1\n1,3,5\n2,3,1\n4,1,2\n",
        "source,target\n1.0,2.0\n1.0,3.0\n2.0,3.0\n4.0,1.0\n",
        "source,target\n1,2\n1,3\nsource,target\n2,3\n4,1\n",
        ",1,2,3,4\n1,0,1,1,0\n,,,,\n2,0,0,1,0\n3,0,0,0,0\n4,1,0,0,0\n",
        "4,3,2,1,id\n0,1,1,NA,1\n0,1,NA,0,2\n0,NA,0,0,3\nNA,0,0,1,4\n",
        "id,friend1,friend2\n1,2,3\n2,3,\n3,,\n4,1,NA\n",
        "age,Student ID,Friend 1,Friend 2,Friend 3\n12,1,2,3,\n11,2,,3.0,\n12,3,-,,\n13,4,1,,\n",
    ],
)
def test_one_network_saved_in_many_ways(saved, text):
    assert ties(saved(text)) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "ann,bo\nbo,cy\n",
        "ann,bo\ncy,ann\n",
        "H01,H02\nH03,H04\n",
        "node1,node2\nnode3,node4\n",
        "from,to\nann,bo\ncy,di\n",
        "person1,person2\nann,bo\ncy,di\n",
        "friend2,friend1,id\nbo,,ann\n,di,cy\n",
        "#a,#b\n#b,#c\n",
    ],
)
def test_text_ids_lose_no_tie_to_a_header_and_gain_none(saved, text):
    assert read_network(saved(text)).tie_count == 2


def test_a_first_row_that_could_be_either_is_refused(saved):
    path = saved("lender,borrower\nann,bo\n")
    with pytest.raises(DataError, match="could be a header or a tie"):
        read_network(path)
    assert ties(path, source="Lender") == {("ann", "bo")}


def test_ids_keep_their_zeros_and_digits(saved):
    long = str(2**60 + 1)
    network = read_network(saved(f"id,friend1,friend2\n7,007,{long}\n{long},7,\n"))
    assert set(network.nodes) == {"7", "007", long}


def test_ids_that_differ_only_in_case_are_pointed_out(saved):
    with pytest.warns(FileWarning, match="both 'Ann' and 'ann'"):
        assert len(read_network(saved("from,to\nann,bo\nbo,Ann\n"))) == 3


def test_a_unit_that_names_nobody_stays(saved):
    assert len(read_network(saved("id,friend1,friend2\n1,2,\n2,1,\n3,,\n"))) == 3


def test_codes_for_nobody_do_not_become_a_hub(saved):
    with pytest.warns(FileWarning, match="-99, 0"):
        assert ties(saved("id,friend1,friend2\n1,2,0\n2,-99,0\n")) == {(1, 2)}
    assert ties(saved("id,friend1,friend2\n0,1,\n1,0,\n")) == {(0, 1), (1, 0)}


def test_choosing_among_kinds_of_nomination(saved):
    path = saved("id,friend1,friend2,lender1,lender2\n1,2,3,4,\n")
    with pytest.raises(DataError, match="Set `source` and `target`"):
        read_network(path)
    assert ties(path, target="friend") == {(1, 2), (1, 3)}
    assert ties(path, target=["friend2", "lender1"]) == {(1, 3), (1, 4)}


def test_weights(saved):
    assert ties(saved("a;b;w\n1;2;0,5\n"), weight="w") == {(1, 2, 0.5)}
    assert ties(saved("1 2 0.5\n"), weight="column3") == {(1, 2, 0.5)}
    with pytest.warns(FileWarning, match="column3 is not used"):
        assert ties(saved("1 2 0.5\n")) == {(1, 2)}


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        ("village,hh1,hh2\n1,2,3\n", {}, DataError, "Set `source` and `target`"),
        ("id,friends\n1,2;3\n2,1\n3,1\n", {}, DataError, "several ids in a cell"),
        ("1 2\n2 3 4\n3 1\n", {}, DataError, "row 2 has 3 fields"),
        ("source,target\n1,\n2,\n", {}, DataError, "'target' is empty in every row"),
        ("1\n2\n", {}, DataError, "one column"),
        ("1,2,3\n2,3,\n", {}, DataError, "add a header"),
        (",V1,V2,V3\n1,0,1,0\n2,1,0,1\n3,0,1,0\n", {}, DataError, "matrix"),
        (",1,2,3\n1,0,1,0\n2,0,0,1\n3,1,0,0\n", {}, DataError, "Set `directed`"),
        ("1,2,3\n2,3,1\n3,1,2\n4,1,2\n", {}, DataError, "column3 could be anything"),
        ("id,friend,q1,q2,q3\n7,8,1,5,2\n", {}, DataError, "Set `source` and `target`"),
        ("id,home\n1,1\n2,1\n3,2\n4,2\n", {}, DataError, "list of groups"),
        ("person,club\n1,1\n1,2\n2,1\n3,2\n4,2\n", {}, DataError, "list of groups"),
        ("id,age\n" + "".join(f"{n},{20 + n}\n" for n in range(20)), {}, DataError, "or traits"),
        ("0,1,0\n1,0,1\n0,1,0\n", {}, DataError, "matrix"),
        ("source,target\n" + TIES, {"source": "sorce"}, DataError, "Did you mean 'source'"),
        ("source,target\n" + TIES, {"weight": "w"}, DataError, "no column 'w'"),
        ("source,target\n" + TIES + "Total,4\n", {}, DataError, "row 6 is labelled"),
        ("id,friend1,friend2,w\n1,2,3,1\n", {"weight": "w"}, OptionError, "several ties"),
    ],
)
def test_refusals(saved, text, options, error, message):
    with pytest.raises(error, match=message):
        read_network(saved(text), **options)


def test_other_formats(workbook, tmp_path):
    rows = [["From", "To"], *map(list, EXPECTED)]
    assert ties(workbook(units=[["id", "y"], [1, 0], [2, 1]], ties=rows)) == EXPECTED
    assert ties(workbook(ties=rows[1:])) == EXPECTED
    frame = pd.DataFrame(rows[1:], columns=["ego", "alter"])
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_stata(tmp_path / "a.dta")
    assert ties(tmp_path / "a.parquet") == ties(tmp_path / "a.dta") == EXPECTED


@pytest.mark.parametrize("kind", ["graphml", "gml", "gexf", "pajek"])
def test_graph_files(tmp_path, kind):
    graph = nx.DiGraph([(f"h{a}", f"h{b}", {"weight": a + b / 4}) for a, b in EXPECTED])
    graph.add_node("alone")
    path = tmp_path / f"a.{kind.replace('pajek', 'net')}"
    getattr(nx, f"write_{kind}")(graph, path)
    assert ties(path, weight="weight") == set(graph.edges(data="weight"))
    assert read_network(path).describe() == "5 units, 4 directed ties, 2 with no neighbour"
    assert not read_network(path, directed=False).directed


def test_pajek_labels(saved):
    text = '*Vertices 3\r\n1 "Zoë"\r\n2 "Bo B"\r\n3 "Cy"\r\n*Arcs\r\n1 2\r\n*Edges\r\n'
    assert ties(saved(text, "a.net", "cp1252"), encoding="cp1252") == {("Zoë", "Bo B")}
    with pytest.raises(DataError, match="a label of its own"):
        read_network(saved(text.replace("Cy", "Zoë"), "a.net"))


@pytest.mark.parametrize("kind", ["graphml", "gml"])
def test_nodes_that_are_numbered_and_named_as_igraph_saves_them(tmp_path, kind):
    graph = nx.DiGraph([("n0", "n1"), ("n1", "n2")])
    nx.set_node_attributes(graph, {"n0": "ann", "n1": "bo", "n2": "cy"}, "name")
    getattr(nx, f"write_{kind}")(graph, tmp_path / f"a.{kind}")
    assert ties(tmp_path / f"a.{kind}") == {("ann", "bo"), ("bo", "cy")}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.dta"])
def test_a_labelled_matrix_with_its_columns_in_any_order(tmp_path, name):
    matrix = pd.DataFrame({"c": [0, 3, 0], "a": [0, 2, 0], "b": [2, 0, 3]}, index=list("abc"))
    method = {"xlsx": "excel", "dta": "stata"}.get(name[2:], name[2:])
    getattr(matrix.rename_axis("id"), f"to_{method}")(tmp_path / name)
    edges = read_network(tmp_path / name).edges()
    assert edges.to_numpy().tolist() == [["a", "b", 2], ["b", "c", 3]]


@pytest.mark.parametrize("header", ["village,id,friend1,friend2", "village,source,target,note"])
def test_ids_that_restart_in_each_village(saved, header):
    path = saved(f"{header}\n1,1,2,\n1,2,,\n2,1,,\n2,2,1,\n")
    assert ties(path, within="village") == {("1+1", "1+2"), ("2+2", "2+1")}
