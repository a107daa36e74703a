"""A worksheet as a grid: which sheet holds the table, and where the table starts."""

import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from knockon.errors import DataError, OptionError, listing, note, suggestion
from knockon.files.grid import Grid, Rows, columns_of
from knockon.files.header import HEAD_ROWS, first_row, name_key, names_found
from knockon.files.opening import read_as, require_size

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MOST_WORKBOOK_BYTES = 250_000_000
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_CODE = re.compile(r"\d{0,15}").fullmatch
EXACT_BELOW = 10**15  # a spreadsheet keeps 15 digits of a number


def read_sheet(path: Path, wanted: Sequence[str], sheet: str | int | None) -> Grid:
    require_size(path.stat().st_size, MOST_WORKBOOK_BYTES, path.name)
    merges = path.suffix.lower() != ".ods"  # whose merged cells calamine cannot list
    remedy = " Save it again as .xlsx, without a password, or as CSV."
    with path.open("rb") as file, read_as(path, "a workbook", remedy):
        book = CalamineWorkbook.from_filelike(file)
        names = _visible_sheets(book) if sheet is None else [_named_sheet(book, sheet)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in names}
    heads = {
        name: _as_text(content.to_python(nrows=HEAD_ROWS))
        for name, content in sheets.items()
        if content.start is not None
    }
    if not heads:
        raise DataError(f"{path.name} is empty.")
    name = _choose_sheet(heads, wanted, path.name)
    start = first_row(heads[name], wanted)
    merged = sheets[name].merged_cell_ranges if merges else _ods_merges(path, name)
    values = _values(sheets[name], start, merged or ())
    top = (sheets[name].start or (0, 0))[0] + start + 1
    origin = path.name if len(book.sheet_names) == 1 else f"{path.name}, sheet {name!r}"
    row_numbers = np.arange(len(values)) + top
    return Grid(origin, columns_of(_as_text(values)), row_numbers, None, dict(_stored(values)))


def _stored(rows: list[list[Any]]) -> Iterator[tuple[int, type]]:
    """Digits in text are codes, as in any typed file, unless the sheet has every number as text."""
    has_numbers = any(type(value) in (int, float) for row in rows for value in row)
    for j, (top, *below) in enumerate(zip(*rows, strict=True)):
        if any(type(value) is float and not value.is_integer() for value in (top, *below)):
            yield j, float
        elif has_numbers and any(below) and all(type(v) is str and _CODE(v) for v in below):
            yield j, str


def _visible_sheets(book: CalamineWorkbook) -> list[str]:
    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]


def _named_sheet(book: CalamineWorkbook, sheet: str | int) -> str:
    by_name = {name_key(name): name for name in book.sheet_names}
    by_place = {str(place): name for place, name in enumerate(book.sheet_names, start=1)}
    known = by_name | by_place if isinstance(sheet, int) else by_place | by_name
    if (key := name_key(str(sheet))) not in known:
        raise OptionError(f"There is no sheet {sheet!r}. {suggestion(sheet, book.sheet_names)}")
    return known[key]


def _choose_sheet(heads: dict[str, Rows], wanted: Sequence[str], file: str) -> str:
    """The first sheet with the most of the wanted names, preferring a table to a page of notes."""

    def merit(rows: Rows) -> tuple[int, bool]:
        full_rows = sum(sum(map(bool, row)) > 1 for row in rows)
        return max(names_found(rows, wanted)), full_rows > 2

    merits = {name: merit(rows) for name, rows in heads.items()}
    best = max(merits.values())
    chosen, *rivals = (name for name in heads if merits[name] == best)
    if rivals:
        note(f"{file}: read sheet {chosen!r}. To read {listing(rivals)} instead, set `sheet`.")
    return chosen


def _values(sheet: CalamineSheet, start: int, merged: Iterable[Any]) -> list[list[Any]]:
    """The rows from `start` on. A cell merged down several rows of data belongs to each."""
    rows = sheet.to_python()
    top, left = sheet.start or (0, 0)
    for (first, column), (last, _) in merged:
        first, column = first - top, column - left
        if start < first < len(rows) and 0 <= column < len(rows[first]):
            for row in rows[first + 1 : last - top + 1]:
                row[column] = rows[first][column]
    return rows[start:]


def _ods_merges(path: Path, name: str) -> Iterator[Any]:
    with read_as(path, "a workbook"), ZipFile(path) as book:
        sheets = ElementTree.fromstring(book.read("content.xml")).iter(f"{_ODS}table")
    top = 0
    for row in next(s for s in sheets if s.get(f"{_ODS}name") == name).iter(f"{_ODS}table-row"):
        left = 0
        for cell in row:
            yield (top, left), (top + int(cell.get(f"{_ODS}number-rows-spanned", 1)) - 1, left)
            left += int(cell.get(f"{_ODS}number-columns-repeated", 1))
        top += int(row.get(f"{_ODS}number-rows-repeated", 1))


def _as_text(rows: list[list[Any]]) -> Rows:
    return [tuple(map(_cell_text, row)) for row in rows]


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        if not value.is_integer():
            return repr(value)
        return str(int(value)) if abs(value) < EXACT_BELOW else f"{value:.16E}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value).strip()
