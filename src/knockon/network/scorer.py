"""The effects of some policies, over any units, from models already fitted."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knockon.arrays import Floats, Ints, ratio
from knockon.errors import OptionError
from knockon.inference.bounds import BiasBound, linear_bounds
from knockon.inference.estimates import Estimates
from knockon.inference.scorer import Scored, Scorer
from knockon.inference.status import EXTRAPOLATED, Verdict, judge_learners, worst
from knockon.inference.support import Support, Term
from knockon.models.folds import Folds
from knockon.models.learners.auto import Auto
from knockon.models.learners.base import Learner
from knockon.models.learners.smoothers import not_a_smoother, same_sum
from knockon.network.compliers import per_complier
from knockon.network.dependence import Dependence
from knockon.network.estimands import (
    Arm,
    Estimand,
    arm_estimands,
    level_estimands,
    policy_estimands,
)
from knockon.network.estimator import Estimator, Mixture
from knockon.network.intervals import along_logistic_curves
from knockon.network.outcome.model import NoOutcome
from knockon.network.policies import Policy, choose_policies
from knockon.network.propensity.model import Propensity, log_group_probability
from knockon.network.propensity.probabilities import log_coin, log_policy_probability
from knockon.network.propensity.weights import Weighting
from knockon.network.redraws import Redraws

_INFLUENCES_AT_ONCE = 10_000_000  # units times estimands
_FAR = Verdict(EXTRAPOLATED, "few units were exposed as the policy would have them")


class Details(NamedTuple):
    arms: list[dict[str, object]]  # the support of each
    simulation_error: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Analysis:
    """The fitted models, and what is said about them whatever the policy."""

    title: str
    label: str
    estimators: Sequence[Estimator]  # one for each draw of the folds
    outcome_learner: Learner
    treatment_learner: Learner
    folds: Folds
    support: Support
    level: float
    facts: Mapping[str, str]
    notes: tuple[str, ...]
    coefficients: Mapping[str, Mapping[str, float]]  # by model and term
    dependence: Dependence
    redraws: Redraws | None = None
    contagion: bool = False
    within_radius: "Analysis | None" = None  # the same without contagion, to print beside it
    propensity: Propensity | None = None
    without: "Callable[[str], Analysis] | None" = None  # fits again, less one covariate
    uptake: "Analysis | None" = None  # the same of taking the treatment, given an instrument
    averaged_groups: Ints | None = None  # the groups that count equally, if units do not

    @property
    def estimator(self) -> Estimator:
        return self.estimators[0]

    @property
    def learners_verdict(self) -> Verdict:
        used = [] if isinstance(self.estimator.outcome, NoOutcome) else [self.outcome_learner]
        used += [] if self.estimator.weighting is None else [self.treatment_learner]
        return judge_learners(used, self.folds, doubly_robust=len(used) == 2)


@dataclass(frozen=True, kw_only=True, eq=False)
class NetworkScorer(Scorer):
    analysis: Analysis
    policies: list[Policy]
    baselines: list[Policy]
    spillover_on: int  # the own treatment of the units that it is about
    estimands: list[Estimand]
    caveat: Verdict = field(default_factory=Verdict)  # on every term

    @classmethod
    def of(
        cls, analysis: Analysis, policies: list[Policy], baselines: list[Policy], spillover_on: int
    ) -> "NetworkScorer":
        exposure = analysis.estimator.exposure
        if not all(map(exposure.can_weight, policies + baselines)):
            raise OptionError(
                "This fit counts together neighbours whom that policy treats differently. Pass the "
                "column as `policy` or `baseline` to a new fit."
            )
        estimands = [
            *policy_estimands(policies, baselines, spillover_on),
            *level_estimands(exposure),
        ]
        several = {"policy": len(policies) > 1, "baseline": len(baselines) > 1}
        keys = [key for key, varies in {**several, "exposure": exposure.levels}.items() if varies]
        return cls(
            sample=exposure.setting.sample,
            support=replace(
                analysis.support, sets_aside=isinstance(analysis.outcome_learner, Auto)
            ),
            rule=analysis.estimator.rule,
            terms=_terms(estimands, keys),
            level=analysis.level,
            label=analysis.label,
            analysis=analysis,
            policies=policies,
            baselines=baselines,
            spillover_on=spillover_on,
            estimands=estimands,
        )

    def of_arms(self) -> "NetworkScorer":
        """The mean at each own treatment, for these policies or all of a design's saturations."""
        setting, policies = self.analysis.estimator.exposure.setting, self.baselines + self.policies
        if (run := setting.by_saturation) is not None:
            policies = choose_policies(setting, run.values.tolist(), None)[0]
        estimands = list(arm_estimands(list(dict.fromkeys(policies))))
        return replace(self, estimands=estimands, terms=_terms(estimands, ["own", "policy"]))

    def weights_on(self, rows: Ints) -> Floats:
        weights, groups = super().weights_on(rows), self.analysis.averaged_groups
        return weights if groups is None else ratio(weights, np.bincount(groups, weights)[groups])

    def score(self, rows: Ints) -> Iterator[Scored]:
        population, step = self.weights_on(rows), max(5, _INFLUENCES_AT_ONCE // len(self.sample))
        for start in range(0, len(self.estimands), step):
            batch = self.estimands[start : start + step]
            repeats = [each.estimate(batch, population) for each in self.analysis.estimators]
            found, first = Estimates.averaged([each.estimates for each in repeats]), repeats[0]
            by_arm = {arm: self._arm_verdict(arm, repeats, population) for arm in first.arms}
            shared = worst([self.analysis.learners_verdict, self.caveat])
            estimator, loadings = self.analysis.estimator, first.arm_loading @ first.mixing
            fitted, uptake = estimator.observed.mean, self.analysis.uptake
            strengths = [Verdict()] * len(batch)
            balances = self.balance_verdicts(rows, fitted, loadings, found)
            if uptake is not None:
                taken = Estimates.averaged(
                    [e.estimate(batch, population).estimates for e in uptake.estimators]
                )
                contrasts = np.array([each.is_contrast for each in batch])
                found, divisors, strengths = per_complier(
                    found, taken, loadings, contrasts, self.level
                )
                loadings = loadings / divisors
            found = self.allowing_for_tails(found, loadings, fitted if estimator.logistic else None)
            if (redraws := self.analysis.redraws) is not None:
                found = redraws.calibrated(found, batch, population, self.level)
            verdicts = [
                worst([*map(by_arm.__getitem__, each.arms), shared, self._reach(each), *others])
                for each, *others in zip(batch, balances, strengths, strict=True)
            ]
            errors = [arm.simulation_error for arm in first.arms.values()] @ np.abs(first.mixing)
            yield Scored(
                found,
                verdicts,
                {} if uptake else along_logistic_curves(found, first, self.level),
                details=Details(list(self._support_rows(first)), max(errors)),
            )

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        asked, weights = (self.estimands[term : term + 1], self.weights_on(rows)), []
        for estimator in self.analysis.estimators:
            found = estimator.estimate(*asked)
            weights.append(found.arm_loading @ found.mixing[:, 0])
            size = np.abs(weights[-1]).sum()
            if not same_sum(weights[-1], self.sample.outcome, found.estimates.values[0], size):
                raise not_a_smoother(
                    estimator.outcome.description, "On a network, only least squares has them."
                )
        if (uptake := self.analysis.uptake) is None or not asked[0][0].is_contrast:
            return np.mean(weights, axis=0)
        return np.sum(weights, axis=0) / sum(
            e.estimate(*asked).estimates.values for e in uptake.estimators
        )

    def sides(self, rows: Ints, term: int) -> Estimates:
        """A contrast's arms with a minus sign, and then those with a plus."""
        if self.analysis.uptake is not None:
            return super().sides(rows, term)
        sides = self.estimands[term].sides
        both = [Estimand("mean", side) for side in sides]
        found = [each.estimate(both, self.weights_on(rows)) for each in self.analysis.estimators]
        averaged = Estimates.averaged([each.estimates for each in found])
        return self.allowing_for_tails(averaged, found[0].arm_loading @ found[0].mixing)

    @property
    def contrasts(self) -> list[int]:
        return [k for k, each in enumerate(self.estimands) if each.is_contrast and each.arms]

    @property
    def sensitive(self) -> list[int]:
        return [k for k in self.contrasts if self.terms[k].name in ("direct", "spillover")]

    def bias_bounds(
        self, terms: Sequence[int], level: float, without: str | None = None
    ) -> list[BiasBound]:
        analysis, population = self.analysis, self.weights_on(self.population)
        if analysis.uptake or analysis.contagion or analysis.without is None:
            raise OptionError("No bound is known here for an instrument, contagion or auto_g.")
        estimator = (analysis if without is None else analysis.without(without)).estimator
        found = estimator.estimate([self.estimands[k] for k in terms], population)
        loadings, rows = found.arm_loading @ found.mixing, (population > 0) & self.sample.observed
        return linear_bounds(found.estimates, loadings, estimator.residual, rows, level)

    def arm_weights(self, arm: Arm) -> Floats:
        """The weights that reach an arm or, with no treatment model, those that the fit implies."""
        estimator, population = self.analysis.estimator, self.weights_on(self.population)
        if (weights := estimator.arm_weights(arm, population)) is not None:
            return weights.values
        return estimator.estimate([Estimand("arm", {arm: 1})], population).arm_loading[:, 0]

    def surroundings(self) -> dict[str, Floats]:
        setting = self.analysis.estimator.exposure.setting
        own, degree = self.support.covariates.expand(scaled=False), setting.ring_sizes[:, 0]
        centres = own.values.mean(axis=0)  # which a unit with no neighbour is given
        means = centres + ratio(setting.rings[0] @ (own.values - centres), degree[:, None])
        names = (f"neighbours' {name}" for name in own.names)
        return {**dict(zip(names, means.T, strict=True)), "degree": degree}

    def _reach(self, estimand: Estimand) -> Verdict:
        dependence = self.analysis.dependence
        return dependence.of_contrasts if estimand.is_contrast else dependence.of_means

    def _arm_verdict(self, arm: Arm, repeats: list[Mixture], population: Floats) -> Verdict:
        verdicts = [each.arms[arm].verdict for each in repeats]
        if self.analysis.estimator.weighting is None:
            weights = self._as_if_by_coins.arm_weights(arm, population)
            verdicts += [_FAR] if weights is not None and weights.shortfall else []
        return worst(verdicts)

    @cached_property
    def _as_if_by_coins(self) -> Estimator:
        """An outcome model answers for any policy, so its support is judged as an experiment's.

        That treats some neighbourhoods whole, if more are uniform than coins would make them.
        """
        exposure, treatment = self.analysis.estimator.exposure, self.sample.treatment
        setting, share = exposure.setting, float(exposure.setting.sent.mean())
        if setting.groups is not None:
            log_chance = log_group_probability(exposure)
            return replace(
                self.analysis.estimator,
                weighting=Weighting(exposure, log_chance, (), cap=True, normalize=True),
            )
        uniform = setting.treated_in_reach == treatment * setting.reach_size
        by_coins = np.mean(np.where(treatment == 1, share, 1 - share) ** setting.reach_size)
        whole = np.clip((uniform.mean() - by_coins) / (1 - by_coins), 0, 1 - 1e-9)
        with np.errstate(divide="ignore"):
            apart = np.log1p(-whole) + log_policy_probability(exposure, Policy(share))
            others = np.logaddexp(apart, np.log(whole * uniform))
        log_chance = log_coin(treatment, treatment.mean()) + others
        weighting = Weighting(exposure, log_chance, (), cap=True, normalize=True)
        return replace(self.analysis.estimator, weighting=weighting)

    def _support_rows(self, found: Mixture) -> Iterator[dict[str, object]]:
        exposure = self.analysis.estimator.exposure
        for arm, estimate in found.arms.items():
            if (weights := estimate.weights) is not None:
                yield {
                    "arm": arm.label(exposure),
                    "effective_units": weights.effective_units,
                    **(
                        {"effective_groups": weights.effective_groups}
                        if exposure.setting.groups
                        else {}
                    ),
                    "mean_weight": weights.mean,
                    "capped": int(weights.capped.sum()),
                    "supported": not weights.shortfall,
                }


def _terms(estimands: Sequence[Estimand], keys: Sequence[str]) -> list[Term]:
    def term(estimand: Estimand) -> Term:
        arms = tuple(sorted({arm.own for arm in estimand.arms}))
        return Term(estimand.term, "ate", arms, {key: estimand.keys.get(key) for key in keys})

    return list(map(term, estimands))
