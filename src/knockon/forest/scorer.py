"""Doubly robust scores for an average of the forest's effects, and the effect at one point."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.sample import Sample
from knockon.errors import OptionError, require_choice
from knockon.forest.model import GrownForest
from knockon.inference.estimates import Estimates
from knockon.inference.rules import variance_rule
from knockon.inference.scorer import Scored, Scorer
from knockon.inference.scores import ESTIMANDS, doubly_robust, propensity_limits
from knockon.inference.support import Support, Term
from knockon.inference.variance import Independent

LABEL = "Causal forest"


class Average(NamedTuple):
    """An estimate that is linear in the outcomes, baselines and effects of some rows."""

    estimate: float
    influence: Floats
    target: Floats  # each row's share of the population that the estimate is about
    on_outcome: Floats
    on_baseline: Floats
    on_effect: Floats

    @property
    def contributions(self) -> Floats:
        """Each row's score times its weight. They sum to the estimate."""
        return self.influence + self.target * self.estimate


@dataclass(frozen=True, kw_only=True, eq=False)
class ForestScorer(Scorer):
    model: GrownForest

    @classmethod
    def of(cls, model: GrownForest, sample: Sample, estimand: str, level: float) -> "ForestScorer":
        """`sample` is the model's own, or that with another subset."""
        require_estimand(sample, estimand)
        return cls(
            sample=sample,
            support=replace(model.support, sample=sample),
            rule=variance_rule(sample),
            terms=[Term(estimand, estimand)],
            level=level,
            label=LABEL,
            clip=model.clip,
            model=model,
        )

    def score(self, rows: Ints) -> Iterator[Scored]:
        average, fitted, loading = self.average(rows), self.model.fitted, np.zeros(len(self.sample))
        estimates, loading[rows] = self.estimates(rows, average), average.on_outcome
        means = fitted.baseline + fitted.effect * self.model.above_baseline
        estimates = self.allowing_for_tails(estimates, loading)
        yield Scored(estimates, self.balance_verdicts(rows, means, loading, estimates), rows=rows)

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        average, coefficients = self.average(rows), np.zeros((3, len(self.sample)))
        coefficients[:, rows] = average.on_outcome, average.on_baseline, average.on_effect
        return coefficients[0] + self.model.weigh(*coefficients[1:])

    def sides(self, rows: Ints, term: int) -> Estimates:
        if not self.sample.binary_treatment or self.sample.panel is not None:
            return super().sides(rows, term)
        arms, (loading, *influences) = [], np.zeros((3, len(self.sample)))
        loading[rows] = self.average(rows).on_outcome
        for arm, influence in enumerate(influences):
            found = self.average(rows, only=arm)
            influence[rows] = (2 * arm - 1) * found.influence
            arms.append(((2 * arm - 1) * found.estimate, influence))
        return self.arm_means(arms, loading)

    def estimates(self, rows: Ints, average: Average) -> Estimates:
        rule = variance_rule(self.sample, rows)
        return Estimates.from_influence(
            average.estimate, average.influence, average.on_outcome, rule
        )

    def average(self, rows: Ints, normalize: bool = True, only: int | None = None) -> Average:
        """With `only`, the other arm's outcomes are taken to be zero."""
        model, sample, estimand = self.model, self.sample, self.terms[0].estimand
        if not sample.binary_treatment:
            return self._average_slope(rows)
        chance, control_mean = model.fitted.treatment[rows], model.fitted.baseline[rows]
        if sample.chance is None:
            chance = chance.clip(*propensity_limits(self.clip, model.treatment_mean, estimand))
        scores = doubly_robust(
            sample.outcome[rows] * (only is None or sample.treatment[rows] == only),
            sample.treatment[rows],
            chance,
            (control_mean + model.fitted.effect[rows]) * (only != 0),
            control_mean * (only != 1),
            estimand=estimand,
            weights=sample.weights[rows],
            normalize=normalize,
            response=model.fitted.response[rows],
        )
        on_baseline = scores.on_treated_mean + scores.on_control_mean
        parts = scores.target, scores.on_outcome, on_baseline, scores.on_treated_mean
        return Average(scores.estimate, scores.influence, *parts)

    def _average_slope(self, rows: Ints) -> Average:
        """The score is tau + (W - e) (Y - baseline - tau (W - mean W)) / Var(W | X)."""
        model, fitted = self.model, self.model.fitted
        weights, dose = self.sample.weights[rows], model.treatment_residual[rows]
        if self.terms[0].estimand == "overlap":
            on_outcome = weights * dose / (weights @ dose**2)
            target = on_outcome * dose
        else:
            target, least = (
                weights / weights.sum(),
                max(self.clip, 1e-300) * model.treatment_variance,
            )
            on_outcome = target * dose / fitted.treatment_variance[rows].clip(min=least)
        on_outcome = on_outcome * model.response_weights[rows]
        on_effect = target - on_outcome * model.above_baseline[rows]
        residual = model.outcome[rows] - fitted.baseline[rows]
        parts = on_effect * fitted.effect[rows] + on_outcome * residual
        estimate = float(parts.sum())
        return Average(
            estimate, parts - target * estimate, target, on_outcome, -on_outcome, on_effect
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class PointScorer(Scorer):
    model: GrownForest
    features: Floats  # one row

    @classmethod
    def of(cls, model: GrownForest, features: Floats, level: float) -> "PointScorer":
        return cls(
            sample=model.sample,
            support=Support.randomised(model.sample, model.sample.covariates),
            rule=Independent(),
            terms=[Term("effect", "overlap")],
            level=level,
            label=LABEL,
            model=model,
            features=features,
        )

    def score(self, rows: Ints) -> Iterator[Scored]:
        if rows is not self.population:
            raise OptionError("The effect at a point has no subgroups. Ask the forest itself.")
        effect, variance = self.model.slopes.predict_with_variance(self.features)
        yield Scored(Estimates.from_errors(effect, np.sqrt(variance), np.ones((1, 1))))

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        return self.model.weigh_effects(np.ones(1), self.features)


def require_estimand(sample: Sample, estimand: str) -> None:
    require_choice("estimand", estimand, ESTIMANDS)
    if estimand in ("att", "atc") and not sample.binary_treatment:
        raise OptionError(
            f"Column {sample.treatment_name!r} has many values, so there is no treated group. "
            "Set `estimand` to 'ate' or 'overlap'."
        )
