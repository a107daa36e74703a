"""Turn a grid's columns of text into numbers, truth values, ids and labels."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_string_dtype

from knockon.data.kinds import from_arrow
from knockon.errors import DataError, note
from knockon.files import numerals
from knockon.files.grid import Cells, Grid, all_match, flags, matching, only_where, unguarded
from knockon.parallel import map_chunks

# 'None' and '-' can be answers, so they mean missing only among numbers.
MISSING = [
    *("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "NaT", r"\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV"),
]
MISSING_NUMBER = [
    *MISSING,
    *("na", "Na", "N/a", "n.a.", "N.A.", "NAN", "Null", "None", "none", "NONE"),
    *("missing", "Missing", "MISSING", "-", "--", "\u2013", "\u2014", "?", "..", "..."),
    *(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"),  # Stata's kinds of missing
]
_FEW_LEVELS = 12
_TYPED_ROWS = 50_000  # slips of typing are looked for this far down
_ROUNDED = r"\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)"


@dataclass(frozen=True)
class _Column:
    """A column, with as much of its reading as it can settle alone."""

    position: int
    name: str
    values: Cells
    marks: str = ""  # decimal marks under which it is numeric, where the choice matters
    settled: bool = False


def typed_columns(
    grid: Grid,
    names: Sequence[str],
    named: Collection[str],
    ids: Collection[str],
    decimal: str | None,
    kept: Collection[str],
) -> pd.DataFrame:
    """Read the `kept` columns. A doubtful one is an error if it was named, and otherwise text."""

    def examine(j: int, _: int) -> _Column:
        if names[j] not in ids and grid.stored.get(j) is str and names[j] in (named or kept):
            note(f"{grid.origin}: column {names[j]!r} is digits stored as text, so stays text.")
        if names[j] in ids or grid.stored.get(j) is str:
            return _Column(j, names[j], id_values(grid, j, names[j]), settled=True)
        # The top of another column is enough to show the file's decimal mark.
        return _examine(grid if names[j] in kept else grid.between(0, 1000), j, names[j], decimal)

    columns = map_chunks(examine, len(names), 1)
    # A stored fraction's decimal point is our own.
    shown = {c.marks for c in columns if len(c.marks) == 1 and c.position not in grid.stored}
    table = {}
    for column in (column for column in columns if column.name in kept):
        try:
            table[column.name] = _finish(grid, column, decimal, shown)
        except DataError as doubt:
            if column.name in named:
                raise
            note(f"{doubt} Until then the column is text.")
            table[column.name] = _text(grid, column.position)
    return pd.DataFrame({name: from_arrow(cells) for name, cells in table.items()}, copy=False)


def id_values(grid: Grid, position: int, name: str) -> Cells:
    """Ids as text, with every digit."""
    cells = grid.columns[position]
    if pc.all(pc.ascii_is_decimal(cells)).as_py():
        return cells
    present = _blanked(cells, MISSING_NUMBER)
    if all_match(present, r"-?\d+(\.0+)?"):  # a column with gaps is often saved as 7.0
        return pc.replace_substring_regex(present, r"\.0+$", "")
    from_digit = cells.filter(pc.less(cells, "A"))
    if flags(matching(from_digit, _ROUNDED)).any():
        row = int(flags(matching(cells, _ROUNDED)).argmax())
        raise DataError(
            f"{grid.place(row)}: the id {cells[row].as_py()!r} in column {name!r} has been "
            "rounded by a spreadsheet. Export the ids again, with their column formatted as text."
        )
    return _text(grid, position)


def note_near_twins(values: pd.Series | pd.Index, where: str) -> None:
    """Point out labels such as north and North. They are not merged: Aa and aa are genotypes."""
    seen: dict[str, str] = {}
    typed = pd.Series(values[:_TYPED_ROWS]).dropna()
    for label in typed[~typed.str.isdecimal()].unique().tolist() if is_string_dtype(typed) else ():
        twin = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if twin != label:
            note(f"{where} has both {twin!r} and {label!r}, which count as different.")
            return


def _examine(grid: Grid, position: int, name: str, decimal: str | None) -> _Column:
    cells = grid.columns[position]
    column = partial(_Column, position, name)
    marks = decimal or ("." if grid.separator == "," else ".,")
    if plain := numerals.evident_numbers(cells, marks):
        return column(*plain, settled=True)
    present = _blanked(cells, MISSING_NUMBER)
    if present.null_count == len(present) and not all_match(cells, "[^a-z]*|nan|null|n/a"):
        return column(cells)  # all 'None', say, which is then an answer
    if present.null_count and (plain := numerals.evident_numbers(present, marks)):
        return column(*plain, settled=True)
    if all_match(present, r"[-+]?\d+") and not all_match(present, r"[-+]?(0|[1-9]\d{0,8})"):
        # Leading zeros, a telephone number, or more digits than a number can hold.
        return column(present, settled=True)
    if all_match(present, "(?i:true|false)"):
        return column(pc.equal(pc.utf8_lower(present), "true"), settled=True)
    stored = position in grid.stored
    if (stored or decimal != ",") and (numbers := numerals.plain_numbers(present)) is not None:
        if stored or decimal or not all_match(present, numerals.PATTERNS[","]):
            return column(numbers, ".", settled=True)
        return column(present, ".,")
    return column(present, numerals.possible_marks(present))


def _finish(grid: Grid, column: _Column, decimal: str | None, shown: set[str]) -> Cells:
    if column.settled:
        return column.values
    if column.marks:
        if not numerals.share_one_unit(column.values):
            raise DataError(
                f"{grid.origin}: column {column.name!r} mixes currencies, or percentages and "
                "plain numbers. Write it in one unit."
            )
        return numerals.parse(column.values, _decimal_mark(grid, column, decimal, shown))
    _refuse_stray_text(grid, column)
    return _text(grid, column.position)


def _decimal_mark(grid: Grid, column: _Column, decimal: str | None, shown: set[str]) -> str:
    """Settle 1,234 or 1.234 by the option, the column, the other columns, then the separator."""
    if not numerals.has_marks(column.values):
        return "."
    row = int(flags(pc.match_substring_regex(column.values, "[.,]")).argmax())
    value = column.values[row].as_py()
    where = f"{grid.place(row)}: {value!r} in column {column.name!r}"
    if decimal:
        if decimal not in column.marks:
            raise DataError(f"{where} does not have {decimal!r} as its decimal mark. Correct it.")
        return decimal
    if column.marks == "," and grid.separator == "," and "." in shown:
        raise DataError(f"{where} has a comma, but other columns have decimal points. Correct it.")
    if len(column.marks) == 1:
        return column.marks
    if len(shown) == 1:
        return next(iter(shown))
    if grid.separator in (",", " ") and "," not in value:
        return "."
    if not shown and (grid.separator == "," or (grid.separator in ("\t", "|") and "." in value)):
        note(f"{where} is read with '.' as the decimal mark. If it is ',', set `decimal`.")
        return "."
    raise DataError(
        f"{where} could have a decimal mark or a thousands mark, and nothing in the file says "
        "which. Set `decimal` to the decimal mark, '.' or ','."
    )


def _refuse_stray_text(grid: Grid, column: _Column) -> None:
    """A slip in a column of numbers must not turn it into categories. '4+' rooms is no slip."""
    values = column.values
    sample = values.drop_null()[:1000]
    if 2 * flags(matching(sample, numerals.ANY_NUMBER)).sum() < len(sample):
        return
    odd = min(
        (flags(pc.invert(matching(values, pattern))) for pattern in numerals.PATTERNS.values()),
        key=lambda mask: mask.sum(),
    )
    numbers = pc.unique(values.filter(~odd).drop_null())
    repeated = len(pc.unique(values.filter(odd))) < odd.sum()
    if repeated and len(numbers) <= _FEW_LEVELS and not numerals.has_marks(numbers):
        return
    row = int(odd.argmax())
    raise DataError(
        f"{grid.place(row)}: column {column.name!r} holds numbers, but {values[row].as_py()!r} is "
        "not written like them. Correct or empty the cell, or delete the row if it is not data."
    )


def _text(grid: Grid, position: int) -> Cells:
    cells = grid.columns[position]
    text = _blanked(cells, MISSING)
    if text.null_count and _are_region_codes(text):
        text = _blanked(cells, [word for word in MISSING if word != "NA"])
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        # One accent can be stored in two ways. Arrow's own NFC does not compose in all releases.
        labels = pc.unique(text.drop_null())
        composed = [unicodedata.normalize("NFC", label) for label in labels.to_pylist()]
        text = pc.take(pa.chunked_array([composed]), pc.index_in(text, labels))
    return text if grid.separator is None else unguarded(text)


def _are_region_codes(text: Cells) -> bool:
    """Among codes such as EU and ZA, NA is North America or Namibia."""
    codes = set(pc.unique(text.drop_null())[:1000].to_pylist())
    return bool(codes & {"EU", "EMEA", "APAC", "ZA"}) and all_match(text, "[A-Z]{2,5}")


def _blanked(cells: Cells, words: list[str]) -> Cells:
    shortest = pc.min(pc.binary_length(cells)).as_py() or 0
    words = [word for word in words if len(word.encode()) >= shortest]
    if not words:
        return cells
    missing = pc.is_in(cells, pa.array(words))
    return only_where(pc.invert(missing), cells) if pc.any(missing).as_py() else cells
