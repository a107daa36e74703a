"""Put a column of times on an even grid, and find the start and end among them."""

import re
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from knockon.arrays import Floats, Ints
from knockon.data.columns import require_complete
from knockon.data.dates import date_order_of, parse_dates
from knockon.errors import DataError, OptionError, listing

DAY = 86_400.0
WEEK, YEAR = 7 * DAY, 365.2425 * DAY
MONTH = YEAR / 12
_UNITS = {"year": YEAR, "quarter": 3 * MONTH, "month": MONTH, "week": WEEK, "day": DAY}
_UNITS |= {"hour": 3600.0, "minute": 60.0, "second": 1.0}
_STEPS_TO_A_ROW = 20  # a sparser grid than this comes from a stray time, not from missing ones


@dataclass(frozen=True)
class Timeline:
    times: pd.Index  # sorted
    rows: Ints  # the table's row for each
    elapsed: Ints  # steps since the first
    clock_changes: Ints  # steps by which the clocks were put forward, or back, since the row before
    step: str
    cycles: tuple[float, ...]  # the calendar's seasons, in steps
    date_order: str | None

    @property
    def positions(self) -> Ints:
        """On a grid that has an empty place for each step that the clocks skip."""
        return self.elapsed + self.clock_changes.clip(min=0).cumsum()

    @property
    def clock(self) -> Ints:
        """The local time of each place on the grid, in steps. Seasons follow it."""
        positions = self.positions
        steps = np.ones(positions[-1] + 1, dtype=np.int64)
        steps[positions] += self.clock_changes.clip(max=0)
        return steps.cumsum() - 1

    def moment(self, value: object, option: str) -> pd.Timestamp | float:
        """A start or an end, in the terms of the times."""
        if not isinstance(self.times, pd.DatetimeIndex):
            try:
                return float(value)  # type: ignore[arg-type]
            except (TypeError, ValueError):
                raise OptionError(
                    f"`{option}` is {value!r}, but the times are the numbers {self.span()}. "
                    "Give one of those, or name the column of dates with `time`. If they are a "
                    "spreadsheet's day numbers, format the column as dates and save it again."
                ) from None
        if self.step == "week" and re.fullmatch(r"\d{6}(\.0)?", text := str(value)):
            value = f"{text[:4]}-W{text[4:6]}"
        stamp = parse_dates(pd.Series([value]), option, self.date_order).iloc[0]
        if stamp is pd.NaT:
            raise OptionError(f"`{option}` is empty. Give a date from {self.span()}.")
        if stamp.tz is None or self.times.tz is None:
            return stamp.tz_localize(self.times.tz, ambiguous=True, nonexistent="shift_forward")
        return stamp

    def count_through(self, value: object, option: str) -> int:
        """How many times there are up to `value`, counting all of the day, month or year named."""
        moment = self.moment(value, option)
        if isinstance(moment, pd.Timestamp) and not isinstance(value, datetime):
            text = str(value).strip()
            whole = re.fullmatch(r"\d{4}(-\d\d|-?Q\d)?", text)
            if whole or ":" not in text:
                period = pd.Period(text) if whole else moment.tz_localize(None).to_period("D")
                return int((self.times.tz_localize(None) < (period + 1).start_time).sum())
        return int((self.times <= moment).sum())

    def span(self, first: int = 0, last: int = -1) -> str:
        return f"{show_time(self.times[first])} to {show_time(self.times[last])}"


def show_time(time: object) -> str:
    if isinstance(time, pd.Timestamp):
        return str(time.tz_localize(None)).removesuffix(" 00:00:00")
    return f"{time:.15g}"


def read_times(values: pd.Series, date_order: str | None) -> tuple[pd.Index, str | None]:
    """Numbers or timestamps, and the order in which the dates were written."""
    require_complete(values, "time")
    name = str(values.name)
    if values.dtype.kind in "OU" and re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", str(values.iloc[0])):
        numeric = pd.to_numeric(values.astype(str), errors="coerce")
        values = values if numeric.hasnans else numeric
    if values.dtype.kind in "iuf":
        numbers = values.to_numpy(dtype=float if values.dtype.kind == "f" else np.int64)
        if not np.isfinite(numbers).all():
            raise DataError(f"Column {name!r} (time) has infinite values. Correct those cells.")
        if numbers.dtype.kind == "f" and _are_dotted_months(numbers):
            raise DataError(
                f"Column {name!r} (time) has numbers such as {numbers[0]}, which may be months or "
                "fractions of a year. Write months like 2024-01."
            )
        if not _are_date_digits(numbers):
            return pd.Index(numbers), None
        if numbers.max() < 1e6 and (numbers % 100).max() > 12:
            values = pd.Series([f"{number // 100:.0f}-W{number % 100:.0f}" for number in numbers])
    date_order = date_order or date_order_of(values, name)
    return pd.DatetimeIndex(parse_dates(values, name, date_order)), date_order


