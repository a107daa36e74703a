"""A rollout's averages over any units: overall, or by event time, cohort, ring or cell."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from knockon.arrays import Flags, Floats, Ints, ratio
from knockon.inference.bounds import BiasBound
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import t_quantile
from knockon.inference.scorer import Scored, Scorer
from knockon.inference.status import NO_INTERVAL, WITHHELD, Verdict, worst
from knockon.inference.support import (
    EXTRAPOLATE_ABOVE,
    FEWEST_IN_GROUP,
    MOST_SET_ASIDE,
    Support,
    Term,
    too_few,
)
from knockon.inference.variance import Clustered, Independent, effective_size
from knockon.models.choice import without_covariate
from knockon.network.dependence import Dependence
from knockon.panel.averages import (
    COHORT,
    EVENT_TIME,
    TIME,
    Pooled,
    Shares,
    pool,
    pooled_verdict,
    shares_of,
)
from knockon.panel.cells import Cells
from knockon.panel.effect import Effect, outcome_weights, score
from knockon.panel.timing import SPILLOVER
from knockon.results.wording import FEW_EFFECTIVE

_ROWS_AT_ONCE = 16  # where the variance sums over pairs, whose search they can share
_NOBODY = Verdict(WITHHELD, "all of its units are affected from the first period")
_NONE_EXPOSED = Verdict(WITHHELD, "no untreated unit is exposed after the first period")


@dataclass(frozen=True, kw_only=True, eq=False)
class RolloutScorer(Scorer):
    cells: Cells
    dependence: Dependence
    pooled: Sequence[Ints]  # for each term, the places of its comparisons
    across: str | None = None  # see `shares_of`

    @classmethod
    def overall(cls, cells: Cells, dependence: Dependence) -> "RolloutScorer":
        plan, sample = cells.plan, cells.plan.rollout.sample
        # Each comparison has a support of its own, so this one holds nothing against any unit.
        even = replace(sample, chance=np.full(len(sample), 0.5))
        support = replace(Support.randomised(even, plan.own_covariates), propensity=None)
        blank = cls(
            sample=sample,
            support=support,
            rule=dependence.rule,
            terms=[],
            level=plan.fitting.level,
            label="AIPW",
            cells=cells,
            dependence=dependence,
            pooled=[],
        )
        return blank.split([], cells.after)

    def split(self, by: Sequence[str], chosen: Flags, across: str | None = None) -> Self:
        """A row for each term and each value of the keys `by`, among the chosen comparisons."""
        terms, pooled, labels = [], [], self.cells.plan.rollout.periods.labels
        for name in self.cells.plan.timing.dates:
            groups: dict[tuple[Any, ...], list[Any]] = {} if by else {(): []}
            for place in np.flatnonzero(chosen & (self.cells.keys["term"] == name)):
                groups.setdefault(tuple(self.cells.keys[k][place] for k in by), []).append(place)
            for values, places in sorted(groups.items()):
                pairs = zip(by, values, strict=True)
                keys = {key: labels[v] if key in (COHORT, TIME) else v for key, v in pairs}
                terms.append(Term(name, "att", arms=(), keys=keys))
                pooled.append(np.array(places, dtype=np.int64))
        return replace(self, terms=terms, pooled=pooled, across=across)

    @cached_property
    def population(self) -> Ints:
        """Less the units that left a comparison for want of overlap, and are in no other."""
        effects = [self.cells.effects[place] for place in np.flatnonzero(self.cells.after).tolist()]
        gone = np.concatenate([effect.leaving for effect in effects])
        for effect in effects if len(gone) else ():
            gone = gone[~np.isin(gone, effect.members)]
        return np.delete(wanted := super().population, np.isin(wanted, gone))

    @property
    def split_by(self) -> list[str]:
        return list(self.terms[0].keys or ())

    def summary(self) -> Self:
        """The one average of each term that goes with these rows."""
        across = self.split_by[0] if self.split_by in ([COHORT], [EVENT_TIME]) else None
        return self.split([], self.cells.after, across)

    def score(self, rows: Ints) -> Iterator[Scored]:
        effects, weights = self.effects(rows), self.sample.weights
        step = 1 if isinstance(self.rule, Independent | Clustered) else _ROWS_AT_ONCE
        for first in range(0, len(self.terms), step):
            terms = range(len(self.terms))[first : first + step]
            shares = [self.shares(term, effects) for term in terms]
            pooled = [pool(each, effects, weights) for each in shares]
            influence = np.array([each.influence for each in pooled]).T
            loading = np.array([each.loading for each in pooled]).T
            values = [each.value for each in pooled]
            estimates = Estimates.from_influence(values, influence, loading, self.rule)
            estimates = replace(estimates, dof=np.minimum(estimates.dof, list(map(_dof, pooled))))
            estimates = self.allowing_for_tails(estimates, loading)
            found = zip(terms, shares, pooled, estimates.std_errors, strict=True)
            yield Scored(estimates, [self._verdict(rows, effects, *each) for each in found])

    def effects(self, rows: Ints) -> Mapping[int, Effect]:
        """Those of the comparisons that the terms need, among these units."""
        places = np.unique(np.concatenate(self.pooled)).tolist()
        if len(rows) == len(self.population):
            return {place: self.cells.effects[place] for place in places}
        wanted, fits = self.weights_on(rows) > 0, self.cells.fitted(places)
        return {place: score(fitted, wanted) for place, fitted in zip(places, fits, strict=True)}

    def shares(self, term: int, effects: Mapping[int, Effect]) -> Shares:
        return shares_of(
            self.pooled[term], self.cells.keys, effects, self.sample.weights, self.across
        )

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        """One for each row of the long table."""
        rollout = self.cells.plan.rollout
        total = np.zeros(len(rollout.table))
        for place, units, weights in self.weights_by_comparison(rows, term):
            comparison = self.cells.comparisons[place]
            if rollout.rows is None:
                total[units] += weights
            else:
                total[rollout.rows[comparison.time, units]] += weights
                total[rollout.rows[comparison.base, units]] -= weights
        return total

    def compared(self, term: int) -> tuple[Floats, Floats]:
        """Each unit's weight as one that the term is about, and as a control. It may be both."""
        effects, signed = self.effects(self.population), np.zeros(len(self.sample))
        for _, units, weights in self.weights_by_comparison(self.population, term):
            signed[units] += weights
        members = pool(self.shares(term, effects), effects, self.sample.weights).members
        return members, members - signed

    def weights_by_comparison(self, rows: Ints, term: int) -> Iterator[tuple[int, Ints, Floats]]:
        places, shares, _ = self.shares(term, self.effects(rows))
        wanted, fits = self.weights_on(rows) > 0, self.cells.fitted(places.tolist())
        for place, share, fitted in zip(places, shares, fits, strict=True):
            for units, weights in outcome_weights(fitted, wanted):
                yield place, units, share * weights

    def bias_bounds(
        self, terms: Sequence[int], level: float, without: str | None = None
    ) -> list[BiasBound]:
        """A confounder of one strength in every comparison moves their average by the average."""
        cells, plan = self.cells, self.cells.plan
        if without is not None:
            models = without_covariate(plan.fitting.models, self.sample, without)
            cells = Cells.fit(replace(plan, fitting=replace(plan.fitting, models=models)))
        effects, bounds = dict(enumerate(cells.effects)), []
        found = Estimates.side_by_side(
            [each.estimates for each in self.score(self.population)], self.rule
        )
        for term in terms:
            sigma2 = scale = 0.0
            for place, share, _ in zip(*self.shares(term, effects), strict=True):
                for part in effects[place].vectors:
                    variance = ratio(part.residual @ part.residual, np.count_nonzero(part.residual))
                    sigma2 += share * variance
                    scale += share * np.sqrt(
                        variance * len(part.units) * part.loading @ part.loading
                    )
            spread, quantile = (
                np.diag([found.std_errors[term] ** 2, 0]),
                t_quantile(found.dof[term], level),
            )
            bounds.append(
                BiasBound(found.values[term], sigma2, scale**2 / sigma2, spread, quantile)
            )
        return bounds

    def surroundings(self) -> dict[str, Floats]:
        return self.cells.plan.added

    def _verdict(
        self,
        rows: Ints,
        effects: Mapping[int, Effect],
        term: int,
        shares: Shares,
        pooled: Pooled,
        error: float,
    ) -> Verdict:
        if not len(shares.places):
            empty = _NONE_EXPOSED if self.terms[term].name == SPILLOVER else _NOBODY
            return next((effects[place].verdict for place in self.pooled[term]), empty)
        whole, members = len(rows) == len(self.population), pooled.members > 0
        verdicts = [pooled_verdict(shares, effects), self.dependence.of_contrasts]
        places = self.pooled[term]
        # An ordinary study ends when its controls do. On a network they can run out at once.
        if self.cells.plan.timing.spills and not self.terms[term].keys:
            verdicts += [self._lacking(rows, self.effects(self.population), places, MOST_SET_ASIDE)]
        if not whole:
            answered = [place for place in places if self.cells.effects[place].vectors]
            verdicts += [self._lacking(rows, effects, answered, EXTRAPOLATE_ABOVE)]
        arms, fewest = (
            replace(self.sample, treatment=1.0 * members),
            2 if whole else FEWEST_IN_GROUP,
        )
        if shortage := too_few(arms, np.flatnonzero(members), (1,), fewest):
            verdicts += [Verdict(NO_INTERVAL if whole else WITHHELD, f"there are {shortage}")]
        elif whole and (leftover := self.cells.plan.leftover):
            errors = np.array([error])
            verdicts += leftover.verdicts(pooled.residual, [pooled.loading], errors)
        return worst(verdicts)

    def _lacking(
        self, rows: Ints, effects: Mapping[int, Effect], places: Iterable[int], most: float
    ) -> Verdict:
        """Withhold an average if over this share of it is in comparisons that have no estimate."""
        cells, places = self.cells, list(places)
        if not any(lacking := [not effects[place].vectors for place in places]):
            return Verdict()
        targets = (cells.plan.timing.arms(cells.comparisons[place])[0] for place in places)
        sizes = np.array([np.count_nonzero(target[rows]) for target in targets])
        if (share := sizes @ lacking / sizes.sum()) <= most:
            return Verdict()
        reason = effects[places[(sizes * lacking).argmax()]].verdict.reason
        return Verdict(WITHHELD, f"in {share:.0%} of its unit-periods, {reason}")


def _dof(pooled: Pooled) -> float:
    """A side that rests on few units has the degrees of freedom of their mean."""
    fewest = min(map(effective_size, (pooled.members, np.maximum(-pooled.loading, 0))))
    return max(fewest - 1, 1) if fewest < FEW_EFFECTIVE else np.inf
