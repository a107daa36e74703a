"""GraphML, GML, GEXF and Pajek files."""

import re
from pathlib import Path

import networkx as nx

from knockon.data.network import Network
from knockon.errors import DataError
from knockon.files.delimited import read_utf8
from knockon.files.opening import read_as


def read_graph(
    file: Path, kind: str, weight: str | None, directed: bool | None, encoding: str
) -> Network:
    with read_as(file, f"a {kind} file"):
        if kind in ("GEXF", "GraphML"):  # XML names its own encoding
            graph = nx.read_gexf(file) if kind == "GEXF" else nx.read_graphml(file)
        else:
            text = read_utf8(file, encoding)[0][:].decode()
            graph = nx.parse_gml(text, label=None) if kind == "GML" else _pajek(text, file.name)
    # igraph and GML number the nodes themselves, and keep the user's ids in an attribute.
    for attribute in ("name", "label") if kind == "GML" else ("name",):
        ids = nx.get_node_attributes(graph, attribute)
        own_numbers = all(re.fullmatch(r"\d+" if kind == "GML" else r"n\d+", str(n)) for n in graph)
        if own_numbers and len(set(ids.values())) == len(graph):
            graph = nx.relabel_nodes(graph, ids)
            break
    if directed and not graph.is_directed():
        raise DataError(f"{file.name} says that its ties have no direction. Leave out `directed`.")
    graph = nx.MultiGraph(graph.to_directed()) if directed is False else graph
    return Network.from_networkx(graph, weight=weight)


def _pajek(text: str, name: str) -> nx.Graph:
    """networkx takes all that follows *Arcs for arcs, and merges vertices that share a label."""
    text = re.sub(r"(?im)^%.*\n|^\*(arcs|edges).*\s*(?=^\*|\Z)", "", text)
    if re.findall(r"(?m)^\*(?:arcs|edges)\w*", text.lower()) not in (["*arcs"], ["*edges"]):
        raise DataError(f"{name} must have its ties in one section, *Edges or *Arcs. Save it so.")
    if not re.search(rf"(?i)\*vertices\s+{len(graph := nx.parse_pajek(text))}\b", text):
        raise DataError(f"{name} must list its vertices, each with a label of its own.")
    return graph
