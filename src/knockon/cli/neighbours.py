"""The options that say who is near whom: ties, groups or places."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import knockon as ko
from knockon.cli.options import COORDINATES, DropUnknown, FitsEffect, Text, Ties
from knockon.cli.values import parse, split
from knockon.errors import OptionError

if TYPE_CHECKING:
    import pandas as pd


class Neighbours(FitsEffect, Ties):
    """A command whose units have neighbours."""

    edges: Annotated[
        Path | None, Option(help="The ties: an edge list, a survey, a matrix or a graph.")
    ] = None
    group: Annotated[Text, Option(help="In place of ties: the column of groups.")] = None
    within: Annotated[
        Text, Option(help="In place of ties: a distance on the map, or several rings: 3,6.")
    ] = None
    drop_unknown: DropUnknown = False

    @property
    def has_neighbours(self) -> bool:
        if len(chosen := self.given("edges group within")) > 1:
            raise OptionError(f"Give only one of {' and '.join(f'`{name}`' for name in chosen)}.")
        return bool(chosen)

    @property
    def on_map(self) -> bool:
        return super().on_map or self.within is not None

    @property
    def labelling(self) -> list[Text]:
        return [*super().labelling, *split(self.group)]

    @property
    def measured(self) -> list[Text]:
        return [*super().measured, self.within and self.tie_weight]

    def network(self, table: "pd.DataFrame") -> Any:
        if not self.has_neighbours:
            raise OptionError("Say who is near whom: give `edges`, `group` or `within`.")
        if self.edges is not None:
            return self.read_ties(self.edges)
        of_files = "source target directed edges_sheet edges_encoding"
        for name in self.given(of_files if self.group is None else f"{of_files} tie_weight"):
            raise OptionError(f"`{name}` describes a file of ties, and `edges` names none.")
        unit = parse("unit", self.unit)
        if self.group is not None:
            return ko.Network.from_groups(table, unit, split(self.group))
        options = self.given(f"within {COORDINATES}")
        return ko.Network.from_points(table, unit, weight=self.tie_weight, **options)
