"""Randomisation tests: of no effect at all, and of no spillover (Athey, Eckles and Imbens 2018).

Under the second null, focal units that keep their treatment would have had the same outcomes
however the others had been assigned. Both statistics come from sums over the treated, of values
that the null fixes.
"""

from collections.abc import Callable
from itertools import combinations, product
from math import comb
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from knockon.arrays import Flags, Floats, Ints, group_sums, ratio
from knockon.data.ties import Cliques, Ties, with_values
from knockon.inference.least_squares import extend_basis
from knockon.models.assignment import Lots
from knockon.parallel import map_chunks

MOST_DRAWS = 1_000_000
_DRAWS_IN_CHUNK, _CELLS_IN_CHUNK = 250, 2_000_000
_SMALL_STRATUM = 4  # half of fewer could not be permuted
_ROUNDS, _SETTLING, _MOVING = 30, 8, 0.35


class Test(NamedTuple):
    p_value: float  # NaN if the statistic cannot vary
    observed: float
    redrawn: Floats
    chances: Floats | None = None  # of each, if they are every possible assignment


def no_effect(
    lots: Lots, residuals: Floats, shares: Ties, draws: int, seed: int, n_jobs: int | None
) -> Test:
    """The larger of two studentised scores: of own treatment, and of the neighbours'."""
    scores = group_sums(lots.owners, np.column_stack([residuals, shares.T @ residuals]))
    scores, expected = _centred(lots, scores), lots.expected
    # With A of 1 and 0, the sum of c^2 (A - e)^2 is a sum over the treated too.
    values = np.hstack([scores, scores**2 * (1 - 2 * expected[:, None])])
    middle, least = expected @ scores, expected**2 @ scores**2

    def statistic(sums: Floats) -> Floats:
        spread = np.sqrt(np.maximum(least + sums[:, 2:], 0))
        return np.abs(ratio(sums[:, :2] - middle, spread)).max(axis=1)

    return run_test(lots, values, statistic, draws, seed, n_jobs)


def no_spillover(
    lots: Lots, focal: Flags, received: Floats, draws: int, seed: int, n_jobs: int | None
) -> Test:
    """`received` holds, for each unit, the focal residuals that its treatment would reach."""
    free = lots.given(focal)
    values = _centred(free, np.bincount(lots.owners, received)[~focal, None])
    middle, spread = (
        free.expected @ values,
        np.sqrt(free.expected * (1 - free.expected) @ values**2),
    )
    if not spread[0] > 0:
        return Test(np.nan, np.nan, np.empty(0))
    return run_test(
        free, values, lambda sums: np.abs(sums - middle)[:, 0] / spread, draws, seed, n_jobs
    )


def residuals_among(rows: Flags, outcome: Floats, columns: Floats) -> Floats:
    """From least squares on these rows alone, with zero for the others."""
    regressors = np.column_stack([np.ones(rows.sum()), columns[rows] - columns.mean(axis=0)])
    basis, residuals = extend_basis(regressors[:, :0], regressors), np.zeros(len(rows))
    centred = outcome[rows] - outcome[rows].mean()
    residuals[rows] = centred - basis @ (basis.T @ centred)
    return residuals * (np.abs(residuals).max() > 1e-10 * np.abs(centred).max())


def choose_focal(lots: Lots, shares: Ties, watched: Flags, generator: np.random.Generator) -> Flags:
    """Lots whose units have many neighbours outside them, found without a look at the treatment.

    From a random half, lots change sides in rounds while that raises the statistic's variance.
    """
    pieces = np.arange(len(lots.treated))
    if lots.strata is not None:
        small = np.bincount(lots.strata)[lots.strata] < _SMALL_STRATUM
        pieces = np.unique(np.where(small, lots.strata, len(pieces) + pieces), return_inverse=True)[
            1
        ]
    focal = generator.permutation(pieces.max() + 1) % 2 == 1
    if not isinstance(shares, Cliques):
        owners, squares = pieces[lots.owners], sparse.coo_array(with_values(shares, shares.data**2))
        ends = owners[squares.row], owners[squares.col]
        varies = ((lots.expected > 0) & (lots.expected < 1))[lots.owners]
        kept = squares.data * watched[squares.row] * varies[squares.col] * (ends[0] != ends[1])
        pairs = sparse.csr_array((kept, ends), shape=(len(focal), len(focal)))
        for left in range(_ROUNDS, 0, -1):
            gain = pairs @ ~focal - pairs.T @ focal
            # Moves that cost nothing open the way to better ones, until the last few rounds.
            wanted = np.where(gain == 0, focal ^ (left > _SETTLING), gain > 0)
            focal = np.where(generator.random(len(focal)) < _MOVING, wanted, focal)
    return focal[pieces]


