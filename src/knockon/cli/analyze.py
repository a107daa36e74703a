"""knockon analyze: the effect in a finished cluster experiment."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import knockon as ko
from knockon.cli.options import DropUnknown, FitsEffect, Radius, Text, Ties
from knockon.cli.output import tell

if TYPE_CHECKING:
    import pandas as pd


class AnalyzeCommand(FitsEffect, Ties):
    """Estimate the effect of treating everyone, from an assignment and its outcomes."""

    assignment: Annotated[Path, Argument(help="The table that knockon design wrote.")]
    outcomes: Annotated[
        Path | None, Argument(help="The outcomes by id, unless the assignment has them.")
    ] = None
    unit: Annotated[Text, Option(help="The ids; by default the assignment's first column.")] = None
    treatment: Annotated[str, Option(help="The treatment's column.")] = "treatment"
    cluster: Annotated[str, Option(help="The column of randomised clusters.")] = "cluster"
    covariates: Annotated[str, Option(help="Columns to adjust for, with commas between.")] = ""
    strata: Annotated[Text, Option(help="The column of strata.")] = None
    pre_outcome: Annotated[Text, Option(help="Earlier outcomes to adjust for.")] = None
    denominator: Annotated[Text, Option(help="The denominator of a ratio metric.")] = None
    edges: Annotated[Path | None, Option(help="The ties, to estimate and test spillover.")] = None
    spillover: Annotated[
        float | None, Option(help="The largest possible spillover, in place of an estimate.")
    ] = None
    radius: Radius = 1
    steps: Annotated[int, Option(help="How many steps to follow estimated spillover.")] = 2
    draws: Annotated[int, Option(help="Reassignments in the spillover test.")] = 999
    drop_unknown: DropUnknown = False

    def run(self) -> None:
        self.check_outputs([self.assignment, self.outcomes, self.edges], None)
        if self.edges is None:
            self.unused("strata radius steps draws drop_unknown seed", "without `edges`")
        table, key = self._read()
        own = "strata pre_outcome denominator spillover radius steps draws drop_unknown"
        settings = self.roles | self.given(own)
        settings["unit"] = key if self.unit or self.edges else None
        network = self.read_ties(self.edges)
        fit = ko.cluster_effect(self.categorised(table), network=network, **settings)
        self.emit(*self.results(fit))

    def _read(self) -> tuple["pd.DataFrame", str]:
        """The assignment with its outcomes, and the name of its column of ids."""
        from knockon.experiment.analysis.known import with_outcomes

        roles, unit = [self.treatment, self.cluster], self.unit
        named = [*self.measured, self.pre_outcome, self.denominator]
        # The ids' column is found first and then read as text, so that 1.10 is not taken for 1.1.
        if self.outcomes is None:
            key = unit or self.read(self.assignment, roles, []).columns[0]
            ids = [key, self.cluster] if unit or self.edges else [self.cluster]
            return self.read(self.assignment, [*roles, *named], ids), key
        header = ko.read_table(self.assignment, columns=roles).columns
        key = unit if unit and unit in header else header[0]
        results = self.read(self.outcomes, [n for n in named if n not in header], [unit or key])
        for name in results.columns.intersection(header).difference([key]):
            tell(f"Note: both files have a column {name!r}. The assignment's is used.")
        table = ko.read_table(self.assignment, columns=roles, text_columns=[key, self.cluster])
        return with_outcomes(table, key, results, unit or key), key
