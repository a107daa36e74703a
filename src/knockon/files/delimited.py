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
from knockon.files.grid import Cells, Grid, Rows, columns_of, note, trimmed
from knockon.files.header import HEAD_ROWS, first_row, is_comment, is_number, names_found
from knockon.files.limits import MOST_BYTES, require_size, require_width

# In order of preference: a comma may be a decimal mark, and a space part of a name.
SEPARATORS = ("\t", ";", "|", ",", " ")
_HEAD_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 24


def read_delimited(path: Path, wanted: Sequence[str], encoding: str, separator: str | None) -> Grid:
    if separator is not None and len(separator.encode()) != 1:
        raise OptionError(f"separator must be one character, such as ';', not {separator!r}.")
    content = _read_utf8(path, encoding)
    head = content[: content.find(b"\n", _HEAD_BYTES) + 1 or None].decode()
    hint = re.match(r'"?sep=([!-~\t ])"?[,;\t]*(?=\n)', head)  # Excel's own
    if hint:
        separator, head = separator or hint[1], head[hint.end() :]
    if not head.strip():
        raise DataError(f"{path.name} is empty.")
    separator = separator or _choose_separator(head, wanted)
    rows, ends = _head_rows(head, separator)
    start = first_row(rows, wanted)
    skipped, width = ends[start - 1] if start else 0, max(len(rows[start]), 1)
    require_width(width, path.name)
    for _ in range(skipped):
        del content[: content.index(b"\n") + 1]
    while content.endswith(b"\n"):
        content.pop()
    columns = _split_regular(content, separator, width)
    if columns is None:
        columns = _split_irregular(content.decode(), separator, width, path.name, skipped)
    return Grid(path.name, columns, np.arange(len(columns[0])) + skipped + 1, separator)


def _read_utf8(path: Path, encoding: str) -> bytearray:
    """The file's text as UTF-8, which is what Arrow reads, with one kind of line end."""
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
    if encoding != "utf-8":
        content = bytearray(text, "utf-8")
    # Besides line ends: a byte-order mark, the NULs of fixed-width exports, and DOS's Ctrl-Z.
    for old, new in (("\r\n", "\n"), ("\r", "\n"), ("\ufeff", ""), ("\0", ""), ("\x1a", "")):
        if old[0] in text:
            content = content.replace(old.encode(), new.encode())
    return content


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
        if separator == " ":  # a last resort, for a true rectangle or for rows of numbers
            numeric = all(is_number(cell) for cell in rows[-1])
            return (
                found,
                False,
                1.0 if numeric or max(split.values()) >= 0.9 * len(widths) else -1.0,
            )
        return found, True, evenness

    if re.fullmatch(r"[^,;|\t\n]+(\n-?\d+(,\d+)?)+\n*", head):  # one column, with decimal commas
        return ";"
    present = [mark for mark in SEPARATORS if mark in head or mark == ","]
    return max(present, key=merit)


def _split_regular(content: bytearray, separator: str, width: int) -> list[Cells] | None:
    """The quick way, for one row a line and one width throughout. Otherwise None."""
    quoted = b'"' in content
    if quoted and separator != " " and f'{separator} "'.encode() in content:
        return None
    names = [str(j) for j in range(width)]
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
    if quoted and len(table) != content.count(b"\n") + 1:
        return None
    spaces = {b" ", b"\t"} - {separator.encode()}
    padded = any(space in content for space in spaces) or not content.isascii()
    return [trimmed(column) if padded or quoted else column for column in table.columns]


def _split_irregular(body: str, separator: str, width: int, name: str, skipped: int) -> list[Cells]:
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[tuple[str, ...]] = []
    try:
        for row in reader:
            if rows and len(row) != width and is_comment(row):
                row = []
            if any(cell.strip() for cell in row[width:]):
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
    return columns_of([rows[0] or ("",), *rows[1:]])


def _note_short_rows(rows: Rows, name: str, skipped: int) -> None:
    width = max((j + 1 for j, cell in enumerate(rows[0]) if cell.strip()), default=0)
    short = [i for i, row in enumerate(rows) if 1 < len(row) < width]
    if short:
        note(
            f"{name}: rows with fewer than {width} fields ({len(short):,}, from row "
            f"{skipped + short[0] + 1}) are read as having their last values missing."
        )
