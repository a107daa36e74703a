"""Work out which columns of a file of ties hold their two ends."""

import re
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from knockon.errors import DataError, listing, suggestion
from knockon.files.grid import Grid, all_match, flags
from knockon.files.header import is_number, name_key, names_found

PAIRS = [
    *(("source", "target"), ("from", "to"), ("src", "dst"), ("ego", "alter")),
    *(("sender", "receiver"), ("sender", "recipient"), ("origin", "destination")),
    *(("i", "j"), ("u", "v")),
]
USUAL_NAMES = [*(name for pair in PAIRS for name in pair), "friend1", "friend2"]
_NODE_STEMS = {"node", "id", "vertex", "v", "user", "person", "unit", "actor"}
_NOMINEE_STEM = re.compile("friend|alter|nomin|contact|peer|neighbo|partner|advi|tie")
_OWN_ID = re.compile(r"(.*[ _.]|hh|p)?id|name|ego|respondent|unit|node|student|household|person")
_WEIGHTS = {"weight", "weights", "count", "strength", "value"}
_NUMBERED = re.compile(r"(.*\D)0*(\d{1,3})")


def has_header(grid: Grid, named: Sequence[str]) -> bool:
    """Whether the first row names the columns, or is itself a tie."""
    row = grid.row(0)
    first = [(cell, grid.columns[j][1:]) for j, cell in enumerate(row) if cell]
    if not first or any(names_found([row], named)):
        return True
    if any(is_number(cell) for cell, _ in first):
        return False
    if any(all_match(below[:200], r"[\d.,eE+-]*") for _, below in first):
        return True
    if _recurs(grid, first[0][0]) or all(_same_shape(cell, below) for cell, below in first[:2]):
        return False
    if _by_name([cell for cell, _ in first]) or _OWN_ID.fullmatch(name_key(first[0][0])):
        return True
    if any(_recurs(grid, cell) for cell, _ in first[1:2]):
        return False
    raise DataError(
        f"{grid.place(0)} ({listing(filter(None, row))}) could be a header or a tie. If it is a "
        "header, set `source` and `target`. If not, add the line source,target above it."
    )


def _recurs(grid: Grid, cell: str) -> bool:
    """Whether a cell of the first row is an id: it comes again, and not in a copy of that row."""
    again = [flags(pc.equal(cells, cell)).nonzero()[0][-1:] for cells in grid.columns]
    return any(grid.row(int(i)) != grid.row(0) for rows in again for i in rows)


def _same_shape(cell: str, below: pa.ChunkedArray) -> bool:
    """Whether the cell is coded like the ids below it, as H001 is like H417."""
    shapes = {re.sub(r"\d+", "0", other) for other in below[:200].to_pylist()}
    return any(map(str.isdigit, cell)) and re.sub(r"\d+", "0", cell) in shapes


def choose_ends(
    names: Sequence[str], source: str | None, targets: Sequence[str], origin: str
) -> tuple[str, list[str]]:
    """The column where ties start, and those where they end: one, or one for each nomination."""
    targets = [column for target in targets for column in _expanded(target, names, origin)]
    if source is not None and source not in names:
        raise DataError(f"{origin} has no column {source!r}. {suggestion(source, names)}")
    if source is not None and source in targets:
        raise DataError(f"{source!r} cannot be both the source and the target of the ties.")
    guess = _by_name(names)
    if guess and source in (None, guess[0]) and targets in ([], guess[1]):
        return guess
    rest = [name for name in _candidates(names) if name != source and name not in targets]
    if source is None:
        own = [name for name in rest if _OWN_ID.fullmatch(name_key(name))] if targets else []
        if len(own) == 1 or len(rest) == (1 if targets else 2):
            source = (own or rest)[0]
            rest.remove(source)
    if not targets:
        families = list(_families(rest).values())
        targets = rest if len(rest) == 1 else families[0] if len(families) == 1 else []
    if source is None or not targets:
        raise DataError(
            f"{origin} has the columns {listing(names, most=12)}. Set `source` and `target` to "
            "the two ends of its ties. For friend1, friend2 and so on, the target is 'friend'."
        )
    return source, targets


def _by_name(names: Sequence[str]) -> tuple[str, list[str]] | None:
    by_key = {re.sub(r"[ _.#]|(?<=\w)(node)?_?id$", "", name_key(name)): name for name in names}
    families = _families(names)
    for start, end in PAIRS:
        if start in by_key and end in by_key:
            return by_key[start], [by_key[end]]
    if len(families) != 1:
        return None
    [(stem, numbered)] = families.items()
    if stem in _NODE_STEMS and len(numbered) == 2:
        return numbered[0], numbered[1:]
    rest = [name for name in _candidates(names) if name not in numbered]
    own = [name for name in rest if _OWN_ID.fullmatch(name_key(name))]
    if len(own) == 1 and (len(numbered) > 2 or _NOMINEE_STEM.search(stem)):
        return own[0], numbered
    if len(rest) == 1 and _NOMINEE_STEM.search(stem):
        return rest[0], numbered
    return None


def _candidates(names: Sequence[str]) -> list[str]:
    """The columns that could hold ids: not weights, nor the row numbers that R and pandas save."""
    likely = [name for name in names if name_key(name) not in _WEIGHTS]
    return likely[1:] if len(likely) > 2 and likely[0] in ("column1", "index") else likely


def _families(names: Sequence[str]) -> dict[str, list[str]]:
    """Columns that differ only in a final number, under their common stem."""
    families = defaultdict(list)
    for name in names:
        if numbered := _NUMBERED.fullmatch(name_key(name)):
            families[numbered[1].rstrip(" _.-")].append(name)
    return {stem: members for stem, members in families.items() if len(members) > 1}


def _expanded(target: str, names: Sequence[str], origin: str) -> list[str]:
    if target in names:
        return [target]
    if family := _families(names).get(name_key(target).rstrip(" _.-*")):
        return family
    raise DataError(f"{origin} has no column {target!r}. {suggestion(target, names)}")
