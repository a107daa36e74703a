"""Least squares and logistic regression, with the influence of each row on the fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.data.columns import is_binary
from knockon.errors import FitError

COLLINEAR = 1e-10  # the share of a column's variation that earlier columns must leave
# Ridge penalties on scaled coefficients: normal priors of sd 7 and sd 1.
MILD_PENALTY = 0.02  # enough to survive separation
FIRM_PENALTY = 1.0  # for few events, and for separated classes where other rows will be predicted
_BLOCK_CELLS = 1 << 17
_WARM_START_ROWS = 30_000
_NARROW, _WIDE = 9, 100  # columns; BLAS is slow at the product of two narrow matrices
_MOSTLY_ZEROS = 0.08


@dataclass(frozen=True)
class Glm:
    """A fit. The design matrix is the caller's, and its first column is the intercept."""

    coefficients: Floats  # zero for a column that was dropped as collinear
    inverse_information: Floats  # zero in that column's row and column
    logistic: bool

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(np.diag(self.inverse_information)))

    def mean(self, index: Floats) -> Floats:
        return expit(index) if self.logistic else index

    def predict(self, design: Floats) -> Floats:
        return self.mean(design @ self.coefficients)

    def slope(self, mean: Floats) -> Floats:
        """The derivative of the mean in the linear index."""
        return mean * (1 - mean) if self.logistic else np.ones_like(mean)

    def sensitivity(self, design: Floats, gradient: Floats) -> Floats:
        """How far a function of the coefficients moves for a unit of each row's weighted residual.

        Times weight and residual, this is the row's influence on the function through the fit.
        """
        return design @ (self.inverse_information @ gradient)


