"""knockon effect: an average effect where units do not affect one another."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

import knockon as ko
from knockon.cli.options import Averages, Data, FitsEffect, Models, Text
from knockon.errors import OptionError

_UNUSED = {
    "ipw": "outcome_model",
    "regression_adjustment": "treatment_model normalize clip",
    "partial_linear": "normalize clip",
    "matching": "seed",
}


class MethodName(StrEnum):
    aipw = "aipw"
    ipw = "ipw"
    regression_adjustment = "regression_adjustment"
    partial_linear = "partial_linear"
    matching = "matching"


class EffectCommand(FitsEffect, Averages, Models):
    """Estimate an average effect by AIPW, weighting, regression, matching or differences."""

    data: Data
    method: Annotated[MethodName, Option(help="The estimator.")] = MethodName.aipw
    normalize: Annotated[bool, Option(help="Scale each arm's weights to sum to one.")] = True
    neighbours: Annotated[int, Option(help="Matches for each unit.")] = 1
    instrument: Annotated[Text, Option(help="A yes/no column that moves the treatment.")] = None
    outcome_weights: Annotated[
        Path | None, Option(help="Write the table, with each row's outcome weight, to this file.")
    ] = None

    def run(self) -> None:
        self.check_outputs([self.data], self.outcome_weights)
        method, own = self.method.value, self.given("normalize neighbours instrument")
        settings, function = self.roles | self.averaging | self.models | own, getattr(ko, method)
        if self.time is not None:
            settings["method"], function = method, ko.did
            if self.estimand == "att":
                del settings["estimand"]
        elif method == "matching":
            settings.pop("seed", None)
        named = self.instrument, self.time, *self.model_columns
        table = self.read_units(self.data, *named, others=self.outcome_weights is not None)
        if self.outcome_weights is not None and "outcome_weight" in table:
            raise OptionError("The table already has a column 'outcome_weight'. Rename it first.")
        fit = self.call(function, table, **settings)
        self.unused(_UNUSED.get(method, ""), f"in {method}")
        results = self.results(fit)
        if self.outcome_weights is not None:
            self.write(table.assign(outcome_weight=fit.outcome_weights), self.outcome_weights)
        self.emit(*results)
