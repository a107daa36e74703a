"""Nearest-neighbour matching with regression adjustment (Abadie and Imbens 2006, 2011)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.average.matching.matches import Imputation, Space
from knockon.data.sample import Sample
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import spanning, t_interval
from knockon.inference.rules import variance_rule
from knockon.inference.scorer import Scored, Scorer
from knockon.inference.support import Support, Term, require_enough
from knockon.inference.variance import Independent
from knockon.models.choice import Model, covariates_read
from knockon.models.glm import fit_glm
from knockon.models.learners.linear import Linear
from knockon.results.wording import size_notes
from knockon.rounding import format_number

MOST_NEIGHBOURS = 100
_UNADJUSTED = "Without `adjust`, inexact matches leave a bias that the interval does not allow for."


@dataclass(frozen=True, kw_only=True, eq=False)
class MatchingScorer(Scorer):
    """A subgroup's units find their matches in the whole table, as a subset's do."""

    space: Space
    design: Floats  # of the regression
    neighbours: int
    adjust: bool
    variance: str

    @classmethod
    def of(
        cls,
        sample: Sample,
        model: Model,
        estimand: str,
        distance: str,
        level: float,
        n_jobs: int | None,
        **options: Any,
    ) -> "MatchingScorer":
        require_enough(sample)
        plain = Model(Linear())
        design = plain.features(sample)
        support = Support.screened(sample, covariates_read(sample, [plain, model]), design)
        support.require_some()
        return cls(
            sample=sample,
            support=support,
            rule=variance_rule(sample, n_jobs=n_jobs),
            terms=[Term(estimand, estimand)],
            level=level,
            label="Matching",
            space=Space.of(_coordinates(design[:, 1:], distance), n_jobs),
            design=model.features(sample) if model.has_own_columns else design,
            **options,
        )

    def score(self, rows: Ints) -> Iterator[Scored]:
        control, exposed = self._imputations(rows)
        effects, weights = (
            exposed.filled() - control.filled(),
            exposed.weights() - control.weights(),
        )
        value = control.target @ effects
        influence = _influence(exposed, self.design) - _influence(control, self.design)
        found = Estimates.from_influence(value, influence, weights, self.rule)
        if isinstance(self.rule, Independent):
            variance = _abadie_imbens(control, exposed, effects - value, self.variance)
            found = replace(found, std_errors=np.sqrt([variance]))
        found = self.allowing_for_tails(found, weights)
        facts = {"used as matches": self.sample.by_arm(exposed.usage + control.usage > 0)}
        scored = Scored(found, facts=facts, notes=size_notes(self.sample.treatment, weights))
        if not self.adjust:
            yield replace(scored, notes=[*scored.notes, _UNADJUSTED])
        else:
            yield self._allowing_for(_curvature(control, exposed, self.design), scored)

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        control, exposed = self._imputations(rows)
        return exposed.weights() - control.weights()

    def sides(self, rows: Ints, term: int) -> Estimates:
        arms = self._imputations(rows)
        means = [(float(arm.target @ arm.filled()), _influence(arm, self.design)) for arm in arms]
        return self.arm_means(means, arms[1].weights() - arms[0].weights())

    def _imputations(self, rows: Ints) -> list[Imputation]:
        sample, design = self.sample, self.design if self.adjust else None
        target = self.weights_on(rows) * self.terms[0].concerns(sample.treatment)
        usable = sample.observed & (sample.weights > 0)
        arms = (usable & (sample.treatment == arm) for arm in (0, 1))
        target /= target.sum()
        return [
            Imputation(sample, self.space, target, arm, self.neighbours, design) for arm in arms
        ]

    def _allowing_for(self, shift: float, scored: Scored) -> Scored:
        """If a curved adjustment would move the estimate much, the interval holds that one too."""
        found = scored.estimates
        (value,), (error,), (dof,) = found.values, found.std_errors, found.dof
        if abs(shift) <= error / 2:
            return scored
        both = (t_interval(centre, error, dof, self.level) for centre in (value, value + shift))
        note = (
            f"Adjusting for squares too would move the estimate by {format_number(shift)}, so the "
            "interval is widened that far. Give `outcome_model` a formula with curved terms."
        )
        return replace(scored, intervals={0: spanning(*both)}, notes=[*scored.notes, note])


def _coordinates(features: Floats, distance: str) -> Floats:
    varying = features[:, np.ptp(features, axis=0) > 0]
    scaled = (varying - varying.mean(axis=0)) / varying.std(axis=0, ddof=1)
    if distance == "scaled" or scaled.shape[1] < 2:
        return scaled
    spreads, axes = np.linalg.eigh(scaled.T @ scaled / (len(scaled) - 1))
    kept = spreads > 1e-10
    return scaled @ (axes[:, kept] / np.sqrt(spreads[kept]))


def _abadie_imbens(
    control: Imputation, exposed: Imputation, deviations: Floats, variance: str
) -> float:
    """The spread of the units' own effects, plus the noise of outcomes that are used again."""
    arms, target = (control, exposed), control.target
    if variance == "homoskedastic":
        noise = target @ (deviations**2 + sum(arm.spread_of_matches() for arm in arms)) / 2
        reused = noise * sum(arm.reuse().sum() for arm in arms)
    else:
        reused = sum(arm.reuse() @ arm.noise() for arm in arms)
    return float(target**2 @ deviations**2 + reused)


def _curvature(control: Imputation, exposed: Imputation, design: Floats) -> float:
    """A straight adjustment leaves the bias of a curved outcome. See what squares would change."""
    wide = [j for j, values in enumerate(design.T) if len(np.unique(values[:1000])) > 2]
    curved, shift = np.column_stack([design, design[:, wide] ** 2]), 0.0
    for sign, arm in ((1, exposed), (-1, control)):
        if wide and np.count_nonzero(arm.usage) > 5 * curved.shape[1]:
            glm = fit_glm(curved, arm.outcome, logistic=False, weights=arm.usage)
            shift += sign * (arm.need - arm.usage) @ (glm.predict(curved) - arm.adjustment[0])
    return shift


def _influence(arm: Imputation, design: Floats) -> Floats:
    """The linear form of Otsu and Rai (2017), whose terms can be summed by cluster."""
    fitted = fit_glm(design, arm.outcome, logistic=False, weights=arm.mass).predict(design)
    terms = arm.target * fitted + arm.weights() * (arm.outcome - fitted)
    return terms - arm.target * terms.sum()