def expit(index: Floats) -> Floats:
    """Three times as quick as scipy's, which is not vectorised."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-index))


def suits_logistic(target: Floats) -> bool:
    """A column of 1 and 0 gets a logistic model, and any other, a proportion too, least squares."""
    return is_binary(target[~np.isnan(target)])


def with_intercept(features: Floats) -> Floats:
    design = np.empty((features.shape[0], features.shape[1] + 1), order="F")
    design[:, 0] = 1
    design[:, 1:] = features
    return design


def fit_glm(
    design: Floats,
    target: Floats,
    *,
    logistic: bool,
    weights: Floats | None = None,
    penalty: float = 0.0,
    shrinkage: Floats | None = None,
) -> Glm:
    """Maximise the log likelihood less `penalty / 2` times the sum of squared slopes.

    Columns should be roughly centred. One that earlier columns explain is dropped. Rows of weight
    zero are ignored, missing targets included, so a subset needs no copy. `shrinkage` is a
    further penalty for each column, and a column that has some is never dropped.
    """
    weights = np.ones(len(target)) if weights is None else weights
    target = np.where(weights > 0, target, 0.0)
    design = compressed(design)
    gram = weighted_gram(design, weights)
    ridge = np.zeros(design.shape[1]) if shrinkage is None else shrinkage.copy()
    kept = independent_columns(gram + np.diag(ridge))
    ridge[1:] += penalty
    if not logistic:
        inverse = invert(gram + np.diag(ridge), kept)
        coefficients = inverse @ (design.T @ (weights * target))
        # One step of refinement wins back the digits that the normal equations lose.
        residual = weights * (target - design @ coefficients)
        coefficients += inverse @ (design.T @ residual - ridge * coefficients)
        return Glm(coefficients, inverse, logistic=False)
    start = np.zeros(design.shape[1])
    if len(target) > max(_WARM_START_ROWS, 2000 * len(start)):
        few = design[::16].copy(), target[::16], weights[::16]
        start = _newton(*few, ridge + 0.01, kept, start, tolerance=1.0).coefficients
    return _newton(design, target, weights, ridge, kept, start, tolerance=1e-11)


def compressed(design: Any) -> Any:
    """The design as a sparse matrix if it is wide and mostly zeros, as many dummies make it."""
    if sparse.issparse(design) or design.shape[1] < _WIDE:
        return design
    sampled = design[:: max(1, len(design) // 500)]
    if np.count_nonzero(sampled) > _MOSTLY_ZEROS * sampled.size:
        return design
    rows = [np.flatnonzero(column != 0) for column in design.T]
    values = [column[kept] for column, kept in zip(design.T, rows, strict=True)]
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array(
        (np.concatenate(values), np.concatenate(rows), starts), design.shape
    ).tocsr()


def leverages(design: Floats, glm: Glm) -> Floats:
    """x' H^-1 x for each row x. Times the row's weight and slope, this is its leverage."""
    rows, step = compressed(design), max(256, _BLOCK_CELLS // design.shape[1])
    blocks = (rows[start : start + step] for start in range(0, len(design), step))
    return np.concatenate(
        [(block * (block @ glm.inverse_information)).sum(axis=1) for block in blocks]
    )


def weighted_gram(design: Any, weights: Floats) -> Floats:
    """X'WX, in blocks that stay in cache."""
    if sparse.issparse(design):
        return (design.T @ (sparse.diags_array(weights) @ design)).toarray()
    if design.shape[1] < _NARROW and design.flags.f_contiguous and len(design) > 2048:
        return column_products(design, weights)
    rows = max(2048, _BLOCK_CELLS // design.shape[1])
    root = np.sqrt(weights)[:, None]
    gram = np.zeros((design.shape[1], design.shape[1]))
    for start in range(0, len(design), rows):
        block = design[start : start + rows] * root[start : start + rows]
        gram += block.T @ block
    return gram


def column_products(design: Floats, weights: Floats) -> Floats:
    """X'WX a column at a time, which is quicker for a few, and takes negative weights."""
    gram = np.empty((design.shape[1], design.shape[1]))
    for j, column in enumerate(design.T):
        gram[j, j:] = gram[j:, j] = (column * weights) @ design[:, j:]
    return gram


def independent_columns(gram: Floats) -> Ints:
    """The columns that earlier ones do not explain, by a Cholesky factor that skips the rest."""
    factor = np.zeros_like(gram)
    kept: list[int] = []
    for position in range(len(gram)):
        earlier = factor[: len(kept), position:]
        remainder = gram[position, position:] - earlier[:, 0] @ earlier
        if remainder[0] > COLLINEAR * gram[position, position]:
            factor[len(kept), position:] = remainder / np.sqrt(remainder[0])
            kept.append(position)
    return np.array(kept, dtype=np.int64)


def _newton(
    design: Floats,
    target: Floats,
    weights: Floats,
    ridge: Floats,
    kept: Ints,
    coefficients: Floats,
    tolerance: float,
) -> Glm:
    def loss(index: Floats, coefficients: Floats) -> float:
        softplus = np.maximum(index, 0) + np.log1p(np.exp(-np.abs(index)))
        return weights @ (softplus - target * index) + ridge @ coefficients**2 / 2

    index = design @ coefficients
    for _ in range(200):
        mean = expit(index)
        score = design.T @ (weights * (target - mean)) - ridge * coefficients
        curvature = weights * np.maximum(mean * (1 - mean), 1e-12)
        information = weighted_gram(design, curvature) + np.diag(ridge)
        step = _solve(information, kept, score[:, None])[:, 0]
        if score @ step < tolerance:
            return Glm(coefficients + step, invert(information, kept), logistic=True)
        moved = design @ (coefficients + step)
        # A Newton step that moves no log odds by more than 1 is sure to lower the loss.
        if np.abs(moved - index).max() > 1:
            current = loss(index, coefficients) * (1 + 1e-12)
            for _ in range(40):
                if loss(moved, coefficients + step) <= current:
                    break
                step /= 2
                moved = design @ (coefficients + step)
        coefficients, index = coefficients + step, moved
    raise FitError(
        "A logistic model did not converge: some covariates separate its two classes. "
        "Merge rare categories, or leave out covariates that decide the column on their own."
    )


def invert(information: Floats, kept: Ints) -> Floats:
    """The inverse in the kept rows and columns, and zero in the others."""
    return _solve(information, kept, np.eye(len(information)))


def _solve(information: Floats, kept: Ints, right: Floats) -> Floats:
    """Solve in the kept columns, scaled to a unit diagonal, and give zero for the others."""
    scale = np.sqrt(np.diag(information)[kept])[:, None]
    scaled = information[kept][:, kept] / (scale * scale.T)
    np.fill_diagonal(scaled, 1 + 1e-14)
    solution = np.zeros(right.shape)
    solution[kept] = np.linalg.solve(scaled, right[kept] / scale) / scale
    return solution
