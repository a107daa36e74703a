"""The network: who is tied to whom."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from knockon.arguments import checked_class
from knockon.arrays import Floats, Ints
from knockon.data.columns import Names, Table, as_frame, as_names, column, numbers, require_complete
from knockon.data.ids import as_text, factorize_ids, id_column, locate, unique_ids
from knockon.errors import DataError, LimitError, OptionError, listing, note

MAX_TIES = 500_000_000
_ROWS_TRIED = 10_000


@dataclass(frozen=True)
class Cleaning:
    """Rows of the input that did not become ties of their own."""

    repeated: int = 0
    reversed: int = 0
    self_ties: int = 0
    empty: int = 0  # an end is missing, or the weight is zero
    unknown: int = 0  # an end is not in the table of units
    one_way: int = 0  # a matrix has other weights for a tie's two directions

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
    adjacency: sparse.csr_array  # float64 weights; int32 indices, sorted within each row
    directed: bool = False
    cleaning: Cleaning = Cleaning()
    ends: tuple[str, ...] = ()  # the columns of the edge list that it was built from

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
        weights = None if weight is None else _tie_weights(column(frame, weight, "weight"))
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
        frame = _without_placeholders(frame, as_names(unit)[-1], as_names(friends))
        answers = [id_column(frame, [*groups, name], "friend") for name in as_names(friends)]
        if not answers:
            raise OptionError("friends must name at least one column.")
        askers = _join([units[answer.notna().to_numpy()] for answer in answers])
        named = _join([answer.dropna() for answer in answers])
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
            weights = _tie_weights(pd.Series([edge[2].get(weight) for edge in edges], name=weight))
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
            nodes, matrix = matrix.index, _in_row_order(matrix)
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
        one_way = 0 if directed else _unequal_pairs(entries)
        if one_way and directed is None:
            raise DataError(
                f"The matrix is not symmetric in {one_way:,} pairs. Set `directed` to say whether "
                "ties run one way, from row to column, or both (in Python, in Network.from_sparse)."
            )
        # A symmetric matrix holds each tie twice by its nature.
        return replace(network, cleaning=replace(network.cleaning, reversed=0, one_way=one_way))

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
        _refuse_lists(sources, targets)
        codes, ids = factorize_ids(_join([sources, targets, others]).rename(sources.name))
        return cls._from_codes(ids, codes[:count], codes[count : 2 * count], weights, directed)

    @classmethod
    def _from_codes(
        cls, ids: pd.Index, sources: Ints, targets: Ints, weights: Floats | None, directed: bool
    ) -> "Network":
        if len(ids) == 0:
            raise DataError("The network has no units.")
        present = (sources >= 0) & (targets >= 0)
        if weights is not None:
            invalid = weights[~(np.isfinite(weights) & (weights >= 0))]
            if invalid.size:
                raise DataError(f"Tie weights must be zero or more, but have {listing(invalid)}.")
            present &= weights > 0
        kept = present & (sources != targets)
        named = _merge_repeats(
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
        return np.diff(self.adjacency.indptr)

    @property
    def tie_count(self) -> int:
        return self.adjacency.nnz // (1 if self.directed else 2)

    @property
    def weighted(self) -> bool:
        return bool((self.adjacency.data != 1).any())

    def describe(self) -> str:
        kind = ("weighted " if self.weighted else "") + ("directed " if self.directed else "")
        summary = (
            f"{len(self):,} units, {self.tie_count:,} {kind}ties, "
            f"{(self.degree == 0).sum():,} with no neighbour"
        )
        return "; ".join(filter(None, [summary, str(self.cleaning)]))

    def undirected(self) -> sparse.csr_array:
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
        ties = self.adjacency.tocoo() if self.directed else sparse.triu(self.adjacency)
        table = pd.DataFrame({"source": self.nodes[ties.row], "target": self.nodes[ties.col]})
        return table.assign(weight=ties.data) if self.weighted else table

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
        return Network(ids, adjacency, self.directed, replace(self.cleaning, unknown=lost))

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


def labelled_matrix(table: pd.DataFrame) -> pd.DataFrame | None:
    """The table as a matrix, if its columns' names are its index, or its first or last column."""
    if 0 <= len(table.columns) - len(table) <= 1 and table.columns.is_unique:
        for matrix in (table, *(table.set_index(table.columns[end]) for end in (0, -1))):
            if _has_matching_labels(matrix):
                return matrix
    return None


