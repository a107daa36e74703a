"""Intervals for the whole-network effect, which the difference in means misses by the cut ties."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from knockon.arrays import Floats
from knockon.errors import FitError
from knockon.experiment.analysis.contact import Contact
from knockon.inference.least_squares import (
    COLLINEAR,
    Clusters,
    Coefficient,
    extend_basis,
    treatment_coefficient,
)

# A design's spillover is a guess, so the analysis lets it be up to this many times larger.
MARGIN = 2


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    p_value: float  # the smallest 1 - level at which the interval leaves out zero


class Comparison:
    """The difference between the arms, given the covariates."""

    def __init__(
        self, outcome: Floats, treatment: Floats, covariates: Floats, clusters: Clusters
    ) -> None:
        self.outcome, self.treatment, self.clusters = outcome - outcome.mean(), treatment, clusters
        constant = np.full((len(outcome), 1), len(outcome) ** -0.5)
        self.controls = extend_basis(constant, covariates - covariates.mean(axis=0))
        plain = treatment_coefficient(self.outcome, treatment, self.controls, clusters)
        if plain is None:
            raise FitError(
                "The covariates determine which clusters are treated, so the effect cannot be "
                "told from theirs. Leave out those that identify a cluster or an arm."
            )
        self.plain = plain

    def corrected(self, contact: Contact) -> Coefficient | None:
        """The difference extrapolated to no contact between the arms, if the assignment allows."""
        if not contact.across.any():
            return self.plain
        controls = extend_basis(self.controls, contact.gaps)
        fit = treatment_coefficient(self.outcome, self.treatment, controls, self.clusters)
        if fit is None:
            return None
        # A unit's exposure depends on other clusters' treatment, which CR2 does not see.
        scores = contact.cluster_scores(fit.residuals, self.slopes(contact))
        by_design = float(np.linalg.norm(scores) * (fit.weights @ fit.weights))
        return replace(fit, std_error=max(fit.std_error, by_design))

    def slopes(self, contact: Contact) -> Floats:
        """The coefficients of treatment on the exposure gaps, given the covariates."""
        gaps = contact.gaps
        own = gaps - self.controls @ (self.controls.T @ gaps)
        ridge = COLLINEAR * (1 + np.square(gaps).sum()) * np.eye(gaps.shape[1])
        return np.linalg.solve(own.T @ own + ridge, own.T @ self.treatment)


def widened(fit: Coefficient, level: float, bias: float = 0.0) -> Interval:
    """The t interval, with room on each side for a bias up to this size."""
    margin = float(special.stdtrit(fit.freedom, (1 + level) / 2)) * fit.std_error + bias
    excess = abs(fit.estimate) - bias
    if excess <= 0 or fit.std_error == 0:
        p_value = float(excess <= 0)
    else:
        p_value = float(2 * special.stdtr(fit.freedom, -excess / fit.std_error))
    return Interval(fit.estimate - margin, fit.estimate + margin, p_value)


def spanning(plain: Coefficient, corrected: Coefficient | None, level: float) -> Interval:
    """The shortest interval that holds both of theirs, and so any bias that the data allow."""
    if corrected is None:
        return Interval(-np.inf, np.inf, 1.0)
    first, second = widened(plain, level), widened(corrected, level)
    agree = plain.estimate * corrected.estimate > 0
    p_value = max(first.p_value, second.p_value) if agree else 1.0
    return Interval(min(first.low, second.low), max(first.high, second.high), p_value)


def overlap(first: Interval, second: Interval) -> Interval:
    """The common part of two intervals around one estimate."""
    low, high = max(first.low, second.low), min(first.high, second.high)
    return Interval(low, high, min(first.p_value, second.p_value))
