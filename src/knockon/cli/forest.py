"""knockon forest: each unit's effect, from a causal forest."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from knockon.cli import options
from knockon.cli.inputs import read_units
from knockon.cli.output import emit, tell
from knockon.errors import OptionError

if TYPE_CHECKING:
    import pandas as pd

    from knockon.forest.result import CausalForest
    from knockon.results.base import Result


def command(
    data: options.Data,
    outcome: Annotated[str | None, Option(help="The outcome's column.")] = None,
    treatment: Annotated[
        str | None, Option(help="The treatment's column: yes/no or a dose.")
    ] = None,
    covariates: Annotated[str | None, Option(help="Columns, with commas between.")] = None,
    categorical: options.Categorical = "",
    treated: options.Treated = None,
    unit: options.Unit = None,
    time: Annotated[
        str | None, Option(help="The column of periods in a long table: fit to the changes.")
    ] = None,
    periods: Annotated[str | None, Option(help="The two periods, the earlier first.")] = None,
    estimand: Annotated[
        str | None, Option(help="ate (the default), att (with --time), atc or overlap.")
    ] = None,
    cluster: options.Cluster = None,
    weights: options.Weights = None,
    subset: options.Subset = None,
    by: options.By = None,
    bins: Annotated[int | None, Option(help="Cut the --by column into this many groups.")] = None,
    project: Annotated[str, Option(help="Columns for a best linear projection.")] = "",
    test: Annotated[bool, Option("--test", help="Test whether the effects really vary.")] = False,
    trees: Annotated[int, Option(help="The number of trees.")] = 2000,
    leaf_size: Annotated[int, Option(help="The fewest units of each arm in a leaf.")] = 5,
    clip: Annotated[float, Option(help="How near to 0 or 1 a propensity may come.")] = 0.01,
    output: Annotated[Path | None, Option(help="Write each unit's effect to this table.")] = None,
    save: Annotated[Path | None, Option(help="Write the fitted forest to this file.")] = None,
    load: Annotated[
        Path | None, Option(help="Fit nothing: predict the table's rows with this saved forest.")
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
    """Estimate how an effect varies from unit to unit."""
    from knockon.data.replacing import check_outputs
    from knockon.files import table_writer
    from knockon.forest.api import causal_forest
    from knockon.forest.differences import did_forest

    check_outputs([output, save, report], [data, load])
    if output is not None:
        table_writer(output)
    if unit in ("estimate", "std_error", "conf_low", "conf_high"):
        raise OptionError(f"The effects have their own column {unit!r}. Rename the ids' column.")
    reading: dict[str, Any] = {"sheet": sheet, "encoding": encoding, "decimal": decimal}
    if load is not None:
        fitting = [outcome, treatment, covariates, time, cluster, weights, subset, estimand]
        if any([*fitting, by, project, test, save, report]):
            raise OptionError("`load` only predicts. Give it the table, `unit` and `output`.")
        _predict(data, reading, load, unit, output, level, n_jobs, output_format)
        return
    if outcome is None or treatment is None or covariates is None:
        raise OptionError("Give `outcome`, `treatment` and `covariates`, or a forest to `load`.")
    if (periods and not time) or (time and not unit) or (bins and not by):
        raise OptionError("`periods` needs `time`, `time` needs `unit`, and `bins` needs `by`.")

    extras = [*filter(None, [by]), *options.split(project)]
    named = [outcome, treatment, options.split(covariates), extras, weights, subset, time]
    table = read_units(data, named, ids=[unit, cluster], categorical=categorical, **reading)
    settings: dict[str, Any] = {
        "outcome": outcome,
        "treatment": treatment,
        "covariates": options.split(covariates),
        "estimand": estimand or ("att" if time else "ate"),
        "treated": treated,
        "unit": unit,
        "cluster": cluster,
        "weights": weights,
        "subset": subset,
        "trees": trees,
        "leaf_size": leaf_size,
        "clip": clip,
        "level": level,
        "seed": seed,
        "n_jobs": n_jobs,
    }
    fit: CausalForest
    companions: list[Result] = []
    if time is None:
        fit = causal_forest(table, **settings)
    else:
        pair = options.split(periods) or None
        fit = did_forest(table, time=time, periods=pair, keep=extras, **settings)
        if output_format is options.OutputFormat.json:
            companions.append(fit.unadjusted)
        elif output_format is options.OutputFormat.csv:
            tell(f"Note: {fit.unadjusted.title}. {fit.unadjusted.finding}")
    companions += _companions(fit, by, bins, options.split(project), test)
    if output is not None:
        _write(_labelled(fit.predict(), fit.sample.frame, unit), output)
    if save is not None:
        fit.save(save)
        tell(f"Wrote {save}")
    emit(fit, *companions, output_format=output_format, report=report)


def _companions(
    fit: "CausalForest", by: str | None, bins: int | None, project: list[str], test: bool
) -> list["Result"]:
    results: list[Result] = []
    if by:
        results.append(fit.by(by, bins=bins))
    if project:
        results.append(fit.best_linear_projection(project))
    if test:
        results += [fit.calibration(), fit.rank_effects()]
    return results


def _predict(
    data: Path,
    reading: dict[str, Any],
    load: Path,
    unit: str | None,
    output: Path | None,
    level: float,
    n_jobs: int | None,
    output_format: options.OutputFormat,
) -> None:
    from knockon.files import csv_text, read_table
    from knockon.forest.storage import load_forest

    if output_format is options.OutputFormat.json:
        raise OptionError("`load` prints its effects as CSV, or writes them to `output`.")
    fit = load_forest(load, n_jobs=n_jobs)
    covariates = fit.sample.covariates
    text = [coding.name for coding in covariates.codings if coding.levels is not None]
    text += [unit] if unit else []
    table = read_table(data, columns=covariates.names, text_columns=text, **reading)
    effects = _labelled(fit.predict(table, level=level), table, unit)
    if output is None:
        print(csv_text(effects), end="")
    else:
        _write(effects, output)


def _labelled(effects: "pd.DataFrame", table: "pd.DataFrame", unit: str | None) -> "pd.DataFrame":
    """Effects beside their ids as the user wrote them, or else beside their row numbers."""
    from knockon.data.columns import column

    labels = range(1, len(table) + 1) if unit is None else column(table, unit, "unit").array
    effects = effects.reset_index(drop=True)
    effects.insert(0, unit or "row", labels)
    return effects


def _write(effects: "pd.DataFrame", output: Path) -> None:
    from knockon.files import write_table

    write_table(effects, output)
    tell(f"Wrote {output}")
