"""Read a table from whichever kind of file the user has."""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa

from knockon.data.columns import as_names
from knockon.errors import DataError, OptionError, require_choice
from knockon.files.delimited import read_delimited
from knockon.files.escaping import unguarded
from knockon.files.grid import Cells, Grid, all_match
from knockon.files.header import column_names, holds_names
from knockon.files.limits import MOST_BYTES, require_size
from knockon.files.margins import data_rows
from knockon.files.stored import read_parquet, read_stata
from knockon.files.values import note_near_twins, to_series, typed_columns
from knockon.files.workbooks import read_sheet

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
STORED = (".parquet", ".pq", ".dta")
_UNREAD = (".sav", ".sas7bdat", ".rds", ".rdata", ".json", ".zip", ".numbers", ".pdf", ".feather")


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
) -> pd.DataFrame:
    """Read a CSV, TSV (either gzipped), Excel, Parquet or Stata file.

    Args:
        path: The file. Its extension gives the format; an unknown one is delimited text.
        columns: The columns that you will use. They point to the sheet, separator and header row,
            come back as you spelt them, and raise an error if their values are in doubt. The
            file's other columns come back too.
        text_columns: Columns of ids, which are read as text whatever they hold.
        sheet: A worksheet's name, or its place counting from 1.
        encoding: The encoding of a text file.
        separator: The character between fields, if the file itself does not make it plain.
        decimal: "." or ",", for numbers such as 1.234 that could be read in two ways.
        labels: Whether Stata's value labels replace their codes.

    Returns:
        The table, as pandas.

    Example:
        >>> ko.write_table(ko.simulate(n=100).units, "units.csv")
        >>> len(ko.read_table("units.csv"))
        100
    """
    ids = [name for name in as_names(text_columns) if name is not None]
    wanted = [name for name in as_names([*as_names(columns), *ids]) if name is not None]
    with opened(path, sheet, decimal) as file:
        if file.suffix.lower() in STORED:
            table = read_stored(file, wanted, labels)
        else:
            grid = read_grid(file, wanted, sheet, encoding, separator)
            grid, names = split_header(grid, holds_names(grid.row(0), wanted), wanted)
            grid = data_rows(grid, [j for j, name in enumerate(names) if name in ids])
            table = typed_columns(grid, names, wanted, ids, decimal)
    for name in filter(table.__contains__, wanted):
        note_near_twins(table[name], f"{file.name}: column {name!r}")
    series = {name: to_series(values, as_text=name in ids) for name, values in table.items()}
    return pd.DataFrame(series, copy=False)


@contextmanager
def opened(
    path: str | os.PathLike[str], sheet: str | int | None, decimal: str | None
) -> Iterator[Path]:
    """Check the file and the options, and report any failure to read it in plain words."""
    file = Path(path).expanduser()
    require_choice("decimal", decimal or ".", ".,")
    if sheet is not None and file.suffix.lower() not in WORKBOOKS:
        raise OptionError(f"{file.name} is not a workbook, so it has no sheet {sheet!r}.")
    if file.suffix.lower() in _UNREAD:
        raise DataError(
            f"{file.suffix} files cannot be read. Save {file.name} as CSV, Excel, Parquet or Stata."
        )
    try:
        require_size(file.stat().st_size, MOST_BYTES, file.name)
        yield file
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {file}: {reason}.") from None


def read_stored(file: Path, wanted: Sequence[str], labels: bool) -> dict[str, Cells]:
    if file.suffix.lower() == ".dta":
        return read_stata(file, wanted, labels)
    return read_parquet(file, wanted)


def read_grid(
    file: Path, wanted: Sequence[str], sheet: str | int | None, encoding: str, separator: str | None
) -> Grid:
    if file.suffix.lower() in WORKBOOKS:
        grid = read_sheet(file, wanted, sheet)
    else:
        grid = read_delimited(file, wanted, encoding, separator)
    used = [j for j, cells in enumerate(grid.columns) if not all_match(cells, "")]
    if not used:
        raise DataError(f"{grid.origin} has no rows of data.")
    return grid.only(used)


def split_header(grid: Grid, headed: bool, wanted: Sequence[str]) -> tuple[Grid, list[str]]:
    """The rows below the header, and the names of their columns."""
    if not headed:
        return grid, column_names([""] * len(grid.columns), wanted, grid.origin)
    header = grid.row(0)
    spelt = unguarded(pa.array(header)).to_pylist() if grid.separator else header
    names = column_names(spelt, wanted, grid.origin)
    # Files joined end to end repeat their header.
    return grid.without(grid.rows_holding([(cell,) for cell in header])), names
