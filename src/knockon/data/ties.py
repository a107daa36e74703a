"""Matrices of ties, in which row i holds the neighbours of unit i."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints, group_sums
from knockon.errors import LimitError

MAX_RADIUS = 5
MAX_REACH = 200_000_000  # pairs of a unit and another within its radius

# A sparse matrix or `Cliques`. Either has `ties @ values`, `ties.sum(axis=1)` and `ties.nnz`.
Ties: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Cliques:
    """Ties between all the members of each group, none of which is ever stored."""

    codes: Ints  # each unit's group, numbered from zero without gaps

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.codes)

    @property
    def nnz(self) -> int:
        return int(self.sizes @ (self.sizes - 1))

    @property
    def T(self) -> "Cliques":
        return self

    def __matmul__(self, values: Floats) -> Floats:
        return group_sums(self.codes, values)[self.codes] - values

    def sum(self, axis: int) -> Floats:
        return (self.sizes - 1.0)[self.codes]


def neighbour_counts(ties: Ties) -> Ints:
    return (ties.sizes - 1)[ties.codes] if isinstance(ties, Cliques) else np.diff(ties.indptr)


def products_by_rows(ties: Ties, values: Floats) -> Callable[[slice], Floats]:
    """A function that gives some rows of `ties @ values`, at the cost of those rows alone."""
    if not isinstance(ties, Cliques):
        return lambda rows: ties[rows] @ values
    totals = group_sums(ties.codes, values)
    return lambda rows: totals[ties.codes[rows]] - values[rows]


def rings_by_steps(neighbours: sparse.csr_array, radius: int) -> tuple[sparse.csr_array, ...]:
    """The neighbours, then ones for the units two steps away and no nearer, and so on."""
    rings, size = [neighbours], neighbours.shape[0]
    for distance in range(2, radius + 1):
        walks = np.minimum(pattern(rings[-1]) @ np.diff(neighbours.indptr), size).sum()
        if walks > MAX_REACH:
            raise LimitError(
                f"Up to {walks:,.0f} pairs of units are {distance} steps apart, and the limit is "
                f"{MAX_REACH:,}. Use a smaller `radius`."
            )
        reached = rings[-1].astype(bool) @ neighbours.astype(bool)
        nearer = (sum(rings) + sparse.eye_array(size, format="csr")).astype(bool)
        rings.append(compact(reached > nearer))
    return tuple(rings)


def compact(matrix: Any) -> sparse.csr_array:
    """The one form of a matrix that compiled code takes: sorted 32-bit indices, float values."""
    matrix = sparse.csr_array(matrix, dtype=np.float64)
    matrix.sort_indices()
    matrix.indices = matrix.indices.astype(np.int32, copy=False)
    matrix.indptr = matrix.indptr.astype(np.int32, copy=False)
    return matrix


def with_values(matrix: sparse.csr_array, values: Floats) -> sparse.csr_array:
    """The same ties, carrying other values."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def pattern(matrix: sparse.csr_array) -> sparse.csr_array:
    """The same ties, unweighted."""
    return matrix if (matrix.data == 1).all() else with_values(matrix, np.ones(matrix.nnz))


def entry_rows(matrix: sparse.csr_array) -> Ints:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
