"""Recursions for the means of the states, run on many series at once under one filter.

The last axis of every array runs over the series. The simulation smoother is that of Durbin and
Koopman (2002).
"""

import math

import numpy as np
from numba import njit

from knockon.arrays import Floats, Ints
from knockon.impact.statespace import LEVEL, NOISE, SLOPE, Filtered, Layout


@njit(cache=True, nogil=True)
def _advance(states: Floats, trend: bool, rings: Ints, renewed: Ints, t: int) -> None:
    """Move all the states but the noise from row t to the next, without their shocks."""
    width = states.shape[1]
    if trend:
        for c in range(width):
            states[LEVEL, c] += states[SLOPE, c]
    for season in range(len(rings) - 1):
        oldest = renewed[t, season]
        if oldest >= 0:
            for c in range(width):
                total = 0.0
                for i in range(rings[season], rings[season + 1]):
                    total -= states[i, c]
                states[oldest, c] = total


@njit(cache=True, nogil=True, fastmath={"contract"})
def whiten(
    layout: Layout, filtered: Filtered, autocorrelation: float, series: Floats
) -> tuple[Floats, Floats]:
    """Each series' standardised one-step forecast errors, with zeros on rows that have no outcome,
    and the means of its states on the row after the last.
    """
    loading, gain, precision = layout.loading, filtered.gain, filtered.precision
    (rows, size), width = gain.shape, series.shape[1]
    states = np.zeros((size, width))
    errors = np.zeros((rows, width))
    for t in range(rows):
        if precision[t] > 0:
            for c in range(width):
                errors[t, c] = series[t, c]
            for i in range(size):
                weight = loading[t, i]
                if weight != 0:
                    for c in range(width):
                        errors[t, c] -= weight * states[i, c]
            for i in range(size):
                weight = gain[t, i]
                for c in range(width):
                    states[i, c] += weight * errors[t, c]
            weight = math.sqrt(precision[t])
            for c in range(width):
                errors[t, c] *= weight
        for c in range(width):
            states[NOISE, c] *= autocorrelation
        _advance(states, layout.trend, layout.rings, layout.renewed, t)
    return errors, states


@njit(cache=True, nogil=True, fastmath={"contract"})
def simulate(
    layout: Layout,
    autocorrelation: Floats,
    step_sd: Floats,
    states: Floats,
    shocks: Floats,
    first: int,
) -> tuple[Floats, Floats]:
    """The signal and the noise from row `first`, where each series has `states`, which are used up.

    `shocks` are standardised. Each row has one for every state before the seasons and one for each
    season. Each series has parameters of its own.
    """
    loading, renewed, rings = layout.loading[first:], layout.renewed[first:], layout.rings
    rows, (size, width) = len(shocks), states.shape
    signal, noise = np.zeros((rows, width)), np.zeros((rows, width))
    for t in range(rows):
        for c in range(width):
            noise[t, c] = states[NOISE, c]
            states[NOISE, c] *= autocorrelation[c]
        for i in range(LEVEL, size):
            weight = loading[t, i]
            if weight != 0:
                for c in range(width):
                    signal[t, c] += weight * states[i, c]
        _advance(states, layout.trend, rings, renewed, t)
        for shock in range(shocks.shape[1]):
            i = shock if shock < rings[0] else renewed[t, shock - rings[0]]
            if i >= 0:
                for c in range(width):
                    states[i, c] += step_sd[i, c] * shocks[t, shock, c]
    return signal, noise


@njit(cache=True, nogil=True, fastmath={"contract"})
def condition(
    layout: Layout,
    filtered: Filtered,
    autocorrelation: float,
    errors: Floats,
    start: Floats,
    shocks: Floats,
) -> None:
    """Add to the start and the shocks their means given the whitened `errors`."""
    loading, renewed, rings, gain = layout.loading, layout.renewed, layout.rings, filtered.gain
    size, width = start.shape
    gradient = np.zeros((size, width))  # of the later rows' log likelihood in the states
    surprise = np.zeros(width)
    for t in range(len(errors) - 1, -1, -1):
        for shock in range(shocks.shape[1]):
            i = shock if shock < rings[0] else renewed[t, shock - rings[0]]
            if i >= 0:
                weight = filtered.step_sd[i]
                for c in range(width):
                    shocks[t, shock, c] += weight * gradient[i, c]

        for season in range(len(rings) - 1):
            oldest = renewed[t, season]
            if oldest >= 0:
                for c in range(width):
                    surprise[c], gradient[oldest, c] = gradient[oldest, c], 0.0
                for i in range(rings[season], rings[season + 1]):
                    for c in range(width):
                        gradient[i, c] -= surprise[c]
        if layout.trend:
            for c in range(width):
                gradient[SLOPE, c] += gradient[LEVEL, c]
        weight = math.sqrt(filtered.precision[t])
        for c in range(width):
            gradient[NOISE, c] *= autocorrelation
            surprise[c] = weight * errors[t, c]

        for i in range(size):
            weight = gain[t, i]
            for c in range(width):
                surprise[c] -= weight * gradient[i, c]
        for i in range(size):
            weight = loading[t, i]
            if weight != 0:
                for c in range(width):
                    gradient[i, c] += weight * surprise[c]
    for i in range(size):
        for j in range(size):
            weight = filtered.start_sd[i] * layout.start_root[i, j]
            for c in range(width):
                start[j, c] += weight * gradient[i, c]
