"""What a method supplies: its terms, and their scores over any set of units."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.data.sample import Sample
from knockon.errors import FitError, OptionError, OverlapError
from knockon.inference.bounds import BiasBound
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import Interval
from knockon.inference.status import NO_INTERVAL, WITHHELD, Verdict, withheld_for, worst
from knockon.inference.support import Support, Term
from knockon.inference.tails import event_sizes, excess_skewness, skewed_dof, unseen_variance
from knockon.inference.variance import VarianceRule
from knockon.models.glm import suits_logistic

_WIDENED = 1.1  # an error that unseen events raised this much needs no allowance for skewness too


@dataclass(frozen=True, eq=False)
class Scored:
    """Estimates of consecutive terms, and what only the method knows about them."""

    estimates: Estimates
    verdicts: Sequence[Verdict] = ()  # by default all are sound
    intervals: Mapping[int, Interval] = field(default_factory=dict)  # in place of t intervals
    rows: Ints | None = None  # the units that the influences are for, if not all
    facts: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    details: Any = None  # for the method's own result


@dataclass(frozen=True, kw_only=True, eq=False)
class Scorer(ABC):
    """Fitted models that can be averaged over any units. Subgroups and statuses follow."""

    sample: Sample
    support: Support
    rule: VarianceRule
    terms: Sequence[Term]
    level: float
    label: str  # a short name for legends, such as "AIPW"
    clip: float = 0.0  # how near to 0 or 1 it lets an estimated propensity come

    @abstractmethod
    def score(self, rows: Ints) -> Iterator[Scored]:
        """Every term in order, averaged over these rows: all at once, or a few at a time."""

    @abstractmethod
    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        """For each unit, a weight such that `weights @ outcome` is that term's estimate."""

    @cached_property
    def population(self) -> Ints:
        """The rows that effects are averaged over."""
        wanted = self.sample.subset & (self.sample.weights > 0)
        if not (wanted := wanted & ~self.support.leaving(self.terms)).any():
            raise OverlapError("No unit of the subset could have had either treatment.")
        return np.flatnonzero(wanted)

    def weights_on(self, rows: Ints) -> Floats:
        """The observation weights of these rows, and zero for the others."""
        weights = np.zeros(len(self.sample))
        weights[rows] = self.sample.weights[rows]
        return weights

    def balance_verdicts(
        self, rows: Ints, fitted: Floats, loadings: Floats, estimates: Estimates
    ) -> list[Verdict]:
        """For estimates with these coefficients on the residuals from `fitted`, a column each.

        A design balances everything but for chance, and a subgroup is too small to tell.
        """
        if rows is not self.population or self.sample.chance is not None:
            return [Verdict()] * len(estimates)
        target, loadings = self.weights_on(rows), loadings.reshape(len(fitted), -1)
        centred = (each - target * (each.sum() / target.sum()) for each in loadings.T)
        residual = np.nan_to_num(self.sample.outcome - fitted)
        return self.support.leftover.verdicts(residual, centred, estimates.std_errors)

    def allowing_for_tails(
        self, estimates: Estimates, loadings: Floats, chances: Floats | None = None
    ) -> Estimates:
        """Widen the estimates that rest on few large values. `loadings` has a column for each.

        `chances` are a logistic model's, if one was fitted to the outcome.
        """
        loadings, errors, dof = (
            loadings.reshape(len(self.sample), -1),
            estimates.std_errors,
            estimates.dof,
        )
        if self._events is not None:
            usual = self.sample.outcome[self.sample.observed & (self._events == 0)][0]
            risk = None if chances is None else np.abs(chances - usual)
            errors = np.sqrt(errors**2 + unseen_variance(self._events, loadings, risk))
        if self._skewness:
            widened = errors > _WIDENED * estimates.std_errors
            dof = np.where(widened, dof, skewed_dof(dof, self._skewness, loadings))
        return replace(estimates, std_errors=errors, dof=dof)

    @cached_property
    def _skewness(self) -> float:
        """A yes/no outcome has no tail beyond its events."""
        return 0.0 if suits_logistic(self.sample.outcome) else excess_skewness(self.sample.outcome)

    @cached_property
    def _events(self) -> Floats | None:
        return event_sizes(self.sample.outcome)

    def surroundings(self) -> dict[str, Floats]:
        """What the method adjusts for beside a unit's own covariates."""
        return {}

    @property
    def contrasts(self) -> list[int]:
        """The terms that are one mean less another."""
        return list(range(len(self.terms)))

    @property
    def sensitive(self) -> list[int]:
        """The terms to bound under unmeasured confounding."""
        return self.contrasts

    def sides(self, rows: Ints, term: int) -> Estimates:
        """The two means of a contrast: the one that is subtracted, and then the other."""
        raise OptionError(
            "This effect is no difference between two means of the outcome, so it has no means or "
            "ratio. That is so for a dose, for partialling out, for compliers and for changes."
        )

    def arm_means(self, arms: Sequence[tuple[float, Floats]], loading: Floats) -> Estimates:
        """From each arm's mean and influences, and the effect's coefficients on the outcomes."""
        values, influences = zip(*arms, strict=True)
        loadings = np.column_stack([np.maximum(sign * loading, 0) for sign in (-1, 1)])
        found = Estimates.from_influence(values, np.column_stack(influences), loadings, self.rule)
        return self.allowing_for_tails(found, loadings)

    def bias_bounds(
        self, terms: Sequence[int], level: float, without: str | None = None
    ) -> list[BiasBound]:
        """How far unmeasured confounding could move each term, or that `without` a covariate."""
        raise OptionError(
            "sensitivity takes the result of aipw, partial_linear, aaipw, did or event_study."
        )

    def judged(self, rows: Ints | None = None) -> Iterator[Scored]:
        """The scores of the population or of a subgroup, under the shared rules of support."""
        whole = rows is None and bool(self.sample.subset.all())
        members = self.population if rows is None else rows
        asked = {(term.estimand, term.arms): term for term in self.terms}
        found = {ask: self.support.verdict(members, t, whole=whole) for ask, t in asked.items()}
        verdicts, done = [found[term.estimand, term.arms] for term in self.terms], 0
        try:
            if any(verdict.status != WITHHELD for verdict in verdicts):
                for scored in self.score(members):
                    yield self._under(verdicts[done:], scored, members, done)
                    done += len(scored.estimates)
        except (OverlapError, FitError) as error:
            if rows is None:
                raise
            verdicts = [withheld_for(error)] * len(verdicts)
        if left := len(verdicts) - done:
            unknown, nothing = np.full(left, np.nan), sparse.csc_array((len(self.sample), left))
            blank = Scored(Estimates.from_errors(unknown, unknown, nothing))
            yield self._under(verdicts[done:], blank, members, done)

    @cached_property
    def _rounding(self) -> float:
        """Where the models fit exactly, what is left is this small, and must not be tested."""
        outcome = self.sample.outcome[self.sample.observed]
        size = 1e-11 * outcome.std() + 1e-14 * np.abs(outcome).mean()
        return size / (np.ptp(self.sample.treatment) or 1)

    def _under(self, verdicts: Sequence[Verdict], scored: Scored, rows: Ints, first: int) -> Scored:
        """Join these verdicts to the method's own, and blank what they do not let stand."""
        estimates, count = scored.estimates, len(scored.estimates)
        own = scored.verdicts or [Verdict()] * count
        verdicts = [worst(pair) for pair in zip(own, verdicts, strict=False)]
        status, influence = np.array([verdict.status for verdict in verdicts]), estimates.influence
        if scored.rows is not None:
            places = np.tile(scored.rows, count), len(scored.rows) * np.arange(count + 1)
            influence = sparse.csc_array((influence.T.ravel(), *places), (len(self.sample), count))
        blank = (status == WITHHELD) | (status == NO_INTERVAL)
        exact = estimates.std_errors <= self._rounding
        nothing = exact & (np.abs(estimates.values) <= self._rounding)
        estimates = replace(
            estimates,
            values=np.where(status == WITHHELD, np.nan, np.where(nothing, 0, estimates.values)),
            std_errors=np.where(blank, np.nan, estimates.std_errors * ~exact),
            influence=influence,
            weighers=tuple(partial(self.outcome_weights, rows, first + k) for k in range(count)),
        )
        intervals = {
            k: interval for k, interval in scored.intervals.items() if not (blank | nothing)[k]
        }
        return replace(scored, estimates=estimates, verdicts=verdicts, intervals=intervals)
