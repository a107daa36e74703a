"""knockon design: choose the clusters of an experiment, and write who is treated."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from knockon.cli import options
from knockon.cli.inputs import read_ties, read_units
from knockon.cli.output import emit, tell
from knockon.errors import OptionError

if TYPE_CHECKING:
    from knockon.experiment.result import ClusterDesign


def command(
    edges: Annotated[list[Path], Argument(help="The ties; several files if several may matter.")],
    spillover: Annotated[
        str | None,
        Option(help="The change in an outcome when all neighbours are treated, or low,high."),
    ] = None,
    pre_outcome: Annotated[str | None, Option(help="The column of earlier outcomes.")] = None,
    outcome_sd: Annotated[float | None, Option(help="The outcome's standard deviation.")] = None,
    correlation: Annotated[
        float | None, Option(help="The outcome's correlation in a cluster; by default 1.")
    ] = None,
    xi: Annotated[str | None, Option(help="In place of those: xi, or low,high.")] = None,
    output: Annotated[Path, Option(help="The file for the assignment.")] = Path("assignment.csv"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace that file.")] = False,
    data: Annotated[Path | None, Option(help="A table with a row for each unit.")] = None,
    unit: options.Unit = None,
    susceptibility: Annotated[
        str | None, Option(help="The column of how much spillover each unit takes.")
    ] = None,
    compare: Annotated[str, Option(help="Columns of your own clusters, to score.")] = "",
    clusters: Annotated[str | None, Option(help="A column of your own clusters, to use.")] = None,
    radius: Annotated[int, Option(help="How many steps spillover reaches, 1 or 2.")] = 1,
    feedback: Annotated[float, Option(help="The share of spillover passed on at each step.")] = 0.0,
    network_weights: Annotated[str, Option(help="A weight for each file of ties.")] = "",
    share: Annotated[float, Option(help="The share of clusters to treat.")] = 0.5,
    stratify: Annotated[str, Option(help="size, pre_outcome or none.")] = "size",
    effect: Annotated[float | None, Option(help="An effect to give the power for.")] = None,
    bias_weight: Annotated[float, Option(help="The weight on squared bias.")] = 1.0,
    min_clusters: Annotated[int | None, Option(help="The fewest effective clusters.")] = None,
    solver: Annotated[str, Option(help="multilevel, or sdp for a lower bound.")] = "multilevel",
    source: options.Source = None,
    target: options.Target = None,
    tie_weight: options.TieWeight = None,
    directed: options.Directed = False,
    drop_unknown: options.DropUnknown = False,
    sheet: options.Sheet = None,
    edges_sheet: options.EdgesSheet = None,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    level: options.Level = 0.95,
    seed: Annotated[int, Option(min=0, help="The seed of the assignment.")] = 0,
    n_jobs: options.Jobs = None,
    output_format: options.Format = options.OutputFormat.table,
    report: options.Report = None,
) -> None:
    """Choose the clusters of an experiment on a network, and write who is treated."""
    from knockon.data.replacing import check_outputs
    from knockon.errors import require_choice, require_level
    from knockon.experiment.api import causal_clustering
    from knockon.files import table_writer, write_table

    check_outputs([output, report], [*edges, data])
    table_writer(output)
    if output.exists() and not overwrite:
        raise OptionError(
            f"{str(output)!r} exists, and may be the only record of who was treated. Choose "
            "another `output`, or set `overwrite`."
        )
    require_choice("`stratify`", stratify, ("size", "pre_outcome", "none"))
    require_level(level)

    reading: dict[str, Any] = {"encoding": encoding, "decimal": decimal}
    table = None
    if data is not None:
        labels = [unit, clusters, *options.split(compare)]
        table = read_units(data, [pre_outcome, susceptibility], ids=labels, sheet=sheet, **reading)
    ends = {"source": source, "target": target, "weight": tie_weight, "directed": directed}
    networks = [read_ties(path, **ends, sheet=edges_sheet, **reading) for path in edges]
    design = causal_clustering(
        networks if len(networks) > 1 else networks[0],
        xi=_number_or_range(xi, "xi"),
        spillover=_number_or_range(spillover, "spillover"),
        outcome_sd=outcome_sd,
        correlation=correlation,
        pre_outcome=pre_outcome,
        data=table,
        unit=unit,
        susceptibility=susceptibility,
        radius=radius,
        feedback=feedback,
        network_weights=options.split_numbers(network_weights, "network_weights") or None,
        compare=tuple(options.split(compare)),
        clusters=clusters,
        share=share,
        bias_weight=bias_weight,
        min_clusters=min_clusters,
        solver=solver,
        drop_unknown=drop_unknown,
        n_jobs=n_jobs,
    )
    strata = None if stratify == "none" else stratify
    assignment = design.assign(seed=seed, stratify=strata)
    drawn = f"seed {seed}, " + (f"stratified by {strata}" if strata else "not stratified")
    design = replace(design, facts={**design.facts, "Assignment": drawn})
    if effect is not None or design.n_clusters * min(share, 1 - share) >= 2:
        design = _with_power(design, effect, stratify=strata, level=level)
    write_table(assignment, output)
    tell(f"Wrote {output}: {assignment['treatment'].sum():,} of {len(assignment):,} units treated")
    emit(design, output_format=output_format, report=report)


def _number_or_range(text: str | None, option: str) -> float | list[float] | None:
    if text is None:
        return None
    values = options.split_numbers(text, option)
    return values[0] if len(values) == 1 else values


def _with_power(design: "ClusterDesign", effect: float | None, **plan: Any) -> "ClusterDesign":
    from knockon.results.base import format_number

    both = "{} with spillover estimated from the network; {} with it taken as stated"
    plans: list[dict[str, Any]] = [
        plan | {"allowance": allowance} for allowance in ("estimated", "stated")
    ]
    smallest = (format_number(design.minimum_detectable_effect(**each)) for each in plans)
    facts = {"Detectable": "at 80% power, " + both.format(*smallest)}
    if effect is not None:
        powers = (f"{design.power(effect, **each):.0%}" for each in plans)
        facts["Power"] = f"for an effect of {effect:g}, " + both.format(*powers)
    return replace(design, facts={**design.facts, **facts})
