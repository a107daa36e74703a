"""The least-squares coefficient on treatment, with small-sample cluster-robust inference.

The variance is CR2 (Bell and McCaffrey, 2002) and the degrees of freedom are those of Imbens and
Kolesár (2016). Neither needs a matrix larger than the regressors.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.inference.intervals import Interval, t_interval
from knockon.inference.variance import effective_size, satterthwaite
from knockon.models.glm import COLLINEAR, independent_columns


class Clusters:
    """Cluster labels numbered from zero, arranged for sums and for batched linear algebra."""

    def __init__(self, labels: Ints) -> None:
        self.labels = labels
        self.sizes = np.bincount(labels)
        n = len(labels)
        self._members = sparse.csr_array((np.ones(n), (labels, np.arange(n))))
        rows, starts = self._members.indices, self._members.indptr[:-1]
        self.rows_by_size = [
            rows[starts[self.sizes == size, None] + np.arange(size)]
            for size in np.unique(self.sizes)
        ]

    def sums(self, values: Floats) -> Floats:
        return self._members @ values

    @property
    def effective_count(self) -> float:
        """The number of equal clusters that would give the same worst-case variance."""
        return effective_size(self.sizes)


@dataclass(frozen=True)
class Coefficient:
    """`estimate` is `weights @ outcome`."""

    estimate: float
    std_error: float
    freedom: float
    weights: Floats
    residuals: Floats
    influence: Floats  # corrected for leverage

    def interval(self, level: float, bias: float = 0.0) -> Interval:
        return t_interval(self.estimate, self.std_error, self.freedom, level, bias, bias)


def extend_basis(basis: Floats, columns: Floats) -> Floats:
    """Add to an orthonormal basis whatever `columns` hold that it does not already span."""
    whole = np.hstack([basis, columns])
    kept = independent_columns(whole.T @ whole)
    rest = whole[:, kept[basis.shape[1] :]]
    # Nearly collinear columns leave a rounding error, which a second pass removes.
    for _ in range(2):
        rest = rest - basis @ (basis.T @ rest)
        rest = rest @ np.linalg.inv(np.linalg.cholesky(rest.T @ rest)).T
    return np.hstack([basis, rest])


def treatment_coefficient(
    outcome: Floats, treatment: Floats, controls: Floats, clusters: Clusters
) -> Coefficient | None:
    """Regress on treatment and the orthonormal `controls`. None if they leave nothing to use."""
    own = treatment - controls @ (controls.T @ treatment)
    length = np.linalg.norm(own)
    if length**2 <= COLLINEAR * (treatment @ treatment) or controls.shape[1] + 1 >= len(own):
        return None
    basis = np.column_stack([controls, own / length])
    residuals = outcome - basis @ (basis.T @ outcome)
    adjusted = leverage_adjusted(basis, clusters) / length
    if adjusted @ adjusted * length**2 <= COLLINEAR:
        return None
    weights = own / length**2
    return Coefficient(
        estimate=float(weights @ outcome),
        std_error=float(np.linalg.norm(clusters.sums(adjusted * residuals))),
        freedom=degrees_of_freedom(basis, adjusted, residuals, clusters),
        weights=weights,
        residuals=residuals,
        influence=adjusted * residuals,
    )


def leverage_adjusted(basis: Floats, clusters: Clusters) -> Floats:
    """(I - H_k)^(-1/2) times the last column of `basis`, for the hat block H_k of each cluster."""
    adjusted = np.empty(len(basis))
    for rows in clusters.rows_by_size:
        blocks = basis[rows]
        # BB' and B'B have the same eigenvalues, so take whichever is smaller.
        few_rows = rows.shape[1] <= basis.shape[1]
        leverage, vectors = np.linalg.eigh(blocks @ blocks.mT if few_rows else blocks.mT @ blocks)
        left = 1 - leverage[..., None]
        factor = (left > COLLINEAR) / np.sqrt(np.maximum(left, COLLINEAR))
        if few_rows:
            corrected = vectors @ (factor * (vectors.mT @ blocks[..., -1:]))
        else:
            corrected = blocks @ (vectors @ (factor * vectors.mT[..., -1:]))
        adjusted[rows] = corrected[..., 0]
    return adjusted


def degrees_of_freedom(
    basis: Floats, adjusted: Floats, residuals: Floats, clusters: Clusters
) -> float:
    """Satterthwaite's tr(M)^2 / tr(M^2), for errors that are equally correlated in a cluster.

    M has a row for each cluster, so it is kept as diag(diagonal) + outer @ core @ outer'.
    """
    shared = within_correlation(residuals, clusters)
    totals, basis_totals = clusters.sums(adjusted), clusters.sums(basis)
    diagonal = (1 - shared) * clusters.sums(adjusted**2) + shared * totals**2
    outer = np.hstack([clusters.sums(adjusted[:, None] * basis), totals[:, None] * basis_totals])
    eye = np.eye(basis.shape[1])
    corner = shared * basis_totals.T @ basis_totals - (1 - shared) * eye
    core = np.block([[corner, -shared * eye], [-shared * eye, 0 * eye]])
    return satterthwaite(diagonal, outer, core)


def within_correlation(residuals: Floats, clusters: Clusters) -> float:
    """The correlation between two units of one cluster, kept within [0, 1)."""
    pairs = np.square(clusters.sizes, dtype=float).sum() - len(residuals)
    squares = residuals @ residuals
    if pairs == 0 or squares == 0:
        return 0.0
    products = np.square(clusters.sums(residuals)).sum() - squares
    return float(np.clip(products / pairs / (squares / len(residuals)), 0, 0.999))
