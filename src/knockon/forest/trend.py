"""The part of the effect that follows a few terms, which the trees then need not follow.

A leaf averages over its width, so a forest flattens every slope, most at the edges of the data.
With the trend taken out of the leaves and added back at each point, that bias is gone.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knockon.arrays import Floats
from knockon.data.sample import Sample
from knockon.inference.rules import variance_rule
from knockon.models.glm import independent_columns, invert, with_intercept
from knockon.models.search.found import Found
from knockon.models.search.terms import Piece
from knockon.models.trees.causal import SlopeForest


@dataclass(frozen=True, eq=False)
class Trend:
    """Least squares of the centred outcome on the centred dose times each term."""

    sample: Sample
    modifiers: Found
    outcome: Floats
    dose: Floats
    weights: Floats
    share: float = 1.0  # of the fitted trend, that is used

    @cached_property
    def terms(self) -> Found:
        """Steps and bends are left to the trees, which round them off better."""
        found = self.modifiers.products if self.share else ()
        lines = [(Piece(piece.column),) for term in found for piece in term]
        smooth = [term for term in found if not any(piece.has_knot for piece in term)]
        if not found:
            return Found()
        index = self.modifiers.index
        return Found.of([*lines, *smooth], index.named(self.sample.covariates.expand()), index)

    def columns(self, features: Floats | None) -> Floats:
        """The terms at some points, or in the training rows. They are flat beyond the data."""
        if features is None:
            return self._columns
        covariates = self.sample.covariates
        seen = np.nanmin(covariates.values, axis=0), np.nanmax(covariates.values, axis=0)
        return self._evaluate(features.clip(*seen))

    @cached_property
    def coefficients(self) -> Floats:
        return self.share * (self.outcome @ self._loadings)[1:]

    @cached_property
    def covariance(self) -> Floats:
        residual = self.outcome - self._design @ (self.outcome @ self._loadings)
        influence = self.share * self._loadings[:, 1:] * residual[:, None]
        return variance_rule(replace(self.sample, vicinity=None)).products(influence)

    @property
    def explained(self) -> Floats:
        """The trend's part of each centred outcome."""
        return self._columns @ self.coefficients * self.dose

    def transposed(self, vector: Floats) -> Floats:
        """Turn weights on the coefficients into weights on the centred outcomes."""
        return self.share * self._loadings[:, 1:] @ vector

    def _evaluate(self, features: Floats) -> Floats:
        if not self.terms.products:
            return np.empty((len(features), 0))
        plain = replace(self.sample.covariates, values=features).expand()
        return self.terms.features(plain.values).values

    @cached_property
    def _columns(self) -> Floats:
        return self._evaluate(self.sample.covariates.values)

    @cached_property
    def _design(self) -> Floats:
        return with_intercept(self._columns) * self.dose[:, None]

    @cached_property
    def _loadings(self) -> Floats:
        weighted = self._design * self.weights[:, None]
        gram = weighted.T @ self._design
        return weighted @ invert(gram, independent_columns(gram))


@dataclass(frozen=True, eq=False)
class EffectModel:
    """The trend, plus the trees' slope of what it leaves. None means the rows, out of bag."""

    trend: Trend
    forest: SlopeForest

    def predict(self, features: Floats | None) -> Floats:
        along = self.trend.columns(features) @ self.trend.coefficients
        return along + self.forest.predict(features)

    def predict_with_variance(self, features: Floats | None) -> tuple[Floats, Floats]:
        """The two parts are uncorrelated, since the trees see the trend's residuals."""
        trend, columns = self.trend, self.trend.columns(features)
        slopes, variances = self.forest.predict_with_variance(features)
        spread = np.einsum("ij,ij->i", columns @ trend.covariance, columns)
        return columns @ trend.coefficients + slopes, spread + variances

    def smooth_transposed(self, vector: Floats, features: Floats | None) -> Floats:
        """T' @ vector, where T @ outcome gives the effects."""
        trend, weights = self.trend, self.forest.smooth_transposed(vector, features)
        missed = vector @ trend.columns(features) - (weights * trend.dose) @ trend.columns(None)
        return weights + trend.transposed(missed)
