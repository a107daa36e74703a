"""The network: who is tied to whom."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from knockon.arguments import checked_class
from knockon.arrays import Floats, Ints
from knockon.data.columns import Names, Table, as_frame, as_names, column, require_complete
from knockon.data.ids import factorize_ids, id_column, locate, unique_ids
from knockon.data.listed_ties import (
    in_row_order,
    joined_ids,
    labelled_matrix,
    merge_repeats,
    refuse_lists,
    tie_weights,
    unequal_pairs,
    without_placeholders,
)
from knockon.data.places import Places, Points
from knockon.data.ties import (
    MAX_RADIUS,
    Cliques,
    Ties,
    compact,
    neighbour_counts,
    pattern,
    rings_by_steps,
)
from knockon.errors import DataError, LimitError, OptionError, listing, require_count

MAX_TIES = 500_000_000


@dataclass(frozen=True)
class Cleaning:
    """Rows of the input that did not become ties of their own."""

    repeated: int = 0
    reversed: int = 0
    self_ties: int = 0
    empty: int = 0  # an end is missing, or the weight is zero
    unknown: int = 0  # an end is not in the table of units
    one_way: int = 0  # a matrix has other weights for a tie's two directions
    lost_share: float = 0.0  # of the neighbours of the table's units, those that are not in it

    def __str__(self) -> str:
        phrases = {
            "repeated ties merged": self.repeated,
            "reversed ties merged": self.reversed,
            "self-ties removed": self.self_ties,
            "rows with no partner or no weight": self.empty,
            "ties to unknown ids dropped": self.unknown,
            "one-way or unequal ties made mutual": self.one_way,
        }
        return ", ".join(f"{count:,} {phrase}" for phrase, count in phrases.items() if count)


@checked_class
@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Units and their ties. Build one with a `from_` method.

    Row i of `adjacency` holds the neighbours of `nodes[i]`: the units whose treatment can reach
    it. A directed tie runs from a unit to the neighbour that it named.
    """

    nodes: pd.Index
    adjacency: Ties  # float64 weights; int32 indices, sorted within each row
    directed: bool = False
    cleaning: Cleaning = Cleaning()
    ends: tuple[str, ...] = ()  # the columns of the edge list that it was built from
    places: Places | None = None  # if ties are by distance; their weights are then in its rings

    @classmethod
    def from_edges(
        cls,
        edges: Table,
        source: Names = "source",
        target: Names = "target",
        *,
        weight: str | None = None,
        directed: bool = False,
        nodes: Iterable[Any] = (),
    ) -> "Network":
        """From a table with a row for each tie. `nodes` adds units that may have no tie.

        A tie listed more than once keeps its largest weight. Where ids restart in each village,
        give each end as several columns: `["village", "from"]` and `["village", "to"]`.

        Returns:
            The network.

        Example:
            >>> ties = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
            >>> ko.Network.from_edges(ties).tie_count
            2
        """
        frame = as_frame(edges, "edge list")
        if as_names(source) == as_names(target):
            raise OptionError(f"source and target are both {source!r}. Name two columns.")
        starts, ends = id_column(frame, source, "source"), id_column(frame, target, "target")
        weights = None if weight is None else tie_weights(column(frame, weight, "weight"))
        network = cls._from_ids(starts, ends, pd.Series(list(nodes)), weights, directed)
        return replace(network, ends=(starts.name, ends.name))

    @classmethod
    def from_nominations(
        cls, data: Table, unit: Names, friends: Names, *, directed: bool = False
    ) -> "Network":
        """From a survey table: a row for each unit, and a column for each friend that it named.

        With `unit=["village", "id"]`, friends are looked for in the unit's own village.

        Returns:
            The network.

        Example:
            >>> survey = pd.DataFrame({"id": [1, 2, 3], "friend": [2, 3, None]})
            >>> ko.Network.from_nominations(survey, "id", ["friend"]).tie_count
            2
        """
        frame, groups = as_frame(data), as_names(unit)[:-1]
        units = id_column(frame, unit, "unit")
        unique_ids(units)
        frame = without_placeholders(frame, as_names(unit)[-1], as_names(friends))
        answers = [id_column(frame, [*groups, name], "friend") for name in as_names(friends)]
        if not answers:
            raise OptionError("friends must name at least one column.")
        askers = joined_ids([units[answer.notna().to_numpy()] for answer in answers])
        named = joined_ids([answer.dropna() for answer in answers])
        return cls._from_ids(askers, named, units, None, directed)

    @classmethod
    def from_networkx(cls, graph: Any, *, weight: str | None = None) -> "Network":
        """From a networkx or igraph graph, unweighted unless `weight` names an edge attribute.

        An igraph vertex's id is its `name`, or failing that its number.

        Returns:
            The network.

        Example:
            >>> import networkx
            >>> len(ko.Network.from_networkx(networkx.path_graph(4)))
            4
        """
        if hasattr(graph, "get_edgelist"):
            names = graph.vs["name"] if "name" in graph.vs.attributes() else range(graph.vcount())
            unique_ids(pd.Series(names, name="name"))
            edges = [(names[e.source], names[e.target], e.attributes()) for e in graph.es]
        elif hasattr(type(graph), "is_directed"):
            names, edges = graph.nodes, list(graph.edges(data=True))
        else:
            raise OptionError(f"`graph` must be from networkx or igraph, not {type(graph)}.")
        weights = None
        if weight is not None:
            weights = tie_weights(pd.Series([edge[2].get(weight) for edge in edges], name=weight))
        sources, targets = (pd.Series([edge[end] for edge in edges]) for end in (0, 1))
        return cls._from_ids(sources, targets, pd.Series(list(names)), weights, graph.is_directed())

    @classmethod
    def from_sparse(
        cls, matrix: Any, nodes: Iterable[Any] | None = None, *, directed: bool | None = None
    ) -> "Network":
        """From a square matrix of weights, sparse or not. `nodes` gives its rows' ids.

        By default they are a pandas table's labels, or else 0, 1, ... A matrix that is neither
        symmetric nor triangular needs `directed`: with False, each tie gets its larger weight.

        Returns:
            The network.

        Example:
            >>> ko.Network.from_sparse(np.array([[0, 1], [1, 0]]), nodes=["a", "b"]).tie_count
            1
        """
        if isinstance(matrix, pd.DataFrame) and nodes is None:
            matrix = matrix if (found := labelled_matrix(matrix)) is None else found
            nodes, matrix = matrix.index, in_row_order(matrix)
        try:
            entries = sparse.csr_array(matrix if np.ndim(matrix) == 2 else "", dtype=float).tocoo()
        except (TypeError, ValueError):
            raise DataError("`matrix` must be a square matrix of numbers.") from None
        size = entries.shape[0]
        labels = pd.Series(np.arange(size) if nodes is None else list(nodes), name="nodes")
        if entries.shape != (size, size) or len(labels) != size:
            raise DataError(
                f"The matrix must be square with an id for each row, but is {size:,} by "
                f"{entries.shape[-1]:,} with {len(labels):,} ids."
            )
        position, ids = pd.factorize(unique_ids(labels), sort=True)
        sources, targets = position[entries.row], position[entries.col]
        network = cls._from_codes(pd.Index(ids), sources, targets, entries.data, bool(directed))
        one_way = 0 if directed else unequal_pairs(entries)
        if one_way and directed is None:
            raise DataError(
                f"The matrix is not symmetric in {one_way:,} pairs. Set `directed` to say whether "
                "ties run one way, from row to column, or both (in Python, in Network.from_sparse)."
            )
        # A symmetric matrix holds each tie twice by its nature.
        return replace(network, cleaning=replace(network.cleaning, reversed=0, one_way=one_way))

    @classmethod
    def from_groups(cls, data: Table, unit: Names, group: Names) -> "Network":
        """From a column of households, classes or villages: all the others in one are neighbours.

        The ties are never listed, so a group may hold thousands.

        Returns:
            The network.

        Example:
            >>> people = pd.DataFrame({"id": [1, 2, 3, 4], "home": ["a", "a", "a", "b"]})
            >>> ko.Network.from_groups(people, "id", "home").degree.tolist()
            [2, 2, 2, 0]
        """
        frame = as_frame(data)
        ids, groups = unique_ids(id_column(frame, unit, "unit")), id_column(frame, group, "group")
        codes, order = factorize_ids(groups)[0], ids.argsort()
        require_complete(groups.mask(codes < 0), "group")
        return cls(ids[order], Cliques(codes[order]))

    @classmethod
    def from_points(
        cls,
        data: Table,
        unit: Names,
        *,
        within: float | Sequence[float],
        latitude: str | None = None,
        longitude: str | None = None,
        x: str | None = None,
        y: str | None = None,
        weight: str | None = None,
    ) -> "Network":
        """From places on a map: units within a distance of each other are neighbours.

        Args:
            within: The distance, or the outer edges of several rings, such as `[3, 6]`.
            latitude, longitude: Columns of degrees. Distances are then in km, over the sphere.
            x, y: In place of those, columns of plane coordinates in the unit of `within`.
            weight: A column that says how much each unit counts as a neighbour, such as its pupils.

        Returns:
            The network.

        Example:
            >>> farms = pd.DataFrame({"id": [1, 2, 3], "lat": [0.1, 0.11, 0.2], "lon": 34.0})
            >>> columns = {"latitude": "lat", "longitude": "lon"}
            >>> ko.Network.from_points(farms, "id", **columns, within=3).tie_count
            1
        """
        frame = as_frame(data)
        ids = unique_ids(id_column(frame, unit, "unit"))
        points = Points.read(partial(column, frame), latitude, longitude, x, y)
        weights = np.ones(len(ids))
        if weight is not None:
            _require_weights(weights := tie_weights(column(frame, weight, "weight")))
        order, edges = ids.argsort(), np.atleast_1d(within).astype(float).tolist()
        return cls._from_places(
            ids[order], Places.around(points.take(order), edges, weights[order])
        )

    @classmethod
    def _from_places(cls, ids: pd.Index, places: Places) -> "Network":
        pairs = sum(places.rings[1:], places.rings[0])
        pairs = pairs if (pairs.data == 1).all() else pairs + pairs.T
        return cls(ids, pattern(compact(pairs)), places=places)

    @classmethod
    def _from_ids(
        cls,
        sources: pd.Series,
        targets: pd.Series,
        others: pd.Series,
        weights: Floats | None,
        directed: bool,
    ) -> "Network":
        count = len(sources)
        if count > MAX_TIES:
            raise LimitError(f"There are {count:,} ties, and the limit is {MAX_TIES:,}.")
        refuse_lists(sources, targets)
        codes, ids = factorize_ids(joined_ids([sources, targets, others]).rename(sources.name))
        return cls._from_codes(ids, codes[:count], codes[count : 2 * count], weights, directed)

    @classmethod
    def _from_codes(
        cls, ids: pd.Index, sources: Ints, targets: Ints, weights: Floats | None, directed: bool
    ) -> "Network":
        if len(ids) == 0:
            raise DataError("The network has no units.")
        present = (sources >= 0) & (targets >= 0)
        if weights is not None:
            _require_weights(weights)
            present &= weights > 0
        kept = present & (sources != targets)
        named = merge_repeats(
            len(ids), sources[kept], targets[kept], None if weights is None else weights[kept]
        )
        adjacency = named if directed else named.maximum(named.T)
        cleaning = Cleaning(
            repeated=int(kept.sum()) - named.nnz,
            reversed=0 if directed else named.nnz - adjacency.nnz // 2,
            self_ties=int(present.sum() - kept.sum()),
            empty=int((~present).sum()),
        )
        return cls(ids, compact(adjacency), directed, cleaning)

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return f"Network({self.describe()})"

    @property
    def degree(self) -> Ints:
        return neighbour_counts(self.adjacency)

    @property
    def tie_count(self) -> int:
        return self.adjacency.nnz // (1 if self.directed else 2)

    @property
    def weighted(self) -> bool:
        return self.groups is None and any((ring.data != 1).any() for ring in self._first_rings)

    @property
    def groups(self) -> Cliques | None:
        return self.adjacency if isinstance(self.adjacency, Cliques) else None

    @property
    def _first_rings(self) -> tuple[Ties, ...]:
        return (self.adjacency,) if self.places is None else self.places.rings

    def describe(self) -> str:
        if self.groups is not None:
            sizes = self.groups.sizes
            span = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
            summary = f"{len(self):,} units, in {len(sizes):,} groups of {span}"
            return "; ".join(filter(None, [summary, str(self.cleaning)]))
        kind = ("weighted " if self.weighted else "") + ("directed " if self.directed else "")
        near = self.places and f" within {self.places.points.length_text(self.places.within[-1])}"
        summary = (
            f"{len(self):,} units, {self.tie_count:,} {kind}ties{near or ''}, "
            f"{(self.degree == 0).sum():,} with no neighbour"
        )
        return "; ".join(filter(None, [summary, str(self.cleaning)]))

    def undirected(self) -> Ties:
        """The adjacency with every tie running both ways.

        Returns:
            A sparse matrix, in the order of `nodes`.

        Example:
            >>> ko.preferential_attachment(50).undirected().shape
            (50, 50)
        """
        adjacency = self.adjacency
        return compact(adjacency.maximum(adjacency.T)) if self.directed else adjacency

    def edges(self) -> pd.DataFrame:
        """The ties as a table, once each.

        Returns:
            The columns `source` and `target`, and `weight` if ties have weights.

        Example:
            >>> ties = ko.preferential_attachment(50).edges()
        """
        adjacency = with_listed_ties(self, "A table of ties").adjacency
        ties = adjacency.tocoo() if self.directed else sparse.triu(adjacency)
        table = pd.DataFrame({"source": self.nodes[ties.row], "target": self.nodes[ties.col]})
        return table.assign(weight=ties.data) if (ties.data != 1).any() else table

    def aligned(self, ids: Iterable[Any], *, drop_unknown: bool = False) -> "Network":
        """The network over exactly these ids, in their order. Ids without a node are isolates.

        Returns:
            Another network.

        Example:
            >>> len(ko.preferential_attachment(50).aligned(pd.RangeIndex(60)))
            60
        """
        if not (isinstance(ids, pd.Index) and ids.dtype == self.nodes.dtype and ids.is_unique):
            ids = unique_ids(pd.Series(list(ids), name=getattr(ids, "name", "ids")))
        return self._over(ids, drop_unknown)

    def _over(self, ids: pd.Index, drop_unknown: bool) -> "Network":
        if self.nodes.equals(ids):
            return self
        if self.groups is not None or self.places is not None:
            return self._among(ids, drop_unknown)
        position = locate(self.nodes, ids)
        if position[0] >= 0 and (np.diff(position) > 0).all():
            return self._with_isolates(ids, position)
        ties = self.adjacency.tocoo()
        rows, columns = position[ties.row], position[ties.col]
        known = (rows >= 0) & (columns >= 0)
        lost = int((~known).sum()) // (1 if self.directed else 2)
        if lost and not known.any():
            raise DataError(
                f"No tie joins two units of the table. The network has ids like "
                f"{listing(self.nodes, 3)}, and the table {listing(ids, 3)}. Check `unit`."
            )
        if lost and not drop_unknown:
            strangers = np.unique(np.concatenate([ties.row[rows < 0], ties.col[columns < 0]]))
            raise DataError(
                f"{lost:,} ties reach {len(strangers):,} ids that are not in the table: "
                f"{listing(self.nodes[strangers])}. Add those units, or set `drop_unknown` to "
                "leave their ties out."
            )
        entries = ties.data[known], (rows[known], columns[known])
        adjacency = compact(sparse.csr_array(entries, shape=(len(ids), len(ids))))
        share = 1 - float(known.sum() / (rows >= 0).sum()) if lost else 0.0
        return Network(
            ids, adjacency, self.directed, replace(self.cleaning, unknown=lost, lost_share=share)
        )

    def _among(self, ids: pd.Index, drop_unknown: bool) -> "Network":
        """A unit with no group or place is no isolate: nothing is known of its neighbours."""
        rows, kind = locate(ids, self.nodes), "place" if self.groups is None else "group"
        if (rows < 0).any():
            raise DataError(
                f"{(rows < 0).sum():,} units have no {kind} in the network: "
                f"{listing(ids[rows < 0])}. Build it from the same table and `unit`."
            )
        if len(rows) < len(self) and not drop_unknown:
            raise DataError(
                f"{len(self) - len(rows):,} units of the network are not in the table: "
                f"{listing(self.nodes.delete(rows))}. Add them, with no outcome if need be, or set "
                "`drop_unknown` to leave out their part in the others' exposure."
            )
        if self.places is not None:
            kept = self._from_places(ids, self.places.take(rows))
        else:
            codes = np.unique(self.adjacency.codes[rows], return_inverse=True)[1]
            kept = Network(ids, Cliques(codes))
        return replace(kept, cleaning=Cleaning(unknown=self.tie_count - kept.tie_count))

    def _with_isolates(self, ids: pd.Index, position: Ints) -> "Network":
        """Nodes that keep their order need no sorting again."""
        degree = np.zeros(len(ids) + 1, dtype=np.int32)
        degree[position + 1] = self.degree
        parts = (
            self.adjacency.data,
            position.astype(np.int32)[self.adjacency.indices],
            degree.cumsum(dtype=np.int32),
        )
        adjacency = compact(sparse.csr_array(parts, shape=(len(ids), len(ids))))
        return replace(self, nodes=ids, adjacency=adjacency)


