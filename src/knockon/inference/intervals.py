"""Intervals and p-values: for one estimate, and for many at once."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from knockon.arrays import Floats

_MOST_DOF = 1e12
_DRAWS, _CELLS_AT_ONCE = 50_000, 2_000_000
_SINGULAR = 1e-9


class Interval(NamedTuple):
    """Numbers, or an array of each."""

    low: Any
    high: Any
    p_value: Any  # the smallest 1 - level at which the interval leaves out zero


def t_quantile(dof: Any, level: Any) -> Any:
    """How many standard errors a two-sided interval reaches on each side."""
    return stdtrit(np.minimum(dof, _MOST_DOF), (1 + level) / 2)


def t_tail(dof: Any, statistic: Any) -> Any:
    return stdtr(np.minimum(dof, _MOST_DOF), -statistic)


def t_interval(
    estimate: Any, error: Any, dof: Any, level: float, below: Any = 0.0, above: Any = 0.0
) -> Interval:
    """The t interval, with room `below` and `above` for a bias of up to that size."""
    margin, excess = t_quantile(dof, level) * error, beyond_bias(estimate, below, above)
    error = np.asarray(error)
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * t_tail(dof, np.where((excess == 0) & (error == 0), 0, np.abs(excess) / error))
    return Interval(estimate - margin - below, estimate + margin + above, p_value)


def beyond_bias(estimate: Any, below: Any, above: Any) -> Any:
    """The value nearest to zero that the estimate could have without its bias."""
    return np.clip(0, estimate - below, estimate + above)


def spanning(first: Interval, second: Interval) -> Interval:
    """The shortest interval that holds both."""
    same_sign = (first.low + first.high) * (second.low + second.high) > 0
    p_value = max(first.p_value, second.p_value) if same_sign else 1.0
    return Interval(min(first.low, second.low), max(first.high, second.high), p_value)


def wald_test(values: Floats, covariance: Floats, dof: float) -> tuple[float, int, float]:
    """The statistic v' V^-1 v, the number q of restrictions that it tests, and its p-value.

    In a small sample, (dof - q + 1) / (dof q) times it is F(q, dof - q + 1), as for Hotelling's.
    """
    errors = np.sqrt(np.diag(covariance))
    strengths, directions = np.linalg.eigh(covariance / np.outer(errors, errors))
    kept = strengths > _SINGULAR
    statistic = float(((values / errors) @ directions[:, kept]) ** 2 @ (1 / strengths[kept]))
    count = int(kept.sum())
    if dof >= _MOST_DOF or count == 0:
        return statistic, count, float(chdtrc(count, statistic)) if count else np.nan
    left = max(dof - count + 1, 1.0)
    scaled = statistic * left / (count * (left + count - 1))
    return statistic, count, float(fdtrc(count, left, scaled))


def family_wise(correlation: Floats, level: float, p_values: Floats) -> tuple[float, Floats]:
    """The level that each interval needs for all to hold at `level`, and p-values to match.

    Both come from the largest of correlated normal scores (the sup-t method), by simulation.
    Šidák's bound holds for any correlation, and takes over where the draws run out.
    """
    count, generator = len(correlation), np.random.default_rng(0)
    strengths, directions = np.linalg.eigh(correlation)
    # Unlike the eigenvectors, the symmetric root does not depend on the signs that they come with.
    root = (directions * np.sqrt(strengths.clip(min=0))) @ directions.T
    step = min(_DRAWS, _CELLS_AT_ONCE // count)
    batches = (generator.standard_normal((step, count)) for _ in range(_DRAWS // step))
    largest = np.sort(np.concatenate([np.abs(batch @ root).max(axis=1) for batch in batches]))
    needed = np.clip(2 * ndtr(np.quantile(largest, level)) - 1, level, level ** (1 / count))
    exceeding = len(largest) - np.searchsorted(largest, -ndtri(p_values / 2))
    sidak = -np.expm1(count * np.log1p(-np.minimum(p_values, 1 - 1e-16)))
    return float(needed), np.clip((exceeding + 1) / (len(largest) + 1), p_values, sidak)
