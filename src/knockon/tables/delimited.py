"""Delimited text as a grid: which separator it uses, and where its table starts."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from knockon.errors import DataError, OptionError
from knockon.tables.grid import Cells, Grid, Rows, columns_of, note, trimmed
from knockon.tables.header import HEAD_ROWS, first_row, is_comment, names_found
from knockon.tables.limits import MOST_BYTES, require_size, require_width

# In order of preference: a comma may be a decimal mark, and a space part of a name.
SEPARATORS = ("\t", ";", "|", ",", " ")
_HEAD_CHARACTERS = 1 << 18
_BLOCK_BYTES = 1 << 24


def read_delimited(path: Path, wanted: Sequence[str], encoding: str, separator: str | None) -> Grid:
    if separator is not None and len(separator.encode()) != 1:
        raise OptionError(f"separator must be one character, such as ';', not {separator!r}.")
    text = _read_text(path, encoding)
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', text):  # Excel's own hint
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    head = text[: text.find("\n", _HEAD_CHARACTERS) + 1 or None]
    separator = separator or _choose_separator(head, wanted)
    rows, ends = _head_rows(head, separator)
    start = first_row(rows, wanted)
    skipped = ends[start - 1] if start else 0
    body = text.split("\n", skipped)[-1].rstrip("\n")
    if not body.strip():
        raise DataError(f"{path.name} is empty.")
    width = len(rows[start])
    require_width(width, path.name)
    columns = _split_regular(body, separator, width)
    if columns is None:
        columns = _split_irregular(body, separator, width, path.name, skipped)
    return Grid(path.name, columns, np.arange(len(columns[0])) + skipped + 1, separator)


def _read_text(path: Path, encoding: str) -> str:
    content = bytearray()
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            content += block
            require_size(len(content), MOST_BYTES, path.name)
    try:
        text = content.decode(encoding)
    except LookupError:
        raise OptionError(f"encoding {encoding!r} is unknown. Try 'utf-8' or 'cp1252'.") from None
    except UnicodeError:
        raise DataError(
            f"{path.name} is not {encoding} text. Save it as UTF-8, or set `encoding`: "
            "cp1252 for Western European Windows, utf-16 for Excel's Unicode text."
        ) from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Fixed-width exports pad with NUL, and DOS ends a file with Ctrl-Z.
    return text.removeprefix("\ufeff").removesuffix("\x1a").replace("\0", "")


def _head_rows(head: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    if separator == " ":
        head = re.sub(" +$", "", head, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in islice(reader, HEAD_ROWS):
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
    except csv.Error:  # an unclosed quote, which the full reading will locate
        return rows or [[""]], ends
    return rows, ends


def _choose_separator(head: str, wanted: Sequence[str]) -> str:
    def merit(separator: str) -> tuple[int, bool, float]:
        rows = _head_rows(head, separator)[0]
        widths = [len(row) for row in rows if any(row) and not is_comment(row)]
        split = Counter(width for width in widths if width > 1)
        found = max(names_found(rows, wanted), default=0)
        if 2 * split.total() <= len(widths):
            return found, False, 0.0
        evenness = (split.total() + max(split.values())) / len(widths)
        if separator == " ":  # only if it gives a true rectangle, and nothing else does
            return found, False, 1.0 if max(split.values()) >= 0.9 * len(widths) else -1.0
        return found, True, evenness

    present = [mark for mark in SEPARATORS if mark in head or mark == ","]
    return max(present, key=merit)


def _split_regular(body: str, separator: str, width: int) -> list[Cells] | None:
    """The quick way, for one row a line and one width throughout. Otherwise None."""
    if '"' in body and separator != " " and f'{separator} "' in body:
        return None
    names = [str(j) for j in range(width)]
    content = body.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES // 4),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets a stray quote swallow the lines after it.
    if '"' in body and len(table) != content.count(b"\n") + 1:
        return None
    return [trimmed(column) for column in table.columns]


def _split_irregular(body: str, separator: str, width: int, name: str, skipped: int) -> list[Cells]:
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[tuple[str, ...]] = []
    try:
        for row in reader:
            if any(cell.strip() for cell in row[width:]) and not is_comment(row):
                raise DataError(
                    f"{name}, row {skipped + len(rows) + 1} has {len(row)} fields, but the table "
                    f"has {width} columns. Put quotes around any value that holds {separator!r}."
                )
            rows.append(tuple(row[:width]))
    except csv.Error:
        raise DataError(
            f"{name}, row {skipped + len(rows) + 1} opens a quote that is not closed at the end "
            'of its value. Close it, and write any quote inside a value twice ("").'
        ) from None
    _note_short_rows(rows, name, skipped)
    return columns_of(rows)


def _note_short_rows(rows: Rows, name: str, skipped: int) -> None:
    width = max((j + 1 for j, cell in enumerate(rows[0]) if cell.strip()), default=0)
    short = [i for i, row in enumerate(rows) if 1 < len(row) < width and not is_comment(row)]
    if short:
        note(
            f"{name}: rows with fewer than {width} fields ({len(short):,}, from row "
            f"{skipped + short[0] + 1}) are read as having their last values missing."
        )