def rings_of(network: Network, radius: int = 1) -> tuple[Ties, ...]:
    """Each unit's neighbours, ring by ring: by distance on a map, and by steps on a graph."""
    require_count("radius", radius, most=MAX_RADIUS)
    if radius == 1:
        return network._first_rings
    if network.groups is not None or network.places is not None:
        raise OptionError(
            "`radius` counts steps along ties. Groups have no second step, and places take "
            "their rings from `within`."
        )
    return rings_by_steps(network.adjacency, radius)


def with_listed_ties(network: Network, purpose: str) -> Network:
    """The network, for a method that must follow each tie."""
    if network.groups is not None:
        raise OptionError(f"{purpose} needs ties or places, and this network is of groups.")
    return network


def _require_weights(weights: Floats) -> None:
    if (invalid := weights[~(np.isfinite(weights) & (weights >= 0))]).size:
        raise DataError(f"Tie weights must be zero or more, but have {listing(invalid)}.")


def as_network(network: Any) -> Network:
    """Accept a Network, a graph, a sparse or labelled matrix, or a table of source and target."""
    if isinstance(network, Network):
        return network
    if sparse.issparse(network):
        return Network.from_sparse(network)
    if hasattr(type(network), "is_directed"):
        return Network.from_networkx(network)
    if isinstance(network, np.ndarray):
        raise DataError("An array could be a matrix or a list of ties. Use Network.from_sparse.")
    matrix = labelled_matrix(table := as_frame(network, "network"))
    return Network.from_edges(table) if matrix is None else Network.from_sparse(matrix)
