"""The Markov chain that serves both models.

A sweep draws the parameters given the coefficients, then a batch of coefficients given the
parameters, both with the states integrated out, then one path of the states for each of the batch.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from knockon.arrays import Floats
from knockon.impact.kalman import GUESS, LOWER, UPPER, run_filter, update_parameters
from knockon.impact.selection import blank_regression, draw_coefficients
from knockon.impact.smoother import condition, simulate, whiten
from knockon.impact.statespace import (
    AUTOCORRELATION,
    LEVEL,
    NOISE_SD,
    Filtered,
    Layout,
    blank_filter,
)
from knockon.impact.structure import Structure
from knockon.parallel import map_chunks
from knockon.progress import track

CHAINS = 4
SLICE_TRIES = 24
QUICK_DRAWS = 50
# Below this many rows times states, threads spend longer waiting for each other than they save.
WORTH_THREADS = 2_000


# Standard normal draws of a given shape. Zeros in their place give the mean of the states.
Normals: TypeAlias = Callable[[tuple[int, ...]], Floats]


class Pace(NamedTuple):
    warm_up: int  # sweeps
    batch: int  # draws that share one value of the parameters


@dataclass(frozen=True)
class Draws:
    """The last axis runs over draws, one chain after another."""

    outcomes: Floats  # rows by draws: what each row might have been
    coefficients: Floats


def _pace(structure: Structure, rows: int) -> Pace:
    # The classic prior all but fixes the level's drift. Where a drift is left to the data, the
    # width of the interval turns on it, above all in a short series.
    if structure.scale is None and structure.layout.rings[0] == LEVEL + 1:
        return Pace(warm_up=5, batch=50)
    return Pace(warm_up=12, batch=5 if rows < 300 else 10)


def sample(
    structure: Structure, outcome: Floats, draws: int, seed: int, n_jobs: int | None
) -> Draws:
    """Fit the rows of `outcome`, and forecast the rest. `draws` is rounded up to whole batches."""
    warm_up, batch = _pace(structure, len(outcome))
    sweeps = math.ceil(draws / (CHAINS * batch))
    rows, columns = structure.regressors.shape
    outcomes = np.empty((rows, CHAINS * sweeps, batch), dtype=np.float32)
    coefficients = np.empty((columns, CHAINS * sweeps, batch))
    chains = [Chain(structure, outcome, batch, (seed, index)) for index in range(CHAINS)]

    def advance(steps: range, index: int, _: int) -> None:
        chain = chains[index]
        for step in steps:
            chain.update_parameters()
            chain.update_coefficients()
            if step >= 0:
                at = index * sweeps + step
                outcomes[:, at] = chain.outcomes(chain.random.standard_normal)
                coefficients[:, at] = chain.coefficients

    # The chains pause every half second or so, which lets Ctrl-C through.
    size = structure.layout.loading.shape[1]
    stride = max(1, 20_000_000 // (rows * (size**2 + columns)))
    steps = range(-warm_up, sweeps)
    groups = [steps[first : first + stride] for first in range(0, len(steps), stride)]
    threads = n_jobs if rows * size > WORTH_THREADS else 1
    for group in track(groups, len(groups), "Sampling"):
        map_chunks(partial(advance, group), CHAINS, 1, threads)

    total = CHAINS * sweeps * batch
    return Draws(outcomes.reshape(rows, total), coefficients.reshape(columns, total))


def quick_forecast(structure: Structure, outcome: Floats, seed: int) -> Floats:
    """A rough mean of every row, from one short chain."""
    warm_up, batch = _pace(structure, len(outcome))
    chain, means = Chain(structure, outcome, batch, (seed, CHAINS)), []
    for step in range(-warm_up // 2, QUICK_DRAWS // batch):
        chain.update_parameters()
        chain.update_coefficients()
        if step >= 0:
            means.append(chain.outcomes(np.zeros))
    return np.hstack(means).mean(axis=1)


class Chain:
    """One chain's current values, and the three steps of its sweep."""

    def __init__(
        self, structure: Structure, outcome: Floats, batch: int, seed: tuple[int, int]
    ) -> None:
        self.structure, self.outcome = structure, outcome
        self.random = np.random.Generator(np.random.SFC64(seed))
        columns = structure.regressors.shape[1]
        self.table = np.column_stack([outcome, structure.regressors[: len(outcome)]])
        self.regression = blank_regression(structure.slab)
        self.included = np.zeros(columns, dtype=bool)
        self.coefficients = np.zeros((columns, batch))
        self.observed = int(np.count_nonzero(~np.isnan(outcome)))

        guess, lower, upper = (structure.priors[:, part] for part in (GUESS, LOWER, UPPER))
        self.parameters = lower + self.random.random(len(lower)) * (upper - lower) / 2
        self.parameters[guess > 0] = np.log(guess[guess > 0])
        # The size of a season's pattern is dear to redraw and hardly touches the forecast. An
        # empty range holds it still on three sweeps in four.
        held, sizes = (
            structure.priors.copy(),
            structure.layout.start_of[structure.layout.rings[0] :],
        )
        held[sizes, LOWER] = held[sizes, UPPER]
        self.priors = itertools.cycle([structure.priors, held, held, held])
        # Begin with room for the season, or the level may settle into imitating it.
        self.parameters[sizes] = np.minimum(upper[sizes], 1)
        self.scale = 1.0 if structure.scale is None else 0.3
        self.filtered = blank_filter(len(outcome), structure.layout.loading.shape[1])
        run_filter(structure.layout, self.parameters, outcome, self.filtered)
        self.update_coefficients()

    def update_coefficients(self) -> None:
        if not self.included.size:
            return
        structure, shape = self.structure, self.coefficients.shape
        white = whiten(
            structure.layout, self.filtered, self.parameters[AUTOCORRELATION], self.table
        )
        white = np.divide(white.T, self.scale, order="C")
        self.regression.weight[0] = math.exp(-2 * self.parameters[NOISE_SD])
        self.coefficients = draw_coefficients(
            self.regression,
            white[1:],
            white[0],
            structure.log_odds,
            self.included,
            self.random.logistic(size=shape),
            self.random.random((shape[1], 2)),
            self.random.standard_normal(shape),
        )

    def update_parameters(self) -> None:
        structure, latest = self.structure, self.coefficients[:, -1]
        prior = structure.scale
        if prior is None:
            chosen = self.included
            count, squares = (
                float(chosen.sum()),
                float(latest[chosen] @ structure.slab[chosen] @ latest),
            )
        else:
            # One row goes to find the level, whose start is all but unknown.
            count, squares = self.observed - 1 + prior.weight, prior.weight * prior.guess**2
        squares += update_parameters(
            structure.layout,
            self.parameters,
            next(self.priors),
            self.outcome - structure.regressors[: len(self.outcome)] @ latest,
            np.array([count, squares], dtype=float),
            prior is not None,
            self.random.random((len(self.parameters), SLICE_TRIES)),
            self.filtered,
        )
        if prior is not None:
            self.scale = math.sqrt(squares / self.random.chisquare(count))

    def outcomes(self, normals: Normals) -> Floats:
        fitted = len(self.outcome)
        explained = self.structure.regressors @ self.coefficients
        signal, noise = draw_states(
            self.structure.layout,
            self.filtered,
            self.parameters[AUTOCORRELATION],
            (self.outcome[:, None] - explained[:fitted]) / self.scale,
            normals,
        )
        return explained + self.scale * (signal + noise)


def draw_states(
    layout: Layout,
    filtered: Filtered,
    autocorrelation: float,
    series: Floats,
    normals: Normals,
) -> tuple[Floats, Floats]:
    """A draw of the signal on every row, given each column of `series`, and noise to add to it.

    After the fitted rows the noise carries on from theirs. On them it is fresh.
    """
    (rows, size), (fitted, width) = layout.loading.shape, series.shape
    start = normals((size, width))
    shocks = normals((rows, layout.rings[0] + layout.renewed.shape[1], width))
    system = layout, filtered, autocorrelation
    free_signal, free_noise = simulate(*system, start, shocks[:fitted])
    condition(*system, whiten(*system, series - free_signal - free_noise), start, shocks)
    signal, noise = simulate(*system, start, shocks)
    # A column's own free noise went into its signal, but its neighbour's did not.
    noise[:fitted, 1:], noise[:fitted, 0] = free_noise[:, :-1], free_noise[:, -1]
    return signal, noise