def run_test(
    lots: Lots,
    values: Floats,
    statistic: Callable[[Floats], Floats],
    draws: int,
    seed: int,
    n_jobs: int | None,
) -> Test:
    """`statistic` takes a row of sums for each assignment. If they are few, all are listed."""
    observed = float(statistic((lots.treated @ values)[None])[0])
    if (every := _every_assignment(lots, draws)) is not None:
        redrawn = statistic(every[0] @ values)
        return Test(
            min(float(every[1] @ (redrawn >= observed - 1e-9)), 1.0), observed, redrawn, every[1]
        )
    sums = _summer(lots, values)
    chunk = int(np.clip(_CELLS_IN_CHUNK // len(values), 1, _DRAWS_IN_CHUNK))
    batches = map_chunks(
        lambda start, stop: sums(stop - start, np.random.default_rng([seed, start + 1])),
        draws,
        chunk,
        n_jobs,
        "Redrawing the treatment",
    )
    redrawn = statistic(np.concatenate(batches))
    return Test(float(1 + np.sum(redrawn >= observed - 1e-9)) / (1 + draws), observed, redrawn)


def _centred(lots: Lots, values: Floats) -> Floats:
    """What a stratum's lots share is the same under every assignment."""
    if lots.strata is None:
        return values
    return (
        values
        - ratio(group_sums(lots.strata, values), np.bincount(lots.strata)[:, None])[lots.strata]
    )


def _summer(lots: Lots, values: Floats) -> Callable[[int, np.random.Generator], Floats]:
    if (draw := lots.draw) is not None:
        return lambda count, generator: draw(count, generator) @ values
    if lots.strata is None:
        return lambda count, generator: (
            (generator.random((count, len(values))) < lots.expected) @ values
        )
    ordered = np.ascontiguousarray(values[np.argsort(lots.strata, kind="stable")])
    sizes, quotas = (
        np.bincount(lots.strata),
        np.bincount(lots.strata, lots.treated).astype(np.int64),
    )
    return lambda count, generator: _permuted_sums(ordered, sizes, quotas, count, generator)


def _every_assignment(lots: Lots, most: int) -> tuple[Floats, Floats] | None:
    """A row for each, and its chance; or None if there are more than `most`."""
    size, chance = len(lots.treated), lots.expected
    free = np.flatnonzero((chance > 0) & (chance < 1))
    if lots.draw is not None or len(free) > 2 * np.log2(most + 1) + 30:
        return None
    if lots.strata is None:
        if 2 ** len(free) > most:
            return None
        rows = np.tile(lots.treated, (2 ** len(free), 1))
        rows[:, free] = list(product((0, 1), repeat=len(free)))
        return rows, np.where(rows == 1, chance, 1 - chance)[:, free].prod(axis=1)
    members = [free[lots.strata[free] == stratum] for stratum in np.unique(lots.strata[free])]
    asked = [(each, int(lots.treated[each].sum())) for each in members]
    if np.prod([float(comb(len(each), count)) for each, count in asked]) > most:
        return None
    choices = list(product(*(combinations(*each) for each in asked)))
    rows = np.tile(lots.treated * ~np.isin(np.arange(size), free), (len(choices), 1))
    for row, choice in zip(rows, choices, strict=True):
        row[[lot for part in choice for lot in part]] = 1
    return rows, np.full(len(rows), 1 / len(rows))


@njit(cache=True, nogil=True)
def _permuted_sums(
    values: Floats, sizes: Ints, quotas: Ints, draws: int, generator: np.random.Generator
) -> Floats:
    """Sums of `values` over samples that take its quota from each stratum, a run of rows."""
    sums = np.zeros((draws, values.shape[1]))
    for draw in range(draws):
        position = 0
        for stratum in range(len(sizes)):
            wanted = quotas[stratum]
            for left in range(sizes[stratum], 0, -1):
                taken = generator.random() * left < wanted
                for c in range(values.shape[1]):
                    sums[draw, c] += taken * values[position, c]
                wanted -= taken
                position += 1
    return sums
