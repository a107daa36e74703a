"""Doubly robust scores for an average of the forest's effects over some rows."""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.data.sample import Sample
from knockon.errors import OptionError, require_choice
from knockon.forest.model import Model
from knockon.inference.scores import ESTIMANDS, TILTS, doubly_robust, propensity_limits
from knockon.inference.variance import VarianceRule, variance_rule

# A tail of the propensities that holds one arm alone counts once it has this share of the units,
# and would by chance have held this many of the other arm.
WIDE_TAIL, EXPECTED_IN_TAIL = 0.1, 7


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
            self.unsupported = _unsupported(sample, model.fitted.treatment, self.limits, estimand)
        else:
            floor = model.clip * sample.treatment.var() * (estimand == "ate")
            self.limits = (max(floor, np.finfo(float).tiny), np.inf)
            self.unsupported = model.fitted.treatment_variance < floor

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
        effect, control_mean = model.fitted.effect[rows], model.fitted.baseline[rows]
        scores = doubly_robust(
            sample.outcome[rows],
            sample.treatment[rows],
            model.fitted.treatment[rows].clip(*self.limits),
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
            float(scores.target @ self.unsupported[rows]),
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
        unsupported = float(target @ self.unsupported[rows])
        influence = parts - target * estimate
        return Average(rows, estimate, influence, target, reach, -reach, on_effect, unsupported)


def require_estimand(sample: Sample, estimand: str) -> None:
    require_choice("estimand", estimand, ESTIMANDS)
    if estimand in ("att", "atc") and not sample.binary_treatment:
        raise OptionError(
            f"Column {sample.treatment_name!r} has many values, so there is no treated group. "
            "Set `estimand` to 'ate' or 'overlap'."
        )


def _unsupported(
    sample: Sample, chance: Floats, limits: tuple[float, float], estimand: str
) -> Flags:
    """The units that are clipped, or lie beyond the whole of the arm that they need.

    A forest pulls propensities towards the middle, so a gap can be real though none is extreme.
    """
    flags = (chance < limits[0] - 1e-12) | (chance > limits[1] + 1e-12)
    treated = sample.treatment == 1
    tails = chance < chance[treated].min(), chance > chance[~treated].max()
    for tail, arm, tilt in zip(tails, (treated, ~treated), TILTS[estimand], strict=True):
        if not tilt and tail.mean() > WIDE_TAIL and tail.mean() * arm.sum() > EXPECTED_IN_TAIL:
            flags |= tail
    return flags
