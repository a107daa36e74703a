"""From a request to a series that is ready to fit, with every default filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knockon.arrays import Flags
from knockon.errors import DataError, OptionError, listing, require_choice, require_count
from knockon.impact.outliers import Discounted, screen, unscreened
from knockon.impact.posterior import tail_draws
from knockon.impact.priors import MODELS
from knockon.impact.problem import spread_grows_with_level
from knockon.impact.seasons import Season, Seasons, read_seasons
from knockon.impact.series import Series, read_series
from knockon.impact.structure import Specification
from knockon.impact.timeline import Timeline, read_timeline, show_time

LEAST_CYCLES = 2  # in the pre-period, for the calendar to suggest a season


@dataclass(frozen=True, kw_only=True)
class Options(Specification):
    """The arguments of `causal_impact` that all its series share, before defaults are filled in."""

    given_seasons: Seasons | None
    given_trend: bool | None
    given_log: bool | None
    keep_outliers: bool
    date_order: str | None

    def __post_init__(self) -> None:
        require_choice("model", self.model, MODELS)
        require_count("draws", self.draws, least=100, most=1_000_000)
        if tail_draws(self.draws, self.level) < 1:
            raise OptionError(f"{self.draws:,} draws are too few for this level. Raise `draws`.")
        structural = self.given_seasons, self.given_trend, self.given_log, self.dynamic
        if self.model == "synthetic" and any(structural):
            raise OptionError(
                "The synthetic model has no `seasons`, `trend`, `log` or `dynamic`. Leave them out."
            )
        if not self.expected_controls > 0:
            raise OptionError(
                f"`expected_controls` must be positive, not {self.expected_controls}."
            )

    def seasons_for(self, series: Series, timeline: Timeline) -> tuple[Season, ...]:
        steps = int(series.positions[series.before - 1]) + 1
        if self.given_seasons is None:
            cycles = timeline.cycles if self.model == "robust" else ()
            return tuple(Season(cycle) for cycle in cycles if steps >= LEAST_CYCLES * int(cycle))
        seasons = read_seasons(self.given_seasons)
        if timeline.step == "weekday" and Season(7) in seasons:
            raise OptionError(
                "The data have no weekends, so a week is 5 steps. Set `seasons` to 5."
            )
        for season in seasons:
            if season.period > steps:
                raise OptionError(
                    f"A season of {season} is longer than the pre-period, which has {steps:,} "
                    "steps. Add earlier rows, or leave it out of `seasons`."
                )
        return seasons


@dataclass(frozen=True)
class Request:
    """One series, as the user described it."""

    frame: pd.DataFrame
    times: pd.Series
    outcome: str
    controls: list[str]
    start: object
    end: object = None
    pre_end: object = None


@dataclass(frozen=True)
class Prepared:
    recorded: Series  # as it was read
    series: Series  # as it is fitted
    spec: Specification
    timeline: Timeline
    discounted: list[Discounted]
    doubtful: Flags
    notes: list[str]


def prepare(request: Request, options: Options) -> Prepared:
    timeline = read_timeline(request.times, options.date_order)
    moments = request.start, request.end, request.pre_end
    series, notes = read_series(
        request.frame, timeline, request.outcome, request.controls, *moments
    )
    return _prepared(series, timeline, options, notes)


def pool(named: Mapping[object, Prepared], options: Options) -> Prepared:
    """The members' sum, from the earliest start. A control of their own becomes their mean."""
    members = list(named.values())
    first = min(members, key=lambda member: member.series.start_time)
    base, outcomes, controls = first.recorded, [], np.zeros_like(first.recorded.controls)
    for member in members:
        rows = member.series.times.get_indexer(base.times)
        outcomes.append(np.where(rows < 0, np.nan, member.series.outcome[rows]))
        controls += np.where(rows[:, None] < 0, np.nan, member.recorded.controls[rows])
    last_fitted = min(member.series.times[member.series.before - 1] for member in members)
    series = replace(
        base,
        name=" + ".join(map(str, named)) if len(members) < 4 else "the pool",
        outcome=np.sum(outcomes, axis=0),
        controls=controls / len(members),
        before=int((base.times <= last_fitted).sum()),
        members=len(members),
    )
    if reason := series.shortcoming():
        raise DataError(f"The pool has only the times that all its series share. {reason}")
    notes = []
    if len({member.series.start_time for member in members}) > 1:
        notes.append("The starts differ. The pool is summed from the earliest, for every series.")
    times = base.times.append([member.series.times for member in members])
    if len(lost := times.difference(base.times[~np.isnan(series.outcome)])):
        notes.append(
            f"Times at which some series is missing, discounted or past its end: {len(lost):,} "
            f"({listing(map(show_time, lost))}). They are neither fitted nor in the sums."
        )
    pooled = _prepared(series, first.timeline, options, notes)
    left_out = [
        each._replace(series=str(name))
        for name, member in named.items()
        for each in member.discounted
        if np.isnan(each.used)
    ]
    return replace(pooled, discounted=left_out + pooled.discounted)


def _prepared(series: Series, timeline: Timeline, options: Options, notes: list[str]) -> Prepared:
    seasons = options.seasons_for(series, timeline)
    robust = options.model == "robust"
    cycles = sorted({*(season.period for season in seasons), *timeline.cycles})
    screening = robust and not options.keep_outliers
    screened = screen(series, cycles) if screening else unscreened(series)
    trend = robust if options.given_trend is None else bool(options.given_trend)
    log = options.given_log
    if log is None:
        log = robust and spread_grows_with_level(screened.series, round(min(cycles, default=1)))
    spec = replace(options, seasons=seasons, trend=trend, log=bool(log))
    notes = screened.notes + notes
    return Prepared(
        series, screened.series, spec, timeline, screened.discounted, screened.doubtful, notes
    )
