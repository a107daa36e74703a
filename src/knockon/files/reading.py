"""Read a table from whichever kind of file the user has."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from knockon.arguments import checked
from knockon.data.columns import as_names
from knockon.data.ids import as_text
from knockon.errors import DataError, OptionError, require_choice, suggestion
from knockon.files.delimited import read_delimited
from knockon.files.grid import Grid, unguarded
from knockon.files.header import column_names, holds_names
from knockon.files.margins import data_rows
from knockon.files.opening import opened
from knockon.files.stored import is_stored, read_stored
from knockon.files.values import note_near_twins, typed_columns
from knockon.files.workbooks import WORKBOOKS, read_sheet

GRAPHS = {".graphml": "GraphML", ".gml": "GML", ".gexf": "GEXF", ".net": "Pajek"}
_UNREAD = (*GRAPHS, ".json", ".numbers", ".pdf", ".feather", ".docx", ".npz", ".7z", ".tar", ".zst")


@checked
def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] = (),
    text_columns: Sequence[str] = (),
    sheet: str | int | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    labels: bool = True,
    others: bool = True,
    required: bool = True,
) -> pd.DataFrame:
    """Read a text, Excel, Parquet, Stata, SPSS, SAS or R file, which may be compressed.

    Args:
        path: The file. Its extension gives the format; an unknown one is delimited text.
        columns: The columns that you will use. They point to the sheet, separator and header row,
            come back as you spelt them, and raise an error if their values are in doubt.
        text_columns: Columns of ids or codes, which are read as text whatever they hold.
        sheet: A worksheet's name, or its place counting from 1.
        encoding: The encoding of a text file.
        separator: The character between fields, if the file itself does not make it plain.
        decimal: "." or ",", for numbers such as 1.234 that could be read in two ways.
        labels: Whether value labels, from Stata or SPSS, replace their codes.
        others: False saves time on a large text file, whose other columns may then be left out.
        required: Whether a named column that the file lacks is an error.

    Returns:
        The table, as pandas.

    Example:
        >>> ko.write_table(ko.simulate(n=100).units, "units.csv")
        >>> len(ko.read_table("units.csv"))
        100
    """
    ids, wanted = as_names(text_columns), as_names([*as_names(columns), *as_names(text_columns)])
    with opened(path) as file:
        check_options(file, sheet, decimal)
        if is_stored(file):
            table = read_stored(file, wanted, encoding, labels)
            table = table.assign(**{n: as_text(table[n]) for n in ids if n in table})
        else:
            grid = read_grid(file, wanted, sheet, encoding, separator, others)
            grid, names = split_header(grid, holds_names(grid.row(0), wanted), wanted)
            grid = data_rows(grid, [j for j, name in enumerate(names) if name in ids])
            # A misspelt name needs the others, to be told its nearest.
            kept = names if others or not set(wanted) <= set(names) else wanted
            table = typed_columns(grid, names, wanted, ids, decimal, kept)
    for name in wanted:
        if name in table:
            note_near_twins(table[name], f"{file.name}: column {name!r}")
        elif required:
            raise DataError(f"{file.name} has no column {name!r}. {suggestion(name, table)}")
    return table


def check_options(file: Path, sheet: str | int | None, decimal: str | None) -> None:
    require_choice("decimal", decimal or ".", ".,")
    if sheet is not None and file.suffix.lower() not in WORKBOOKS:
        raise OptionError(f"{file.name} is not a workbook, so it has no sheet {sheet!r}.")


def read_grid(file: Path, wanted: Sequence[str], sheet: str | int | None, *text: Any) -> Grid:
    if file.suffix.lower() in _UNREAD:
        raise DataError(f"{file.name} cannot be read as a table. Save it as CSV, Excel or Parquet.")
    if file.suffix.lower() in WORKBOOKS:
        grid = read_sheet(file, wanted, sheet)
    else:
        grid = read_delimited(file, wanted, *text)
    if not (grid := grid.without_empty_columns()).columns:
        raise DataError(f"{grid.origin} has no rows of data.")
    return grid


def split_header(grid: Grid, headed: bool, wanted: Sequence[str]) -> tuple[Grid, list[str]]:
    """The rows below the header, and the names of their columns."""
    if not headed:
        return grid, column_names([""] * len(grid.columns), wanted, grid.origin)
    header, grid = grid.row(0), grid.between(1)
    spelt = unguarded(pa.array(header)).to_pylist() if grid.separator else header
    names = column_names(spelt, wanted, grid.origin)
    # Files joined end to end repeat their header.
    return grid.without(grid.rows_holding([(cell,) for cell in header])), names
