"""Variance rules: which pairs of units may be dependent, and what a small sample costs.

A rule takes matrices with a row for each unit and a column for each estimate:

- `influence`, scaled so that an estimate's error is its sum;
- `loading`, the coefficient on each unit's outcome, which shows where the estimate leans before
  any residual is seen;
- `squares`, what the squared influences should be, if a model knows better than the loadings do.

The rules for networks and maps are in `hac` and `conley`, and `rules` chooses among them all.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints, group_sums, ratio
from knockon.models.regression import MOST_LEVERAGE


class Spread(NamedTuple):
    variance: Floats
    dof: Floats  # degrees of freedom for the interval's t quantile


class VarianceRule(Protocol):
    def spread(
        self, influence: Floats, loading: Floats, squares: Floats | None = None
    ) -> Spread: ...

    def products(self, influence: Any) -> Floats:
        """The covariance of the columns, before any small-sample factor. They may be sparse."""


@dataclass(frozen=True)
class Independent:
    def spread(self, influence: Floats, loading: Floats, squares: Floats | None = None) -> Spread:
        return Spread(sum_of_squares(influence), np.full(influence.shape[1], np.inf))

    def products(self, influence: Any) -> Floats:
        return dense(influence.T @ influence)


@dataclass(frozen=True, eq=False)
class Clustered:
    """Bell and McCaffrey's CR2, with the degrees of freedom of Imbens and Kolesár.

    An estimate is taken as one weighted mean less another. A cluster that holds a share h of a
    mean's weight draws that mean towards itself, so with t its total influence,

        variance = sum over clusters of t^2 / (1 - h).

    `least_squares` has the same correction for a regression, whose leverages are known exactly.
    """

    clusters: Ints

    def spread(self, influence: Floats, loading: Floats, squares: Floats | None = None) -> Spread:
        columns = [self._spread(*pair) for pair in zip(influence.T, loading.T, strict=True)]
        return Spread(*np.transpose(columns))

    def products(self, influence: Any) -> Floats:
        return Independent().products(group_sums(self.clusters, influence))

    def _spread(self, influence: Floats, loading: Floats) -> tuple[float, float]:
        sides = np.maximum(loading, 0), np.maximum(-loading, 0)
        mass, squares = (
            np.column_stack([np.bincount(self.clusters, side**power) for side in sides])
            for power in (1, 2)
        )
        totals, shares = np.bincount(self.clusters, influence), ratio(mass, mass.sum(axis=0))
        leverage = ratio(np.square(shares).sum(axis=1), shares.sum(axis=1))
        variance = totals @ (totals / (1 - np.minimum(leverage, MOST_LEVERAGE)))

        # Each total's expected variance, if a cluster's units are equally correlated.
        design_effect = ratio(totals @ totals, influence @ influence)
        pairs = ratio(np.square(mass).sum(), squares.sum()) - 1
        correlation = np.clip(ratio(design_effect - 1, pairs), 0, 1)
        expected = (1 - correlation) * squares + correlation * mass**2
        room, eye = 1 - np.minimum(shares, MOST_LEVERAGE), np.eye(2)
        outer = np.hstack([shares, expected]) / np.sqrt(np.tile(room, 2))
        core = np.block([[np.diag(expected.sum(axis=0)), -eye], [-eye, 0 * eye]])
        return variance, satterthwaite((expected / room).sum(axis=1), outer, core)


def satterthwaite(diagonal: Floats, outer: Floats, core: Floats) -> float:
    """tr(M)^2 / tr(M^2), for the clusters' covariance M = diag(diagonal) + outer core outer'."""
    low_rank = np.einsum("kp,kp->k", outer @ core, outer)
    square = core @ (outer.T @ outer)
    trace_of_square = diagonal @ (diagonal + 2 * low_rank) + np.sum(square * square.T)
    return max(float(ratio((diagonal + low_rank).sum() ** 2, trace_of_square)), 1.0)


def sum_of_squares(columns: Floats) -> Floats:
    return np.einsum("i...,i...->...", columns, columns)


def effective_size(weights: Floats) -> float:
    """The number of equally weighted units that would give a mean of the same precision."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
