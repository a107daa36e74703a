"""A fit's check on itself: a square or product that both its models missed, and that matters.

Such a term biases the estimate by its slope in the residuals times its imbalance under the weights.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from knockon.arrays import Floats, Ints, ratio
from knockon.data.covariates import Covariates
from knockon.data.sample import Sample
from knockon.inference.status import EXTRAPOLATED, Verdict
from knockon.models.glm import column_products, independent_columns, invert, with_intercept

_SAMPLED_ROWS = 10_000
_MOST_COLUMNS = 12
_MOST_LEVELS = 12
_EVIDENT = 3.0  # standard errors, for the slope and for the imbalance alike


@dataclass(frozen=True, eq=False)
class Leftover:
    """The second-order terms of the leading covariates, beyond the covariates themselves."""

    names: list[str]
    columns: Floats  # the intercept first
    pairs: tuple[Ints, Ints]
    explained: Floats  # each pair's coefficients on the columns
    sampled: Floats  # the terms' squares, in some rows
    rows: Ints

    @classmethod
    def of(cls, sample: Sample, covariates: Covariates) -> "Leftover":
        rows = np.flatnonzero(sample.observed)
        rows = rows[:: -(-len(rows) // _SAMPLED_ROWS)]
        every: dict[str, Floats] = {}
        for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
            if len(coding.levels or ()) <= _MOST_LEVELS:
                every |= coding.expand(values, all_levels=False, scaled=True)
        names = sorted(every, key=lambda name: -_relevance(every[name][rows], sample, rows))
        names = names[:_MOST_COLUMNS]
        columns = with_intercept(np.reshape([every[n] for n in names], (-1, len(sample))).T)
        first, second = (each + 1 for each in np.triu_indices(len(names)))
        few = columns[rows]
        terms, gram = few[:, first] * few[:, second], few.T @ few
        explained = invert(gram, independent_columns(gram)) @ (few.T @ terms)
        squares = (terms - few @ explained) ** 2
        new = squares.mean(axis=0) > 1e-9
        return cls(
            names, columns, (first[new], second[new]), explained[:, new], squares[:, new], rows
        )

    def verdicts(
        self, residual: Floats, loadings: Iterable[Floats], errors: Floats
    ) -> list[Verdict]:
        """For estimates with a vector each of coefficients on the residuals, which sum to zero."""
        sums, noise = self._sums(residual)
        evident = np.abs(sums) > _EVIDENT * noise
        if not evident.any():
            return [Verdict()] * len(errors)
        slopes = evident * ratio(sums, self.sampled.mean(axis=0) * np.count_nonzero(residual))
        verdicts = []
        for loading, error in zip(loadings, errors, strict=True):
            imbalance, noise = self._sums(loading)
            bias = np.abs(slopes * imbalance) * (np.abs(imbalance) > _EVIDENT * noise)
            verdicts.append(self._blame(int(bias.argmax())) if bias.max() > error else Verdict())
        return verdicts

    def _sums(self, vector: Floats) -> tuple[Floats, Floats]:
        """Each term times the vector, over all units, and how large chance alone would make it."""
        moments = column_products(self.columns, vector)
        squares = vector[self.rows] ** 2
        noise = np.sqrt(squares @ self.sampled * (vector @ vector) / (squares.sum() or 1))
        return moments[self.pairs] - moments[0] @ self.explained, noise

    def _blame(self, place: int) -> Verdict:
        first, second = (self.names[each[place] - 1] for each in self.pairs)
        term = f"the square of {first}" if first == second else f"{first} times {second}"
        return Verdict(
            EXTRAPOLATED,
            f"{term} predicts the outcome and is out of balance, by enough to move the estimate "
            "a standard error",
        )


def _relevance(column: Floats, sample: Sample, rows: Ints) -> float:
    """How closely a column, or its square, follows the outcome and the treatment."""
    centred = column - column.mean()
    table = np.array([centred, centred**2, sample.outcome[rows], sample.treatment[rows]])
    table -= table.mean(axis=1, keepdims=True)
    table = ratio(table, table.std(axis=1, keepdims=True))
    return round(float(np.abs(table[:2] @ table[2:].T).sum() / len(rows)), 9)
