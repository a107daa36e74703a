"""Read a network from an edge list, a survey's columns of nominations, a matrix or a graph."""

import os
from collections.abc import Sequence

import pandas as pd

from knockon.arguments import checked
from knockon.data.columns import as_names
from knockon.data.listed_ties import labelled_matrix
from knockon.data.network import Network
from knockon.errors import DataError, OptionError, listing, note
from knockon.files import reading
from knockon.files.ends import USUAL_NAMES, TieRoles, has_header
from knockon.files.grid import Grid, all_match
from knockon.files.header import is_number, names_found
from knockon.files.margins import data_rows
from knockon.files.opening import opened
from knockon.files.stored import is_stored, read_stored
from knockon.files.values import note_near_twins, typed_columns

_FEW_TIES = 10
_NO_HEADER = (
    "{} has no header, so {} could be anything. Set `source` to column1 and `target` to column2, "
    "or add a header such as id,friend1,friend2. A matrix needs ids along its top and side."
)


@checked
def read_network(
    path: str | os.PathLike[str],
    *,
    source: str | None = None,
    target: str | Sequence[str] | None = None,
    weight: str | None = None,
    within: str | Sequence[str] = (),
    directed: bool | None = None,
    sheet: str | int | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
) -> Network:
    """Read ties from any file that `read_table` reads, or from GraphML, GML, GEXF or Pajek.

    Args:
        path: A row for each tie, or for each unit with its nominations; or a labelled matrix.
        source: The column where ties start. Usual names, and a file of two columns, need none.
        target: The column where they end; or several, or their stem: "friend" for friend1, friend2.
        weight: A column of tie weights. With no header, the columns are column1, column2, ...
        within: Columns such as the village, if ids restart in each. Ties stay inside these groups.
        directed: Whether a tie makes only its target a neighbour of its source. By default not,
            unless a graph file says so.

    The other arguments are those of `read_table`.

    Returns:
        The network, which counts the ties that were merged or left out.

    Example:
        >>> ties = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
        >>> ko.write_table(ties, "ties.csv")
        >>> ko.read_network("ties.csv").tie_count
        2
    """
    roles = TieRoles(source, targets := as_names(target), weight, groups := as_names(within))
    named, one_way = roles.named, bool(directed)
    with opened(path) as file:
        reading.check_options(file, sheet, decimal)
        if kind := reading.GRAPHS.get(file.suffix.lower()):
            from knockon.files.graphs import read_graph  # networkx is slow to import

            if source or targets or groups:
                raise OptionError(f"{file.name} has no columns for `source`, `target` or groups.")
            return read_graph(file, kind, weight, directed, encoding)
        if is_stored(file):
            frame = read_stored(file, named, encoding, labels=True)
        else:
            hints = named if source and targets else [*named, *USUAL_NAMES]
            grid = reading.read_grid(file, hints, sheet, encoding, separator)
            frame = _from_grid(grid, roles, decimal)
    if not named and (matrix := labelled_matrix(frame)) is not None:
        return Network.from_sparse(matrix, directed=directed)
    source, targets = roles.ends(list(frame), file.name)
    if len(targets) > 1:
        network = Network.from_nominations(frame, [*groups, source], targets, directed=one_way)
    else:
        if not named and not names_found([targets], [*USUAL_NAMES, "friend", "column2"])[0]:
            _refuse_groups(frame[source], frame[targets[0]], file.name)
        ends = [*groups, source], [*groups, *targets]
        network = Network.from_edges(frame, *ends, weight=weight, directed=one_way)
    if frame[targets].isna().all(axis=None):
        raise DataError(f"{file.name} has no ties: {listing(targets)} is empty in every row.")
    note_near_twins(network.nodes, file.name)
    return network


def _from_grid(grid: Grid, roles: TieRoles, decimal: str | None) -> pd.DataFrame:
    """The columns that the ties need, or all of a matrix."""
    if len(top := grid.row(0)) == 1:
        raise DataError(f"{grid.origin} has one column, but a tie needs two: source and target.")
    for side in (0, len(top) - 1) if len(top) > 2 and not roles.named else ():
        labels = grid.columns[side][: 3 * len(top)].to_pylist()
        if not is_number(top[side]) and set(top) <= set(labels):
            grid, names = reading.split_header(grid, True, [])
            ids = [names[side]]
            return typed_columns(data_rows(grid, [side]), names, names, ids, decimal, names)
    headed = has_header(grid, roles.named)
    grid, names = reading.split_header(grid, headed, roles.named)
    if not (headed or roles.source or roles.targets):
        for name, cells in zip(names[2:], grid.columns[2:], strict=True):
            # Fractions are weights. Anything else could be another friend, or part of a matrix.
            if name != roles.weight and (len(names) > 4 or all_match(cells, r"[^.]*(\.0*)?")):
                raise DataError(_NO_HEADER.format(grid.origin, name))
            if name != roles.weight:
                note(f"{grid.origin} has no header: {name} is not used in its ties.")
        roles = roles._replace(source=names[0], targets=names[1:2])
    source, targets = roles.ends(names, grid.origin)
    used = [*(ids := [*roles.groups, source, *targets]), *as_names(roles.weight)]
    grid = data_rows(grid, [names.index(name) for name in ids])
    return typed_columns(grid, names, used, ids, decimal, used)


def _refuse_groups(first: pd.Series, second: pd.Series, file: str) -> None:
    """Ends with unusual names are in doubt if one has far fewer ids, or the first never repeats."""
    fewer, more = sorted([first.nunique(), second.nunique()])
    if 2 * fewer <= more or (first.is_unique and len(first) > _FEW_TIES):
        raise DataError(
            f"{file} pairs {first.name!r} with {second.name!r} as a list of groups or traits does. "
            "List a tie for each pair in a group. If these are ties, set `source` and `target`."
        )
