"""Delimited text as a grid: which separator it uses, and where its table starts."""

import csv
import io
import mmap
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from knockon.errors import DataError, LimitError, OptionError, note
from knockon.files.grid import Cells, Grid, Rows, columns_of, trimmed
from knockon.files.header import HEAD_ROWS, first_row, is_comment, is_number, names_found
from knockon.files.margins import LABEL_COLUMNS
from knockon.parallel import map_chunks

# In order of preference: a comma may be a decimal mark, and a space part of a name.
SEPARATORS = ("\t", ";", "|", ",", " ")
_HEAD_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 20
MOST_COLUMNS = 20_000


def read_delimited(
    path: Path, wanted: Sequence[str], encoding: str, separator: str | None, others: bool = True
) -> Grid:
    if separator is not None and len(separator.encode()) != 1:
        raise OptionError(f"separator must be one character, such as ';', not {separator!r}.")
    content, marks = read_utf8(path, encoding)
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
    if width > MOST_COLUMNS:
        raise LimitError(f"{path.name} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    first, last = 0, len(content)
    for _ in range(skipped):
        first = content.find(b"\n", first) + 1
    while content[last - 1 : last] == b"\n":
        last -= 1
    body = np.frombuffer(content, np.uint8)[first:last]
    # Arrow takes a quote that follows a space for text.
    spaced = {'"', " "} <= marks - {separator} and content.find(f'{separator} "'.encode()) >= 0
    split = partial(_split_regular, body, separator, width, '"' in marks)
    used = [j for j, name in enumerate(rows[start]) if j < LABEL_COLUMNS or name in wanted]
    last_row = content[content.rfind(b"\n", 0, last) + 1 : last].split(separator.encode())
    # The other columns matter only where numbers are in doubt, or a row may be empty or a total.
    narrow = not (others or '"' in marks) and separator == "," and all(last_row)
    columns = split(used) if narrow and set(wanted) <= set(rows[start]) else None
    if columns is None or pc.any(pc.is_in(columns[0], pa.array(["", "-"]))).as_py():
        columns = None if spaced else split([])
    if columns is None:
        columns = _split_irregular(body.tobytes().decode(), separator, width, path.name, skipped)
    elif marks - {separator, "\r"}:
        columns = [trimmed(column) for column in columns]
    return Grid(
        path.name, columns, np.arange(skipped + 1, skipped + 1 + len(columns[0])), separator
    )


def read_utf8(path: Path, encoding: str) -> tuple[bytes | mmap.mmap, set[str]]:
    """The text as UTF-8, which Arrow reads, with one kind of line end; and its `_marks`."""
    with path.open("rb") as file:  # mapped, since a copy takes a third as long as parsing
        content: Any = file.peek(1) and mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        if encoding != "utf-8" or not "".join(marks := _marks(content)).isascii():
            marks = _marks(content := str(content, encoding).replace("\ufeff", "").encode())
    except LookupError:
        raise OptionError(f"encoding {encoding!r} is unknown. Try 'utf-8' or 'cp1252'.") from None
    except UnicodeError:
        raise DataError(
            f"{path.name} is not {encoding} text. Save it as UTF-8, or set `encoding`: "
            "cp1252 for Western European Windows, utf-16 for Excel's Unicode text."
        ) from None
    # Besides line ends: the NULs of fixed-width exports, and DOS's Ctrl-Z.
    for old, new in ((b"\r\n", b"\n"), (b"\r", b"\n"), (b"\0", b""), (b"\x1a", b"")):
        content = content[:].replace(old, new) if chr(old[0]) in marks else content
    return content, marks


def _marks(content: bytes | mmap.mmap) -> set[str]:
    """The quotes, spaces, control characters and bytes beyond ASCII in it, which need more work."""

    def search(start: int, stop: int) -> set[str]:
        piece = np.frombuffer(content, np.int8)[start:stop]  # signed, so non-ASCII is negative
        found = piece[(piece <= ord('"')) & (piece != ord("\n"))].view(np.uint8)
        return set(map(chr, np.flatnonzero(np.bincount(found))))

    return set().union(*map_chunks(search, len(content), _BLOCK_BYTES))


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
            rectangle = max(split.values()) >= 0.9 * len(widths)
            return found, False, 1.0 if numeric or rectangle else -1.0
        return found, True, evenness

    if re.fullmatch(r"[^,;|\t\n]+(\n-?\d+(,\d+)?)+\n*", head):  # one column, with decimal commas
        return ";"
    present = [mark for mark in SEPARATORS if mark in head or mark == ","]
    return max(present, key=merit) if present[1:] else ","


def _split_regular(
    body: np.ndarray, separator: str, width: int, quoted: bool, used: list[int]
) -> list[Cells] | None:
    """The quick way, for one row a line and one width throughout. Otherwise None."""
    names = [str(j) for j in range(width)]
    types = dict.fromkeys(names, pa.string())
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types, check_utf8=False, include_columns=[names[j] for j in used]
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets a stray quote swallow the lines after it.
    swallowed = quoted and len(table) != np.count_nonzero(body == ord("\n")) + 1
    return None if swallowed else table.columns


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
