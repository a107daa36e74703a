"""What a result adds when its outcomes are each unit's change between two periods."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from knockon.arrays import Floats, Ints
from knockon.inference.estimates import Estimates
from knockon.inference.scorer import Scored, Scorer
from knockon.inference.scores import Scores, difference_in_means
from knockon.inference.support import Support, Term
from knockon.results.weighted import WeightedEffects

PLAIN_TITLE = "Plain difference-in-differences, with no covariates"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PanelEffects(WeightedEffects):
    """Effects from a long table. Its `sample` has a row for each unit seen in both periods."""

    @property
    def unpaired(self) -> pd.Index:
        """The ids of the units that lack an outcome in one period, and so were left out."""
        return pd.Index([]) if self.sample.panel is None else self.sample.panel.unpaired

    @cached_property
    def unadjusted(self) -> WeightedEffects:
        """The plain difference in mean changes: a regression's group-by-period coefficient."""
        sample = replace(self.sample, chance=None)
        scorer = _PlainScorer(
            sample=sample,
            support=Support.randomised(sample, sample.covariates_named([])),
            rule=self._scorer.rule,
            terms=[Term("att")],
            level=self.level,
            label="No covariates",
        )
        return WeightedEffects._of(scorer, PLAIN_TITLE, call=self.call)

    def tables(self) -> dict[str, pd.DataFrame]:
        if self._groups is not None or not self._scorer.support.covariates.names:
            return super().tables()
        return super().tables() | {PLAIN_TITLE: self.unadjusted.tables()["Estimates"]}


class _PlainScorer(Scorer):
    def score(self, rows: Ints) -> Iterator[Scored]:
        found = self._scores(rows)
        parts = found.estimate, found.influence, found.on_outcome
        estimates = Estimates.from_influence(*parts, self.rule)
        yield Scored(self.allowing_for_tails(estimates, found.on_outcome))

    def outcome_weights(self, rows: Ints, term: int) -> Floats:
        return self._scores(rows).on_outcome

    def _scores(self, rows: Ints) -> Scores:
        sample = self.sample
        return difference_in_means(sample.outcome, sample.treatment, self.weights_on(rows))
