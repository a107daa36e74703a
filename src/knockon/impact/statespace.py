"""The records that the compiled kernels share.

The states are, in order: the noise (an autoregression), the level, the slope if there is a trend,
any dynamic coefficients, then a block for each season. A season of S parts keeps its latest S - 1
effects in a ring, and at each boundary replaces the oldest by minus their sum, plus a shock.
Every state starts at mean zero.
"""

from typing import NamedTuple

import numpy as np

from knockon.arrays import Floats, Ints

NOISE, LEVEL, SLOPE = 0, 1, 2

# The first parameter is the noise's autocorrelation. Every other is the log of an sd.
AUTOCORRELATION, NOISE_SD = 0, 1


class Layout(NamedTuple):
    """How the states move and what each row sees of them."""

    loading: Floats  # rows by states: a row's outcome is loading @ state
    renewed: Ints  # rows by seasons: the state replaced after each row, or -1
    rings: Ints  # seasons + 1 boundaries of the blocks; each state before them steps every row
    trend: bool
    sized_by_step: bool  # a season starts at a multiple of the noise and level shocks combined
    start_root: Floats  # states by states: a square root of the start's correlation
    start_of: Ints  # for each state, the parameter that is its sd at the start
    step_of: Ints  # and the parameter that is the sd of its shocks
    least_drift: float = 0.0  # a smaller sd of the level's shocks stands for none


class Filtered(NamedTuple):
    """What the Kalman filter leaves for the smoother. None of it depends on the outcomes."""

    gain: Floats  # fitted rows by states
    precision: Floats  # of each row's forecast, and zero where its outcome is missing
    start_sd: Floats
    step_sd: Floats
    covariance: Floats  # of the states on the row after the last


def blank_filter(rows: int, states: int) -> Filtered:
    gain, covariance = np.zeros((rows, states)), np.zeros((states, states))
    return Filtered(gain, np.zeros(rows), np.zeros(states), np.zeros(states), covariance)
