"""knockon analyze: the effect in a finished cluster experiment."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from knockon.cli import options
from knockon.cli.inputs import read_ties
from knockon.cli.output import emit, tell


def command(
    assignment: Annotated[Path, Argument(help="The table that knockon design wrote.")],
    outcome: options.Outcome,
    outcomes: Annotated[
        Path | None, Argument(help="The outcomes by id, unless the assignment has them.")
    ] = None,
    unit: Annotated[
        str | None, Option(help="The column of ids; by default the assignment's first column.")
    ] = None,
    treatment: options.Treatment = "treatment",
    treated: options.Treated = None,
    cluster: Annotated[str, Option(help="The column of randomised clusters.")] = "cluster",
    strata: Annotated[str | None, Option(help="The column of strata.")] = None,
    covariates: options.Covariates = "",
    categorical: options.Categorical = "",
    pre_outcome: Annotated[str | None, Option(help="Earlier outcomes to adjust for.")] = None,
    denominator: Annotated[str | None, Option(help="The denominator of a ratio metric.")] = None,
    weights: options.Weights = None,
    subset: options.Subset = None,
    edges: Annotated[Path | None, Option(help="The ties, to estimate and test spillover.")] = None,
    spillover: Annotated[
        float | None, Option(help="The largest possible spillover, in place of an estimate.")
    ] = None,
    radius: Annotated[int, Option(help="How many steps away a neighbour may be, 1 or 2.")] = 1,
    steps: Annotated[int, Option(help="How many steps to follow estimated spillover.")] = 2,
    draws: Annotated[int, Option(help="Reassignments in the spillover test.")] = 999,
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
    seed: options.Seed = 0,
    n_jobs: options.Jobs = None,
    output_format: options.Format = options.OutputFormat.table,
    report: options.Report = None,
) -> None:
    """Estimate the effect of treating everyone, from an assignment and its outcomes."""
    from knockon.data.columns import column
    from knockon.data.replacing import check_outputs
    from knockon.experiment.analysis.known import with_outcomes
    from knockon.experiment.effect import cluster_effect
    from knockon.files import read_table

    check_outputs([report], [assignment, outcomes, edges])
    measured = [outcome, pre_outcome, denominator, weights, subset, *options.split(covariates)]
    roles, named = [treatment, cluster], [name for name in measured if name]
    read = partial(read_table, sheet=sheet, encoding=encoding, decimal=decimal)
    # The ids' column is found first and then read as text, so that 1.10 is not taken for 1.1.
    if outcomes is None:
        key = unit or read(assignment, columns=roles).columns[0]
        ids = [key, cluster] if unit or edges else [cluster]
        table = read(assignment, columns=[*roles, *named], text_columns=ids)
    else:
        header = read_table(assignment, columns=roles).columns
        key = unit if unit and unit in header else header[0]
        wanted = [name for name in named if name not in header]
        results = read(outcomes, columns=wanted, text_columns=[unit or key])
        for name in results.columns.intersection(header).difference([key]):
            tell(f"Note: both files have a column {name!r}. The assignment's is used.")
        table = read_table(assignment, columns=roles, text_columns=[key, cluster])
        table = with_outcomes(table, key, results, unit or key)
    for name in options.split(categorical):
        table[name] = column(table, name, "categorical").astype("category")

    ends = {"source": source, "target": target, "weight": tie_weight, "directed": directed}
    network = edges and read_ties(
        edges, **ends, sheet=edges_sheet, encoding=encoding, decimal=decimal
    )
    result = cluster_effect(
        table,
        outcome=outcome,
        treatment=treatment,
        cluster=cluster,
        covariates=tuple(options.split(covariates)),
        pre_outcome=pre_outcome,
        denominator=denominator,
        network=network,
        unit=key if unit or edges else None,
        spillover=spillover,
        radius=radius,
        steps=steps,
        strata=strata,
        treated=treated,
        weights=weights,
        subset=subset,
        level=level,
        draws=draws,
        drop_unknown=drop_unknown,
        seed=seed,
        n_jobs=n_jobs,
    )
    emit(result, output_format=output_format, report=report)
