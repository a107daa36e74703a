"""The public functions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from knockon.data.columns import Table, as_frame, as_names
from knockon.errors import OptionError, listing, require_count
from knockon.impact.analysis import Options, Request, analyse
from knockon.impact.many import analyse_many, long_requests, wide_requests
from knockon.impact.power import ImpactPower
from knockon.impact.seasons import Seasons
from knockon.impact.series import LEAST_BEFORE, numeric_columns, time_column, unreadable_columns
from knockon.impact.timeline import read_timeline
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
    log: bool = False,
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
        model: "robust" learns the drift and the autocorrelation. "classic" is R's CausalImpact.
        seasons: A period in time steps, or a list of periods and (parts, duration) pairs. By
            default the robust model takes them from the dates, and the classic has none.
        trend: Whether the level has a slope. By default it does in the robust model only.
        dynamic: Let the controls' coefficients drift, in place of selecting among them.
        expected_controls: How many controls matter, before seeing the data.
        log: Model the logs of the outcome and of positive controls. Effects keep their units.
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
    shared = picked(locals(), "model dynamic expected_controls log date_order draws level seed")
    options = Options(seasons=(), trend=False, given_seasons=seasons, given_trend=trend, **shared)
    frame = as_frame(data)
    times = time_column(frame, time)
    several = pd.api.types.is_list_like(outcome)
    outcomes: list[Any] = as_names(outcome) if several else [outcome]
    if not outcomes or (several and by is not None):
        raise OptionError("`outcome` must name one column, or without `by` a list of columns.")
    chosen = None if controls is None else as_names(controls)
    columns = numeric_columns(frame, [*outcomes, times.name]) if chosen is None else chosen
    request = Request(frame, times, outcomes[0], columns, start, end, pre_end)
    if by is not None:
        requests, options = long_requests(request, by, chosen, options)
        fit: Effects = analyse_many(requests, str(outcome), options, n_jobs)
    elif several:
        fit = analyse_many(wide_requests(request, outcomes), "each series", options, n_jobs)
    elif any(isinstance(moment, Mapping | list | tuple) for moment in (start, end, pre_end)):
        raise OptionError("One series takes one `start`, one `end` and one `pre_end`.")
    else:
        fit = analyse(request, options, n_jobs)
    named = [*outcomes, times.name, by, *(m for m in (start, end, pre_end) if isinstance(m, str))]
    left_over = chosen is None and frame.shape[1] > len(columns) + len(outcomes) + (time in frame)
    if left_over and (spoilt := unreadable_columns(frame, named)):
        note = f"Not used as controls, being held as text: {listing(spoilt)}."
        return replace(fit, notes=(note, *fit.notes))
    return fit


@recorded
def impact_power(
    data: Table,
    *,
    outcome: str,
    periods: int,
    time: str | None = None,
    effects: Sequence[float] | None = None,
    power: float = 0.8,
    **options: Any,
) -> ImpactPower:
    """Before an intervention, find how large its effect must be to show within `periods` rows.

    The last `periods` rows stand in for the future. `options` are those of `causal_impact`.

    Returns:
        The power at each of `effects`, and the least effect that is found with `power`.

    Example:
        >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
        >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
        >>> least = ko.impact_power(days, outcome="sales", periods=20, draws=400).minimum_effect
    """
    require_count("periods", periods)
    if unwanted := {"start", "end", "by"} & options.keys():
        raise OptionError(f"Power is for one series before any start. Leave out `{min(unwanted)}`.")
    times = read_timeline(time_column(as_frame(data), time), options.get("date_order")).times
    if len(times) < periods + LEAST_BEFORE:
        raise OptionError(
            f"`periods` is {periods:,}, which needs at least {periods + LEAST_BEFORE:,} rows of "
            f"history, and there are {len(times):,}."
        )
    fit = causal_impact(data, outcome=outcome, time=time, start=times[-periods], **options)
    return fit.power(effects, power=power)
