"""Intervals for the whole-network effect, which the difference in means misses by the cut ties."""

from dataclasses import replace

import numpy as np

from knockon.arrays import Floats
from knockon.errors import FitError
from knockon.experiment.analysis.contact import Contact
from knockon.inference.intervals import Interval
from knockon.inference.least_squares import (
    Clusters,
    Coefficient,
    extend_basis,
    treatment_coefficient,
)
from knockon.models.glm import COLLINEAR

# A design's spillover is a guess, so the analysis lets it be up to this many times larger.
MARGIN = 2


class ArmDifference:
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


def overlap(first: Interval, second: Interval) -> Interval:
    """The common part of two intervals around one estimate."""
    low, high = max(first.low, second.low), min(first.high, second.high)
    return Interval(low, high, min(first.p_value, second.p_value))
