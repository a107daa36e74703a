"""Units that lack a confounder.

A flag for "missing" adjusts rightly if whoever chose the treatment lacked the value too. If they
saw it, those units stay confounded, and the data cannot say which. The others are right either way.
"""

from typing import NamedTuple

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.data.covariates import Covariates
from knockon.data.sample import Sample
from knockon.models.glm import independent_columns, invert, with_intercept

_SAMPLED_ROWS = 50_000
_MOST_LEVELS = 50  # a category with more is not looked into
_ROWS_PER_COLUMN = 5
_EVIDENT = 2.0  # standard errors of a covariate's tie to the treatment
_MATERIAL, _CONTRIBUTING = 0.3, 0.1  # standard errors of the effect, for all columns and for one


class Incomplete(NamedTuple):
    names: tuple[str, ...]  # of the confounders
    rows: Flags  # that lack any of them


def lacking_confounders(sample: Sample, covariates: Covariates) -> Incomplete | None:
    """The covariates whose absence could bias the effect, as leaving each out shows in the rest."""
    codings = covariates.codings
    usable = [j for j, coding in enumerate(codings) if len(coding.levels or ()) <= _MOST_LEVELS]
    if not any(codings[j].has_missing for j in usable):
        return None
    rows = np.flatnonzero(sample.observed & (sample.weights > 0))
    se_scale = np.sqrt(len(rows) * sample.treatment[rows].var())
    rows = rows[:: -(-len(rows) // _SAMPLED_ROWS)]
    blocks = [_columns(covariates, j, covariates.values[rows, j]) for j in usable]
    owners = np.repeat([-1, *usable], [1, *(block.shape[1] for block in blocks)])
    pair = np.column_stack([sample.treatment[rows], sample.outcome[rows]])
    table = with_intercept(np.hstack([*blocks, pair - pair.mean(axis=0)]))
    whole, biases = table.T @ table, {}
    for j in (j for j in usable if codings[j].has_missing):
        lacking = table[np.isnan(covariates.values[rows, j])]
        if (count := len(rows) - len(lacking)) > _ROWS_PER_COLUMN * len(owners):
            bias = _omission(whole - lacking.T @ lacking, owners == j, count)
            biases[j] = bias * se_scale * len(lacking) / len(rows)
    named = [j for j, bias in biases.items() if abs(bias) > _CONTRIBUTING]
    if not named or abs(sum(biases.values())) < _MATERIAL:
        return None
    lacks = np.isnan(covariates.values[:, named]).sum(axis=1) > 0
    return Incomplete(tuple(codings[j].name for j in named), lacks)


def _columns(covariates: Covariates, position: int, values: Floats) -> Floats:
    coding = covariates.codings[position]
    columns = list(coding.expand(values, all_levels=False, scaled=True).values())
    if coding.has_missing and coding.levels is None:
        columns.append(columns[0] ** 2)
    return np.array(columns, dtype=float).reshape(-1, len(values)).T


def _omission(gram: Floats, block: Flags, count: int) -> float:
    """How far leaving out a block moves the effect, in residual sds; 0 if chance explains it.

    The last two columns of `gram` are the treatment and the outcome.
    """

    def partialled(columns: Flags) -> tuple[Floats, int]:
        places = np.flatnonzero(columns)
        inner, cross = gram[np.ix_(places, places)], gram[places, -2:]
        kept = independent_columns(inner)
        return gram[-2:, -2:] - cross.T @ invert(inner, kept) @ cross, len(kept)

    (long, rank), (short, fewer) = partialled(block | ~block), partialled(~block)
    if rank == fewer or long[0, 0] <= 1e-9 * gram[-2, -2]:
        return 0.0
    chi_square, dof = (short[0, 0] / long[0, 0] - 1) * (count - rank), rank - fewer
    if np.sqrt(2 * max(chi_square, 0)) - np.sqrt(2 * dof - 1) < _EVIDENT:
        return 0.0
    noise = max(long[1, 1] - long[0, 1] ** 2 / long[0, 0], 1e-12 * gram[-1, -1]) / (count - rank)
    return float((short[0, 1] / short[0, 0] - long[0, 1] / long[0, 0]) / np.sqrt(noise))