def _are_date_digits(numbers: Floats) -> bool:
    """Whether these are days like 20240131, or months or weeks like 202401."""
    least, most = numbers.min(), numbers.max()
    if least < 1800_01 or (numbers % 1).any() or (numbers % 100).min() < 1:
        return False
    if least >= 1800_01_01 and most < 2200_00_00:
        return (numbers % 100).max() <= 31 and (numbers // 100 % 100).max() <= 12
    return most < 2200_00 and (numbers % 100).max() <= 53


def _are_dotted_months(numbers: Floats) -> bool:
    digits = np.round(100 * numbers, 6)
    return _are_date_digits(digits) and (digits % 100).max() <= 12


def read_timeline(values: pd.Series, date_order: str | None) -> Timeline:
    times, date_order = read_times(values, date_order)
    dated = isinstance(times, pd.DatetimeIndex)
    instants = (times.tz_convert(None) if dated and times.tz else times).to_numpy()
    rows = np.argsort(instants, kind="stable")
    times, gaps = times[rows], np.diff(instants[rows])
    gaps = gaps / np.timedelta64(1, "s") if dated else gaps.astype(float)
    if not gaps.all():
        repeated = map(show_time, times[1:][gaps == 0].unique())
        raise DataError(
            f"Column {values.name!r} (time) has {listing(repeated)} more than once. Add up or "
            "remove the repeated rows, or name the column that tells the series apart with `by`."
        )
    if len(gaps) == 0:
        raise DataError("The series has one row. It needs rows before the start and after it.")

    local_gaps = gaps
    if dated and times.tz:
        local_gaps = np.diff(times.tz_localize(None).to_numpy()) / np.timedelta64(1, "s")
        # Rows such as every second hour of the local day are even only by the local clock.
        if local_gaps.min() > 0 and len(np.unique(local_gaps)) < len(np.unique(gaps)):
            gaps = local_gaps
    step = _step(gaps, dated)
    changes = np.rint(np.append(0, local_gaps - gaps) / step).astype(np.int64)
    positions = np.concatenate([[0], np.cumsum(np.rint(gaps / step))])
    if positions[-1] > _STEPS_TO_A_ROW * len(times):
        close, far = (
            " and ".join(map(show_time, times[at : at + 2]))
            for at in (gaps.argmin(), gaps.argmax())
        )
        raise DataError(
            f"The times in column {values.name!r} are too uneven: some are as close as {close}, "
            f"and some as far apart as {far}. Correct them, or add the rows up by day or week."
        )
    positions = positions.astype(np.int64)
    if not dated:
        return Timeline(times, rows, positions, changes, f"{step:g}", (), None)
    if step == DAY and positions[-1] > 14 and (weekday := times.day_of_week).max() < 5:
        positions -= 2 * ((positions + weekday[0]) // 7)
        working = (5, 5 * YEAR / WEEK)
        return Timeline(times, rows, positions, changes, "weekday", working, date_order)
    cycles = (round(cycle / step, 6) for cycle in (DAY, WEEK, YEAR) if cycle > 1.99 * step)
    return Timeline(times, rows, positions, changes, _name(step), tuple(cycles), date_order)


def _step(gaps: Floats, dated: bool) -> float:
    """The longest step of which every gap is about a multiple."""
    usual = float(np.median(gaps[gaps < 1.5 * gaps.min()]))
    # Months differ in length, and so do days when the clocks change. Four weeks are not a month.
    if dated:
        for unit in (MONTH, DAY) if (np.rint(gaps / DAY) % 28).any() else (DAY,):
            if (count := round(usual / unit)) and abs(usual / unit - count) < 0.1:
                usual = count * unit
                break
    for parts in range(1, _STEPS_TO_A_ROW):
        steps = gaps * parts / usual
        if np.abs(steps - np.rint(steps)).max() < 0.3 / parts:
            break
    return usual / parts


def _name(step: float) -> str:
    for name, length in _UNITS.items():
        if (count := round(step / length)) and abs(step / length - count) < 1e-6:
            return name if count == 1 else f"{count} {name}s"
    return f"{step:g} seconds"
