"""knockon analyze: the effect in a finished cluster experiment."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import knockon as ko
from knockon.cli.options import DropUnknown, FitsEffect, Radius, Text, Ties
from knockon.cli.output import tell
from knockon.cli.values import split
from knockon.errors import OptionError, listing

if TYPE_CHECKING:
    import pandas as pd

_ROW_NUMBERS = ("column1", "index", "X", "Unnamed: 0", "...1")  # as R and pandas name them


class AnalyzeCommand(FitsEffect, Ties):
    """Estimate the effect of treating everyone, from an assignment and its outcomes."""

    assignment: Annotated[Path, Argument(help="The table that knockon design wrote.")]
    outcomes: Annotated[
        Path | None, Argument(help="The outcomes by id, unless the assignment has them.")
    ] = None
    unit: Annotated[Text, Option(help="The ids, unless the assignment has no other column.")] = None
    treatment: Annotated[str, Option(help="The treatment's column.")] = "treatment"
    cluster: Annotated[Text, Option(help="The clusters; by default `cluster`, or else units.")] = (
        None
    )
    covariates: Annotated[str, Option(help="Columns to adjust for, with commas between.")] = ""
    strata: Annotated[Text, Option(help="The column of strata or pairs.")] = None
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
    assignment_encoding: Annotated[
        str, Option(help="The assignment's encoding, if the outcomes are in another file.")
    ] = "utf-8"

    def run(self) -> None:
        from knockon.files.opening import opened

        self.check_outputs([self.assignment, self.outcomes, self.edges], None)
        if self.edges is None:
            self.unused("radius steps draws drop_unknown seed", "without `edges`")
        with opened(self.assignment) as assignment:  # it is read twice, which a pipe cannot be
            table, key = self._read(assignment)
        own = "strata pre_outcome denominator spillover radius steps draws drop_unknown"
        settings = self.roles | self.given(own)
        settings["unit"] = key if self.unit or self.edges else None
        network = self.read_ties(self.edges)
        fit = self.call(ko.cluster_effect, self.categorised(table), network=network, **settings)
        self.emit(*self.results(fit))

    @property
    def _clusters(self) -> str:
        return self.cluster or "cluster"

    def _read(self, path: Path) -> tuple["pd.DataFrame", list[str]]:
        """The assignment with its outcomes, and the names of its columns of ids."""
        from knockon.experiment.analysis.known import EXPECTED_SPILLOVER, STRATUM, with_outcomes

        unit, written = split(self.unit), ["unit", STRATUM, EXPECTED_SPILLOVER]  # by knockon design
        named = [*self.measured, self.pre_outcome, self.denominator, self.strata]
        # The ids' column is found first and then read as text, so that 1.10 is not taken for 1.1.
        if self.outcomes is None:
            hints = [*named, self._clusters, *written]
            if self.edges and not unit:
                unit = self._only_other(self.read(path, hints, []).columns, named)
            return self.read(path, hints, [*unit, self._clusters]), unit
        roles = [self.treatment, self._clusters, *unit, *written]
        with self.own_encoding("assignment") as encoding:
            read = partial(ko.read_table, path, columns=roles, encoding=encoding, required=False)
            header = read().columns
            key = unit if unit and set(unit) <= set(header) else self._only_other(header, named)
            table = read(text_columns=[*key, self._clusters])
        results = self.read(self.outcomes, [n for n in named if n not in header], unit or key)
        if not unit and key[0] not in results:
            raise OptionError(
                f"{self.outcomes.name} has no column {key[0]!r} to join on. Set `unit` to its ids: "
                f"one of {listing(results.columns, most=12)}."
            )
        for name in results.columns.intersection(header).difference([*key, *_ROW_NUMBERS]):
            tell(f"Note: both files have a column {name!r}. The assignment's is used.")
        return with_outcomes(table, key, results, unit or key), key

    def _only_other(self, header: Iterable[str], named: list[Text]) -> list[str]:
        """The ids are beyond doubt if they are called `unit`, or every other column has a role."""
        from knockon.experiment.analysis.known import EXPECTED_SPILLOVER, STRATUM

        taken = {*named, self._clusters, STRATUM, EXPECTED_SPILLOVER, *_ROW_NUMBERS}
        others = [name for name in header if name not in taken]
        if "unit" in others:
            return ["unit"]
        if len(others) != 1:
            raise OptionError(
                f"{self.assignment.name} has the columns {listing(header, most=12)}. Set `unit` to "
                "the one that holds the ids, and give it that name in each file."
            )
        return others
