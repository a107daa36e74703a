"""Find controls that step at the start themselves, as one that the intervention moved would.

Each is modelled as a drifting level, a line, its seasons and autocorrelated noise, plus a step
(Harvey and Durbin 1986). The step's p-value is averaged over a few kinds of drift and noise.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from knockon.arrays import Floats
from knockon.impact.kalman import run_filter
from knockon.impact.problem import modelled
from knockon.impact.seasons import waves
from knockon.impact.series import Series
from knockon.impact.smoother import whiten
from knockon.impact.statespace import Layout, blank_filter

FALSE_FLAGS = 0.01  # the chance of naming any control when none has shifted
LEAST_FREEDOM = 8
# The noise's autocorrelation, and the level's step sd as a multiple of the noise's.
KINDS = ((0, 1e-4), (0, 0.1), (0, 0.3), (0, 1), (0, 10), (0.5, 1e-4), (0.5, 0.3), (0.85, 1e-4))


def shifted_controls(series: Series, log: bool, cycles: Sequence[float]) -> list[str]:
    stop = min(len(series.outcome), 2 * series.start)
    controls = modelled(series, log)[1][:stop]
    known = ~np.isnan(controls).any(axis=1)
    controls, positions = controls[known], series.positions[:stop][known]
    steps, start = positions[-1] + 1, series.positions[series.start]
    seasons = [waves(cycle, series.clock[:steps]) for cycle in cycles if cycle <= series.start / 2]
    design = np.column_stack([np.arange(steps) >= start, np.arange(steps) / steps, *seasons])
    if positions[-1] < start or len(positions) - design.shape[1] <= LEAST_FREEDOM:
        return []
    values = np.full((steps, controls.shape[1]), np.nan)
    values[positions] = (controls - controls[0]) / np.maximum(controls.std(axis=0), 1e-100)
    shifted = step_p_values(values, design) < FALSE_FLAGS / controls.shape[1]
    return [name for name, flag in zip(series.control_names, shifted, strict=True) if flag]


def step_p_values(values: Floats, design: Floats) -> Floats:
    """For each column of `values`, test the first column of `design`. Rows of NaN are skipped."""
    (rows, terms), first = design.shape, values[:, 0].copy()
    freedom = np.count_nonzero(~np.isnan(first)) - terms - 1
    layout, filtered, table = _local_level(rows), blank_filter(rows, 2), np.hstack([design, values])
    log_variances, products, squares = [], [], []
    for autocorrelation, drift in KINDS:
        parameters = np.array([autocorrelation, 0, math.log(1e4), math.log(drift)])
        log_variances.append(run_filter(layout, parameters, first, filtered)[0])
        white = whiten(layout, filtered, parameters[0], table)[0]
        products.append(white[:, :terms].T @ white)
        squares.append(np.einsum("ij,ij->j", white, white)[terms:])

    gram, moments = np.split(np.array(products), [terms], axis=2)
    inverse = np.linalg.inv(gram + 1e-9 * np.eye(terms))
    coefficients = inverse @ moments
    # The floor spares counters and calendar columns, which fit exactly and have no step.
    variance = np.maximum((squares - (coefficients * moments).sum(axis=1)) / freedom, 1e-10)
    scores = coefficients[:, 0] / np.sqrt(variance * inverse[:, :1, 0])
    penalty = np.array(log_variances) - np.linalg.slogdet(inverse)[1]
    evidence = -(penalty[:, None] + freedom * np.log(variance)) / 2
    weights = np.exp(evidence - evidence.max(axis=0))
    return (weights * 2 * stdtr(freedom, -np.abs(scores))).sum(axis=0) / weights.sum(axis=0)


def _local_level(rows: int) -> Layout:
    return Layout(
        loading=np.ones((rows, 2)),
        renewed=np.zeros((rows, 0), dtype=np.int64),
        rings=np.array([2]),
        trend=False,
        sized_by_step=False,
        start_root=np.eye(2),
        start_of=np.array([1, 2]),
        step_of=np.array([1, 3]),
    )
