"""knockon network: direct and spillover effects."""

from dataclasses import field
from typing import Annotated, Any

from typer import Option

import knockon as ko
from knockon.cli.neighbours import Neighbours
from knockon.cli.options import UNIT, Data, Models, Radius, Text, each_outcome
from knockon.cli.values import is_name, split
from knockon.errors import OptionError, require_choice

Policies = Annotated[Text, Option(help="Chances of treatment, or columns of them, with commas.")]
_RULES = ("network", "cluster", "independent")


class NetworkCommand(Neighbours, Models):
    """Estimate direct and spillover effects from units and their ties, groups or places."""

    data: Data
    unit: Annotated[str, Option(help=UNIT)] = field()
    policy: Policies = None
    baseline: Policies = None
    exposure: Annotated[
        str, Option(help="count, full, any, or a threshold on the share treated such as 0.5.")
    ] = "count"
    spillover_on: Annotated[str, Option(help="Whose spillover: untreated or treated.")] = (
        "untreated"
    )
    average: Annotated[str, Option(help="What counts equally: units or groups.")] = "units"
    instrument: Annotated[Text, Option(help="What was assigned, if not all complied.")] = None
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
    randomization_test: Annotated[
        bool, Option("--randomization-test", help="Also test for no effect, and for no spillover.")
    ] = False
    missing_ties: Annotated[
        float | None, Option(help="Also correct for this share of ties missing.")
    ] = None

    def run(self) -> None:
        self.check_outputs([self.data, self.edges], None)
        require_choice(
            "`estimator`", self.estimator, ("aaipw", "weighting", "regression", "auto-g")
        )
        own = "policy baseline exposure radius spillover_from contagion extrapolate drop_unknown"
        own += " spillover_on average instrument"
        if self.conley is not None and self.given("variance bandwidth"):
            raise OptionError("Give `conley`, or `variance` and `bandwidth`, not both.")
        settings = {"variance": self._variance()} | self.roles | self.models | self.given(own)
        policies = [p for p in split(f"{self.policy or ''},{self.baseline or ''}") if is_name(p)]
        named = self.spillover_from, self.instrument, *policies, *self.model_columns
        network = self.network(table := self.read_units(self.data, *named))
        if self.estimator == "auto-g":
            fit = self.call(ko.auto_g, table, network, **settings)
        else:
            fit = self.call(ko.aaipw, table, network, **settings, **self.given("estimator"))
        others = [fit.curve()] if self.curve else []
        for each in each_outcome(fit):
            if self.randomization_test:
                nulls = ["no spillover"] if self.spillover_from else ["no effect", "no spillover"]
                others += [each.randomization_test(null, seed=self.seed) for null in nulls]
            if self.missing_ties is not None:
                others.append(ko.missing_ties(each, self.missing_ties))
        self.emit(*self.results(fit, *others))

    def _variance(self) -> Any:
        from knockon.inference.hac import KERNELS

        rules = _RULES if self.bandwidth is None else ()
        if self.variance is not None:
            require_choice("`variance`", self.variance, (*KERNELS, *rules))
        if rules and self.variance in (None, *rules):
            return self.variance
        kernel: Any = self.variance or "uniform"
        return ko.NetworkHAC(kernel, **self.given("bandwidth"))
