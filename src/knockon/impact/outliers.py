"""Outages, spikes and broken controls, found before the default model is fitted.

A value is judged by its distance from a running median and its season, in robust standard
deviations. A jump that the outcome and a control make together is real, and is kept.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import median_filter, percentile_filter

from knockon.arrays import Flags, Floats, Ints
from knockon.errors import listing
from knockon.impact.series import MANY_CONTROLS, Series
from knockon.impact.timeline import show_time

LEAST_ROWS = 15
WINDOW = 7  # so a spike may last for up to three rows
SPIKE, OUTAGE, SHARED = 6.0, 4.0, 3.0  # distances, in standard deviations
LEAST_CYCLES = 3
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
    spikes: Floats  # on each row, the height of any spike that may or may not be an effect
    notes: list[str]


class Surprises(NamedTuple):
    """Each is rows by columns."""

    expected: Floats
    distance: Floats  # from that; infinite in a column that seldom moves, such as a holiday's
    outage: Flags
    spike: Flags


def unscreened(series: Series) -> Screened:
    return Screened(series, [], np.zeros(len(series.times)), [])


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
    messages = {
        "Left out of the fit and the sums, for an outage or a spike": [
            show_time(each.time) for each in lost
        ],
        "Replaced by their usual values, as outages or spikes in controls": [
            f"{each.series} at {show_time(each.time)}" for each in mended
        ],
        "Not used, being too often out, or far outside their own past after the start": [
            names[by] for by in np.flatnonzero(broken)
        ],
        "Spikes that are in the estimate, while the interval also allows for their being accidents": [
            show_time(times[at]) for at in rows[kept]
        ],
    }
    notes = [f"{lead}: {listing(named, most=10)}." for lead, named in messages.items() if named]
    spikes = np.zeros(len(times))
    spikes[rows[kept]] = (values - found.expected)[kept, 0]
    return Screened(screened, lost + mended, spikes, notes)


def _few(rows: int) -> float:
    return max(WINDOW // 2, rows / 10)


def _surprises(values: Floats, clock: Ints, cycles: Sequence[float]) -> Surprises:
    rows = np.arange(len(values))
    zero = (values == 0) & (values.min(axis=0) == 0) & (_step_sd(values) > 0)
    bridged = values.copy()
    for column in np.flatnonzero(zero.any(axis=0)):
        known = ~zero[:, column]
        bridged[:, column] = np.interp(rows, rows[known], values[known, column])
    seasons = np.zeros_like(values)
    for cycle in cycles:
        if len(values) >= LEAST_CYCLES * cycle:
            phase = np.floor(clock % cycle)
            level = median_filter(bridged - seasons, (int(cycle) | 1, 1), mode="mirror")
            seasons += _medians_by(phase, values - seasons - level)
            zero &= _medians_by(phase, zero.astype(float)) < 0.5  # closed on Sundays
    adjusted = np.where(zero, bridged, values) - seasons
    expected = median_filter(adjusted, (WINDOW, 1), mode="mirror") + seasons
    gaps, sd = np.abs(values - expected), _step_sd(values - seasons)
    with np.errstate(divide="ignore"):
        distance = np.divide(gaps, sd, out=np.zeros_like(gaps), where=gaps > 0)
    # Where the spread changes over time, judge by the larger of the whole series' and the local.
    for column in np.flatnonzero((distance.max(axis=0) > OUTAGE) & (sd > 0)):
        steps = np.abs(np.diff(adjusted[:, column], prepend=adjusted[1, column]))
        local = percentile_filter(steps, _PERCENTILE, 5 * WINDOW) / _NORMAL_STEP
        distance[:, column] = gaps[:, column] / np.maximum(sd[column], local)
    return Surprises(expected, distance, zero & (distance > OUTAGE), (distance > SPIKE) & (sd > 0))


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
    past, later = odd[:before], odd[before:]
    familiar = distance[before:] < 2 * distance[:before][past].max(initial=0)
    later &= ~np.logical_and.accumulate(later)  # an effect that comes at once is no accident
    accident = later & (outage[before:] | familiar)
    if accident.sum() > _few(len(later)) + 2 * past.mean() * len(later):
        accident[:] = False
    left_out = np.append(past, accident)
    return left_out, odd & ~left_out


def _control_outliers(found: Surprises) -> Flags:
    shared = (found.distance[:, :1] > SHARED) & ~found.outage[:, :1]
    spike = found.spike[:, 1:] & ~_common(found)[:, None]
    return (found.outage[:, 1:] | spike) & ~shared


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
    scores = (values - past.mean(axis=0)) / sd.clip(1e-100)
    correlation, shift = scores[:before, 0] @ scores[:before] / before, scores[before:].mean(axis=0)
    implied = correlation * shift
    far &= (np.abs(correlation) < 0.2) | (np.abs(shift[0] - implied) > np.abs(implied) / 2)
    new = ((past == past[0]).mean(axis=0) > 0.75) & (high > low) & ((mean > high) | (mean < low))
    return (far | new)[1:]
