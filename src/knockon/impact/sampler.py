"""The Markov chain that serves both models.

A sweep draws the parameters given the coefficients, then a batch of coefficients given the
parameters, both with the states integrated out. Each of the batch gets a forecast.
"""

import itertools
import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from knockon.arrays import Floats
from knockon.impact.kalman import GUESS, LOWER, UPPER, run_filter, update_parameters
from knockon.impact.paths import Normals, Origin, draw_forecasts, draw_signal
from knockon.impact.selection import blank_regression, draw_coefficients
from knockon.impact.smoother import whiten
from knockon.impact.statespace import AUTOCORRELATION, LEVEL, NOISE, NOISE_SD, blank_filter
from knockon.impact.structure import Structure
from knockon.parallel import map_chunks
from knockon.progress import track

CHAINS = 4
SLICE_TRIES = 24
QUICK_DRAWS = 50
SMOOTHINGS = 4  # to a chain: no effect depends on the fitted rows' signal, and it is dear to draw
# Below this many rows times states, threads spend longer waiting for each other than they save.
WORTH_THREADS = 2_000


class Pace(NamedTuple):
    warm_up: int  # sweeps
    batch: int  # draws that share one value of the parameters


@dataclass(frozen=True)
class Draws:
    """Draws run along the last axis, one chain after another."""

    forecasts: Floats  # of the rows that are not fitted
    coefficients: Floats
    fitted_mean: Floats  # of each fitted row's signal
    fitted_sd: Floats  # of that signal plus fresh noise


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
    sweeps, fitted = math.ceil(draws / (CHAINS * batch)), len(outcome)
    rows, columns = structure.regressors.shape
    forecasts = np.empty((rows - fitted, CHAINS, sweeps * batch), dtype=np.float32)
    coefficients = np.empty((columns, CHAINS, sweeps * batch))
    chains = [Chain(structure, outcome, batch, (seed, index)) for index in range(CHAINS)]
    moments = np.zeros((CHAINS, 2, fitted))
    smoothed = range(0, sweeps, math.ceil(sweeps / SMOOTHINGS))

    def advance(steps: range, index: int, _: int) -> None:
        chain, kept = chains[index], []
        for step in steps:
            chain.sweep()
            if step >= 0:
                kept.append(chain.latest())
            if step in smoothed:
                moments[index] += chain.fitted_moments()
        if kept:
            at = slice(max(steps.start, 0) * batch, steps.stop * batch)
            forecasts[:, index, at], coefficients[:, index, at] = chain.forecasts(kept)

    # The chains pause every half second or so, which lets Ctrl-C through.
    size = structure.layout.loading.shape[1]
    stride = max(1, 20_000_000 // (rows * (size * (size + batch) + columns)))
    steps = range(-warm_up, sweeps)
    groups = [steps[first : first + stride] for first in range(0, len(steps), stride)]
    threads = n_jobs if rows * size > WORTH_THREADS else 1
    for group in track(groups, len(groups), "Sampling"):
        map_chunks(partial(advance, group), CHAINS, 1, threads)

    total = CHAINS * sweeps * batch
    mean, square = moments.mean(axis=0) / len(smoothed)
    return Draws(
        forecasts.reshape(-1, total),
        coefficients.reshape(columns, total),
        mean,
        np.sqrt(np.maximum(square - mean**2, 0)),
    )


def quick_forecast(structure: Structure, outcome: Floats, seed: int) -> Floats:
    """A rough mean of each row that is not fitted, from one short chain."""
    warm_up, batch = _pace(structure, len(outcome))
    chain, kept = Chain(structure, outcome, batch, (seed, CHAINS)), []
    for step in range(-warm_up // 2, QUICK_DRAWS // batch):
        chain.sweep()
        if step >= 0:
            kept.append(chain.latest())
    return chain.forecasts(kept, np.zeros)[0].mean(axis=1)


class Chain:
    """One chain's current values, and what is drawn from them."""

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

    def sweep(self) -> None:
        self.update_parameters()
        self.update_coefficients()

    def update_coefficients(self) -> None:
        structure, shape = self.structure, self.coefficients.shape
        white, self.ends = whiten(
            structure.layout, self.filtered, self.parameters[AUTOCORRELATION], self.table
        )
        if not self.included.size:
            return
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

    def latest(self) -> tuple[Origin, Floats]:
        filtered = self.filtered
        means = self.ends[:, :1] - self.ends[:, 1:] @ self.coefficients
        spread = filtered.covariance.copy(), filtered.step_sd.copy(), self.scale
        return Origin(means, *spread, self.parameters[AUTOCORRELATION]), self.coefficients

    def forecasts(
        self, kept: list[tuple[Origin, Floats]], normals: Normals | None = None
    ) -> tuple[Floats, Floats]:
        """For the sweeps whose `latest` values were kept: the forecasts, and the coefficients."""
        structure, fitted = self.structure, len(self.outcome)
        origins, batches = zip(*kept, strict=True)
        coefficients, normals = np.hstack(batches), normals or self.random.standard_normal
        states = draw_forecasts(structure.layout, origins, fitted, normals)
        return structure.regressors[fitted:] @ coefficients + states, coefficients

    def fitted_moments(self) -> tuple[Floats, Floats]:
        """The batch's mean and mean square of the signal plus fresh noise, on each fitted row."""
        explained = self.table[:, 1:] @ self.coefficients
        signal = explained + self.scale * draw_signal(
            self.structure.layout,
            self.filtered,
            self.parameters[AUTOCORRELATION],
            (self.outcome[:, None] - explained) / self.scale,
            self.random.standard_normal,
        )
        noise = self.scale * self.filtered.start_sd[NOISE]
        return signal.mean(axis=1), (signal**2).mean(axis=1) + noise**2
