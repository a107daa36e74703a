"""Fit one series, and reduce its draws to bands and effects."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from knockon.arrays import Flags, Floats
from knockon.impact.problem import Problem, pose
from knockon.impact.sampler import Draws, sample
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
    std_error: float  # of that sum
    used: Flags  # the controls that vary in the pre-period
    inclusion: Floats
    coefficients: Floats
    synthetic_share: float = 0.0  # the weight of the synthetic forecast


def fit_series(series: Series, spec: Specification, n_jobs: int | None = 1) -> Posterior:
    problem = pose(series, spec)
    draws = sample(problem.structure, problem.outcome, spec.draws, spec.seed, n_jobs)
    if spec.model == "robust" and not spec.log and series.has_small_counts:
        _widen_with_level(series, problem, draws.forecasts)
    prediction, running_total, totals = _bands(series, spec, problem, draws)
    unknown = np.isnan(series.controls).any(axis=1)
    prediction[unknown] = np.nan
    inclusion, slopes = np.zeros((2, len(problem.used)))
    if spec.dynamic:
        inclusion[problem.used], slopes[problem.used] = 1, np.nan
    else:
        static = draws.coefficients[: len(problem.control_sd)]
        inclusion[problem.used] = (static != 0).mean(axis=1)
        slopes[problem.used] = static.mean(axis=1) * problem.sd / problem.control_sd
    error = _std_error(totals, spec)
    return Posterior(prediction, running_total, totals, error, problem.used, inclusion, slopes)


def _std_error(totals: Floats, spec: Specification) -> float:
    """The default's draws have heavy tails, so it gives the sd that their 95% interval implies."""
    if spec.log:
        return _spread(totals)
    return float(totals.std(ddof=1)) if spec.model == "classic" else _spread(totals, 0.025)


def _widen_with_level(series: Series, problem: Problem, later: Floats) -> None:
    """A count's variance is in proportion to its mean, so scale it up where the forecast rises."""
    means = later.mean(axis=1, keepdims=True)
    growth = problem.restore(means) / series.outcome[series.fitted].mean()
    later[:] = means + (later - means) * np.sqrt(growth.clip(min=1))


def _bands(
    series: Series, spec: Specification, problem: Problem, draws: Draws
) -> tuple[Floats, Floats, Floats]:
    reach = ndtri((1 + spec.level) / 2) * np.array([0, -1, 1])
    fitted = draws.fitted_mean[:, None] + draws.fitted_sd[:, None] * reach
    predictions = [problem.restore(fitted[series.positions[: series.before]])]
    counted, running, totals = series.counted, [], np.zeros(draws.forecasts.shape[1])
    for first in range(series.before, len(counted), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        block = draws.forecasts[series.positions[rows] - len(fitted)]
        if counted[rows].any():
            sums = problem.restore(block[counted[rows]]).cumsum(axis=0) + totals
            totals = sums[-1].copy()
            running.append(band(sums, spec))
        predictions.append(problem.restore(band(block, spec)))
    return np.vstack(predictions), np.vstack(running), totals


def band(draws: Floats, spec: Specification) -> Floats:
    """Sorts each row. The mean of exponentiated draws need not exist, so `log` takes medians."""
    draws.sort(axis=1)
    count, tail = draws.shape[1], tail_draws(draws.shape[1], spec.level)
    centre = draws[:, count // 2] if spec.log else draws.mean(axis=1, dtype=np.float64)
    return np.column_stack([centre, draws[:, tail - 1], draws[:, -tail]])


def tail_draws(count: int, level: float) -> int:
    """The rank of the interval's ends, such that it excludes zero just when p < 1 - level."""
    return math.ceil((1 - level) * (count + 1) / 2 - 1e-9) - 1


def allow_for_accidents(series: Series, posterior: Posterior, doubtful: Flags) -> Posterior:
    """Stretch the sums' intervals to hold too if the doubtful rows had the others' mean effect."""
    if not doubtful.any():
        return posterior
    effects = (series.outcome - posterior.prediction[:, 0])[series.counted]
    doubtful = doubtful[series.counted]
    spikes = np.where(doubtful, effects - effects[~doubtful].mean(), 0)
    ends = np.column_stack([0 * spikes, spikes.clip(max=0), spikes.clip(min=0)]).cumsum(axis=0)
    (_, down, up), totals = ends[-1], posterior.totals
    return replace(
        posterior,
        running_total=posterior.running_total + ends,
        totals=totals + np.where(totals > np.median(totals), up, down),
        std_error=posterior.std_error + (up - down) / 4,
    )


def effect_columns(series: Series, posterior: Posterior) -> dict[str, Any]:
    """The columns of the tidy table: the average, cumulative and relative effects."""
    observed = series.outcome[series.counted]
    actual, totals = observed.sum(), posterior.totals
    expected, least, most = posterior.running_total[-1]
    cumulative = np.array([actual - expected, posterior.std_error, actual - most, actual - least])
    rarer = min(np.count_nonzero(totals >= actual), np.count_nonzero(totals <= actual))
    p_value = min(1.0, 2 * (rarer + 1) / (len(totals) + 1))

    # A percentage of something that may be zero has no bounds.
    bounded = least > 0 or most < 0
    relative = np.full(4, np.nan)
    if bounded:
        bases = np.array([expected, most, least])
        estimate, *ends = (actual - bases) / np.abs(bases)
        spread = _spread(actual / totals[totals != 0])
        if posterior.synthetic_share:
            spread = posterior.std_error * abs(actual) / expected**2
        relative[:] = estimate, spread, min(ends), max(ends)
    values = np.column_stack([cumulative / len(observed), cumulative, relative])
    return {
        "term": ["average", "cumulative", "relative"],
        **dict(zip(["estimate", "std_error", "conf_low", "conf_high"], values, strict=True)),
        "p_value": [p_value, p_value, p_value if bounded else np.nan],
        "status": [SOUND, SOUND, SOUND if bounded else WITHHELD],
    }


def _spread(draws: Floats, tail: float = 0.1587) -> float:
    """The sd of normal draws with the same central interval, by default that of 68%."""
    ordered, outside = np.sort(draws), round(tail * len(draws))
    return (ordered[-outside - 1] - ordered[outside]) / (2 * round(-ndtri(tail), 2))