def _has_matching_labels(table: pd.DataFrame) -> bool:
    rows, columns = (set(as_text(labels.to_series())) for labels in table.axes)
    # Two ties under pandas' own labels, 0 and 1, would pass for a matrix.
    return rows == columns and 1 < len(rows) == len(table) and rows != {"0", "1"}


def _in_row_order(matrix: pd.DataFrame) -> pd.DataFrame:
    if not _has_matching_labels(matrix):
        numbered = matrix.columns.equals(pd.RangeIndex(len(matrix.columns)))
        if not numbered and matrix.columns.isin(matrix.index).any():
            raise DataError("The matrix has other ids along its top than down its side.")
        return matrix
    rows, columns = (unique_ids(labels.to_series()) for labels in matrix.axes)
    return matrix.iloc[:, locate(rows, columns)].fillna(0)


def _unequal_pairs(matrix: sparse.coo_array) -> int:
    """How many ties differ by direction. A triangle lists each tie once, so has none."""
    upper, lower = sparse.triu(matrix, 1).tocsr(), sparse.tril(matrix, -1).T.tocsr()
    if not (upper.count_nonzero() and lower.count_nonzero()):
        return 0
    return (abs(upper - lower) > 1e-9 * upper.maximum(lower)).nnz


def _refuse_lists(sources: pd.Series, targets: pd.Series) -> None:
    """A cell such as '2;3' would otherwise become a unit of its own."""
    starts, ends = (end.iloc[:_ROWS_TRIED].dropna().astype(str) for end in (sources, targets))
    lists = ends[ends.str.fullmatch(r"[^(]*[,;].*")]
    if len(lists) and not starts.str.contains("[,;]").any():
        raise DataError(
            f"The ties seem to list several ids in a cell, such as {lists.iloc[0]!r}. Give each "
            "its own row, or its own column: friend1, friend2 and so on."
        )


def _without_placeholders(frame: pd.DataFrame, unit: str, friends: list[str]) -> pd.DataFrame:
    """Surveys fill an unused nomination with 0 or -99, which would become everyone's friend."""
    frame, codes = frame.copy(deep=False), set[str]()
    respondents = as_text(column(frame, unit, "unit"))
    for name in friends:
        answers = as_text(column(frame, name, "friend"))
        low = answers[answers.str.fullmatch(r"(0|-\d+)", na=False)].unique()
        unused = set(low) - set(respondents[respondents.isin(low)])
        frame[name], codes = answers.mask(answers.isin(unused)), codes | unused
    if codes:
        shown = listing(sorted(map(int, codes)))
        note(f"No respondent has the id {shown}, so it is read as naming nobody.")
    return frame


def _tie_weights(values: pd.Series) -> Floats:
    require_complete(values, "weight")
    return numbers(values, "weight")


def compact(matrix: Any) -> sparse.csr_array:
    """The one form of a matrix that compiled code takes: sorted 32-bit indices, float values."""
    matrix = sparse.csr_array(matrix, dtype=np.float64)
    matrix.sort_indices()
    matrix.indices = matrix.indices.astype(np.int32, copy=False)
    matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix


def with_values(matrix: sparse.csr_array, values: Floats) -> sparse.csr_array:
    """The same ties, carrying other values."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def pattern(matrix: sparse.csr_array) -> sparse.csr_array:
    """The same ties, unweighted."""
    return matrix if (matrix.data == 1).all() else with_values(matrix, np.ones(matrix.nnz))


def entry_rows(matrix: sparse.csr_array) -> Ints:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def _merge_repeats(size: int, rows: Ints, columns: Ints, weights: Floats | None) -> Any:
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    if weights is None:
        flags = np.ones(len(rows), dtype=bool)
        return sparse.csr_array((flags, (rows, columns)), shape=(size, size))
    largest = pd.Series(weights).groupby(rows.astype(np.int64) * size + columns).max()
    pairs = np.divmod(largest.index.to_numpy(), size)
    return sparse.csr_array((largest.to_numpy(), pairs), shape=(size, size))


def _join(parts: list[pd.Series]) -> pd.Series:
    parts = [part for part in parts if len(part)] or parts[:1]
    if len({str(part.dtype) for part in parts}) > 1:
        # Mixing integers with floats would round long ids.
        parts = [as_text(part) for part in parts]
    return pd.concat(parts, ignore_index=True)
