"""GraphML, GML, GEXF and Pajek files."""

import re
from pathlib import Path

from knockon.data.network import Network
from knockon.errors import DataError
from knockon.files.opening import read_as

GRAPHS = {".graphml": "GraphML", ".gml": "GML", ".gexf": "GEXF", ".net": "Pajek"}


def read_graph(file: Path, weight: str | None, directed: bool | None, encoding: str) -> Network:
    import networkx as nx

    kind = GRAPHS[file.suffix.lower()]
    with read_as(file, f"a {kind} file"):
        if kind == "Pajek":
            graph = nx.parse_pajek(_one_section(file.read_text(encoding), file.name))
        elif kind == "GML":
            graph = nx.parse_gml(file.read_text(encoding), label=None)
        else:
            graph = nx.read_gexf(file) if kind == "GEXF" else nx.read_graphml(file)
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


def _one_section(text: str, name: str) -> str:
    """networkx takes all that follows *Arcs for arcs, and a row of *Edgeslist for one tie."""
    text = re.sub(r"(?im)^%.*\n|^\*(arcs|edges).*\s*(?=^\*|\Z)|\ufeff", "", text)
    if re.findall(r"(?m)^\*(?:arcs|edges)\w*", text.lower()) not in (["*arcs"], ["*edges"]):
        raise DataError(f"{name} must have its ties in one section, *Edges or *Arcs. Save it so.")
    return text
