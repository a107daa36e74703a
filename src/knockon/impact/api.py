"""The public functions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import signature
from typing import Any, NamedTuple

import pandas as pd

from knockon.arguments import check_passed_on
from knockon.data.columns import Table, as_frame, as_names
from knockon.errors import OptionError, listing, require_count
from knockon.impact.analysis import analyse
from knockon.impact.many import analyse_many, long_requests, prepare_many, wide_requests
from knockon.impact.power import ImpactPower, power_of
from knockon.impact.preparation import Options, Prepared, Request, pool, prepare
from knockon.impact.seasons import Seasons
from knockon.impact.series import (
    LEAST_BEFORE,
    NOT_YET,
    numeric_columns,
    time_column,
    unreadable_columns,
)
from knockon.results.calls import picked, recorded
from knockon.results.effects import Effects


@recorded
def causal_impact(
    data: Table,
    *,
    outcome: str | Sequence[str],
    start: object,
    time: str | None = None,
    controls: str | Sequence[str] | None = None,
    end: object = None,
    pre_end: object = None,
    by: str | None = None,
    model: str = "robust",
    seasons: Seasons | None = None,
    trend: bool | None = None,
    dynamic: bool = False,
    expected_controls: float = 3,
    log: bool | None = None,
    keep_outliers: bool = False,
    date_order: str | None = None,
    draws: int = 2000,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Any:
    """Estimate what an intervention did to a time series, from a forecast of it without one.

    Args:
        data: A table with one row for each time, in any order.
        outcome: The affected series, or a list of several.
        start: The first affected time. For many series it may be a mapping by name, or, with
            `by`, a column; so may `end` and `pre_end`.
        time: The column of dates or numbers. By default the one column of timestamps, or the index.
        controls: Series that the intervention left alone. By default every other numeric column.
        end: The last time to count. By default the last row.
        pre_end: The last time to fit, if there is a gap before the start.
        by: The column that names each series of a long table. Those with no start are controls.
        model: "robust" learns the drift and the autocorrelation. "classic" is R's CausalImpact,
            and "synthetic" is synthetic difference-in-differences.
        seasons: A period in time steps, or a list of periods and (parts, duration) pairs. By
            default the robust model takes them from the dates, and the classic has none.
        trend: Whether the level has a slope. By default it does in the robust model only.
        dynamic: Let the controls' coefficients drift, in place of selecting among them.
        expected_controls: How many controls matter, before seeing the data.
        log: Model the logs of the outcome and of positive controls. Effects keep their units.
            By default the robust model does so if the spread grows with the level.
        keep_outliers: Take every value as it is. By default the robust model discounts outages
            and spikes, and leaves out controls that are far outside their own past.
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/2024.
        draws: Posterior draws to keep, over all chains.

    Returns:
        An `Impact`, or for many series an `Impacts`.

    Example:
        >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
        >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
        >>> fit = ko.causal_impact(days, outcome="sales", start=70, draws=400)
        >>> fit.tidy()["term"].tolist()
        ['average', 'cumulative', 'relative']
    """
    members, options, notes = _read(locals())
    if isinstance(members, Prepared):
        fit: Effects = analyse(members, n_jobs)
    else:
        fit = analyse_many(members, "each series" if by is None else str(outcome), options, n_jobs)
    return replace(fit, notes=(*notes, *fit.notes)) if notes else fit


@recorded
def impact_power(
    data: Table,
    *,
    outcome: str | Sequence[str],
    periods: int,
    time: str | None = None,
    treated: object = None,
    effects: Sequence[float] | None = None,
    power: float = 0.8,
    **options: Any,
) -> ImpactPower:
    """Before an intervention, find how large its effect must be to show within `periods` rows.

    Several outcomes are pooled, as are the series of a long table that `treated` names, with `by`.
    `options` are those of `causal_impact`.

    Returns:
        The power at each of `effects`, and the least effect that is found with `power`.

    Example:
        >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
        >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
        >>> least = ko.impact_power(days, outcome="sales", periods=20, draws=400).minimum_effect
    """
    require_count("periods", periods)
    if unwanted := {"start", "end"} & options.keys():
        raise OptionError(f"Power is planned before any start. Leave out `{min(unwanted)}`.")
    if (treated is None) != (options.get("by") is None):
        raise OptionError("A long table needs both `by`, and `treated` to name the series to pool.")
    defaults = {name: each.default for name, each in signature(causal_impact).parameters.items()}
    check_passed_on("impact_power", options, causal_impact)
    names: Any = treated if pd.api.types.is_list_like(treated) else [treated]
    start = NOT_YET if treated is None else dict.fromkeys(names, NOT_YET)
    given = {"data": data, "outcome": outcome, "time": time, "start": start}
    members, shared, notes = _read(defaults | options | given)
    prepared = members if isinstance(members, Prepared) else pool(members, shared)
    rows = len(prepared.series.times)
    if rows < periods + LEAST_BEFORE:
        raise OptionError(
            f"`periods` is {periods:,}, which needs at least {periods + LEAST_BEFORE:,} rows of "
            f"history, and there are {rows:,}."
        )
    series = prepared.series.extended(periods)
    found = power_of(series, prepared.spec, effects, power, options.get("n_jobs"))
    return replace(found, notes=(*notes, *prepared.notes, *found.notes))


class _Read(NamedTuple):
    members: Prepared | dict[Any, Prepared]  # one series, or many by name
    options: Options
    notes: list[str]


def _read(arguments: dict[str, Any]) -> _Read:
    """From the arguments of `causal_impact`."""
    given = {f"given_{name}": arguments[name] for name in ("seasons", "trend", "log")}
    shared = picked(arguments, "model dynamic expected_controls keep_outliers date_order")
    sampling = picked(arguments, "draws level seed")
    options = Options(seasons=(), trend=False, log=False, **given, **shared, **sampling)
    outcome, controls, time, by = picked(arguments, "outcome controls time by").values()
    moments = picked(arguments, "start end pre_end").values()
    frame = as_frame(arguments["data"])
    times = time_column(frame, time)
    several = pd.api.types.is_list_like(outcome)
    outcomes: list[Any] = as_names(outcome) if several else [outcome]
    if not outcomes or (several and by is not None):
        raise OptionError("`outcome` must name one column, or without `by` a list of columns.")
    chosen = None if controls is None else as_names(controls)
    columns = numeric_columns(frame, [*outcomes, times.name]) if chosen is None else chosen
    request = Request(frame, times, outcomes[0], columns, *moments)
    if by is not None:
        requests, options = long_requests(request, by, chosen, options)
        members: Prepared | dict[Any, Prepared] = prepare_many(requests, options)
    elif several:
        members = prepare_many(wide_requests(request, outcomes), options)
    elif any(isinstance(moment, Mapping | list | tuple) for moment in moments):
        raise OptionError("One series takes one `start`, one `end` and one `pre_end`.")
    else:
        members = prepare(request, options)
    named = [*outcomes, times.name, by, *(moment for moment in moments if isinstance(moment, str))]
    left_over = chosen is None and frame.shape[1] > len(columns) + len(outcomes) + (time in frame)
    spoilt = unreadable_columns(frame, named) if left_over else []
    notes = [f"Not used as controls, being held as text: {listing(spoilt)}."] if spoilt else []
    return _Read(members, options, notes)
