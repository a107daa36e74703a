"""knockon reach: how far a treatment's effect travels."""

from dataclasses import field
from typing import Annotated

from typer import Option

import knockon as ko
from knockon.cli.neighbours import Neighbours
from knockon.cli.options import UNIT, Data, Designed, Radius, Text


class ReachCommand(Neighbours, Designed):
    """Estimate the effect of one more treated unit at each distance."""

    data: Data
    unit: Annotated[str, Option(help=UNIT)] = field()
    radius: Radius = 1
    folds: Annotated[Text, Option(help="For cross-fitting: a number, or a column.")] = None

    def run(self) -> None:
        self.check_outputs([self.data, self.edges], None)
        settings = self.roles | self.models | self.given("radius folds drop_unknown")
        table = self.read_units(self.data, self.folds, *self.model_columns)
        self.emit(*self.results(self.call(ko.reach, table, self.network(table), **settings)))
