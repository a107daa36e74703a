"""Variance rules: which pairs of units may be dependent.

Each takes per-unit influences, scaled so that an estimate's error is their sum. Influences are a
vector, or a matrix with a column for each estimate. The rule for networks is in `hac`.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints


class VarianceRule(Protocol):
    @property
    def dof(self) -> float:
        """Degrees of freedom for the interval's t quantile."""

    def variance(self, influence: Floats) -> Floats: ...


@dataclass(frozen=True)
class Independent:
    dof: float = np.inf

    def variance(self, influence: Floats) -> Floats:
        return np.einsum("i...,i...->...", influence, influence)


@dataclass(frozen=True, eq=False)
class Clustered:
    clusters: Ints  # codes from 0, all in use

    @property
    def dof(self) -> float:
        return float(self.clusters.max())

    def variance(self, influence: Floats) -> Floats:
        totals = group_sums(self.clusters, influence)
        return Independent().variance(totals) * (self.dof + 1) / self.dof


def variance_rule(clusters: Ints | None) -> VarianceRule:
    return Independent() if clusters is None else Clustered(clusters)


def group_sums(groups: Ints, values: Floats) -> Floats:
    """Sum the rows of a vector or matrix by group code."""
    count = len(groups)
    return sparse.csc_array((np.ones(count), groups, np.arange(count + 1))) @ values


def effective_size(weights: Floats) -> float:
    """The number of equally weighted units that would give a mean of the same precision."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
