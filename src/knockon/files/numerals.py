"""Numbers as people write them: either decimal mark, grouped digits, currencies, percentages."""

import pyarrow as pa
import pyarrow.compute as pc

from knockon.files.grid import Cells, all_match, matching

_SPACE = "[ \u00a0\u202f\u2009]"
_CURRENCY = "[$€£¥₹₩]"
_MINUS = "[-\u2212\u2013]"


def _pattern(mark: str) -> str:
    group = "," if mark == "." else r"\."
    whole = (
        rf"\d+|[1-9]\d{{0,2}}(?:(?:{group}\d{{3}})+|(?:(?:{_SPACE}|['\u2019])\d{{3}})+)"
        rf"|[1-9]\d?(?:,\d\d)+{group}\d{{3}}"  # lakhs and crores
    ).replace(r"\u2019", "\u2019")
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    before, after = f"(?:{_CURRENCY}{_SPACE}?)?", f"(?:{_SPACE}?(?:{_CURRENCY}|%))?"
    sign = rf"(?:{_MINUS}|\+)?"
    return (
        rf"(?:{sign}{before}|{before}{sign}){digits}{after}"
        rf"|{before}\({before}{digits}{after}\)|{digits}-|{sign}(?i:inf|infinity)"
    )


PATTERNS = {mark: _pattern(mark) for mark in ".,"}
ANY_NUMBER = "|".join(PATTERNS.values())


def whole_numbers(cells: Cells) -> Cells | None:
    """The cells as integers, if that loses nothing: no leading zero, and no digit."""
    try:
        cells[:200].cast(pa.int64())
        numbers = cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    from_zero = cells.filter(pc.starts_with(cells, "0"))
    return numbers if pc.all(pc.equal(from_zero, "0"), min_count=0).as_py() else None


def plain_numbers(cells: Cells) -> Cells | None:
    """The cells as floats, if they are written as programs write them."""
    try:
        cells[:200].cast(pa.float64())
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def evident_numbers(cells: Cells, marks: str) -> tuple[Cells, str] | None:
    """The quick reading that settles most columns: the numbers, and any decimal mark they show."""
    if (numbers := whole_numbers(cells)) is not None:
        return numbers, ""
    for mark in marks:
        if (numbers := _fractions(cells, mark)) is not None:
            return numbers, mark
    return None


def _fractions(cells: Cells, mark: str) -> Cells | None:
    """The cells as floats, if all are plain and one near the top proves the decimal mark."""
    proof = matching(cells[:200], rf"-?(\d+[{mark}](\d\d?|\d{{4,}})|0[{mark}]\d+)")
    if not pc.any(proof).as_py():
        return None
    if mark == ".":
        return plain_numbers(cells)
    if pc.any(pc.greater_equal(pc.find_substring(cells, "."), 0)).as_py():
        return None
    return plain_numbers(pc.replace_substring(cells, ",", "."))


def possible_marks(cells: Cells) -> str:
    """The decimal marks under which every cell is a number."""
    return "".join(mark for mark, pattern in PATTERNS.items() if all_match(cells, pattern))


def has_marks(cells: Cells) -> bool:
    return not all_match(cells, "[^.,]*")


def share_one_unit(cells: Cells) -> bool:
    """False for a mix of currencies, or of percentages and plain numbers."""
    units = set(
        pc.unique(
            pc.replace_substring_regex(cells.drop_null(), f"[^%{_CURRENCY[1:]}", "")
        ).to_pylist()
    )
    return len(units) <= 1 or ("%" not in units and len(units - {""}) == 1)


def parse(cells: Cells, mark: str) -> Cells:
    """The values of cells that match `PATTERNS[mark]`. 12% is 0.12, as in a spreadsheet."""
    negative = matching(cells, rf"[^\d]*(?:{_MINUS}|\().*|.*-")
    digits = pc.replace_substring_regex(cells, rf"^[^\d{mark}iI]+|[^\dfFyY]+$", "")
    digits = pc.replace_substring_regex(digits, rf"[^\w{mark}+-]", "")
    digits = pc.replace_substring(digits, mark, ".")
    values = whole_numbers(digits) or digits.cast(pa.float64())
    if pc.any(pc.ends_with(cells, "%")).as_py():
        values = pc.divide(values, 100.0)
    return pc.if_else(negative, pc.negate(values), values)
