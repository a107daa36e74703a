"""Estimates with their influences, so that they can be compared and combined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from knockon.arrays import Floats, ratio
from knockon.data.covariates import require_room
from knockon.errors import LimitError, OptionError
from knockon.inference.variance import Independent, VarianceRule, dense

MOST_JOINT = 1_000


@dataclass(frozen=True, eq=False)
class Estimates:
    """An entry, or a column, for each term. An estimate or an error that is not known is NaN.

    Each term has the standard error that suits it, small-sample factors included. The influences
    give the correlations between terms.
    """

    values: Floats
    std_errors: Floats
    dof: Floats
    influence: Any  # units by terms, and sparse where each term concerns few units
    rule: VarianceRule
    weighers: tuple[Callable[[], Floats], ...] = ()  # each finds one term's outcome weights
    known_covariance: Floats | None = None

    @classmethod
    def from_influence(
        cls, values: ArrayLike, influence: Floats, loading: Floats, rule: VarianceRule
    ) -> "Estimates":
        """From a column for each term, or vectors for one."""
        influence, loading = (part.reshape(len(part), -1) for part in (influence, loading))
        variance, dof = rule.spread(influence, loading)
        return cls(np.atleast_1d(values).astype(float), np.sqrt(variance), dof, influence, rule)

    @classmethod
    def from_errors(
        cls, values: ArrayLike, std_errors: ArrayLike, deviations: Any, dof: float = np.inf
    ) -> "Estimates":
        """For errors found in another way. `deviations` has independent rows, such as draws."""
        estimates, errors = (np.array(part, dtype=float, ndmin=1) for part in (values, std_errors))
        return cls(estimates, errors, np.full(len(errors), dof), deviations, Independent())

    @classmethod
    def averaged(cls, repeats: Sequence["Estimates"]) -> "Estimates":
        """Over draws of the folds: the mean, with the mean variance plus that between draws.

        The mean, unlike the median, of estimates that are linear in the outcome is linear too.
        """
        if len(repeats) == 1:
            return repeats[0]
        values = np.array([each.values for each in repeats])
        variance = np.mean([each.std_errors**2 for each in repeats], axis=0) + values.var(axis=0)
        dof = np.mean([each.dof for each in repeats], axis=0)
        influence = sum(each.influence for each in repeats) / len(repeats)
        return cls(values.mean(axis=0), np.sqrt(variance), dof, influence, repeats[0].rule)

    @classmethod
    def side_by_side(cls, parts: Sequence["Estimates"], rule: VarianceRule) -> "Estimates":
        """Several terms of the same units as one set."""
        blocks = [part.influence for part in parts]
        if all(map(sparse.issparse, blocks)):
            influence = sparse.hstack(blocks, format="csc")
        else:
            influence = np.hstack([dense(block) for block in blocks])
        values, errors, dof = np.hstack([[p.values, p.std_errors, p.dof] for p in parts])
        return cls(values, errors, dof, influence, rule, sum((p.weighers for p in parts), ()))

    def __len__(self) -> int:
        return len(self.values)

    def covariance(self) -> Floats:
        if self.known_covariance is not None:
            return self.known_covariance
        require_few_enough(len(self))
        products = self.rule.products(self.influence)
        scale = ratio(self.std_errors, np.sqrt(np.diag(products)))
        return products * np.outer(scale, scale)

    def combine(self, coefficients: Floats) -> "Estimates":
        """Linear combinations, one for each column of coefficients."""
        used = coefficients != 0
        lacks_value, lacks_error = np.isnan([self.values, self.std_errors]) @ used
        covariance = coefficients.T @ np.nan_to_num(self.covariance()) @ coefficients
        covariance[lacks_error, :] = covariance[:, lacks_error] = np.nan
        weighers = (partial(_mixed_weights, self.weighers, column) for column in coefficients.T)
        return replace(
            self,
            values=np.where(lacks_value, np.nan, np.nan_to_num(self.values) @ coefficients),
            std_errors=np.sqrt(np.diag(covariance).clip(min=0)),
            dof=self._combined_dof(coefficients),
            influence=self.influence @ sparse.csc_array(coefficients),
            weighers=tuple(weighers) if self.weighers else (),
            known_covariance=covariance,
        )

    def _combined_dof(self, coefficients: Floats) -> Floats:
        """Satterthwaite's, for parts whose variances are estimated from partly the same units.

        With w each part's share of the variance, and r how far two parts lie on the same clusters
        or neighbourhoods,  1 / dof = sum over pairs of w w' r / sqrt(dof dof').
        """
        if np.isinf(self.dof).all():
            return np.full(coefficients.shape[1], np.inf)
        shared = self.rule.products(abs(self.influence))
        sizes = np.sqrt(np.diag(shared))
        variances = np.square(coefficients * np.nan_to_num(self.std_errors)[:, None])
        parts = ratio(variances, variances.sum(axis=0)) / np.sqrt(self.dof)[:, None]
        overlap = ratio(shared, np.outer(sizes, sizes))
        return 1 / np.maximum(np.einsum("jc,jc->c", parts, overlap @ parts), 1e-15)

    def outcome_weights(self, term: int) -> Floats:
        """Weights whose product with the outcomes is this term's estimate."""
        if not self.weighers:
            raise OptionError("This result is not a weighted sum of outcomes, so has no weights.")
        return self.weighers[term]()


def require_few_enough(terms: int, units: int = 1) -> None:
    if terms > MOST_JOINT:
        raise LimitError(
            f"There are {terms:,} rows, and joint inference takes up to {MOST_JOINT:,}. Use fewer "
            "groups or policies."
        )
    require_room(units, terms)


def _mixed_weights(weighers: Sequence[Callable[[], Floats]], coefficients: Floats) -> Any:
    return sum(
        coefficients[term] * weighers[term]() for term in np.flatnonzero(coefficients).tolist()
    )
