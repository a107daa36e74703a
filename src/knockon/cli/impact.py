"""knockon impact: what an intervention did to a time series."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from knockon.cli import options
from knockon.cli.output import emit, tell
from knockon.errors import OptionError, require_choice

if TYPE_CHECKING:
    from knockon.impact.result import Impact
    from knockon.results.base import Result

_PLACEBOS = ("time", "controls")


def command(
    data: options.Data,
    outcome: Annotated[str, Option(help="The affected series, or several with commas between.")],
    time: Annotated[str, Option(help="The column of dates, or of numbers such as years.")],
    start: Annotated[
        str | None,
        Option(help="The first affected time. For many series: NAME=TIME,... or a column."),
    ] = None,
    end: Annotated[str | None, Option(help="The last time to count.")] = None,
    pre_end: Annotated[str | None, Option(help="The last time to fit, to leave a gap.")] = None,
    controls: Annotated[
        str | None, Option(help="Unaffected series; '' for none. By default all numeric columns.")
    ] = None,
    by: Annotated[str | None, Option(help="The column naming each series of a long table.")] = None,
    model: Annotated[str, Option(help="robust, or classic for R's model.")] = "robust",
    seasons: Annotated[
        str | None, Option(help="Periods in time steps, such as 7,365.25 or 7x24; '' for none.")
    ] = None,
    trend: Annotated[
        bool | None, Option("--trend/--no-trend", help="By default on for robust only.")
    ] = None,
    dynamic: Annotated[bool, Option("--dynamic", help="Let the coefficients drift.")] = False,
    expected_controls: Annotated[float, Option(help="How many controls may matter.")] = 3,
    log: Annotated[bool, Option("--log", help="Model the outcome's logarithm.")] = False,
    date_order: Annotated[str | None, Option(help="dmy, mdy or ymd, for 01/02/2024.")] = None,
    placebo: Annotated[str, Option(help="Placebos to run: time, controls or both.")] = "",
    power: Annotated[bool, Option("--power", help="Add the detectable effect.")] = False,
    periods: Annotated[
        int | None,
        Option(help="In place of --start: find the power of a test this many rows long."),
    ] = None,
    draws: Annotated[int, Option(help="Posterior draws to keep.")] = 2000,
    output: Annotated[Path | None, Option(help="Write each time's effect to this table.")] = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    level: options.Level = 0.95,
    seed: options.Seed = 0,
    n_jobs: options.Jobs = None,
    output_format: options.Format = options.OutputFormat.table,
    report: options.Report = None,
) -> None:
    """Estimate what an intervention did to a time series."""
    from knockon.data.replacing import check_outputs
    from knockon.files import read_table, table_writer, write_table
    from knockon.impact.api import causal_impact, impact_power

    check_outputs([output, report], [data])
    if output is not None:
        table_writer(output)
    placebos = list(_PLACEBOS) if placebo == "both" else options.split(placebo)
    for kind in placebos:
        require_choice("`placebo`", kind, _PLACEBOS)
    outcomes, chosen = options.split(outcome), None if controls is None else options.split(controls)
    if (start is None) == (periods is None):
        raise OptionError("Give `start` to estimate an effect, or `periods` to plan for one.")
    if (by or len(outcomes) != 1) and (placebos or power or periods is not None):
        raise OptionError("`placebo`, `power` and `periods` take one series at a time.")
    if periods is not None and (placebos or output or end):
        raise OptionError("`placebo`, `output` and `end` need a `start`.")

    # In a long table a control may be a group, not a column.
    names = [*outcomes, time, *([] if by else chosen or [])]
    table = read_table(
        data,
        columns=names,
        text_columns=[by] if by else [],
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
    )
    settings: dict[str, Any] = {
        "outcome": outcomes[0] if len(outcomes) == 1 else outcomes,
        "time": time,
        "controls": chosen,
        "pre_end": _moment(pre_end),
        "model": model,
        "seasons": None if seasons is None else [_season(s) for s in options.split(seasons)],
        "trend": trend,
        "dynamic": dynamic,
        "expected_controls": expected_controls,
        "log": log,
        "date_order": date_order,
        "draws": draws,
        "level": level,
        "seed": seed,
        "n_jobs": n_jobs,
    }
    if periods is not None:
        plan = impact_power(table, periods=periods, **settings)
        emit(plan, output_format=output_format, report=report)
        return
    fit = causal_impact(table, start=_moment(start), end=_moment(end), by=by, **settings)
    companions = _companions(fit, placebos, power, n_jobs)
    if output is not None:
        write_table(fit.pointwise(), output)
        tell(f"Wrote {output}")
    emit(fit, *companions, output_format=output_format, report=report)


def _companions(
    fit: "Impact", placebos: list[str], power: bool, n_jobs: int | None
) -> list["Result"]:
    results: list[Result] = []
    if "time" in placebos:
        results.append(fit.placebo_in_time(n_jobs=n_jobs))
    if "controls" in placebos:
        results.append(fit.placebo_across_controls(n_jobs=n_jobs))
    if power:
        results.append(fit.power())
    return results


def _moment(text: str | None) -> str | dict[str, str] | None:
    """One time, or one for each series from NAME=TIME,NAME=TIME."""
    if text is None or "=" not in text:
        return text
    pairs = (item.rpartition("=") for item in options.split(text))
    return {name.strip(): moment.strip() for name, _, moment in pairs}


def _season(text: str) -> float | tuple[float, int]:
    parts, _, duration = text.partition("x")
    try:
        return (float(parts), int(duration)) if duration else float(parts)
    except ValueError:
        raise OptionError(f"`seasons` takes periods such as 7 or 7x24, not {text!r}.") from None
