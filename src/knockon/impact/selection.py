"""Spike-and-slab regression with unit noise: which columns are in, and their coefficients.

With prior precision P and posterior precision V = P + X'X, a set g of columns has evidence

    |P_g|^(1/2) |V_g|^(-1/2) exp(y'X_g V_g^-1 X_g'y / 2).

Both matrices are held as the inverse of a Cholesky factor over the included columns, so trying a
column costs the square of their number, however many candidates there are.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from knockon.arrays import Flags, Floats, Ints

PRIOR, POSTERIOR = 0, 1


class Workspace(NamedTuple):
    """One chain's working memory. The first axis of the matrices is PRIOR or POSTERIOR."""

    slab: Floats  # P is this times `weight`, which has one element
    weight: Floats
    diagonal: Floats
    precision: Floats  # rows of P and V, worked out as their columns are first included
    row_of: Ints  # each column's row there, or -1; the last element counts the rows
    root: Floats  # inverse Cholesky factors, in the order of `members`
    solved: Floats  # root @ the precision between the members and the last column tried
    moment: Floats  # X'y
    rotated: Floats  # root[POSTERIOR] @ the members' moments
    members: Ints


def blank_regression(slab: Floats) -> Workspace:
    columns = len(slab)
    return Workspace(
        slab=slab,
        weight=np.ones(1),
        diagonal=np.zeros((2, columns)),
        precision=np.zeros((2, columns, columns)),
        row_of=np.zeros(columns + 1, dtype=np.int64),
        root=np.zeros((2, columns, columns)),
        solved=np.zeros((2, columns)),
        moment=np.zeros(columns),
        rotated=np.zeros(columns),
        members=np.zeros(columns, dtype=np.int64),
    )


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def _try_adding(work: Workspace, count: int, column: int) -> tuple[float, float, float]:
    """The column's prior and posterior precision, and its moment, net of the members."""
    precision, root, solved, members = work.precision, work.root, work.solved, work.members
    prior, posterior = work.diagonal[PRIOR, column], work.diagonal[POSTERIOR, column]
    moment = work.moment[column]
    for i in range(count):
        before, after = 0.0, 0.0
        for j in range(i + 1):
            row = work.row_of[members[j]]
            before += root[PRIOR, i, j] * precision[PRIOR, row, column]
            after += root[POSTERIOR, i, j] * precision[POSTERIOR, row, column]
        solved[PRIOR, i], solved[POSTERIOR, i] = before, after
        prior -= before**2
        posterior -= after**2
        moment -= after * work.rotated[i]
    # Data cannot lower a precision, but rounding can when two controls are the same.
    return prior, max(posterior, prior), moment


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def _try_dropping(work: Workspace, count: int, place: int) -> tuple[float, float, float]:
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
def _add(work: Workspace, x: Floats, count: int, column: int) -> None:
    precision, root = work.precision, work.root
    if work.row_of[column] < 0:
        row = work.row_of[column] = work.row_of[-1]
        work.row_of[-1] += 1
        for other in range(len(x)):
            total = precision[PRIOR, row, other] = work.weight[0] * work.slab[column, other]
            for t in range(x.shape[1]):
                total += x[column, t] * x[other, t]
            precision[POSTERIOR, row, other] = total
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
def _drop(work: Workspace, x: Floats, count: int, place: int) -> None:
    for later in range(place + 1, count):
        _add(work, x, later - 1, work.members[later])


@njit(cache=True, nogil=True, error_model="numpy")
def _swap(
    work: Workspace, x: Floats, count: int, log_odds: Floats, included: Flags, uniforms: Floats
) -> None:
    """Redraw which column holds one member's place. Controls that are alike seldom take over from
    one another by single flips, since having both or neither is much worse than having either.
    """
    place = int(uniforms[0] * count)
    if count == 0 or math.isinf(log_odds[work.members[place]]):
        return
    included[work.members[place]] = False
    _drop(work, x, count, place)
    scores, best = np.zeros(len(x)), -math.inf
    for column in range(len(x)):
        if not included[column]:
            scores[column] = log_odds[column] + _log_evidence(_try_adding(work, count - 1, column))
            best = max(best, scores[column])
    total = 0.0
    for column in range(len(x)):
        if not included[column]:
            total += math.exp(scores[column] - best)
        scores[column] = total
    chosen: Any = np.int64(0)
    while chosen < len(x) - 1 and scores[chosen] <= uniforms[1] * total:
        chosen += 1
    _add(work, x, count - 1, chosen)
    included[chosen] = True


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def draw_coefficients(
    work: Workspace,
    x: Floats,
    y: Floats,
    log_odds: Floats,
    included: Flags,
    logistics: Floats,
    uniforms: Floats,
    normals: Floats,
) -> Floats:
    """For each column of `normals`: one Gibbs scan of `included`, in place, one swap, and one
    draw of the coefficients. `x` is columns by rows.
    """
    columns, draws = normals.shape
    count: Any = np.int64(0)  # for a plain 0, numba would compile each helper a second time
    for column in range(columns):
        squares, moment = work.weight[0] * work.slab[column, column], 0.0
        work.diagonal[PRIOR, column] = squares
        for t in range(len(y)):
            squares += x[column, t] ** 2
            moment += x[column, t] * y[t]
        work.diagonal[POSTERIOR, column], work.moment[column] = squares, moment
        work.row_of[column] = -1
    work.row_of[-1] = 0
    for column in range(columns):
        if included[column]:
            _add(work, x, count, column)
            count += 1

    coefficients = np.zeros((columns, draws))
    for draw in range(draws):
        for column in range(columns):
            threshold = logistics[column, draw] - log_odds[column]
            if included[column]:
                place: Any = np.int64(0)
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
        _swap(work, x, count, log_odds, included, uniforms[draw])
        for i in range(count):
            value = work.rotated[i] + normals[i, draw]
            for j in range(i + 1):
                coefficients[work.members[j], draw] += work.root[POSTERIOR, i, j] * value
    return coefficients
