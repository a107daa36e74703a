"""A block of text cells: what a delimited file and a worksheet have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import zip_longest
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.arrays import Flags, Ints

Cells: TypeAlias = pa.ChunkedArray
Rows: TypeAlias = Sequence[Sequence[str]]
_FORMULA = r"'*\s*[=+\-@]"


@dataclass(frozen=True)
class Grid:
    """Trimmed text, with '' for an empty cell, and enough of its origin to point at a cell."""

    origin: str
    columns: list[Cells]
    row_numbers: Ints  # as an editor or a spreadsheet shows them
    separator: str | None = None  # None for a worksheet
    # The columns that a worksheet stores as fractions, or as digits in text: `float` or `str`.
    stored: Mapping[int, type] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def row(self, position: int) -> list[str]:
        return [column[position].as_py() for column in self.columns]

    def place(self, position: int) -> str:
        return f"{self.origin}, row {self.row_numbers[position]}"

    def rows_holding(self, allowed: Sequence[Sequence[str]]) -> Flags:
        """The rows in which each column holds one of the values allowed for it."""
        found = np.ones(len(self), dtype=bool)
        for cells, values in zip(self.columns, allowed, strict=True):
            found &= flags(reduce(pc.or_, [pc.equal(cells, value) for value in values]))
            if not found.any():
                break
        return found

    def between(self, start: int, stop: int | None = None) -> "Grid":
        columns = [column[start:stop] for column in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[start:stop])

    def without_empty_columns(self) -> "Grid":
        used = [j for j, cells in enumerate(self.columns) if not all_match(cells, "")]
        stored = {new: self.stored[j] for new, j in enumerate(used) if j in self.stored}
        return replace(self, columns=[self.columns[j] for j in used], stored=stored)

    def without(self, unwanted: Flags) -> "Grid":
        if not unwanted.any():
            return self
        columns = [column.filter(~unwanted) for column in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[~unwanted])


def columns_of(rows: Rows) -> list[Cells]:
    """Rows of any length as trimmed columns of one length."""
    return [
        trimmed(pa.chunked_array([pa.array(cells, pa.string())]))
        for cells in zip_longest(*rows, fillvalue="")
    ]


def trimmed(cells: Cells) -> Cells:
    return pc.utf8_trim_whitespace(cells)


def only_where(mask: pa.ChunkedArray, cells: Cells) -> Cells:
    """The cells, with the others missing."""
    # Given a single null in place of a column of them, older Arrow releases corrupt sliced text.
    return pc.if_else(mask, cells, pa.nulls(len(cells), cells.type))


def flags(mask: pa.ChunkedArray) -> Flags:
    return np.array(mask.fill_null(False).combine_chunks().to_numpy(zero_copy_only=False))


def matching(cells: Cells, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def all_match(cells: Cells, pattern: str) -> bool:
    """Whether every value matches. Most columns that fail do so early, so look there first."""
    return all(
        pc.all(matching(part, pattern), min_count=0).as_py() for part in (cells[:200], cells)
    )


def guarded(text: Cells) -> Cells:
    """An apostrophe before text that a spreadsheet would run, or that already looks guarded."""
    return pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1", max_replacements=1)


def unguarded(text: Cells) -> Cells:
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1", max_replacements=1)
