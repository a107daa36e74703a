"""knockon saturation: plan a two-stage experiment, and write who is treated."""

from dataclasses import replace
from typing import Annotated

from typer import Option

import knockon as ko
from knockon.cli.options import Assigns, Data, Text


class SaturationCommand(Assigns):
    """Plan an experiment in which groups draw a share to treat, and write who is treated."""

    data: Data
    group: Annotated[str, Option(help="The column of villages, schools or other groups.")]
    saturations: Annotated[str, Option(help="The shares of a group to treat: 0,0.3,0.7.")]
    shares: Annotated[Text, Option(help="How to divide the groups among them.")] = None
    outcome_sd: Annotated[float, Option(help="The outcome's standard deviation.")] = 1.0
    correlation: Annotated[float, Option(help="The outcome's correlation in a group.")] = 0.1
    average: Annotated[str, Option(help="What will count equally: units or groups.")] = "units"

    def run(self) -> None:
        self.check_assignment([self.data])
        table = self.read(self.data, [], [self.group], others=True)
        options = self.given("group saturations shares outcome_sd correlation average level")
        design = ko.saturation_design(table, **options)
        facts = {**design.facts, "assignment": f"seed {self.seed}"}
        if self.effect is not None:
            labels = zip(
                design.tables()["Precision"].itertuples(),
                design.power(self.effect)["power"],
                strict=True,
            )
            powers = ", ".join(
                f"{power:.0%} for {row.term} at {row.policy}" for row, power in labels
            )
            facts["power"] = f"for an effect of {self.effect:g}: {powers}"
        self.write_assignment(design.assign(self.seed))
        self.emit(replace(design, facts=facts))
