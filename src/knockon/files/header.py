"""Find the row of column names, and match those names to the ones that the user gave."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from knockon.errors import DataError, note
from knockon.files.grid import Rows

HEAD_ROWS = 200  # how far down a header is looked for
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_COMMENT = re.compile(r"[#%]+(\s|$)|```")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_comment(row: Sequence[str]) -> bool:
    return bool(row) and _COMMENT.match(row[0]) is not None


def name_key(name: str) -> str:
    """What is left of a name once case, padding and a comment mark are set aside."""
    words = unicodedata.normalize("NFKC", str(name)).casefold().split()
    return " ".join(words).removeprefix("# ")


def names_found(rows: Rows, wanted: Sequence[str]) -> list[int]:
    """How many of the wanted names each row holds."""
    keys = {name_key(name) for name in wanted}
    return [len(keys.intersection(map(name_key, row))) if keys else 0 for row in rows]


def first_row(rows: Rows, wanted: Sequence[str]) -> int:
    """Where the table starts, below any title: its header, or its first row if it has none."""
    found = names_found(rows, wanted)
    by_shape = _first_full_row(rows)
    if not any(found) or found[by_shape] == max(found):
        return by_shape
    return found.index(max(found))


def _first_full_row(rows: Rows) -> int:
    filled = [{j for j, cell in enumerate(row) if cell} for row in rows]
    body = [i for i, row in enumerate(rows) if filled[i] and not is_comment(row)]
    if not body:
        return 0
    counts = Counter(j for i in body for j in filled[i])
    used = {j for j, count in counts.items() if 2 * count > len(body)}
    # A column of row labels often has no name.
    needed = used - {min(used)} if len(used) > 1 else used
    start = next((i for i in body if needed <= filled[i]), body[0])
    if not any(map(is_number, rows[start])):
        return start
    # That row may be data, under a header that has gaps or a comment mark.
    width = max(len(rows[i]) for i in body)
    for i in reversed(range(start)):
        fits = len(filled[i] & used) >= max(len(used) / 2, 2) and len(rows[i]) <= width
        if fits and not any(map(is_number, rows[i])):
            return i
    # With no header, the first rows of data may have gaps.
    while start and filled[start - 1] and all(is_number(cell) for cell in rows[start - 1] if cell):
        start -= 1
    return start


def holds_names(row: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a table's first row is a header. A row of numbers is not, unless asked for."""
    numbers = is_number(row[0]) and all(is_number(cell) for cell in row if cell)
    return not numbers or any(names_found([row], wanted))


def column_names(header: Sequence[str], wanted: Sequence[str], origin: str) -> list[str]:
    """Distinct names, spelt as the user spelt them. A column with none is called by its place."""
    names = [
        " ".join(unicodedata.normalize("NFC", cell).split()) or f"column{j}"
        for j, cell in enumerate(header, start=1)
    ]
    keys = [name_key(name) for name in names]
    for name in wanted:
        key = name_key(name)
        places = [j for j, other in enumerate(names) if other == name] or [
            j for j, other in enumerate(keys) if other == key and names[j] not in wanted
        ]
        if len(places) > 1:
            raise DataError(
                f"{origin}: columns {places[0] + 1} and {places[1] + 1} are both called {name!r}. "
                "Rename one of them."
            )
        if places:
            names[places[0]] = name
    return _made_distinct(names, origin, quietly=bool(wanted))


def _made_distinct(names: list[str], origin: str, quietly: bool) -> list[str]:
    taken, seen = set(names), set()
    for j, name in enumerate(names):
        if name in seen:
            while names[j] in taken:
                names[j] += f"_{j + 1}"
            taken.add(names[j])
            if not quietly:
                note(f"{origin}: two columns are called {name!r}. The later is now {names[j]!r}.")
        seen.add(name)
    return names
