"""Outages, spikes and broken controls, found before the default model is fitted.

A value is judged by its distance from a running median and its season, in robust standard
deviations. A jump that the outcome and a control make together is real, and is kept.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter, percentile_filter

from knockon.arrays import Flags, Floats, Ints
from knockon.errors import listing
from knockon.impact.series import MANY_CONTROLS, SMALL_COUNT, Series
from knockon.impact.timeline import show_time

LEAST_ROWS = 15
WINDOW = 7  # so a spike may last for up to three rows
LONG_WINDOW = 35
COLLAPSE = 0.25  # of the usual level: a fall to less may last for longer than a spike
SPIKE, OUTAGE, SHARED = 6.0, 4.0, 3.0  # distances, in standard deviations
LEAST_CYCLES = 3
UNRELATED = 0.2  # a correlation with the outcome
# The 80th percentile of the absolute differences between independent standard normals.
_PERCENTILE, _NORMAL_STEP = 80, 1.812


class Discounted(NamedTuple):
    time: object
    series: str
    value: float
    used: float  # the value that took its place, or NaN if the row was left out


class Screened(NamedTuple):
    series: Series
    discounted: list[Discounted]
    doubtful: Flags  # the rows with an outlier that may or may not be the effect
    notes: list[str]


class Surprises(NamedTuple):
    """Each is rows by columns."""

    expected: Floats
    distance: Floats  # from that; infinite in a column that seldom moves, such as a holiday's
    outage: Flags
    spike: Flags


def unscreened(series: Series) -> Screened:
    return Screened(series, [], np.zeros(len(series.times), dtype=bool), [])


def screen(series: Series, cycles: Sequence[float]) -> Screened:
    """Leave out the outcome's outliers, repair the controls', and drop controls beyond repair."""
    rows = np.flatnonzero(series.fitted | series.counted)
    before = int(series.fitted.sum())
    if before < LEAST_ROWS:
        return unscreened(series)
    values = np.column_stack([series.outcome, series.controls])[rows]
    found = _surprises(values, series.clock[series.positions[rows]], cycles)
    left_out, kept = _outcome_outliers(found, before)
    repaired = _control_outliers(found) & ~left_out[:, None]
    # A long outage in the past is not worth one of a few controls: its rows go instead.
    past = repaired[:before]
    long = past[:, past.sum(axis=0) > _few(before)].any(axis=1)
    if len(series.control_names) < MANY_CONTROLS and long.mean() < 1 / 3:
        left_out[:before] |= long
        past[long] = False
    values[:, 1:][repaired] = found.expected[:, 1:][repaired]
    first = before - int(left_out[:before].sum())
    broken = _broken_controls(values[~left_out], first)
    for period in (repaired[:before], repaired[before:]):
        broken |= period.sum(axis=0) > _few(len(period))

    names, times = series.control_names, series.times
    lost = [Discounted(times[at], series.name, series.outcome[at], np.nan) for at in rows[left_out]]
    mended = [
        Discounted(times[rows[at]], names[by], series.controls[rows[at], by], values[at, by + 1])
        for at, by in np.argwhere(repaired & ~broken)
    ]
    outcome, controls = series.outcome.copy(), series.controls.copy()
    outcome[rows[left_out]], controls[rows] = np.nan, values[:, 1:]
    screened = replace(series, outcome=outcome, controls=controls).with_controls(~broken)
    doubtful = np.isin(np.arange(len(times)), rows[kept])
    notes = _notes(lost, mended, list(compress(names, broken)), times[doubtful])
    return Screened(screened, lost + mended, doubtful, notes)


def _notes(
    lost: list[Discounted], mended: list[Discounted], broken: list[str], doubtful: pd.Index
) -> list[str]:
    messages = {
        "Times with an outage or a spike ({}) are neither fitted nor in the sums.": [
            show_time(each.time) for each in lost
        ],
        "Outages and spikes in controls ({}) are replaced by the usual values.": [
            f"{each.series} at {show_time(each.time)}" for each in mended
        ],
        "Controls that are often out, or far outside their own past ({}), are not used.": broken,
        "Outages and spikes that may be the effect ({}) are in the estimate. The interval also "
        "allows for their being accidents: if they are not, set `keep_outliers`.": [
            show_time(time) for time in doubtful
        ],
    }
    return [text.format(listing(named, most=10)) for text, named in messages.items() if named]


def _few(rows: int) -> float:
    return max(WINDOW // 2, rows / 10)


def _surprises(values: Floats, clock: Ints, cycles: Sequence[float]) -> Surprises:
    rows, low = np.arange(len(values)), _collapsed(values)
    bridged = values.copy()
    for column in np.flatnonzero(low.any(axis=0)):
        known = ~low[:, column]
        bridged[:, column] = np.interp(rows, rows[known], values[known, column])
    seasons = np.zeros_like(values)
    for cycle in cycles:
        if len(values) >= LEAST_CYCLES * cycle:
            phase = np.floor(clock % cycle)
            level = median_filter(bridged - seasons, (int(cycle) | 1, 1), mode="mirror")
            seasons += _medians_by(phase, values - seasons - level)
            low &= _medians_by(phase, low.astype(float)) < 0.5  # closed on Sundays
    adjusted = np.where(low, bridged, values) - seasons
    expected = median_filter(adjusted, (WINDOW, 1), mode="mirror") + seasons
    gaps, sd = np.abs(values - expected), _step_sd(values - seasons)
    # Small counts often repeat, so their steps understate a spread that is at least Poisson's.
    level = np.median(values, axis=0)
    counts = ~(values % 1).any(axis=0) & (values >= 0).all(axis=0) & (level < SMALL_COUNT)
    sd = np.where(counts & (sd > 0), np.maximum(sd, np.sqrt(np.abs(level) + 0.5)), sd)
    with np.errstate(divide="ignore"):
        distance = np.divide(gaps, sd, out=np.zeros_like(gaps), where=gaps > 0)
    # Where the spread changes over time, judge by the larger of the whole series' and the local.
    for column in np.flatnonzero((distance.max(axis=0) > OUTAGE) & (sd > 0)):
        steps = np.abs(np.diff(adjusted[:, column], prepend=adjusted[1, column]))
        local = percentile_filter(steps, _PERCENTILE, LONG_WINDOW) / _NORMAL_STEP
        distance[:, column] = gaps[:, column] / np.maximum(sd[column], local)
    outage = low & (values == 0) & (distance > OUTAGE)
    return Surprises(expected, distance, outage, (distance > SPIKE) & (sd > 0))


def _collapsed(values: Floats) -> Flags:
    """Where a series that moves, and is never negative, is zero or far under its usual level."""
    least, low = values.min(axis=0), np.zeros(values.shape, dtype=bool)
    may_collapse = (least >= 0) & (least < COLLAPSE * values.max(axis=0)) & (_step_sd(values) > 0)
    for column in np.flatnonzero(may_collapse):
        usual = median_filter(values[:, column], LONG_WINDOW, mode="nearest")
        low[:, column] = values[:, column] <= COLLAPSE * usual
    return low


def _step_sd(values: Floats) -> Floats:
    steps = np.sort(np.abs(np.diff(values, axis=0)), axis=0)
    return steps[len(steps) * _PERCENTILE // 100] / _NORMAL_STEP


def _medians_by(groups: Floats, values: Floats) -> Floats:
    return pd.DataFrame(values).groupby(groups).transform("median").to_numpy()


def _common(found: Surprises) -> Flags:
    """The rows on which most of several controls jump."""
    jumps = found.distance[:, 1:] > SHARED
    return jumps.sum(axis=1) > max(1, jumps.shape[1] / 2)


def _outcome_outliers(found: Surprises, before: int) -> tuple[Flags, Flags]:
    """The rows to leave out, and the outliers after the start that may be the effect itself."""
    distance, outage = found.distance[:, 0], found.outage[:, 0]
    shared = (found.distance[:, 1:] > SPIKE).any(axis=1) | _common(found)
    odd = outage | (found.spike[:, 0] & ~shared)
    past, later, zero = odd[:before], odd[before:], outage[before:]
    at_once = np.logical_and.accumulate(later)
    to_end = np.logical_and.accumulate(later[::-1])[::-1]
    if later.sum() > _few(len(later)) + 2 * past.mean() * len(later):
        # These are too many to leave out. Only a passing fall to zero is still in doubt.
        accident, doubtful = np.zeros_like(later), zero & ~at_once & ~to_end
    else:
        familiar = distance[before:] < 2 * distance[:before][past].max(initial=0)
        accident = later & ~at_once & (zero | familiar)
        # A jump that comes at once is the effect, unless it is a passing fall to zero.
        doubtful = later & ~accident & (~at_once | (zero & ~to_end))
    return np.append(past, accident), np.append(np.zeros_like(past), doubtful)


def _control_outliers(found: Surprises) -> Flags:
    own = np.where(found.outage[:, :1], 0, found.distance[:, :1])
    spike = found.spike[:, 1:] & ~_common(found)[:, None]
    return (found.outage[:, 1:] & (own < SPIKE)) | (spike & (own < SHARED))


def _broken_controls(values: Floats, before: int) -> Flags:
    """Those whose past says nothing about the outcome at the values that they take later."""
    past, later = values[:before], values[before:]
    if not len(later) or values.shape[1] == 1:
        return np.zeros(values.shape[1] - 1, dtype=bool)
    sd, low, high, mean = past.std(axis=0), past.min(axis=0), past.max(axis=0), later.mean(axis=0)
    reach = np.abs(later - past.mean(axis=0)).max(axis=0) / np.where(high > low, sd, np.inf)
    usual = max(reach[0], np.sort(reach)[(len(reach) - 1) // 2])
    # A steady trend reaches about 3.5 sds for each length of the pre-period.
    far = reach > max(SPIKE * len(values) / before, 3 * usual)
    # A far control stays if the outcome has gone about as far as their correlation implies.
    scores = (values - past.mean(axis=0)) / sd.clip(1e-100)
    correlation, shift = scores[:before, 0] @ scores[:before] / before, scores[before:].mean(axis=0)
    implied = correlation * shift
    far &= (np.abs(correlation) < UNRELATED) | (np.abs(shift[0] - implied) > np.abs(implied) / 2)
    # One that barely existed was flat for most of its past, and has since left that range.
    new = ((past == past[0]).mean(axis=0) > 0.75) & (high > low) & ((mean > high) | (mean < low))
    return (far | new)[1:]
