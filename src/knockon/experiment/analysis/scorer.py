"""The effect of treating everyone, from a finished cluster experiment, over any of its units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.experiment.analysis.allowance import (
    Allowance,
    allow_estimated,
    allow_stated,
    allow_without_network,
    expected_bias,
    span,
)
from knockon.experiment.analysis.contact import Contact
from knockon.experiment.analysis.intervals import ArmDifference
from knockon.experiment.analysis.metric import Experiment
from knockon.experiment.analysis.strata import chance_weights, within_strata
from knockon.inference.estimates import Estimates
from knockon.inference.least_squares import Coefficient
from knockon.inference.rules import variance_rule
from knockon.inference.scorer import Scored, Scorer
from knockon.inference.status import NO_INTERVAL, Verdict
from knockon.models.folds import Folds
from knockon.models.learners.linear import Linear
from knockon.models.response import Response
from knockon.rounding import format_number

_UNBOUNDED = Verdict(NO_INTERVAL, "the data set no limit on the bias from spillover")


class Analysed(NamedTuple):
    run: Experiment
    plain: Coefficient
    contact: Contact | None
    corrected: Coefficient | None
    allowance: Allowance


@dataclass(frozen=True, kw_only=True, eq=False)
class ClusterScorer(Scorer):
    denominator: Floats
    pre_outcome: str | None
    shares: sparse.csr_array | None  # of each unit's neighbours, if there is a network
    strata: Ints | None  # of each unit, where the analysis respects them
    steps: int
    bound: float | None  # the largest spillover, if it was stated

    def score(self, rows: Ints) -> Iterator[Scored]:
        found = self.analyse(rows)
        run, plain, allowance = found.run, found.plain, found.allowance
        robust, treated = plain.interval(self.level), (run.clusters.sums(run.treatment) > 0).sum()
        means = [format_number(run.outcome[run.treatment == arm].mean()) for arm in (1, 0)]
        count, effective = len(run.clusters.sizes), run.clusters.effective_count
        freedom = f"on {plain.freedom:,.1f} degrees of freedom"
        yield Scored(
            self._estimates(plain),
            [Verdict() if np.isfinite(allowance.interval.low) else _UNBOUNDED],
            {0: allowance.interval},
            rows=np.flatnonzero(run.used),
            facts={
                "clusters": f"{count:,} ({treated:,} treated), in effect {effective:,.0f}",
                "arms": f"{means[0]} treated, {means[1]} untreated",
                "cluster-robust": f"{span(robust, plain)}, {freedom}",
                "widened": allowance.description,
            },
            notes=[note for note in (allowance.note, allowance.width_note(robust)) if note],
            details=found if rows is self.population else None,
        )

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        found = self.analyse(rows)
        return found.run.on_numerators(found.plain.weights)

    def sides(self, rows: Ints, term: int) -> Estimates:
        """The mean of all, less the part of the effect that the treated put into it."""
        run, plain, *_ = self.analyse(rows)
        weights, outcome = np.full(len(run.outcome), 1 / len(run.outcome)), run.outcome
        share, (loading, *influences) = weights @ run.treatment, np.zeros((3, len(self.sample)))
        untreated = outcome - plain.estimate * run.treatment
        loading[run.used], level = plain.weights, weights @ untreated
        for arm, influence in enumerate(influences):
            influence[run.used] = weights * (untreated - level) + (arm - share) * plain.influence
        means = level, level + plain.estimate
        return self.arm_means(list(zip(means, influences, strict=True)), loading)

    def analyse(self, rows: Ints) -> Analysed:
        sample, weights = self.sample, self.weights_on(rows) * self._response_weights
        if sample.chance is not None:
            weights = weights * chance_weights(sample.treatment, sample.chance)
        run = Experiment.of(sample, weights, self.denominator, self.pre_outcome)
        comparison = ArmDifference(run.outcome, run.treatment, run.covariates, run.clusters)
        if self.strata is not None:
            parts = run.treatment, self.strata[run.used], run.clusters
            comparison.plain = within_strata(comparison.plain, *parts)
        loadings = run.on_numerators(comparison.plain.weights)
        found = self._estimates(comparison.plain)
        if sample.vicinity is not None:
            rule, fit = variance_rule(sample, np.flatnonzero(run.used)), comparison.plain
            found = Estimates.from_influence(fit.estimate, fit.influence, fit.weights, rule)
        wider = self.allowing_for_tails(found, loadings)
        error, freedom = float(wider.std_errors[0]), float(wider.dof[0])
        plain = comparison.plain = replace(comparison.plain, std_error=error, freedom=freedom)
        contact, corrected = None, None
        if self.shares is not None:
            contact = Contact(
                self.shares, sample.treatment, run.labels, run.used, run.mass, self.steps
            )
            corrected = comparison.corrected(contact)
        if self.bound is not None:
            crossing = 0.0 if contact is None else contact.crossing
            allowance = allow_stated(plain, corrected, crossing, self.bound, self.level)
        elif contact is not None:
            allowance = allow_estimated(
                plain, corrected, expected_bias(sample.frame, run), self.level
            )
        else:
            allowance = allow_without_network(plain, expected_bias(sample.frame, run), self.level)
        return Analysed(run, plain, contact, corrected, allowance)

    def _estimates(self, fit: Coefficient) -> Estimates:
        value, error, dof = np.array([[fit.estimate], [fit.std_error], [fit.freedom]])
        return Estimates(value, error, dof, fit.influence[:, None], self.rule)

    @cached_property
    def _response_weights(self) -> Floats | float:
        sample, learner = self.sample, Linear()
        if sample.observed.all():
            return 1.0
        design = learner.features(sample.covariates)
        return (
            sample.observed / Response.fit(sample, learner, design, Folds.none(len(sample))).chance
        )
