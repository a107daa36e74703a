"""knockon effect: an average effect where units do not affect one another."""

from enum import StrEnum
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from knockon.cli import options
from knockon.cli.inputs import model_columns, read_units
from knockon.cli.output import emit, tell
from knockon.errors import OptionError


class Estimator(StrEnum):
    aipw = "aipw"
    ipw = "ipw"
    regression_adjustment = "regression_adjustment"
    partial_linear = "partial_linear"
    matching = "matching"


def command(
    data: options.Data,
    outcome: options.Outcome,
    treatment: options.Treatment,
    covariates: options.Covariates,
    method: Annotated[Estimator, Option(help="The estimator.")] = Estimator.aipw,
    estimand: Annotated[str | None, Option(help="ate (the default), att, atc or overlap.")] = None,
    outcome_model: options.NuisanceModel = None,
    treatment_model: options.NuisanceModel = None,
    design: options.KnownDesign = None,
    folds: Annotated[
        str | None, Option(help="Folds for cross-fitting: 5 by default, 1 for none, or a column.")
    ] = None,
    repeats: Annotated[int | None, Option(help="How many times to draw the folds.")] = None,
    normalize: Annotated[
        bool | None, Option(help="Scale each arm's weights to sum to one, as by default.")
    ] = None,
    clip: Annotated[
        float | None, Option(help="How near 0 or 1 a propensity may be; 0.01 by default.")
    ] = None,
    trees: Annotated[int | None, Option(help="The size of each forest.")] = None,
    neighbours: Annotated[int | None, Option(help="Matches for each unit; 1 by default.")] = None,
    instrument: Annotated[
        str | None, Option(help="A yes/no column that moves the treatment.")
    ] = None,
    time: Annotated[
        str | None, Option(help="With --unit, the column of periods: difference in differences.")
    ] = None,
    periods: Annotated[str | None, Option(help="The two periods, the earlier first.")] = None,
    unit: options.Unit = None,
    treated: options.Treated = None,
    categorical: options.Categorical = "",
    cluster: options.Cluster = None,
    weights: options.Weights = None,
    subset: options.Subset = None,
    by: options.By = None,
    balance: Annotated[bool, Option("--balance", help="Also show covariate balance.")] = False,
    sensitivity: Annotated[
        bool, Option("--sensitivity", help="Also bound the effect of unmeasured confounding.")
    ] = False,
    outcome_weights: Annotated[
        Path | None, Option(help="Write the table, with each row's outcome weight, to this file.")
    ] = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    level: options.Level = 0.95,
    seed: options.Seed = 0,
    n_jobs: options.Jobs = None,
    output_format: options.Format = options.OutputFormat.table,
    report: options.Report = None,
) -> None:
    """Estimate an average effect by AIPW, weighting, regression, matching or differences."""
    import knockon
    from knockon.data.replacing import check_outputs
    from knockon.files import table_writer, write_table

    check_outputs([report, outcome_weights], [data])
    if outcome_weights is not None:
        table_writer(outcome_weights)
    settings: dict[str, Any] = {
        "estimand": estimand,
        "outcome_model": options.model(outcome_model),
        "treatment_model": options.treatment_model(treatment_model, design),
        "folds": int(folds) if folds and folds.lstrip("-").isdigit() else folds,
        "repeats": repeats,
        "normalize": normalize,
        "clip": clip,
        "trees": trees,
        "neighbours": neighbours,
        "instrument": instrument,
        "periods": options.split(periods) or None,
        "unit": unit,
        "treated": treated,
        "cluster": cluster,
        "weights": weights,
        "subset": subset,
        "by": by,
        "level": level,
        "seed": seed or None,
        "n_jobs": n_jobs,
    }
    name = _fit_settings(method.value, time, settings)
    names = options.split(covariates)
    models = model_columns(settings.get("outcome_model"), settings.get("treatment_model"))
    named = [outcome, treatment, names, instrument, weights, subset, by, time, models]
    reading = {"sheet": sheet, "encoding": encoding, "decimal": decimal}
    table = read_units(data, named, ids=[unit, cluster], categorical=categorical, **reading)
    if outcome_weights is not None and "outcome_weight" in table:
        raise OptionError("The table already has a column 'outcome_weight'. Rename it first.")

    roles = {"outcome": outcome, "treatment": treatment, "covariates": names}
    fit = getattr(knockon, name)(table, **roles, **settings)
    companions = [knockon.balance(fit)] if balance else []
    companions += [knockon.sensitivity(fit)] if sensitivity else []
    if outcome_weights is not None:
        write_table(table.assign(outcome_weight=fit.outcome_weights), outcome_weights)
        tell(f"Wrote {outcome_weights}")
    emit(fit, *companions, output_format=output_format, report=report)


def _fit_settings(method: str, time: str | None, settings: dict[str, Any]) -> str:
    """Name the function to call, and trim the settings to those given, which it must all take."""
    import knockon

    name = method if time is None else "did"
    if time is not None:
        if settings["unit"] is None:
            raise OptionError("`time` needs `unit`, the column that says whose rows are whose.")
        settings |= {"time": time, "method": method}
        if settings["estimand"] == "att":
            del settings["estimand"]
    taken = signature(getattr(knockon, name)).parameters
    for option, value in list(settings.items()):
        # Matching draws nothing at random, so a seed is harmless.
        if value is None or (option == "seed" and option not in taken):
            del settings[option]
        elif option not in taken:
            raise OptionError(f"`{option}` does not apply to {name}. Leave it out.")
    return name
