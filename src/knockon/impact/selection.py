"""Spike-and-slab regression with unit noise: which columns are in, and their coefficients.

With prior precision P and posterior precision V = P + X'X, a set g of columns has evidence

    |P_g|^(1/2) |V_g|^(-1/2) exp(y'X_g V_g^-1 X_g'y / 2).

Both matrices are held as the inverse of a Cholesky factor over the included columns, so trying a
column costs the square of their number, however many candidates there are.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from knockon.arrays import Flags, Floats, Ints

PRIOR, POSTERIOR = 0, 1


class Regression(NamedTuple):
    """One chain's working memory. The first axis of the matrices is PRIOR or POSTERIOR."""

    precision: Floats  # a column's row of V is filled in only once that column is included
    filled: Flags
    root: Floats  # inverse Cholesky factors, in the order of `members`
    solved: Floats  # root @ the precision between the members and the last column tried
    moment: Floats  # X'y
    rotated: Floats  # root[POSTERIOR] @ the members' moments
    members: Ints


def blank_regression(columns: int) -> Regression:
    return Regression(
        precision=np.zeros((2, columns, columns)),
        filled=np.zeros(columns, dtype=bool),
        root=np.zeros((2, columns, columns)),
        solved=np.zeros((2, columns)),
        moment=np.zeros(columns),
        rotated=np.zeros(columns),
        members=np.zeros(columns, dtype=np.int64),
    )


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def _try_adding(work: Regression, count: int, column: int) -> tuple[float, float, float]:
    """The column's prior and posterior precision, and its moment, net of the members."""
    precision, root, solved, members = work.precision, work.root, work.solved, work.members
    prior, posterior = precision[PRIOR, column, column], precision[POSTERIOR, column, column]
    moment = work.moment[column]
    for i in range(count):
        before, after = 0.0, 0.0
        for j in range(i + 1):
            before += root[PRIOR, i, j] * precision[PRIOR, members[j], column]
            after += root[POSTERIOR, i, j] * precision[POSTERIOR, members[j], column]
        solved[PRIOR, i], solved[POSTERIOR, i] = before, after
        prior -= before**2
        posterior -= after**2
        moment -= after * work.rotated[i]
    # Data cannot lower a precision, but rounding can when two controls are the same.
    return prior, max(posterior, prior), moment


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def _try_dropping(work: Regression, count: int, place: int) -> tuple[float, float, float]:
    """The same three numbers for the member at `place`, net of the other members."""
    prior, posterior, coefficient = 0.0, 0.0, 0.0
    for i in range(place, count):
        prior += work.root[PRIOR, i, place] ** 2
        posterior += work.root[POSTERIOR, i, place] ** 2
        coefficient += work.root[POSTERIOR, i, place] * work.rotated[i]
    return 1 / prior, 1 / posterior, coefficient / posterior


@njit(cache=True, nogil=True, error_model="numpy")
def _log_evidence(net: tuple[float, float, float]) -> float:
    prior, posterior, moment = net
    return (math.log(prior / posterior) + moment**2 / posterior) / 2


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def _add(work: Regression, x: Floats, count: int, column: int) -> None:
    precision, root = work.precision, work.root
    if not work.filled[column]:
        work.filled[column] = True
        for other in range(len(x)):
            total = precision[PRIOR, column, other]
            for t in range(x.shape[1]):
                total += x[column, t] * x[other, t]
            precision[POSTERIOR, column, other] = total
    net = _try_adding(work, count, column)
    for side in range(2):
        pivot = root[side, count, count] = 1 / math.sqrt(net[side])
        for j in range(count):
            total = 0.0
            for i in range(j, count):
                total += work.solved[side, i] * root[side, i, j]
            root[side, count, j] = -total * pivot
    work.rotated[count] = net[2] * root[POSTERIOR, count, count]
    work.members[count] = column


@njit(cache=True, nogil=True)
def _drop(work: Regression, x: Floats, count: int, place: int) -> None:
    for later in range(place + 1, count):
        _add(work, x, later - 1, work.members[later])


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def draw_coefficients(
    work: Regression,
    x: Floats,
    y: Floats,
    log_odds: Floats,
    included: Flags,
    logistics: Floats,
    normals: Floats,
) -> Floats:
    """One Gibbs scan of `included`, in place, and one draw of the coefficients, for each column
    of `normals`. `x` is columns by rows, and `work.precision[PRIOR]` holds P.
    """
    columns, draws = normals.shape
    count = np.int64(0)
    for column in range(columns):
        squares, moment = work.precision[PRIOR, column, column], 0.0
        for t in range(len(y)):
            squares += x[column, t] ** 2
            moment += x[column, t] * y[t]
        work.precision[POSTERIOR, column, column], work.moment[column] = squares, moment
        work.filled[column] = False
    for column in range(columns):
        if included[column]:
            _add(work, x, count, column)
            count += 1

    coefficients = np.zeros((columns, draws))
    for draw in range(draws):
        for column in range(columns):
            threshold = logistics[column, draw] - log_odds[column]
            if included[column]:
                place = np.int64(0)
                while work.members[place] != column:
                    place += 1
                if _log_evidence(_try_dropping(work, count, place)) < threshold:
                    _drop(work, x, count, place)
                    included[column] = False
                    count -= 1
            elif _log_evidence(_try_adding(work, count, column)) > threshold:
                _add(work, x, count, column)
                included[column] = True
                count += 1
        for i in range(count):
            value = work.rotated[i] + normals[i, draw]
            for j in range(i + 1):
                coefficients[work.members[j], draw] += work.root[POSTERIOR, i, j] * value
    return coefficients
