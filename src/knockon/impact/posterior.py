"""Fit one series, and reduce its draws to bands and effects."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.impact.problem import Problem, pose
from knockon.impact.sampler import sample
from knockon.impact.series import Series
from knockon.impact.structure import Specification
from knockon.inference.status import SOUND, WITHHELD

_ROWS_AT_ONCE = 128


@dataclass(frozen=True)
class Posterior:
    """Each band has three columns: the estimate and the two ends of its interval."""

    prediction: Floats  # a band for each row
    running_total: Floats  # a band for the sum of the predictions up to each counted row
    totals: Floats  # each draw's sum over the counted rows, in the order drawn
    used: Flags  # the controls that vary in the pre-period
    inclusion: Floats  # for each of those
    coefficients: Floats


def fit_series(series: Series, spec: Specification, n_jobs: int | None = 1) -> Posterior:
    problem = pose(series, spec)
    draws = sample(problem.structure, problem.outcome, spec.draws, spec.seed, n_jobs)
    prediction, running_total, totals = _bands(series, spec, problem, draws.outcomes)
    unknown = np.isnan(series.controls).any(axis=1)
    prediction[unknown] = np.nan
    if spec.dynamic:
        inclusion, slopes = np.ones_like(problem.control_sd), np.nan
    else:
        static = draws.coefficients[: len(problem.control_sd)]
        inclusion, slopes = (static != 0).mean(axis=1), static.mean(axis=1)
    return Posterior(
        prediction=prediction,
        running_total=running_total,
        totals=totals,
        used=problem.used,
        inclusion=inclusion,
        coefficients=slopes * problem.sd / problem.control_sd,
    )


def _bands(
    series: Series, spec: Specification, problem: Problem, outcomes: Floats
) -> tuple[Floats, Floats, Floats]:
    predictions, running, totals = [], [], np.zeros(outcomes.shape[1])
    counted = series.counted
    for first in range(0, len(counted), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        block = outcomes[series.positions[rows]]
        if counted[rows].any():
            sums = problem.restore(block[counted[rows]]).cumsum(axis=0) + totals
            totals = sums[-1].copy()
            running.append(_band(sums, spec))
        predictions.append(problem.restore(_band(block, spec)))
    return np.vstack(predictions), np.vstack(running), totals


def _band(draws: Floats, spec: Specification) -> Floats:
    """Sorts each row. The mean of exponentiated draws need not exist, so `log` takes medians."""
    draws.sort(axis=1)
    count, tail = draws.shape[1], tail_draws(draws.shape[1], spec.level)
    centre = draws[:, count // 2] if spec.log else draws.mean(axis=1, dtype=np.float64)
    return np.column_stack([centre, draws[:, tail - 1], draws[:, -tail]])


def tail_draws(count: int, level: float) -> int:
    """The rank of the interval's ends, such that it excludes zero just when p < 1 - level."""
    return math.ceil((1 - level) * (count + 1) / 2 - 1e-9) - 1


def effect_columns(series: Series, spec: Specification, posterior: Posterior) -> dict[str, Any]:
    """The columns of the tidy table: the average, cumulative and relative effects."""
    observed = series.outcome[series.counted]
    actual, totals = observed.sum(), posterior.totals
    expected, least, most = posterior.running_total[-1]
    error = _spread(totals) if spec.log else totals.std(ddof=1)
    cumulative = np.array([actual - expected, error, actual - most, actual - least])
    rarer = min(np.count_nonzero(totals >= actual), np.count_nonzero(totals <= actual))
    p_value = min(1.0, 2 * (rarer + 1) / (len(totals) + 1))

    # A percentage of something that may be zero has no bounds.
    bounded = least > 0 or most < 0
    relative = np.full(4, np.nan)
    if bounded:
        bases = np.array([expected, most, least])
        estimate, *ends = (actual - bases) / np.abs(bases)
        spread = _spread(actual / totals[totals != 0])
        relative[:] = estimate, spread, min(ends), max(ends)
    values = np.column_stack([cumulative / len(observed), cumulative, relative])
    return {
        "term": ["average", "cumulative", "relative"],
        **dict(zip(["estimate", "std_error", "conf_low", "conf_high"], values, strict=True)),
        "p_value": [p_value, p_value, p_value if bounded else np.nan],
        "status": [SOUND, SOUND, SOUND if bounded else WITHHELD],
    }


def _spread(draws: Floats) -> float:
    """Half the central 68%: the sd of normal draws, and steady where the tails are heavy."""
    ordered, tail = np.sort(draws), round(0.1587 * len(draws))
    return (ordered[-tail - 1] - ordered[tail]) / 2
