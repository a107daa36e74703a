"""The Kalman filter's likelihood, and slice sampling of the parameters under it.

The states are integrated out. Drawing a variance given its states, as is usual, barely moves
when that variance is small, which is just where it decides the width of a forecast.
"""

import math

import numpy as np
from numba import njit

from knockon.arrays import Floats
from knockon.impact.statespace import (
    AUTOCORRELATION,
    LEVEL,
    NOISE,
    NOISE_SD,
    SLOPE,
    Filtered,
    Layout,
)

# The columns of a table of priors. See `priors.Sd`.
GUESS, WEIGHT, LOWER, UPPER = 0, 1, 2, 3
# Drift and autocorrelation are rival accounts of persistence. Where the level drifts, this share of
# the autocorrelation's flat prior gives way to a normal around zero, with this sd.
NORMAL_SHARE, NORMAL_SD = 0.7, 0.2


@njit(cache=True, nogil=True, error_model="numpy")
def _start(layout: Layout, parameters: Floats, out: Filtered) -> Floats:
    """The first row's moments: the covariance of the states, then a column of their means."""
    size = len(layout.start_of)
    for i in range(size):
        out.start_sd[i] = math.exp(parameters[layout.start_of[i]])
        out.step_sd[i] = math.exp(parameters[layout.step_of[i]])
    out.start_sd[NOISE] /= math.sqrt(1 - parameters[AUTOCORRELATION] ** 2)
    if out.step_sd[LEVEL] < layout.least_drift:
        out.step_sd[LEVEL] = 0.0
    if layout.trend:
        out.step_sd[SLOPE] *= out.step_sd[LEVEL]
    if layout.sized_by_step:
        # Against the noise alone, the size would have to move whenever the level took over from it.
        for i in range(layout.rings[0], size):
            out.start_sd[i] *= math.hypot(out.step_sd[NOISE], out.step_sd[LEVEL])
    moments = np.zeros((size, size // 4 * 4 + 4))  # padded to fill whole vector registers
    for i in range(size):
        for j in range(size):
            shared = 0.0
            for k in range(size):
                shared += layout.start_root[i, k] * layout.start_root[j, k]
            moments[i, j] = shared * out.start_sd[i] * out.start_sd[j]
    return moments


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def run_filter(
    layout: Layout, parameters: Floats, series: Floats, out: Filtered
) -> tuple[float, float]:
    """Fill `out`; return the sums of log forecast variances and of squared standardised errors."""
    moments = _start(layout, parameters, out)
    loading, renewed, rings = layout.loading, layout.renewed, layout.rings
    gain, precision, step_sd = out.gain, out.precision, out.step_sd
    size, autocorrelation = len(step_sd), parameters[AUTOCORRELATION]
    width = moments.shape[1]
    seen = np.zeros(width)
    log_variances, product, squares = 0.0, 1.0, 0.0
    for t in range(len(series)):
        if not math.isnan(series[t]):
            for j in range(width):
                seen[j] = moments[NOISE, j] + moments[LEVEL, j]
            for i in range(LEVEL + 1, size):
                weight = loading[t, i]
                if weight != 0:
                    for j in range(width):
                        seen[j] += weight * moments[i, j]
            seen[size] -= series[t]
            variance = 0.0
            for i in range(size):
                variance += loading[t, i] * seen[i]
            inverse = precision[t] = 1 / variance
            for i in range(size):
                weight = gain[t, i] = seen[i] * inverse
                for j in range(width):
                    moments[i, j] -= weight * seen[j]
            squares += seen[size] ** 2 * inverse
            # A logarithm on every row would cost as much as the rest of a small model.
            product *= variance
            if not 1e-100 < product < 1e100:
                log_variances += math.log(product)
                product = 1.0

        for j in range(width):
            moments[NOISE, j] *= autocorrelation
        for i in range(size):
            moments[i, NOISE] *= autocorrelation
        if layout.trend:
            for j in range(width):
                moments[LEVEL, j] += moments[SLOPE, j]
            for i in range(size):
                moments[i, LEVEL] += moments[i, SLOPE]
        for i in range(rings[0]):
            moments[i, i] += step_sd[i] ** 2
        for season in range(len(rings) - 1):
            if renewed[t, season] >= 0:
                # Unsigned indices spare numba a test for negative ones at every access.
                oldest = np.uint64(renewed[t, season])
                first, last = np.uint64(rings[season]), np.uint64(rings[season + 1])
                for j in range(width):
                    seen[j] = 0.0
                for i in range(first, last):
                    for j in range(width):
                        seen[j] -= moments[i, j]
                variance = step_sd[oldest] ** 2
                for i in range(first, last):
                    variance -= seen[i]
                for j in range(size):
                    moments[oldest, j] = moments[j, oldest] = seen[j]
                moments[oldest, oldest], moments[oldest, size] = variance, seen[size]
    for i in range(size):
        for j in range(size):
            out.covariance[i, j] = moments[i, j]
    return log_variances + math.log(product), squares


@njit(cache=True, nogil=True, error_model="numpy")
def _log_posterior(
    parameters: Floats,
    priors: Floats,
    sums: tuple[float, float],
    extra: Floats,
    relative: bool,
    drifting: bool,
) -> float:
    log_variances, squares = sums
    count, more_squares = extra[0], extra[1]
    if relative:
        total = -(log_variances + count * math.log(squares + more_squares)) / 2
        if drifting:
            span = priors[AUTOCORRELATION, UPPER] - priors[AUTOCORRELATION, LOWER]
            bell = math.exp(-((parameters[AUTOCORRELATION] / NORMAL_SD) ** 2) / 2)
            density = bell / (NORMAL_SD * math.sqrt(2 * math.pi))
            total += math.log(1 - NORMAL_SHARE + NORMAL_SHARE * span * density)
    else:
        noise = parameters[NOISE_SD]
        total = -(log_variances + squares + more_squares * math.exp(-2 * noise)) / 2 - count * noise
    for i in range(len(parameters)):
        if priors[i, WEIGHT] != 0:
            closeness = priors[i, GUESS] ** 2 * math.exp(-2 * parameters[i]) / 2
            total -= priors[i, WEIGHT] * (parameters[i] + closeness)
    return total


@njit(cache=True, nogil=True)
def _makes_no_difference(layout: Layout, out: Filtered, parameter: int, value: float) -> bool:
    """Whether the level has no shocks in `out`, and so neither it nor the slope would gain any."""
    if out.step_sd[LEVEL] > 0:
        return False
    if parameter == layout.step_of[LEVEL]:
        return math.exp(value) < layout.least_drift
    return layout.trend and parameter == layout.step_of[SLOPE]


@njit(cache=True, nogil=True, error_model="numpy")
def update_parameters(
    layout: Layout,
    parameters: Floats,
    priors: Floats,
    series: Floats,
    extra: Floats,
    relative: bool,
    uniforms: Floats,
    out: Filtered,
) -> float:
    """Redraw each free parameter in place; leave their filter in `out` and return its squares.

    Each slice shrinks from the whole range of its prior (Neal 2003), so nothing needs tuning.

    `extra` is a count and a sum of squares. If `relative`, every sd is a multiple of one scale,
    which is integrated out, and they are its degrees of freedom and its prior's squares. If not,
    they are those of the coefficients, whose prior scales with the noise.
    """
    sums = run_filter(layout, parameters, series, out)
    height = _log_posterior(parameters, priors, sums, extra, relative, out.step_sd[LEVEL] > 0)
    for i in range(len(parameters)):
        low, high, current = priors[i, LOWER], priors[i, UPPER], parameters[i]
        if low == high:
            continue
        floor = height + math.log1p(-uniforms[i, 0])
        tries = uniforms.shape[1]
        for attempt in range(1, tries + 1):
            value = low + uniforms[i, attempt] * (high - low) if attempt < tries else current
            parameters[i] = value
            if attempt == 1 and _makes_no_difference(layout, out, i, value):
                break
            sums = run_filter(layout, parameters, series, out)
            height = _log_posterior(
                parameters, priors, sums, extra, relative, out.step_sd[LEVEL] > 0
            )
            if height >= floor:
                break
            if value < current:
                low = value
            else:
                high = value
    return sums[1]
