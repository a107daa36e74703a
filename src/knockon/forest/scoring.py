"""Doubly robust scores for an average of the forest's effects over some rows."""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.core.sample import Sample
from knockon.core.scores import ESTIMANDS, doubly_robust, propensity_limits
from knockon.core.variance import VarianceRule, variance_rule
from knockon.errors import OptionError, require_choice
from knockon.forest.model import Model


@dataclass(frozen=True, eq=False)
class Average:
    """An estimate that is linear in the outcomes, baselines and effects of `rows`."""

    rows: Ints
    estimate: float
    influence: Floats
    target: Floats  # each row's share of the population that the estimate is about
    on_outcome: Floats
    on_baseline: Floats
    on_effect: Floats
    unsupported: float  # the share of that population with next to no units to compare it with

    @property
    def contributions(self) -> Floats:
        """Each row's score times its weight. They sum to the estimate."""
        return self.influence + self.target * self.estimate

    def outcome_weights(self, model: Model) -> Floats:
        coefficients = np.zeros((3, len(model.sample)))
        coefficients[:, self.rows] = self.on_outcome, self.on_baseline, self.on_effect
        return coefficients[0] + model.weigh(*coefficients[1:])


class Scorer:
    """Scores one estimand, for any set of rows."""

    def __init__(self, model: Model, estimand: str) -> None:
        require_estimand(model.sample, estimand)
        self.model, self.estimand = model, estimand
        sample = model.sample
        # The range of the propensity, or of a continuous treatment's variance, that is trusted.
        if model.binary:
            share = float(np.average(sample.treatment, weights=sample.weights))
            self.limits = propensity_limits(model.clip, share, estimand)
        else:
            floor = model.clip * sample.treatment.var() * (estimand == "ate")
            self.limits = (max(floor, np.finfo(float).tiny), np.inf)

    def rows(self, subset: Flags) -> Ints:
        return np.flatnonzero(subset & (self.model.sample.weights > 0))

    def average(self, rows: Ints, normalize: bool = True) -> Average:
        return self._binary(rows, normalize) if self.model.binary else self._continuous(rows)

    def rule(self, rows: Ints) -> VarianceRule:
        clusters = self.model.sample.clusters
        return variance_rule(
            None if clusters is None else np.unique(clusters[rows], return_inverse=True)[1]
        )

    def _binary(self, rows: Ints, normalize: bool) -> Average:
        model, sample = self.model, self.model.sample
        chance, effect = model.fitted.treatment[rows], model.fitted.effect[rows]
        clipped = chance.clip(*self.limits)
        control_mean = model.fitted.baseline[rows]
        scores = doubly_robust(
            sample.outcome[rows],
            sample.treatment[rows],
            clipped,
            control_mean + effect,
            control_mean,
            estimand=self.estimand,
            weights=sample.weights[rows],
            normalize=normalize,
        )
        return Average(
            rows,
            scores.estimate,
            scores.influence,
            scores.target,
            scores.on_outcome,
            scores.on_treated_mean + scores.on_control_mean,
            scores.on_treated_mean,
            float(scores.target @ (np.abs(clipped - chance) > 1e-12)),
        )

    def _continuous(self, rows: Ints) -> Average:
        """The score is tau + (W - e) (Y - baseline - tau (W - mean W)) / Var(W | X)."""
        model = self.model
        weights, effect = model.sample.weights[rows], model.fitted.effect[rows]
        dose, variance = model.treatment_residual[rows], model.fitted.treatment_variance[rows]
        if self.estimand == "overlap":
            reach = weights * dose / (weights @ dose**2)
            target = reach * dose
        else:
            target = weights / weights.sum()
            reach = target * dose / variance.clip(*self.limits)
        on_effect = target - reach * model.above_baseline[rows]
        parts = on_effect * effect + reach * (
            model.sample.outcome[rows] - model.fitted.baseline[rows]
        )
        estimate = float(parts.sum())
        unsupported = float(target @ (variance < self.limits[0]))
        influence = parts - target * estimate
        return Average(rows, estimate, influence, target, reach, -reach, on_effect, unsupported)


def require_estimand(sample: Sample, estimand: str) -> None:
    require_choice("estimand", estimand, ESTIMANDS)
    if estimand in ("att", "atc") and not sample.binary_treatment:
        raise OptionError(
            f"Column {sample.treatment_name!r} has many values, so there is no treated group. "
            "Set `estimand` to 'ate' or 'overlap'."
        )
