"""One series and its controls, checked, sorted and split into periods."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.data.columns import column, numbers
from knockon.errors import DataError, LimitError, OptionError, listing
from knockon.impact.timeline import Timeline, show_time

LEAST_BEFORE = 5
MANY_CONTROLS, LEAST_WITH_MANY = 10, 3  # their placebos stand in for a long past
SMALL_COUNT = 10
NOT_YET = object()  # the start of a test that is being planned
MOST_CONTROLS = 2_000


@dataclass(frozen=True)
class Series:
    """Rows in order of time, as far as the end of the post-period."""

    name: str
    times: pd.Index
    positions: Ints  # on an even grid, which has a place for each missing time
    clock: Ints  # the local time of each place on that grid, in steps
    outcome: Floats  # NaN where missing
    controls: Floats
    control_names: tuple[str, ...]
    before: int  # the rows before this one are fitted
    start: int  # and the rows from this one are the post-period
    members: int = 1  # how many series were added up to make the outcome

    @property
    def start_time(self) -> Any:
        return self.times[min(self.start, len(self.times) - 1)]

    @cached_property
    def fitted(self) -> Flags:
        return (np.arange(len(self.outcome)) < self.before) & ~np.isnan(self.outcome)

    @cached_property
    def donors(self) -> Flags:
        """The controls that could be series like the outcome, as constants and dummies cannot."""
        past = self.controls[self.fitted]
        return (np.ptp(past, axis=0) > 0) & ((past != 0) & (past != 1)).any(axis=0)

    @property
    def has_small_counts(self) -> bool:
        past = self.outcome[self.fitted]
        return bool(0 <= past.min() < SMALL_COUNT and not (past % 1).any())

    @cached_property
    def counted(self) -> Flags:
        """The rows that enter the sums."""
        return (np.arange(len(self.outcome)) >= self.start) & ~np.isnan(self.outcome)

    def pretend(self, start: int, stop: int) -> "Series":
        """The first `stop` rows, as if something had happened at row `start`."""
        return replace(
            self,
            times=self.times[:stop],
            positions=self.positions[:stop],
            outcome=self.outcome[:stop],
            controls=self.controls[:stop],
            before=start,
            start=start,
        )

    def with_controls(self, kept: Flags) -> "Series":
        names = tuple(itertools.compress(self.control_names, kept))
        return replace(self, controls=self.controls[:, kept], control_names=names)

    def extended(self, periods: int) -> "Series":
        """A history with a post-period added, whose values only hold places."""
        rows = np.append(np.arange(len(self.times)), np.full(periods, self.fitted.nonzero()[0][-1]))
        ahead = np.arange(1, periods + 1)
        return replace(
            self,
            times=self.times[rows],
            positions=np.append(self.positions, self.positions[-1] + ahead),
            clock=np.append(self.clock, self.clock[-1] + ahead),
            outcome=self.outcome[rows],
            controls=self.controls[rows],
        )

    def replayed(self, cycle: int, log: bool) -> "Series":
        """After the pre-period, the controls repeat its latest whole cycles.

        A future lies further out than any part of the past, so they move as far again from their
        means as those cycles were. With `log`, positive ones move by a ratio.
        """
        past, later = self.controls[self.fitted], len(self.times) - self.before
        latest = past[-math.ceil(later / cycle) * cycle :]
        now, usual, logged = latest.mean(axis=0), past.mean(axis=0), log & (past > 0).all(axis=0)
        moved = np.where(logged, latest * now / np.where(logged, usual, 1), latest + now - usual)
        future = moved[np.arange(later) % len(moved)]
        return replace(self, controls=np.vstack([self.controls[: self.before], future]))

    def shortcoming(self) -> str | None:
        """Why the series cannot be fitted, if it cannot."""
        fitted = self.outcome[self.fitted]
        least = LEAST_WITH_MANY if len(self.control_names) >= MANY_CONTROLS else LEAST_BEFORE
        if len(fitted) < least:
            return (
                f"{self.name!r} has {len(fitted)} values before the start, and at least "
                f"{least} are needed. Add earlier rows."
            )
        if fitted.min() == fitted.max():
            return (
                f"{self.name!r} is {fitted[0]:g} throughout the pre-period, which says nothing "
                "about how much it varies. Add earlier rows."
            )
        if self.start < len(self.times) and not self.counted.any():
            return f"{self.name!r} is empty throughout the post-period. Check `start` and `end`."
        return None


def time_column(frame: pd.DataFrame, time: str | None) -> pd.Series:
    """The named column. Failing that, the only column of timestamps, or else the index."""
    if time is not None:
        return column(frame, time, "time")
    dated = [name for name, kind in frame.dtypes.items() if kind.kind == "M"]
    if len(dated) == 1 and not isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        return frame[dated[0]]
    if dated[1:] or frame.index.nlevels > 1:
        raise OptionError("Name the column of times with `time`.")
    return pd.Series(frame.index, name=frame.index.name or "index")


def numeric_columns(frame: pd.DataFrame, taken: list[object]) -> list[str]:
    kinds = frame.dtypes.items()
    return [name for name, kind in kinds if kind.kind in "iufb" and name not in taken]


def unreadable_columns(frame: pd.DataFrame, taken: list[object]) -> list[str]:
    """Columns of text that begin with numbers: would-be controls that one stray cell has spoilt."""
    text = [name for name, kind in frame.dtypes.items() if kind.kind in "OU" and name not in taken]
    heads = {name: column(frame, name, "controls").head(20).astype(str) for name in text}
    return [name for name in text if pd.to_numeric(heads[name], errors="coerce").notna().any()]


def read_series(
    frame: pd.DataFrame,
    timeline: Timeline,
    outcome: str,
    controls: list[str],
    start: object,
    end: object,
    pre_end: object,
) -> tuple[Series, list[str]]:
    """The series, and a note on everything in it that goes unused."""
    if outcome in controls:
        raise OptionError(f"{outcome!r} cannot be both the outcome and a control.")
    if len(controls) > MOST_CONTROLS:
        raise LimitError(
            f"There are {len(controls):,} controls, and the limit is {MOST_CONTROLS:,}. "
            "Choose among them with `controls`."
        )
    before, first, stop, notes = _periods(timeline, start, end, pre_end)
    rows = timeline.rows[:stop]
    values = np.empty((stop, len(controls)))
    for index, name in enumerate(controls):
        values[:, index] = numbers(column(frame, name, "controls"), "controls")[rows]
    series = Series(
        name=str(outcome),
        times=timeline.times[:stop],
        positions=timeline.positions[:stop],
        clock=timeline.clock,
        outcome=numbers(column(frame, outcome, "outcome"), "outcome")[rows],
        controls=values,
        control_names=tuple(map(str, controls)),
        before=before,
        start=first,
    )
    if reason := series.shortcoming():
        raise DataError(reason)
    _require_controls(series)
    return series, notes + _gap_notes(series, timeline.elapsed[:stop])


def _periods(
    timeline: Timeline, start: object, end: object, pre_end: object
) -> tuple[int, int, int, list[str]]:
    times = timeline.times
    if start is NOT_YET:
        before = len(times) if pre_end is None else timeline.count_through(pre_end, "pre_end")
        return before, len(times), len(times), []
    moment = timeline.moment(start, "start")
    first = int((times < moment).sum())
    if not 0 < first < len(times):
        raise OptionError(
            f"`start` is {show_time(moment)}, but the data run from {timeline.span()}. "
            "It must be the first affected time, with rows before it."
        )
    stop = len(times) if end is None else timeline.count_through(end, "end")
    if stop <= first:
        raise OptionError(f"`end` is {end}, which leaves no rows from the start, {start}.")
    if pre_end is not None:
        before = timeline.count_through(pre_end, "pre_end")
        if before > first:
            raise OptionError(f"`pre_end` is {pre_end}, and must come before the start, {start}.")
        return before, first, stop, []
    if _straddles(timeline, first, moment):
        note = (
            f"The start falls after {show_time(times[first - 1])} and before the next row, so that "
            "row may be partly affected. It is in neither period."
        )
        return first - 1, first, stop, [note]
    return first, first, stop, []


def _straddles(timeline: Timeline, first: int, moment: pd.Timestamp | float) -> bool:
    """Whether the start falls within the week, month or the like of the row before it."""
    previous, following = timeline.times[first - 1], timeline.times[first]
    steps = timeline.elapsed[first] - timeline.elapsed[first - 1]
    if isinstance(previous, pd.Timestamp) and isinstance(moment, pd.Timestamp):
        if timeline.step in ("day", "weekday"):
            return previous.date() == moment.date()
        if timeline.step in ("month", "quarter", "year") and previous.is_month_end:
            return False
    return bool((moment - previous) / (following - previous) * steps < (1 if steps == 1 else 0.9))


def _require_controls(series: Series) -> None:
    empty = np.isnan(series.controls) & ~np.isnan(series.outcome)[:, None]
    if empty.any():
        control = int(empty.any(axis=0).argmax())
        raise DataError(
            f"Control {series.control_names[control]!r} is empty at "
            f"{listing(map(show_time, series.times[empty[:, control]]))}. Fill it in, empty the "
            "outcome there too, or leave it out of `controls`."
        )


def _gap_notes(series: Series, elapsed: Ints) -> list[str]:
    notes = []
    if absent := int(elapsed[-1]) + 1 - len(elapsed):
        first_gap = series.times[int((np.diff(elapsed) > 1).argmax())]
        notes.append(
            f"Time steps with no row: {absent:,}, the first after {show_time(first_gap)}. They are "
            "treated as unobserved, not as zero, and are not in the sums."
        )
    empty = np.isnan(series.outcome)
    if empty.any():
        notes.append(
            f"{series.name} is empty at {listing(map(show_time, series.times[empty]), most=3)} "
            f"({empty.sum():,} in all, {empty[series.start :].sum():,} in the post-period). Those "
            "rows are neither fitted nor in the sums."
        )
    return notes
