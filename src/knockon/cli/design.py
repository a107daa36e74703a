"""knockon design: choose the clusters of an experiment, and write who is treated."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import knockon as ko
from knockon.cli.options import UNIT, Assigns, DropUnknown, Radius, Text, Ties
from knockon.cli.values import split
from knockon.errors import require_choice, require_level

_PASSED_ON = (
    "xi spillover outcome_sd correlation pre_outcome unit susceptibility radius feedback "
    "network_weights compare clusters share bias_weight min_clusters solver drop_unknown n_jobs"
)


class DesignCommand(Assigns, Ties):
    """Choose the clusters of an experiment on a network, and write who is treated."""

    edges: Annotated[list[Path], Argument(help="The ties; several files if several may matter.")]
    spillover: Annotated[
        Text, Option(help="The change in an outcome when all neighbours are treated, or low,high.")
    ] = None
    pre_outcome: Annotated[Text, Option(help="The column of earlier outcomes.")] = None
    outcome_sd: Annotated[float | None, Option(help="The outcome's standard deviation.")] = None
    correlation: Annotated[
        float | None, Option(help="The outcome's correlation in a cluster; by default 1.")
    ] = None
    xi: Annotated[Text, Option(help="In place of those: xi, or low,high.")] = None
    data: Annotated[Path | None, Option(help="A table with a row for each unit.")] = None
    unit: Annotated[Text, Option(help=UNIT)] = None
    susceptibility: Annotated[Text, Option(help="A column: how much spillover each takes.")] = None
    compare: Annotated[str, Option(help="Columns of your own clusters, to score.")] = ""
    clusters: Annotated[Text, Option(help="A column of your own clusters, to use.")] = None
    radius: Radius = 1
    feedback: Annotated[float, Option(help="The share of spillover passed on at each step.")] = 0.0
    network_weights: Annotated[str, Option(help="A weight for each file of ties.")] = ""
    share: Annotated[float, Option(help="The share of clusters to treat.")] = 0.5
    stratify: Annotated[str, Option(help="size, pre_outcome or none.")] = "size"
    bias_weight: Annotated[float, Option(help="The weight on squared bias.")] = 1.0
    min_clusters: Annotated[int | None, Option(help="The fewest effective clusters.")] = None
    solver: Annotated[str, Option(help="multilevel, or sdp for a lower bound.")] = "multilevel"
    drop_unknown: DropUnknown = False

    def run(self) -> None:
        self.check_assignment([*self.edges, self.data])
        require_choice("`stratify`", self.stratify, ("size", "pre_outcome", "none"))
        require_level(self.level)
        settings = self.given(_PASSED_ON)
        labels = [*split(self.unit), self.clusters, *split(self.compare)]
        if self.data is None:
            self.unused("sheet drop_unknown", "without `data`")
        else:
            measured = self.pre_outcome, self.susceptibility
            settings["data"] = self.read(self.data, measured, labels, others=False)
        networks = [self.read_ties(path) for path in self.edges]
        design = ko.causal_clustering(networks if len(networks) > 1 else networks[0], **settings)
        strata = None if self.stratify == "none" else self.stratify
        table = design.assign(seed=self.seed, stratify=strata)
        how = f"stratified by {strata}" if strata else "not stratified"
        facts = {**design.facts, "Assignment": f"seed {self.seed}, {how}"}
        if self.effect is not None or design.n_clusters * min(self.share, 1 - self.share) >= 2:
            facts |= _power(design, self.effect, stratify=strata, level=self.level)
        self.write_assignment(table)
        self.emit(replace(design, facts=facts))


def _power(design: "ko.ClusterDesign", effect: float | None, **plan: Any) -> dict[str, str]:
    from knockon.rounding import format_number

    both = "{} with spillover estimated from the network; {} with it taken as stated"
    plans: list[Any] = [plan | {"allowance": allowance} for allowance in ("estimated", "stated")]
    smallest = (format_number(design.minimum_detectable_effect(**each)) for each in plans)
    facts = {"Detectable": "at 80% power, " + both.format(*smallest)}
    if effect is not None:
        powers = (f"{design.power(effect, **each):.0%}" for each in plans)
        facts["Power"] = f"for an effect of {effect:g}, " + both.format(*powers)
    return facts
