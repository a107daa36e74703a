"""knockon rollout: an event study of a treatment that starts at different times."""

from typing import Annotated

from typer import Option

import knockon as ko
from knockon.cli.neighbours import Neighbours
from knockon.cli.options import COORDINATES, Data, Models, Radius, Text, WritesWeights
from knockon.cli.values import split
from knockon.errors import OptionError

_TABLES = ("by_event_time", "by_cohort", "by_ring", "cells")


class RolloutCommand(Neighbours, WritesWeights, Models):
    """Estimate the effects of a staggered rollout by event time, with or without spillover."""

    data: Data
    time: Annotated[str, Option(help="The column of periods.")]
    treatment: Annotated[Text, Option(help="A column that is 1 in treated periods.")] = None  # type: ignore[assignment]
    start: Annotated[Text, Option(help="Or a column of first treated periods; 0 is never.")] = None
    control: Annotated[str, Option(help="Controls are not_yet treated, or never.")] = "not_yet"
    anticipation: Annotated[int, Option(help="Periods before the start that may be affected.")] = 0
    exposure: Annotated[
        str, Option(help="any treated neighbour, or a threshold on their share such as 0.5.")
    ] = "any"
    radius: Radius = 1
    bandwidth: Annotated[Text, Option(help="The variance's reach in steps, or leung.")] = None
    clip: Annotated[float, Option(help="How near to 1 a propensity may come.")] = 0.01
    by_event_time: Annotated[bool, Option("--by-event-time", help="Add that table.")] = False
    by_cohort: Annotated[bool, Option("--by-cohort", help="Add that table.")] = False
    by_ring: Annotated[bool, Option("--by-ring", help="Add the spillover in each ring.")] = False
    cells: Annotated[bool, Option("--cells", help="Add each cohort in each period.")] = False

    def run(self) -> None:
        self.check_outputs([self.data, self.edges], self.outcome_weights)
        own = self.given("time control anticipation exposure radius clip drop_unknown")
        settings = self.roles | self.models | own | {"start": self.start}
        if self.bandwidth is not None:
            if self.conley is not None:
                raise OptionError("Give `conley` or `bandwidth`, not both.")
            settings["variance"] = ko.NetworkHAC(**self.given("bandwidth"))
        table = self.read_weighed(self.data, self.time, self.start, *self.model_columns)
        if self.has_neighbours:
            if self.unit is None:
                raise OptionError("Neighbours need `unit`, the column of ids.")
            fixed = [*split(self.unit), *split(self.group), *self.given(COORDINATES).values()]
            units = table.drop_duplicates(table.columns.intersection(fixed).tolist() or None)
            settings["network"] = self.network(units)
        else:
            self.read_ties(None)
        study = self.call(ko.event_study, table, **settings)
        tables = [getattr(study, name)() for name in _TABLES if getattr(self, name)]
        results = self.results(study, *tables)
        self.write_weights(table, study)
        self.emit(*results)
