"""Forward selection with pruning, on a matrix of cross-products."""

import numpy as np
from scipy.linalg.blas import dger

from knockon.arrays import Flags, Floats

_NEW_SHARE = 1e-6  # of a column's variation, that the chosen ones must leave
_EXACT = 1e-9  # of the target's variation; what is left below this is rounding


def choose(gram: Floats, prices: Floats, first: int, most: int, dof: float | None) -> Flags:
    """The columns that each lower the sum of squares by more than their price, in variances.

    The last row and column of `gram` are the target's, and the `first` columns start out chosen.
    The variance is that of the residuals on `dof` degrees of freedom, or else 1.
    """
    swept, chosen = np.array(gram, order="F"), np.zeros(len(prices), dtype=bool)
    floor = _NEW_SHARE * np.maximum(np.diag(gram)[:-1], 1)

    def flip(column: int) -> None:
        pivot, line = swept[column, column], swept[column].copy()
        dger(-1 / pivot, line, line, a=swept, overwrite_a=True)
        swept[column] = swept[:, column] = line / abs(pivot)
        swept[column, column] = -1 / pivot
        chosen[column] = ~chosen[column]

    for column in range(first):
        if swept[column, column] > floor[column]:
            flip(column)
    for _ in range(4 * most):
        left, variance = np.diag(swept)[:-1], 1.0
        if dof is not None:
            variance = max(swept[-1, -1], _EXACT * gram[-1, -1]) / (dof - chosen.sum())
        usable = chosen | ((left > floor) & (chosen.sum() < most))
        worth = swept[-1, :-1] ** 2 / np.where(usable, np.abs(left), np.inf) / variance - prices
        if (held := np.where(chosen, worth, 0)).min() < 0:
            flip(int(held.argmin()))
        elif (waiting := np.where(chosen, 0, worth)).max() > 0:
            flip(int(waiting.argmax()))
        else:
            break
    return chosen
