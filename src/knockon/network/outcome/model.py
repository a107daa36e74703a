"""Outcome models, and their predictions under a policy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.covariates import Features
from knockon.errors import DataError, OverlapError
from knockon.models.crossfit import CrossFit
from knockon.models.glm import MILD_PENALTY, suits_logistic
from knockon.models.learners.base import Learner, Role
from knockon.models.regression import Regression
from knockon.network.exposure import Exposure
from knockon.network.learning import Learning
from knockon.network.outcome.scenarios import Scenarios, map_scenarios
from knockon.network.policies import Policy
from knockon.network.setting import Setting
from knockon.network.terms.default import Terms, learner_columns, rounded, side_by_side
from knockon.reuse import once

_ROWS_PER_COLUMN = 10
_LARGE = 200_000


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each unit's expected outcome, from a model without coefficients to account for."""

    mean: Floats

    def gradient(self, weights: Floats) -> Floats:
        """Of `weights @ mean`, in the model's coefficients."""
        return np.zeros(0)


@dataclass(frozen=True, eq=False)
class LinearPrediction(Prediction):
    fixed: Floats  # the design's fixed columns
    slope: Floats  # of the mean, in the linear index
    varying: Floats  # of the mean, in each of the other coefficients: one to a row

    def gradient(self, weights: Floats) -> Floats:
        return np.append(
            (weights * self.slope) @ self.fixed, [row @ weights for row in self.varying]
        )


class Outcome(Protocol):
    @property
    def description(self) -> str: ...

    @property
    def regression(self) -> Regression | None: ...

    @property
    def observed(self) -> Prediction:
        """At the treatment that was observed."""

    def under(self, policy: Policy) -> tuple[Prediction, Prediction]:
        """With each unit untreated and then treated, and the others under the policy."""


@dataclass(frozen=True, eq=False)
class NoOutcome:
    """Predicts zero, which leaves the weights to do everything."""

    observed: Prediction
    description: str = "none"
    regression: None = None

    def under(self, policy: Policy) -> tuple[Prediction, Prediction]:
        return self.observed, self.observed


@dataclass(frozen=True, eq=False)
class LinearOutcome:
    exposure: Exposure
    terms: Terms
    regression: Regression
    fixed: Floats  # the columns that come before the varying ones

    @classmethod
    def fit(
        cls,
        exposure: Exposure,
        terms: Terms,
        penalty: float,
        weights: Floats,
        before: Features | None = None,
        after: Features | None = None,
    ) -> "LinearOutcome":
        """Extra columns go `before` the varying ones if fixed, or `after` for the caller."""
        sample, varying = exposure.setting.sample, observed_varying(exposure, terms)
        fixed = [terms.fixed, *filter(None, [before])]
        design = side_by_side(*fixed, varying, *filter(None, [after]))
        regression = Regression.fit(
            design,
            sample.outcome,
            logistic=suits_logistic(sample.outcome),
            penalty=penalty,
            weights=weights,
        )
        width = sum(len(block.names) for block in fixed)
        _require_identified(exposure.setting, regression, varying, width)
        return cls(exposure, terms, regression, design.values[:, :width])

    @property
    def description(self) -> str:
        family = "logistic" if self.regression.glm.logistic else "linear"
        return f"{family}, with {self.regression.glm.rank:,} coefficients{self.terms.summary}"

    @property
    def observed(self) -> Prediction:
        fitted, design = self.regression.fitted, self.regression.design.values
        return LinearPrediction(fitted, design, self.regression.glm.slope(fitted), design.T[:0])

    def coefficients(self) -> dict[str, float]:
        return self.regression.coefficients(self.terms.scaling)

    def with_coefficients(self, given: Mapping[str, float]) -> "LinearOutcome":
        return replace(
            self, regression=self.regression.with_coefficients(given, self.terms.scaling)
        )

    def at(self, terms: Terms) -> "LinearOutcome":
        return replace(self, terms=terms, fixed=terms.fixed.values)

    def under(self, policy: Policy) -> tuple[Prediction, Prediction]:
        glm, width = self.regression.glm, self.fixed.shape[1]
        base = self.fixed @ glm.coefficients[:width]
        if glm.logistic or len(base) > _LARGE:
            means, slopes = self._averaged(policy, base)
        else:  # the slopes are the columns' own averages, whatever the outcome
            key = "policy", policy, self.regression.design.names[width:]
            slopes = once(lambda: self._averaged(policy, base)[1], *key)
            means = base + glm.coefficients[width:] @ slopes[:, 1:]
        untreated, treated = (
            LinearPrediction(mean, self.fixed, slope[0], slope[1:])
            for mean, slope in zip(means, slopes, strict=True)
        )
        return untreated, treated

    def _averaged(self, policy: Policy, base: Floats) -> tuple[Floats, Floats]:
        """For each own treatment: the mean, and its slopes in the index and in each coefficient."""
        glm, width, means = self.regression.glm, self.fixed.shape[1], np.empty((2, len(base)))
        # Derivatives enter only standard errors, for which a large network can spare the digits.
        kind = np.float32 if len(base) > _LARGE else np.float64
        slopes = np.empty((2, 1 + len(glm.coefficients) - width, len(base)), dtype=kind)

        def average(rows: Scenarios) -> None:
            units = slice(rows.units[0], rows.units[-1] + 1)
            for own in (0, 1):
                owns = np.full(len(rows.units), float(own))
                varying = self.terms.varying(rows.units, owns, rows.treated).values
                mean = glm.mean(base[rows.units] + varying @ glm.coefficients[width:])
                slope = glm.slope(mean)
                means[own, units], slopes[own, 0, units] = rows.average(mean), rows.average(slope)
                slopes[own, 1:, units] = rows.average(varying.T * slope)

        map_scenarios(average, self.exposure, policy, 1e-13)
        return means, slopes


