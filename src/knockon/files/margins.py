"""Rows that are not data: empty rows, footnotes and totals."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knockon.arrays import Flags
from knockon.errors import DataError, note
from knockon.files import numerals
from knockon.files.grid import Cells, Grid, all_match, flags, matching, only_where
from knockon.files.header import is_comment, is_number

_SUMMARY = (
    r"(?i:(grand |sub-? ?)?totals?\b.*|.* total|(sum|average|mean|gesamt|summe|totale|totaal"
    r"|somme|suma|итого|合计|合計):?)"
)
_FOOTNOTE = re.compile(r"\*|(sources?|notes?|exported|generated)\b.|\(?\d+ rows", re.IGNORECASE)
LABEL_COLUMNS = 3  # how far in a label such as Total is looked for
_MOST_FOOTER_ROWS = 30


def data_rows(grid: Grid, ids: Collection[int]) -> Grid:
    """The grid without the rows around and among the data. `ids` are columns never summed."""
    if len(grid.columns) > 1:  # in a lone column, a gap is a missing value
        grid = grid.without(grid.rows_holding([("", "-")] * len(grid.columns)))
    if not len(grid):
        raise DataError(f"{grid.origin} has no rows of data.")
    for _ in range(_MOST_FOOTER_ROWS):
        kind = _footer_kind(grid, ids) if len(grid) > 1 else None
        if kind is None:
            break
        note(f"{grid.place(-1)} is {kind}, and is left out.")
        grid = grid.between(0, len(grid) - 1)
    _refuse_summaries(grid)
    return grid


def _footer_kind(grid: Grid, ids: Collection[int]) -> str | None:
    last = grid.row(-1)
    if _is_footnote(grid, last):
        return f"a footnote ({next(filter(None, last))[:40]!r})"
    labelled = any(re.fullmatch(_SUMMARY, cell) for cell in last)
    sums = []
    for j, cell in enumerate(last):
        if j not in ids and re.fullmatch(numerals.ANY_NUMBER, cell):
            sums.append(_ends_in_sum(grid.columns[j]))
            if not (labelled or sums[-1]):
                return None
    if not any(sums):
        return None
    # With no label, chance is ruled out by several sums, or by a gap where the label would be.
    only_last = np.arange(len(grid)) == len(grid) - 1
    beyond_chance = len(grid) > 4 and (len(sums) > 1 or _share_a_gap(grid, only_last))
    return "a row of totals" if labelled or beyond_chance else None


def _is_footnote(grid: Grid, last: list[str]) -> bool:
    filled = [j for j, cell in enumerate(last) if cell]
    if is_comment(last):
        return not is_comment(grid.row(0))
    if len(filled) != 1 or len(last) == 1:
        return False
    cell, above = last[filled[0]], grid.columns[filled[0]][: min(len(grid) - 1, 200)]
    if " " not in cell or is_number(cell):
        return False
    return bool(_FOOTNOTE.match(cell)) or (cell[0].isalpha() and all_match(above, r"[\d./-]+"))


def _ends_in_sum(cells: Cells) -> bool:
    for values in _readings(cells):
        above, last = values[:-1].filter(pc.is_finite(values[:-1])), values[-1].as_py() or 0.0
        # A total is often of unrounded values, or is itself rounded.
        close = np.isclose(pc.sum(above, min_count=0).as_py(), last, rtol=1e-4, atol=0)
        if close and values[-1].is_valid and np.count_nonzero(above) > 1:
            return True
    return False


def _readings(cells: Cells) -> list[Cells]:
    """The column's numbers under each decimal mark that it may have, with gaps for the rest."""
    if (plain := numerals.plain_numbers(cells)) is not None:
        return [plain]
    return [
        numerals.parse(only_where(matching(cells, pattern), cells), mark).cast("f8", safe=False)
        for mark, pattern in numerals.PATTERNS.items()
    ]


def _share_a_gap(grid: Grid, rows: Flags) -> bool:
    """Whether some column is empty in these rows and in no others."""
    return any(np.array_equal(flags(pc.equal(cells, "")), rows) for cells in grid.columns)


def _refuse_summaries(grid: Grid) -> None:
    """Stop at a row labelled as a total that could not be proved one, or that is among the data."""
    for cells in grid.columns[:LABEL_COLUMNS]:
        # Numbers, dates and most ids start or end with a digit, and need no slower search.
        words = cells.filter(pc.greater_equal(cells, "A"))
        if pc.all(pc.ascii_is_decimal(pc.utf8_slice_codeunits(words, -1)), min_count=0).as_py():
            continue
        labelled = flags(matching(cells, _SUMMARY))
        if not labelled.any() or labelled.all():
            continue
        row = int(labelled.argmax())
        among_numbers = all_match(cells.filter(~labelled), r"[\d.,/: -]*")
        at_foot = row == len(grid) - 1 and " " not in cells[row].as_py()
        if at_foot or among_numbers or _share_a_gap(grid, labelled) or _leads_with_sum(grid, row):
            raise DataError(
                f"{grid.place(row)} is labelled {cells[row].as_py()!r} and looks like a summary "
                "of other rows. Delete it, or change the label if it is data."
            )


def _leads_with_sum(grid: Grid, row: int) -> bool:
    rotated = (pa.chunked_array([*cells[1:].chunks, *cells[:1].chunks]) for cells in grid.columns)
    return row == 0 and any(map(_ends_in_sum, rotated))
