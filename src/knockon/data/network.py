"""The network: who is tied to whom."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.data.columns import Table, as_frame, as_names, column, numbers, require_complete
from knockon.data.ids import factorize_ids, locate, unique_ids
from knockon.errors import DataError, LimitError, OptionError, listing

MAX_TIES = 500_000_000


@dataclass(frozen=True)
class Cleaning:
    """Rows of the input that did not become ties of their own."""

    repeated: int = 0
    reversed: int = 0
    self_ties: int = 0
    empty: int = 0  # an end is missing, or the weight is zero
    unknown: int = 0  # an end is not in the table of units

    def __str__(self) -> str:
        phrases = {
            "repeated ties merged": self.repeated,
            "reversed ties merged": self.reversed,
            "self-ties removed": self.self_ties,
            "rows with no partner or no weight": self.empty,
            "ties to unknown ids dropped": self.unknown,
        }
        return ", ".join(f"{count:,} {phrase}" for phrase, count in phrases.items() if count)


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

    @classmethod
    def from_edges(
        cls,
        edges: Table,
        source: str = "source",
        target: str = "target",
        *,
        weight: str | None = None,
        directed: bool = False,
        nodes: Iterable[Any] = (),
    ) -> "Network":
        """From a table with a row for each tie. `nodes` adds units that may have no tie.

        A tie listed more than once keeps its largest weight.

        Returns:
            The network.

        Example:
            >>> ties = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
            >>> ko.Network.from_edges(ties).tie_count
            2
        """
        frame = as_frame(edges, "edge list")
        if source == target:
            raise OptionError(f"source and target are both {source!r}. Name two columns.")
        ends = [column(frame, source, "source"), column(frame, target, "target")]
        weights = None
        if weight is not None:
            series = column(frame, weight, "weight")
            require_complete(series, "weight")
            weights = numbers(series, "weight")
        return cls._from_ids(ends[0], ends[1], pd.Series(list(nodes)), weights, directed)

    @classmethod
    def from_nominations(
        cls, data: Table, unit: str, friends: Sequence[str], *, directed: bool = False
    ) -> "Network":
        """From a survey table: a row for each unit, and a column for each friend that it named.

        Returns:
            The network.

        Example:
            >>> survey = pd.DataFrame({"id": [1, 2, 3], "friend": [2, 3, None]})
            >>> ko.Network.from_nominations(survey, "id", ["friend"]).tie_count
            2
        """
        frame = as_frame(data)
        units = column(frame, unit, "unit")
        require_complete(units, "unit")
        answers = [column(frame, name, "friend").dropna() for name in as_names(friends)]
        if not answers:
            raise OptionError("friends must name at least one column.")
        askers = [units[column(frame, name, "friend").notna()] for name in as_names(friends)]
        return cls._from_ids(_join(askers), _join(answers), units, None, directed)

    @classmethod
    def from_networkx(cls, graph: Any, *, weight: str | None = None) -> "Network":
        """From a networkx graph. Ties are unweighted unless `weight` names an edge attribute.

        Returns:
            The network.

        Example:
            >>> import networkx
            >>> len(ko.Network.from_networkx(networkx.path_graph(4)))
            4
        """
        edges = list(graph.edges(data=weight or False))
        weights = None
        if weight is not None:
            series = pd.Series([edge[2] for edge in edges], name=weight)
            require_complete(series, "weight")
            weights = numbers(series, "weight")
        sources, targets = (pd.Series([edge[end] for edge in edges]) for end in (0, 1))
        nodes = pd.Series(list(graph.nodes))
        return cls._from_ids(sources, targets, nodes, weights, graph.is_directed())

    @classmethod
    def from_sparse(
        cls, matrix: Any, nodes: Iterable[Any] | None = None, *, directed: bool = False
    ) -> "Network":
        """From a square matrix of weights. `nodes` gives its rows' ids: 0, 1, ... by default.

        Returns:
            The network.

        Example:
            >>> ko.Network.from_sparse(np.array([[0, 1], [1, 0]]), nodes=["a", "b"]).tie_count
            1
        """
        entries = sparse.csr_array(matrix, dtype=np.float64).tocoo()
        size = entries.shape[0]
        labels = pd.Series(np.arange(size) if nodes is None else list(nodes), name="nodes")
        if entries.shape != (size, size) or len(labels) != size:
            raise DataError(
                f"The matrix must be square with an id for each row, but is {size:,} by "
                f"{entries.shape[-1]:,} with {len(labels):,} ids."
            )
        position, ids = pd.factorize(unique_ids(labels), sort=True)
        sources, targets = position[entries.row], position[entries.col]
        network = cls._from_codes(pd.Index(ids), sources, targets, entries.data, directed)
        # A symmetric matrix holds each tie twice by its nature.
        return replace(network, cleaning=replace(network.cleaning, reversed=0))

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

    def aligned(self, ids: pd.Index, *, drop_unknown: bool = False) -> "Network":
        """The network over exactly these ids, in their order. Ids without a node are isolates.

        Returns:
            Another network.

        Example:
            >>> len(ko.preferential_attachment(50).aligned(pd.RangeIndex(60)))
            60
        """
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
    """Accept a Network, a networkx graph, a sparse matrix or a table of source and target."""
    if isinstance(network, Network):
        return network
    if sparse.issparse(network):
        return Network.from_sparse(network)
    if hasattr(type(network), "is_directed"):
        return Network.from_networkx(network)
    return Network.from_edges(network)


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
        parts = [_as_text(part) for part in parts]
    return pd.concat(parts, ignore_index=True)


def _as_text(values: pd.Series) -> pd.Series:
    codes, ids = factorize_ids(values)
    return pd.Series(ids.astype("string[pyarrow]").array.take(codes, allow_fill=True))
