"""knockon network: direct and spillover effects."""

from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import knockon as ko
from knockon.cli.options import UNIT, Data, DropUnknown, FitsEffect, Models, Radius, Text, Ties
from knockon.cli.values import is_name, split
from knockon.errors import require_choice

Policies = Annotated[Text, Option(help="Chances of treatment, or columns of them, with commas.")]
_RULES = ("network", "cluster", "independent")


class NetworkCommand(FitsEffect, Models, Ties):
    """Estimate direct and spillover effects from a table of units and their ties."""

    data: Data
    edges: Annotated[Path, Option(help="The ties: an edge list, a survey, a matrix or a graph.")]
    unit: Annotated[str, Option(help=UNIT)] = field()
    policy: Policies = None
    baseline: Policies = None
    exposure: Annotated[
        str, Option(help="count, full, any, or a threshold on the share treated such as 0.5.")
    ] = "count"
    radius: Radius = 1
    spillover_from: Annotated[
        Text, Option(help="The treatment that reaches others, if not the unit's own.")
    ] = None
    contagion: Annotated[bool | None, Option(help="Let outcomes spread; on for auto-g.")] = None
    estimator: Annotated[str, Option(help="aaipw, weighting, regression or auto-g.")] = "aaipw"
    extrapolate: Annotated[
        bool, Option("--extrapolate", help="Give unsupported terms from the outcome model.")
    ] = False
    variance: Annotated[
        Text, Option(help="uniform, bartlett, parzen or psd for that kernel; cluster; independent.")
    ] = None
    bandwidth: Annotated[Text, Option(help="The variance's reach in steps, or leung.")] = None
    curve: Annotated[bool, Option("--curve", help="Add every policy from 0 to 1.")] = False
    drop_unknown: DropUnknown = False

    def run(self) -> None:
        self.check_outputs([self.data, self.edges], None)
        require_choice(
            "`estimator`", self.estimator, ("aaipw", "weighting", "regression", "auto-g")
        )
        own = "policy baseline exposure radius spillover_from contagion extrapolate drop_unknown"
        settings = self.roles | self.models | self.given(own) | {"variance": self._variance()}
        policies = [p for p in split(f"{self.policy or ''},{self.baseline or ''}") if is_name(p)]
        table = self.read_units(self.data, self.spillover_from, *policies, *self.model_columns)
        network = self.read_ties(self.edges)
        if self.estimator == "auto-g":
            fit = self.call(ko.auto_g, table, network, **settings)
        else:
            fit = self.call(ko.aaipw, table, network, **settings, **self.given("estimator"))
        self.emit(*self.results(fit, *([fit.curve()] if self.curve else [])))

    def _variance(self) -> Any:
        from knockon.inference.hac import KERNELS

        rules = _RULES if self.bandwidth is None else ()
        if self.variance is not None:
            require_choice("`variance`", self.variance, (*KERNELS, *rules))
        if rules and self.variance in (None, *rules):
            return self.variance
        kernel: Any = self.variance or "uniform"
        return ko.NetworkHAC(kernel, **self.given("bandwidth"))
