"""The same analysis where nothing happened: at false starts, and on untreated series."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from knockon.errors import DataError, listing, require_count
from knockon.impact.forecast import forecast
from knockon.impact.posterior import effect_columns
from knockon.impact.problem import positive_columns
from knockon.impact.series import LEAST_BEFORE, Series
from knockon.impact.structure import Specification
from knockon.impact.timeline import show_time
from knockon.impact.workers import map_fits
from knockon.results import plots
from knockon.results.effects import Effects

Row: TypeAlias = dict[str, object]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Placebos(Effects):
    """The average effect of each placebo, which `group` names. Every one should be near zero."""

    _actual: pd.DataFrame  # the real analysis's row

    @property
    def false_alarms(self) -> int:
        return int(((self._table["conf_low"] > 0) | (self._table["conf_high"] < 0)).sum())

    @property
    def rank_p_value(self) -> float:
        """The share of all runs, the real one too, whose effect is as many sds from zero."""
        return (self._as_extreme() + 1) / (len(self._table) + 1)

    @property
    def finding(self) -> str:
        runs = len(self._table)
        return (
            f"The {self.level * 100:g}% interval excludes zero in {self.false_alarms:,} of "
            f"{runs:,} placebos, where chance would give about {(1 - self.level) * runs:.1f}. "
            f"In standard errors, the real effect is matched or exceeded by {self._as_extreme():,} "
            f"of them (rank p = {self.rank_p_value:.3f})."
        )

    def _plot(self) -> "plots.Figure":
        """Each placebo and the real effect, in standard errors."""
        return plots.impact.plot_placebos(self._table, self._actual, self.title, self.level)

    def _as_extreme(self) -> int:
        placebos, actual = (
            (table["estimate"] / table["std_error"]).abs() for table in (self._table, self._actual)
        )
        return int((placebos >= actual.item()).sum())


def placebos_in_time(
    series: Series, spec: Specification, actual: pd.DataFrame, runs: int, n_jobs: int | None
) -> Placebos:
    require_count("runs", runs, most=10_000)
    length = max(1, min(len(series.outcome) - series.start, series.before // 4))
    earliest = max(LEAST_BEFORE, series.before // 2)
    starts = np.unique(np.linspace(series.before - length, earliest, runs).round().astype(int))
    trials = {
        show_time(series.times[start]): partial(_at_false_start, series, spec, start, length)
        for start in starts[starts + length <= series.before]
    }
    found = _run("Placebos in time", series, spec, trials, actual, n_jobs)
    note = (
        f"Each false start is followed for {length:,} rows. Runs share data, so false alarms come "
        "in clusters and the rank p-value is a rough guide."
    )
    return replace(found, notes=(note, *found.notes))


def placebos_across_controls(
    series: Series, spec: Specification, actual: pd.DataFrame, n_jobs: int | None
) -> Placebos:
    if not series.control_names:
        raise DataError("There are no controls to use as placebos. Try placebos in time.")
    trials = {
        name: partial(_on_control, series, spec, index)
        for index, name in enumerate(series.control_names)
    }
    return _run("Placebos across controls", series, spec, trials, actual, n_jobs)


def _at_false_start(series: Series, spec: Specification, start: int, length: int) -> Row | None:
    return _average_effect(series.pretend(start, start + length), spec)


def _on_control(series: Series, spec: Specification, index: int) -> Row | None:
    controls, others = series.controls, np.arange(len(series.control_names)) != index
    trial = replace(
        series.with_controls(others),
        name=series.control_names[index],
        outcome=np.where(np.isnan(series.outcome), np.nan, controls[:, index]),
        members=1,
    )
    return _average_effect(trial, replace(spec, log=spec.log and positive_columns(controls)[index]))


def _average_effect(series: Series, spec: Specification) -> Row | None:
    if series.shortcoming():
        return None
    columns = effect_columns(series, forecast(series, spec))
    return {name: values[0] for name, values in columns.items()}


def _run(
    title: str,
    series: Series,
    spec: Specification,
    trials: Mapping[str, Callable[[], Row | None]],
    actual: pd.DataFrame,
    n_jobs: int | None,
) -> Placebos:
    tasks = list(trials.values())
    results = map_fits(operator.call, tasks, len(series.times), spec.draws, n_jobs, title)
    rows = {name: row for name, row in zip(trials, results, strict=True) if row}
    if not rows:
        raise DataError("The pre-period is too short, or varies too little, for any placebo.")
    table = pd.DataFrame(rows.values())
    table.insert(1, "group", list(rows))
    unfit = listing(name for name in trials if name not in rows)
    return Placebos(
        title=title,
        notes=(f"Left out, as too short or constant to fit: {unfit}.",) if unfit else (),
        level=spec.level,
        outcome_name=series.name,
        _table=table,
        _actual=actual.head(1).assign(group=f"{series.name} (real)"),
    )
