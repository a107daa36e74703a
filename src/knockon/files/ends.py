"""Work out which columns of a file of ties hold their two ends."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from knockon.data.columns import as_names
from knockon.errors import DataError, OptionError, listing, suggestion
from knockon.files.grid import Grid, all_match, flags
from knockon.files.header import is_number, name_key, names_found

PAIRS = [
    *(("source", "target"), ("from", "to"), ("src", "dst"), ("ego", "alter")),
    *(("sender", "receiver"), ("sender", "recipient"), ("origin", "destination")),
    *(("i", "j"), ("u", "v")),
    *((f"{stem}1", f"{stem}2") for stem in ("node", "vertex", "id", "person", "user")),
]
USUAL_NAMES = [*(name for pair in PAIRS for name in pair), "friend1", "friend2"]
_NOMINEES = ("friend", "alter", "nominee", "nomination")
_OWN_ID = re.compile(r"(.*[ _.]|hh|p)?id|name|ego|respondent|unit|node|student|household|person")
_NUMBERED = re.compile(r"(.*?)[ _.-]*\d{1,3}")


class TieRoles(NamedTuple):
    source: str | None
    targets: list[str]
    weight: str | None
    groups: list[str]

    @property
    def named(self) -> list[str]:
        return [*as_names(self.source), *self.targets, *as_names(self.weight), *self.groups]

    def ends(self, names: Sequence[str], origin: str) -> tuple[str, list[str]]:
        """The column where ties start, and those where they end: one, or one for each nominee."""
        if len(set(self.named)) < len(self.named):
            raise OptionError(
                f"A column of ties has one role, not two as in {listing(self.named)}."
            )
        found = {name: _expanded(name, names, name in self.targets, origin) for name in self.named}
        others = [name for name in names if name not in (self.weight, *self.groups)]
        targets = [column for target in self.targets for column in found[target]]
        source, targets = _evident_ends(others, self.source, targets, origin)
        if self.weight and len(targets) > 1:
            raise OptionError(
                f"{origin} has several ties to a row, so cannot have a weight column."
            )
        return source, targets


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
    if _usual_pair(row) or any(_OWN_ID.fullmatch(name_key(cell)) for cell in row):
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


def _evident_ends(
    names: Sequence[str], source: str | None, targets: list[str], origin: str
) -> tuple[str, list[str]]:
    if (pair := _usual_pair(names)) and source in (None, pair[0]) and targets in ([], pair[1:]):
        return pair[0], pair[1:]
    stems = {_stem(name) for name in names if name != "column1"} - {None}
    if not targets and len(stems) == 1 and stems <= set(_NOMINEES):
        targets = [name for name in names if _stem(name) in stems]
    rest = [n for n in names if n != source and n not in targets and name_key(n) != "weight"]
    if len(rest) > 2 and rest[0] in ("column1", "index"):  # row numbers, from R or pandas
        del rest[0]
    own = [name for name in rest if _OWN_ID.fullmatch(name_key(name))] if targets else []
    if source is None and (len(own) == 1 or len(rest) == (1 if targets else 2)):
        rest.remove(source := (own or rest)[0])
    if source is None or not (targets or len(rest) == 1):
        raise DataError(
            f"{origin} has the columns {listing(names, most=12)}. Set `source` and `target` to "
            "the ends of its ties: 'friend' for friend1, friend2. A matrix needs matching labels."
        )
    return source, targets or rest


def _usual_pair(names: Sequence[str]) -> list[str]:
    by_key = {re.sub(r"[ _.#]|(?<=\w)(node)?_?id$", "", name_key(name)): name for name in names}
    pairs = [pair for pair in PAIRS if by_key.keys() >= set(pair)]
    # person1 to person5 are a group's members, and not a pair.
    third = any(pair[1].replace("2", "3") in by_key for pair in pairs if "2" in pair[1])
    return [by_key[end] for end in pairs[0]] if pairs and not third else []


def _expanded(target: str, names: Sequence[str], may_be_stem: bool, origin: str) -> list[str]:
    """The named column, or those that add a number to its name."""
    family = [name for name in names if _stem(name) == name_key(target).rstrip(" _.-*")]
    if target not in names and not (may_be_stem and family):
        raise DataError(f"{origin} has no column {target!r}. {suggestion(target, names)}")
    return [target] if target in names else family


def _stem(name: str) -> str | None:
    return found[1] if (found := _NUMBERED.fullmatch(name_key(name))) else None
