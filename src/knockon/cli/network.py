"""knockon network: direct and spillover effects."""

from typing import Annotated, Any

from typer import Option

from knockon.cli import options
from knockon.cli.inputs import model_columns, read_ties, read_units
from knockon.cli.output import emit
from knockon.errors import OptionError, require_choice

Policies = Annotated[
    str | None, Option(help="Chances of treatment, or columns of them, with commas between.")
]


def command(
    data: options.Data,
    edges: options.Edges,
    unit: Annotated[str, Option(help="The column of ids.")],
    outcome: options.Outcome,
    treatment: options.Treatment,
    covariates: options.Covariates,
    categorical: options.Categorical = "",
    treated: options.Treated = None,
    policy: Policies = None,
    baseline: Policies = None,
    exposure: Annotated[
        str, Option(help="count, full, any, or a threshold on the share treated such as 0.5.")
    ] = "count",
    radius: Annotated[int, Option(help="How many steps a treatment can reach.")] = 1,
    spillover_from: Annotated[
        str | None, Option(help="The treatment that reaches others, if not the unit's own.")
    ] = None,
    contagion: Annotated[
        bool | None,
        Option("--contagion/--no-contagion", help="Let outcomes spread; on for auto-g."),
    ] = None,
    estimator: Annotated[str, Option(help="aaipw, weighting, regression or auto-g.")] = "aaipw",
    outcome_model: options.NuisanceModel = None,
    treatment_model: options.NuisanceModel = None,
    design: options.KnownDesign = None,
    folds: Annotated[int, Option(help="Folds for cross-fitting a forest.")] = 5,
    extrapolate: Annotated[
        bool, Option("--extrapolate", help="Give unsupported terms from the outcome model.")
    ] = False,
    variance: Annotated[
        str | None,
        Option(help="uniform, bartlett, parzen or psd for that kernel; cluster; or independent."),
    ] = None,
    bandwidth: Annotated[
        str | None, Option(help="The variance's reach in steps, or leung.")
    ] = None,
    cluster: options.Cluster = None,
    subset: options.Subset = None,
    weights: options.Weights = None,
    by: options.By = None,
    curve: Annotated[bool, Option("--curve", help="Add every policy from 0 to 1.")] = False,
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
    """Estimate direct and spillover effects from a table of units and their ties."""
    import knockon as ko
    from knockon.data.replacing import check_outputs

    check_outputs([report], [data, edges])
    require_choice("`estimator`", estimator, ("aaipw", "weighting", "regression", "auto-g"))
    models = options.model(outcome_model), options.treatment_model(treatment_model, design)
    settings: dict[str, Any] = {
        "outcome": outcome,
        "treatment": treatment,
        "covariates": options.split(covariates),
        "spillover_from": spillover_from,
        "cluster": cluster,
        "subset": subset,
        "weights": weights,
    }
    reading = {"encoding": encoding, "decimal": decimal}
    named = [*settings.values(), by, model_columns(*models)]
    table = read_units(
        data, named, ids=[unit, cluster], categorical=categorical, sheet=sheet, **reading
    )
    ends = {"source": source, "target": target, "weight": tie_weight, "directed": directed}
    network = read_ties(edges, **ends, sheet=edges_sheet, **reading)
    settings |= {
        "unit": unit,
        "treated": treated,
        "policy": _policies(policy),
        "baseline": _policies(baseline),
        "radius": radius,
        "outcome_model": models[0] or "linear",
        "variance": _variance(variance, bandwidth),
        "drop_unknown": drop_unknown,
        "level": level,
        "seed": seed,
        "n_jobs": n_jobs,
    }
    if estimator == "auto-g":
        if models[1] is not None or exposure != "count":
            raise OptionError("auto-g has no weights, so takes no treatment model or `exposure`.")
        fit = ko.auto_g(table, network, **settings, contagion=contagion is not False)
    else:
        share = _number_or_text(exposure)
        fit = ko.aaipw(
            table,
            network,
            **settings,
            exposure=share if isinstance(share, str) else ko.Threshold(share),
            contagion=bool(contagion),
            treatment_model=models[1] or "linear",
            folds=folds,
            estimator=estimator,
            extrapolate=extrapolate,
        )
    companions = [*([fit.by(by)] if by else []), *([fit.curve()] if curve else [])]
    emit(fit, *companions, output_format=output_format, report=report)


def _policies(text: str | None) -> Any:
    values = [_number_or_text(item) for item in options.split(text)]
    return values[0] if len(values) == 1 else values or None


def _variance(name: str | None, bandwidth: str | None) -> Any:
    from knockon.inference.hac import KERNELS, NetworkHAC

    if name is not None:
        rules = ("network", "cluster", "independent") * (bandwidth is None)
        require_choice("`variance`", name, (*KERNELS, *rules))
    if bandwidth is None and name in (None, "network", "cluster", "independent"):
        return name
    settings: list[Any] = [name or "uniform", bandwidth]
    if bandwidth is not None and bandwidth.isdecimal():
        settings[1] = int(bandwidth)
    return NetworkHAC(*settings)


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
