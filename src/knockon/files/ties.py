"""Read a network from an edge list, or from a survey's columns of nominations."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from knockon.data.columns import as_names
from knockon.data.network import Network
from knockon.errors import DataError, OptionError, listing, suggestion
from knockon.files import reading
from knockon.files.ends import USUAL_NAMES, choose_ends, has_header
from knockon.files.grid import Cells, Grid, all_match, flags, matching, note
from knockon.files.header import names_found
from knockon.files.margins import data_rows
from knockon.files.values import note_near_twins, to_series, typed_columns


def read_network(
    path: str | os.PathLike[str],
    *,
    source: str | None = None,
    target: str | Sequence[str] | None = None,
    weight: str | None = None,
    directed: bool = False,
    sheet: str | int | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
) -> Network:
    """Read ties from any file that `read_table` reads, with or without a header.

    Args:
        path: A row for each tie, or a row for each unit with a column for each nomination.
        source: The column where ties start. Usual names, and a file of two columns, need none.
        target: The column where they end; or several, or their stem: "friend" for friend1, friend2.
        weight: A column of tie weights. With no header, the columns are column1, column2, ...
        directed: Whether a tie makes only its target a neighbour of its source.

    The other arguments are those of `read_table`.

    Returns:
        The network, which counts the ties that were merged or left out.

    Example:
        >>> ties = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
        >>> ko.write_table(ties, "ties.csv")
        >>> ko.read_network("ties.csv").tie_count
        2
    """
    targets = as_names(target)
    named = [name for name in (source, *targets, weight) if name is not None]
    with reading.opened(path, sheet, decimal) as file:
        if file.suffix.lower() in reading.STORED:
            table = reading.read_stored(file, named, labels=True)
            source, targets = _ends(list(table), source, targets, weight, file.name)
        else:
            hints = named if source and targets else [*named, *USUAL_NAMES]
            grid = reading.read_grid(file, hints, sheet, encoding, separator)
            table, source, targets = _from_grid(grid, source, targets, weight, decimal)
    frame = pd.DataFrame({name: to_series(values) for name, values in table.items()}, copy=False)
    _refuse_lists(table[source], table[targets[0]], f"{file.name}: column {targets[0]!r}")
    if len(targets) == 1:
        network = Network.from_edges(frame, source, targets[0], weight=weight, directed=directed)
    else:
        frame = _without_placeholders(frame, source, targets, file.name)
        network = Network.from_nominations(frame, source, targets, directed=directed)
    note_near_twins(pa.array(network.nodes), file.name)
    return network


def _from_grid(
    grid: Grid, source: str | None, targets: list[str], weight: str | None, decimal: str | None
) -> tuple[dict[str, Cells], str, list[str]]:
    named = [name for name in (source, *targets, weight) if name is not None]
    if len(grid.columns) < 2:
        raise DataError(f"{grid.origin} has one column, but a tie needs two: source and target.")
    if not named and not any(names_found([grid.row(0)], USUAL_NAMES)):
        _refuse_matrix(grid)
    headed = has_header(grid, named)
    grid, names = reading.split_header(grid, headed, named)
    if not headed and source is None and not targets:
        source, targets = _first_two(grid, names, weight)
    source, targets = _ends(names, source, targets, weight, grid.origin)
    used = [source, *targets, *as_names(weight)]
    ids = used[: 1 + len(targets)]
    grid = data_rows(grid, [names.index(name) for name in ids])
    grid = grid.only([names.index(name) for name in used])
    return typed_columns(grid, used, used, ids, decimal), source, targets


def _ends(
    names: list[str], source: str | None, targets: list[str], weight: str | None, origin: str
) -> tuple[str, list[str]]:
    if weight is not None and weight not in names:
        raise DataError(f"{origin} has no column {weight!r}. {suggestion(weight, names)}")
    if weight is not None and weight in (source, *targets):
        raise OptionError(f"{weight!r} cannot be both an end of the ties and their weight.")
    others = [name for name in names if name != weight]
    source, targets = choose_ends(others, source, targets, origin)
    if weight is not None and len(targets) > 1:
        raise OptionError(f"{origin} has several ties to a row, so cannot have a weight column.")
    return source, targets


def _refuse_lists(sources: Cells, targets: Cells, where: str) -> None:
    """A cell such as '2;3' would otherwise become a unit of its own."""
    lists, others = (
        cells.filter(matching(cells, ".*[,;].*"))
        for cells in (end[:10_000].cast(pa.string()) for end in (targets, sources))
    )
    if len(lists) and not len(others):
        raise DataError(
            f"{where} seems to list several ids in a cell, such as {lists[0].as_py()!r}. Give each "
            "its own row, or its own column: friend1, friend2 and so on."
        )


def _without_placeholders(
    frame: pd.DataFrame, source: str, targets: list[str], file: str
) -> pd.DataFrame:
    """Surveys fill an unused nomination with 0 or -99, which would become everyone's friend."""
    answers = frame[targets].select_dtypes("number")
    respondents = pd.to_numeric(frame[source], errors="coerce").dropna()
    unused = (answers <= 0) & ~answers.isin(set(respondents[respondents <= 0]))
    if not unused.any(axis=None):
        return frame
    codes = np.unique(answers.to_numpy()[unused]).astype(int)
    note(f"{file}: no respondent has the id {listing(codes)}, so it is read as naming nobody.")
    return frame.assign(**answers.astype("Int64").mask(unused))


def _refuse_matrix(grid: Grid) -> None:
    """An adjacency matrix would otherwise pass for ties among units called 0 and 1."""
    square = len(grid.columns) > 2 and 0 <= len(grid) - len(grid.columns) <= 1
    if square and all(all_match(cells[1:], r"([01](\.0)?)?") for cells in grid.columns[1:]):
        raise DataError(
            f"{grid.origin} looks like an adjacency matrix. Save it with a row for each tie, or "
            "in Python pass the matrix to Network.from_sparse."
        )


def _first_two(grid: Grid, names: list[str], weight: str | None) -> tuple[str, list[str]]:
    """The ends of ties with no header. A further column may be a weight, or another friend."""
    for name, cells in zip(names[2:], grid.columns[2:], strict=True):
        if name == weight:
            continue
        if flags(matching(cells[:1000], "")).any():
            raise DataError(
                f"{grid.origin} has no header, and rows of different lengths. If each row is a "
                "unit and its friends, add a header such as id,friend1,friend2,friend3."
            )
        note(f"{grid.origin} has no header: ties join its first two columns. {name} is not used.")
    return names[0], names[1:2]
