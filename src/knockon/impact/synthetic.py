"""Synthetic difference-in-differences (Arkhangelsky, Athey, Hirshberg, Imbens and Wager 2021)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from knockon.arrays import Flags, Floats

# From a centred matrix A, a centred target b, a penalty p and the noise's sd, the weights w >= 0
# that sum to one and minimise |Aw - b|^2 + p |w|^2.
Solver = Callable[[Floats, Floats, float, float], Floats]


class Synthetic(NamedTuple):
    path: Floats  # the prediction for each row
    weights: Floats  # of the controls


def synthetic_path(
    outcome: Floats, controls: Floats, fitted: Flags, counted: Flags, penalty: float, solve: Solver
) -> Synthetic:
    """The prediction x[t]'w + sum over fitted s of l[s] (y[s] - x[s]'w).

    Up to a constant, the unit weights w make the controls follow the outcome on the fitted rows,
    under a ridge of `penalty` x sqrt(counted rows) x fitted rows x the variance of the controls'
    steps. The time weights l make each control's fitted rows match its mean on the counted ones.
    """
    past, later = controls[fitted], controls[counted].mean(axis=0)
    noise = float(np.diff(past, axis=0).std(ddof=1))
    ridge = penalty * np.sqrt(counted.sum()) * len(past) * noise**2
    weights = solve(_centred(past), _centred(outcome[fitted]), ridge, noise)
    time_weights = solve(_centred(past.T), _centred(later), 0.0, noise)
    path = controls @ weights
    return Synthetic(path + time_weights @ (outcome - path)[fitted], weights)


def _centred(values: Floats) -> Floats:
    return values - values.mean(axis=0)


def exact_weights(matrix: Floats, target: Floats, penalty: float, _: float) -> Floats:
    """On the simplex Aw - b = (A - b1')w, so non-negative least squares finds w's direction."""
    from scipy.optimize import nnls

    count, gaps = matrix.shape[1], matrix - target[:, None]
    if penalty:
        gaps = np.vstack([gaps, np.sqrt(penalty) * np.eye(count)])
    system = np.vstack([gaps / (np.linalg.norm(gaps) or 1), np.ones(count)])
    weights = nnls(system, np.append(np.zeros(len(gaps)), 1), maxiter=30 * count)[0]
    return weights / weights.sum()


def published_weights(matrix: Floats, target: Floats, penalty: float, noise: float) -> Floats:
    """The authors' search, which stops a little short of the optimum and so sets their digits.

    It takes 100 steps, drops the weights under a quarter of the largest, and goes on from there.
    """
    columns, count = np.ascontiguousarray(matrix.T), matrix.shape[1]
    tolerance = (1e-5 * noise) ** 2 * len(target)
    weights = np.full(count, 1 / count)
    for steps in (100, 10_000):
        weights[weights <= weights.max() / 4] = 0
        weights /= weights.sum()
        _frank_wolfe(columns, weights @ columns, target, weights, float(penalty), steps, tolerance)
    return weights


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _frank_wolfe(
    columns: Floats,
    fit: Floats,
    target: Floats,
    weights: Floats,
    penalty: float,
    steps: int,
    tolerance: float,
) -> None:
    """Move `weights`, and their `fit`, towards the corner of steepest descent at each step."""
    count, rows = columns.shape
    for _ in range(steps):
        corner, steepest, average, squares = 0, np.inf, 0.0, 0.0
        for j in range(count):
            slope = penalty * weights[j]
            for t in range(rows):
                slope += columns[j, t] * (fit[t] - target[t])
            average += weights[j] * slope
            squares += weights[j] ** 2
            if slope < steepest:
                corner, steepest = j, slope
        curvature = penalty * (squares - 2 * weights[corner] + 1)
        for t in range(rows):
            curvature += (columns[corner, t] - fit[t]) ** 2
        if curvature <= 0:
            return
        length = min(1.0, max(0.0, (average - steepest) / curvature))
        for j in range(count):
            weights[j] *= 1 - length
        weights[corner] += length
        for t in range(rows):
            fit[t] += length * (columns[corner, t] - fit[t])
        if length * (2 * (average - steepest) - length * curvature) <= tolerance:
            return
