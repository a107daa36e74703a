"""AIPW and its relatives over any units, averaged over the draws of folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knockon.arrays import Floats, Ints, ratio
from knockon.average.confounding import measure_bias_bound
from knockon.average.methods import AIPW, IPW, LABELS, PARTIAL, REGRESSION, Functional, Method
from knockon.average.nuisances import Nuisances
from knockon.errors import OptionError
from knockon.inference.bounds import BiasBound
from knockon.inference.estimates import Estimates
from knockon.inference.instruments import judge_instrument
from knockon.inference.one_armed import require_shared_ranges
from knockon.inference.scorer import Scored, Scorer
from knockon.inference.status import Verdict, judge_learners
from knockon.inference.support import Support, Term
from knockon.inference.variance import VarianceRule
from knockon.models.choice import Model
from knockon.models.learners.auto import Auto
from knockon.models.learners.base import Role
from knockon.models.learners.linear import Linear
from knockon.results.wording import size_notes


@dataclass(frozen=True, kw_only=True, eq=False)
class AverageScorer(Scorer):
    nuisances: Nuisances
    asked: Method

    @classmethod
    def of(
        cls, nuisances: Nuisances, asked: Method, rule: VarianceRule, level: float
    ) -> "AverageScorer":
        method = asked.suited_to(nuisances)
        term = Term("late" if nuisances.instrumented else method.estimand, method.estimand)
        automatic = isinstance(nuisances.outcome_model.learner, Auto)
        support = replace(_support(nuisances, method), sets_aside=automatic)
        support.require_some()
        return cls(
            sample=nuisances.sample,
            support=support,
            rule=rule,
            terms=[Term("effect", "overlap") if method.name == PARTIAL else term],
            level=level,
            label=LABELS[method.name],
            clip=method.clip if method.name in (AIPW, IPW) else 0.0,
            nuisances=nuisances,
            asked=asked,
        )

    def for_outcome(self, outcome: Floats) -> "AverageScorer":
        nuisances = self.nuisances.for_outcome(outcome)
        support = replace(self.support, sample=nuisances.sample)
        return replace(self, sample=nuisances.sample, support=support, nuisances=nuisances)

    @cached_property
    def method(self) -> Method:
        return self.asked.suited_to(self.nuisances)

    @property
    def models(self) -> dict[str, Model]:
        """Those that this estimator rests on."""
        used = {} if self.method.name == IPW else {"outcome model": self.nuisances.outcome_model}
        if self.method.name != REGRESSION:
            used["treatment model"] = self.nuisances.treatment_model
        return used

    def score(self, rows: Ints) -> Iterator[Scored]:
        weights, repeats, stages = self.weights_on(rows), [], []
        for found in self.each_repeat(weights):
            loading = self._loading(found, weights)
            repeats.append(
                Estimates.from_influence(found.value, found.influence, loading, self.rule)
            )
            if (stage := found.first_stage) is not None:
                both = np.column_stack([stage.influence, found.influence])
                loadings = np.column_stack([loading, loading])
                stages.append(
                    Estimates.from_influence([stage.value, found.value], both, loadings, self.rule)
                )
        verdict, facts = self.learners_verdict(), {}
        if stages and verdict == Verdict():
            verdict, facts["first stage"] = judge_instrument(Estimates.averaged(stages), self.level)
        notes = size_notes(self.nuisances.compared.treatment, loading)
        estimates = Estimates.averaged(repeats)
        estimates = self.allowing_for_tails(estimates, loading)
        if verdict == Verdict() and not stages:
            verdict = self.balance_verdicts(rows, self._fitted(found), loading, estimates)[0]
        yield Scored(estimates, [verdict], facts=facts, notes=notes)

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        each = self.each_repeat(self.weights_on(rows))
        return np.mean([found.outcome_weights() for found in each], axis=0)

    def sides(self, rows: Ints, term: int) -> Estimates:
        nuisances, weights, repeats = self.nuisances, self.weights_on(rows), []
        if self.method.name == PARTIAL or nuisances.instrumented or self.sample.panel is not None:
            return super().sides(rows, term)
        for repeat in range(len(nuisances.folds)):
            arms = [self.method.arm_mean(nuisances, repeat, weights, arm) for arm in (0, 1)]
            signed = self._loading(self.method.estimate(nuisances, repeat, weights), weights)
            repeats.append(self.arm_means([(each.value, each.influence) for each in arms], signed))
        return Estimates.averaged(repeats)

    def bias_bounds(
        self, terms: Sequence[int], level: float, without: str | None = None
    ) -> list[BiasBound]:
        if self.method.name not in (AIPW, PARTIAL):
            return super().bias_bounds(terms, level)
        if self.nuisances.instrumented or self.method.estimand == "overlap":
            raise OptionError("No bound is known here for an instrument, or the overlap estimand.")
        nuisances = self.nuisances if without is None else self.nuisances.without(without)
        weights = self.weights_on(self.population)
        return [measure_bias_bound(nuisances, self.method, weights, self.rule, level)]

    def each_repeat(self, weights: Floats) -> Iterator[Functional]:
        repeats = range(len(self.nuisances.folds))
        return (self.method.estimate(self.nuisances, repeat, weights) for repeat in repeats)

    def _loading(self, found: Functional, weights: Floats) -> Floats:
        """Regression alone leans on each arm much as the difference in means does."""
        if self.method.name != REGRESSION:
            return found.on_outcome
        arm, used = self.nuisances.compared.treatment, weights * self.sample.observed
        return ratio(used * arm, used @ arm) - ratio(used * (1 - arm), used @ (1 - arm))

    def _fitted(self, found: Functional) -> Floats:
        """Each outcome's prediction on the last draw of folds. An arm with no model is its own."""
        nuisances, arm, last = self.nuisances, self.sample.treatment, len(self.nuisances.folds) - 1
        if self.method.name == PARTIAL:
            dose = nuisances.residuals(Role.ARM, last)[0]
            return nuisances.fit(Role.OUTCOME, last).predictions + found.value * dose
        means = [fit.predictions for fit, _ in found.on_predictions]
        if len(means) == 1:
            idle = arm == (self.method.estimand == "att")
            return np.where(idle, self.sample.outcome, means[0])
        if means:
            return np.where(arm == 1, means[1], means[0])
        return np.where(arm == 1, *(np.nanmean(self.sample.outcome[arm == k]) for k in (1, 0)))

    def learners_verdict(self) -> Verdict:
        nuisances, learners = self.nuisances, [model.learner for model in self.models.values()]
        if nuisances.instrumented and self.method.name == REGRESSION:
            learners.append(nuisances.treatment_model.learner)
        both = self.method.name in (AIPW, PARTIAL)
        return judge_learners(learners, nuisances.folds[0], doubly_robust=both)


def _support(nuisances: Nuisances, method: Method) -> Support:
    compared, covariates = nuisances.compared, nuisances.covariates
    if not compared.binary_treatment:
        residual = nuisances.residuals(Role.ARM, 0)[0][compared.observed]
        return Support.of_dose(compared, covariates, residual)
    if compared.chance is not None:
        return Support.randomised(compared, covariates)
    require_shared_ranges(compared, covariates)  # before a model fails on it
    if method.name == REGRESSION:
        design = nuisances.features(replace(nuisances.outcome_model, learner=Linear()))
        return Support.screened(compared, covariates, design)
    propensity = np.mean(list(map(nuisances.propensity, range(len(nuisances.folds)))), axis=0)
    learner = nuisances.treatment_model.learner
    flexible = learner.penalised or not learner.parametric
    return Support.estimated(compared, covariates, propensity, flexible=flexible)