@dataclass(frozen=True, eq=False)
class LearntOutcome:
    exposure: Exposure
    terms: Terms
    fixed: Floats
    crossfit: CrossFit
    observed: Prediction
    description: str
    regression: None = None

    @classmethod
    def fit(
        cls,
        exposure: Exposure,
        terms: Terms,
        learner: Learner,
        learning: Learning,
        weights: Floats,
        before: Features | None,
    ) -> "LearntOutcome":
        sample, varying = exposure.setting.sample, observed_varying(exposure, terms).values
        fixed, categorical = learner_columns(terms, learner, *filter(None, [before]))
        features = np.hstack([fixed, rounded(varying)])
        categorical = np.pad(categorical, (0, varying.shape[1]))
        fit = learning.fit(learner, Role.OUTCOME, features, categorical, sample.outcome, weights)
        description = learner.describe(len(sample))
        return cls(exposure, terms, fixed, fit, Prediction(fit.predictions), description)

    def under(self, policy: Policy) -> tuple[Prediction, Prediction]:
        def predict(units: Ints, own: float, treated: Floats) -> Floats:
            varying = self.terms.varying(units, np.full(len(units), own), treated).values
            return self.crossfit.predict(units, np.hstack([self.fixed[units], rounded(varying)]))

        def average(rows: Scenarios) -> Floats:
            return np.array(
                [rows.average(predict(rows.units, z, rows.treated)) for z in (0.0, 1.0)]
            )

        untreated, treated = np.hstack(map_scenarios(average, self.exposure, policy, 1e-4))
        return Prediction(untreated), Prediction(treated)


def observed_varying(exposure: Exposure, terms: Terms) -> Features:
    setting = exposure.setting
    treated = exposure.treated(setting.sent)
    return terms.varying(np.arange(len(setting)), setting.sample.treatment, treated)


def fit_outcome(
    exposure: Exposure, terms: Terms, learner: Learner, learning: Learning, extra: Features | None
) -> Outcome:
    """Fit to the units averaged over, whose effects may be their own, unless they are too few."""
    sample = exposure.setting.sample
    weights = sample.weights * sample.observed
    if np.count_nonzero(weights * sample.subset) >= _ROWS_PER_COLUMN * len(terms.fixed.names):
        weights = weights * sample.subset
    if learner.parametric:
        return LinearOutcome.fit(exposure, terms, MILD_PENALTY, weights, extra)
    return LearntOutcome.fit(exposure, terms, learner, learning, weights, extra)


def _require_identified(
    setting: Setting, regression: Regression, varying: Features, width: int
) -> None:
    name, rows = setting.sample.treatment_name, np.count_nonzero(regression.weights)
    if regression.glm.rank > rows / 2:
        raise DataError(
            f"The outcome model has {len(regression.design.names):,} columns, which is too many "
            f"for {rows:,} outcomes. Use fewer covariates, or give it a formula."
        )
    kept = np.diag(regression.glm.inverse_information)[width:] > 0
    # A subset that could not be treated has no effect of its own treatment, but has a spillover.
    one_arm = not np.ptp(setting.sample.treatment[regression.weights > 0])
    if not one_arm and name in varying.names and not kept[varying.names.index(name)]:
        raise OverlapError(
            f"Among the units with an outcome, the covariates decide {name!r} exactly, so its "
            "effect cannot be told from theirs. Leave out covariates that encode the treatment, "
            "such as the cluster that was assigned."
        )
