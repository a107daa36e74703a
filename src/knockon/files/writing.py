"""Write a table whole or not at all, with its text kept as text."""

import csv
import gzip
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from knockon.arguments import checked
from knockon.data.columns import Table, to_pandas
from knockon.data.replacing import replacing
from knockon.errors import DataError, KnockonError, LimitError, OptionError, listing, note
from knockon.files.grid import guarded
from knockon.files.workbooks import EXACT_BELOW

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767


@checked
def write_table(frame: Table, path: str | os.PathLike[str]) -> None:
    """Write a .csv, .tsv (either with .gz), .xlsx or .parquet file, without the index.

    Text that a spreadsheet would run as a formula stays text, and `read_table` restores it.

    Returns:
        Nothing.

    Example:
        >>> ko.write_table(ko.simulate(n=100).units, "units.parquet")
    """
    write, table = table_writer(path), to_pandas(frame)
    if lost := [name for name in table.index.names if name is not None and name not in table]:
        note(f"The index, {listing(lost)}, is not written. To keep it, call reset_index() first.")
    with replacing(path) as scratch:
        try:
            write(table, scratch)
        except KnockonError:
            raise
        except (pa.ArrowException, OverflowError, ValueError, csv.Error) as error:
            raise DataError(f"{Path(path).name} cannot hold this table: {error}") from None


def csv_text(frame: pd.DataFrame, separator: str = ",") -> str:
    """The table as CSV. An apostrophe goes before text that starts with =, +, - or @."""
    safe = frame.set_axis(_guard(frame.columns.to_series()), axis="columns")
    for j, (_, values) in enumerate(frame.items()):
        if values.dtype.kind not in "biufcmM":
            safe.isetitem(j, _guard(values))
    write = partial(safe.to_csv, index=False, sep=separator, lineterminator="\n")
    if "\0" in (text := write()):
        raise DataError("A text file cannot hold the character NUL. Write .parquet instead.")
    return write(quoting=csv.QUOTE_NONNUMERIC) if "\r" in text else text  # else it ends a row


def table_writer(path: str | os.PathLike[str]) -> Callable[[pd.DataFrame, Path], object]:
    """The writer for a file's extension. Call it early, to refuse a name before a long run."""
    name = Path(path).name.lower()
    if name.endswith(".xlsx"):
        return _write_workbook
    if name.endswith(".parquet"):
        return lambda frame, file: frame.to_parquet(file, index=False)
    separator = {".csv": ",", ".tsv": "\t"}.get(Path(name.removesuffix(".gz")).suffix)
    if separator is None:
        raise OptionError(
            f"Cannot tell what format to give {Path(path).name!r}. "
            "End its name with .csv, .tsv, .csv.gz, .xlsx or .parquet."
        )

    def write(frame: pd.DataFrame, file: Path) -> None:
        content = csv_text(frame, separator).encode()
        file.write_bytes(gzip.compress(content, 6, mtime=0) if name.endswith(".gz") else content)

    return write


def _guard(values: pd.Series) -> np.ndarray:
    cells = values.to_numpy(dtype=object, copy=True)
    is_text = np.fromiter((isinstance(cell, str) for cell in cells), bool, len(cells))
    cells[is_text] = guarded(pa.array(cells[is_text], pa.large_string())).to_pylist()
    return cells


def _write_workbook(frame: pd.DataFrame, file: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(frame) > _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise LimitError(
            f"A worksheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns, and the table "
            f"has {len(frame):,} and {frame.shape[1]:,}. Write .csv or .parquet instead."
        )
    columns = [
        [_sheet_value(value) for value in (str(name), *values)] for name, values in frame.items()
    ]
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"  # openpyxl would store '=...' as a formula
        return text

    for row in zip(*columns, strict=True):
        sheet.append([cell(value) for value in row])
    book.save(file)


def _sheet_value(value: Any) -> object:
    """The value itself if a cell can hold it exactly, and otherwise its text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        escaped = re.sub("_(?=x[0-9A-Fa-f]{4}_)|\r", lambda c: f"_x{ord(c[0]):04X}_", value)
        if len(escaped) > _CELL_LENGTH or re.search("[\0-\b\v\f\x0e-\x1f\ud800-\udfff]", value):
            raise DataError(f"A worksheet cannot hold the text {value[:50]!r}. Write .parquet.")
        return escaped
    if pd.isna(value) is True:
        return None
    if isinstance(value, int):
        return value if abs(value) < EXACT_BELOW else str(value)
    if isinstance(value, float):
        return value if np.isfinite(value) else str(value)
    local = isinstance(value, pd.Timestamp) and value.tz is None
    return value if local and value.year > 1900 and not value.microsecond else str(value)
