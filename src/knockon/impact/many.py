"""Many series in one call: several columns of a wide table, or the groups of a long one."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from knockon.data.columns import column, group_codes, numbers
from knockon.errors import DataError, KnockonError, OptionError, listing, suggestion
from knockon.impact.analysis import analyse
from knockon.impact.preparation import Options, Prepared, Request, pool, prepare
from knockon.impact.result import Impact, Impacts
from knockon.impact.series import numeric_columns
from knockon.impact.timeline import read_times, show_time
from knockon.impact.wording import ASSUMPTIONS, MEANINGS
from knockon.impact.workers import map_fits
from knockon.inference.estimates import Estimates

T = TypeVar("T")

_MOMENTS = ("start", "end", "pre_end")


def wide_requests(shared: Request, outcomes: list[str]) -> dict[Any, Request]:
    """One for each outcome column."""
    if treated := [name for name in outcomes if name in shared.controls]:
        raise OptionError(f"{listing(treated)} cannot be both an outcome and a control.")
    moments = _moments(shared, outcomes)
    if unknown := [name for name in outcomes if moments[name]["start"] is None]:
        raise OptionError(f"`start` has no entry for {listing(unknown)}.")
    return {name: replace(shared, outcome=name, **moments[name]) for name in outcomes}


def long_requests(
    shared: Request, by: str, controls: list[str] | None, options: Options
) -> tuple[dict[Any, Request], Options]:
    """One for each group with a start. The outcomes of the other groups serve as controls."""
    frame = shared.frame
    codes, labels = group_codes(column(frame, by, "by"), "by")
    times, date_order = read_times(shared.times, options.date_order)
    rows = {labels[code]: at for code, at in frame.groupby(codes).indices.items()}
    taken = [by, shared.outcome, shared.times.name]
    for option in _MOMENTS:
        if isinstance(name := getattr(shared, option), str) and name in frame.columns:
            by_group: dict[str, Any] = {option: _by_group(frame[name], rows)}
            shared = replace(shared, **by_group)
            taken.append(name)
    moments = _moments(shared, list(rows))
    untreated = {str(name): at for name, at in rows.items() if moments[name]["start"] is None}
    if len(untreated) == len(rows):
        raise OptionError(f"No group of {by!r} has a start.")
    # Synthetic DiD averages series of one kind, which a group's other columns are not.
    own = [] if options.model == "synthetic" else numeric_columns(frame, taken)
    if controls is not None:
        untreated = {name: at for name, at in untreated.items() if name in map(str, controls)}
        own = [name for name in controls if str(name) not in untreated]
    if clashes := [name for name in [*own, shared.outcome] if name in untreated]:
        raise DataError(f"{listing(clashes)} names both a column and a group. Rename the column.")

    outcome = pd.Series(numbers(column(frame, shared.outcome, "outcome"), "outcome"), times)
    donors = _side_by_side({name: outcome.iloc[at] for name, at in untreated.items()})
    columns = {name: column(frame, name, "controls").array for name in own}
    table = pd.DataFrame({shared.outcome: outcome.array, **columns}, times)

    def request(at: Any, **moment: object) -> Request:
        part = table.iloc[at].join(donors) if untreated else table.iloc[at]
        part_times = pd.Series(part.index, name=shared.times.name)
        return Request(part, part_times, shared.outcome, [*own, *untreated], **moment)

    treated = [name for name in rows if moments[name]["start"] is not None]
    requests = {name: request(rows[name], **moments[name]) for name in treated}
    return requests, replace(options, date_order=date_order)


def _side_by_side(outcomes: dict[str, pd.Series]) -> pd.DataFrame:
    for name, values in outcomes.items():
        if not values.index.is_unique:
            repeated = values.index[values.index.duplicated()][0]
            raise DataError(
                f"Series {name!r} has {show_time(repeated)} more than once. Add up or remove the "
                "repeated rows."
            )
    return pd.DataFrame(outcomes)


def _by_group(values: pd.Series, rows: dict[Any, Any]) -> dict[Any, object]:
    found = {}
    for name, at in rows.items():
        distinct = values.iloc[at].dropna().unique()
        if len(distinct) > 1:
            raise DataError(
                f"Column {values.name!r} has {listing(distinct)} for series {name!r}. Give each "
                "series one value."
            )
        found[name] = distinct[0] if len(distinct) else None
    return found


def _moments(shared: Request, names: list[Any]) -> dict[Any, dict[str, Any]]:
    """Each series' start, end and pre_end, from one value for all or a mapping by name."""
    moments: dict[Any, dict[str, Any]] = {name: {} for name in names}
    known = set(map(str, names))
    for option in _MOMENTS:
        given = getattr(shared, option)
        if isinstance(given, Mapping | pd.Series):
            by_name = {str(name): value for name, value in given.items() if not pd.isna(value)}
        else:
            by_name = dict.fromkeys(known, given)
        for name in by_name.keys() - known:
            raise OptionError(f"`{option}` names {name!r}, not a series. {suggestion(name, names)}")
        for name in names:
            moments[name][option] = by_name.get(str(name))
    return moments


def analyse_many(
    members: dict[Any, Prepared], outcome: str, options: Options, n_jobs: int | None
) -> Impacts:
    rows = max(len(member.series.times) for member in members.values())
    tasks = [partial(_naming, name, analyse, member, 1) for name, member in members.items()]
    results = map_fits(operator.call, tasks, rows, options.draws, n_jobs, "Series")
    fits = dict(zip(members, results, strict=True))
    table = pd.concat([fit.tidy() for fit in fits.values()], ignore_index=True)
    table.insert(1, "group", pd.Index(list(fits)).repeat(len(MEANINGS)))
    # Each series has a posterior of its own, so their errors are taken as independent.
    by_series = sparse.block_diag([np.ones((1, len(MEANINGS)))] * len(fits), format="csc")
    concerned: dict[str, list[object]] = {}
    for name, fit in fits.items():
        for note in fit.notes:
            concerned.setdefault(note, []).append(name)
    return Impacts(
        title=f"Causal impact on {len(fits):,} series",
        facts={"Model": "; ".join(dict.fromkeys(fit.facts["Model"] for fit in fits.values()))},
        meanings=dict(MEANINGS),
        notes=tuple(f"For {listing(names)}: {note}" for note, names in concerned.items()),
        assumptions=ASSUMPTIONS,
        level=options.level,
        outcome_name=outcome,
        _table=table,
        _given=Estimates.from_errors(table["estimate"], table["std_error"], by_series),
        _fits=fits,
        _analyse_pool=partial(_analyse_pool, members, options, n_jobs),
    )


def prepare_many(requests: dict[Any, Request], options: Options) -> dict[Any, Prepared]:
    return {name: _naming(name, prepare, request, options) for name, request in requests.items()}


def _analyse_pool(members: dict[Any, Prepared], options: Options, n_jobs: int | None) -> Impact:
    return analyse(pool(members, options), n_jobs)


def _naming(name: object, step: Callable[..., T], *arguments: object) -> T:
    try:
        return step(*arguments)
    except KnockonError as error:
        raise type(error)(f"In series {listing([name])}: {error}") from None
