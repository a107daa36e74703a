"""knockon effect: an average effect where units do not affect one another."""

from enum import StrEnum
from typing import Annotated

from typer import Option

import knockon as ko
from knockon.cli.options import Averages, Data, Models, Text, WritesWeights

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


class EffectCommand(WritesWeights, Averages, Models):
    """Estimate an average effect by AIPW, weighting, regression, matching or differences."""

    data: Data
    method: Annotated[MethodName, Option(help="The estimator.")] = MethodName.aipw
    normalize: Annotated[bool, Option(help="Scale each arm's weights to sum to one.")] = True
    neighbours: Annotated[int, Option(help="Matches for each unit.")] = 1
    instrument: Annotated[Text, Option(help="A yes/no column that moves the treatment.")] = None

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
        table = self.read_weighed(self.data, *named)
        fit = self.call(function, table, **settings)
        self.unused(_UNUSED.get(method, ""), f"in {method}")
        results = self.results(fit)
        self.write_weights(table, fit)
        self.emit(*results)
