"""From fitted models to estimates and per-unit influences."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from knockon.arrays import Floats, ratio
from knockon.inference.estimates import Estimates
from knockon.inference.status import EXTRAPOLATED, NO_INTERVAL, WITHHELD, Verdict
from knockon.inference.support import weights_excess
from knockon.inference.variance import VarianceRule
from knockon.models.glm import fit_glm, independent_columns, invert, weighted_gram, with_intercept
from knockon.models.regression import MOST_LEVERAGE
from knockon.network.estimands import Arm, Estimand
from knockon.network.exposure import Exposure
from knockon.network.outcome.model import LinearOutcome, NoOutcome, Outcome, Prediction
from knockon.network.policies import Policy
from knockon.network.propensity.weights import ArmWeights, Weighting

Unsupported = Literal["withhold", "extrapolate", "ignore"]


@dataclass(frozen=True, eq=False)
class ArmEstimate:
    value: float
    weights: ArmWeights | None
    verdict: Verdict
    simulation_error: float
    logistic_alone: bool  # it is a probability, with no weighted correction


@dataclass(frozen=True, eq=False)
class Mixture:
    """Estimands as combinations of arms."""

    estimates: Estimates
    arms: dict[Arm, ArmEstimate]
    arm_influence: Floats
    arm_loading: Floats  # the coefficient on each unit's outcome, to first order
    mixing: Floats  # each estimand's coefficient on each arm


@dataclass(frozen=True, eq=False)
class Estimator:
    exposure: Exposure
    outcome: Outcome
    weighting: Weighting | None
    rule: VarianceRule
    unsupported: Unsupported = "withhold"
    _predictions: dict[Policy, tuple[Prediction, Prediction]] = field(
        default_factory=dict, init=False
    )

    @cached_property
    def observed(self) -> Prediction:
        return self.outcome.observed

    @cached_property
    def residual(self) -> Floats:
        return np.nan_to_num(self.exposure.setting.sample.outcome - self.observed.mean)

    @property
    def logistic(self) -> bool:
        return self.outcome.regression is not None and self.outcome.regression.glm.logistic

    def estimate(self, estimands: Sequence[Estimand], population: Floats) -> Mixture:
        """`population` holds each unit's weight in the average."""
        wanted = list(dict.fromkeys(arm for estimand in estimands for arm in estimand.arms))
        arms, shape = {}, (len(population), len(wanted))
        spread, loading, influence = (np.empty(shape, order="F") for _ in range(3))
        for k, arm in enumerate(wanted):
            arms[arm], spread[:, k], loading[:, k], influence[:, k] = self._arm(arm, population)
        mixing = np.array([[e.arms.get(arm, 0) for e in estimands] for arm in wanted], dtype=float)
        mixed, on_outcome = influence @ mixing, loading @ mixing
        # What the squared influences should be, were the outcome model right.
        squares = np.square(spread @ mixing)
        del spread
        squares += np.einsum("ic,ic,i->ic", on_outcome, on_outcome, self._noise)
        variance, dof = self.rule.spread(mixed, on_outcome, squares)
        values = [arm.value for arm in arms.values()] @ mixing
        estimates = Estimates(values, np.sqrt(variance), dof, mixed, self.rule)
        return Mixture(estimates, arms, influence, loading, mixing)

    def arm_weights(self, arm: Arm, population: Floats) -> ArmWeights | None:
        population = population * arm.members(self.exposure)
        target = population * arm.share
        if self.weighting is None or not target.any():
            return None
        return self.weighting.for_arm(arm.own, arm.policy, target, population)

    def _arm(self, arm: Arm, population: Floats) -> tuple[ArmEstimate, Floats, Floats, Floats]:
        """mean of g + sum of w r, for a population that sums to one.

        With it come each unit's influence through its predicted outcome, the coefficient on its
        outcome, and its whole influence.
        """
        weights, prediction = self.arm_weights(arm, population), self._predict(arm)
        population = population * arm.members(self.exposure)
        verdict = self._verdict(arm, weights, population)
        population = population / (population.sum() or 1)
        target = population * arm.share
        mass, used = target.sum(), np.zeros(len(target))
        if weights is not None and (not weights.shortfall or self._uses_anyway(weights)):
            used = weights.values
        shift = used @ self.residual
        normalized = self.weighting is not None and self.weighting.normalize
        slope = mass * used * (self.residual - shift * normalized)
        predicted = arm.share * (prediction.mean + shift * normalized)
        # A unit that holds much of the weight draws the weighted mean to its own residual.
        correction = (
            slope / np.sqrt(1 - np.minimum(used, MOST_LEVERAGE))
            if normalized
            else slope - population * mass * shift
        )
        value = target @ prediction.mean + mass * shift
        spread, loading = population * self._beyond_degree(predicted, population), mass * used
        influence = spread + correction
        if weights is not None and self.weighting is not None:
            on_log_weight = (slope * ~weights.capped)[:, None]
            influence += sum(
                factor.influence(on_log_weight)[:, 0] for factor in self.weighting.factors
            )
        if (regression := self.outcome.regression) is not None:
            gradient = prediction.gradient(target) - self.observed.gradient(loading)
            sensitivity = regression.sensitivity(gradient[:, None])[:, 0]
            loading += sensitivity
            influence += sensitivity * regression.corrected_residual + loading * self._absorbed
        found = ArmEstimate(
            value=value,
            weights=weights,
            verdict=verdict,
            simulation_error=getattr(prediction, "simulation_error", 0.0),
            logistic_alone=self.logistic and not used.any() and 0 < value < 1,
        )
        return found, spread, loading, influence

    def _verdict(self, arm: Arm, weights: ArmWeights | None, population: Floats) -> Verdict:
        label = arm.label(self.exposure)
        if not population.any():
            return Verdict(WITHHELD, f"no unit can be {label}")
        if weights is None:
            return Verdict()
        if not weights.shortfall:
            return weights_excess(
                min(weights.effective_units, weights.effective_groups), weights.mean
            )
        if self._uses_anyway(weights):
            return Verdict(EXTRAPOLATED, f"{weights.shortfall}, for units {label}")
        status = WITHHELD
        modelled = (
            not isinstance(self.outcome, NoOutcome) and not self.exposure.setting.by_saturation
        )
        if self.unsupported != "withhold" and modelled:
            # A learner's own error is not known, and only the weights make it negligible.
            status = NO_INTERVAL if self.outcome.regression is None else EXTRAPOLATED
        return Verdict(status, f"{weights.shortfall}, for units {label}")

    def _uses_anyway(self, weights: ArmWeights) -> bool:
        return self.unsupported == "ignore" and weights.mean > 0

    def _predict(self, arm: Arm) -> Prediction:
        if arm.policy not in self._predictions:
            if len(self._predictions) >= 4:
                del self._predictions[list(self._predictions)[-1]]
            self._predictions[arm.policy] = self.outcome.under(arm.policy)
        return self._predictions[arm.policy][arm.own]

    def _beyond_degree(self, values: Floats, population: Floats) -> Floats:
        """The graph is fixed, so what degrees explain is not sampling variation."""
        if not population.any():
            return population
        fit = fit_glm(self._degree_columns, values, logistic=False, weights=population)
        return values - fit.predict(self._degree_columns)

    @cached_property
    def _absorbed(self) -> Floats | float:
        """What columns that describe whole groups took from each group's mean residual.

        With h a group's leverage, that mean is short by a factor of sqrt(1 - h). The rule of
        variance already allows for the columns of treatment.
        """
        if (groups := self.exposure.setting.groups) is None or not isinstance(
            self.outcome, LinearOutcome
        ):
            return 0.0
        regression, codes = self.outcome.regression, groups.codes
        mass = regression.weights * regression.glm.slope(regression.fitted)
        fixed, totals = self.outcome.fixed, np.bincount(codes, mass)
        sums = np.column_stack([np.bincount(codes, mass * values) for values in fixed.T])
        gram = weighted_gram(fixed, mass)
        whole = ratio(((sums @ invert(gram, independent_columns(gram))) * sums).sum(axis=1), totals)
        leverage = np.clip(whole - totals / totals.sum(), 0, MOST_LEVERAGE)
        means = ratio(*(np.bincount(codes, regression.weights * v) for v in (self.residual, 1)))
        return (means * ((1 - leverage) ** -0.5 - 1))[codes]

    @cached_property
    def _degree_columns(self) -> Floats:
        setting = self.exposure.setting
        degree = setting.ring_sizes[:, 0]
        nearby = ratio(setting.rings[0] @ degree, degree)
        columns = [each for v in (degree, nearby) if np.ptp(v) for each in (v, np.log1p(v))]
        return with_intercept(np.reshape(columns, (-1, len(degree))).T)

    @cached_property
    def _noise(self) -> Floats:
        """The variance of each unit's outcome."""
        sample, regression = self.exposure.setting.sample, self.outcome.regression
        if regression is not None and self.logistic:
            return regression.glm.slope(regression.fitted)
        return np.full(len(sample), self.residual[sample.observed].var())
