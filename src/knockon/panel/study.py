"""The result of `event_study`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats
from knockon.errors import OptionError, OverlapError
from knockon.network.dependence import Dependence
from knockon.panel import diagnostics, wording
from knockon.panel.averages import COHORT, EVENT_TIME, RING, TIME
from knockon.panel.cells import Cells
from knockon.panel.plan import RolloutPlan
from knockon.panel.scorer import RolloutScorer
from knockon.panel.timing import ATT
from knockon.results import findings, plots
from knockon.results.comparison import joint_tests
from knockon.results.effects import Diagnostic
from knockon.results.tabulation import gather, tabulate
from knockon.results.weighted import WeightedEffects

_SUMMARIES = {
    None: "Overall",
    COHORT: "Averaged over cohorts",
    EVENT_TIME: "Averaged over event times from 0",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EventStudy(WeightedEffects):
    """The effects of a rollout. Its `sample` has a row for each unit."""

    _scorer: RolloutScorer

    @classmethod
    def _fit(cls, plan: RolloutPlan, dependence: Dependence) -> Self:
        cells = Cells.fit(plan)
        terms = tuple(plan.timing.dates)
        study = cls._of(
            RolloutScorer.overall(cells, dependence),
            "Event study with spillover" if plan.timing.spills else "Event study",
            facts=wording.facts(plan),
            notes=(*wording.notes(cells), *dependence.notes),
            assumptions=wording.assumptions(plan),
            meanings={term: wording.MEANINGS[term] for term in terms},
            headline=terms,
        )
        return replace(study, facts={k: v for k, v in study.facts.items() if k != "change"})

    def by_event_time(self) -> Self:
        """The effects by time since the start, which for a spillover is that of exposure.

        Rows before 0 are changes from one period to the next before the onset, and should be zero.

        Returns:
            A result with a column `event_time`. Its `estimate` is the mean of the rows from 0 on.

        Example:
            >>> sim = ko.simulate_rollout(n=400, periods=3)
            >>> study = ko.event_study(sim.panel, **sim.roles)
            >>> band = study.by_event_time().simultaneous().tidy()
        """
        return self._view("by_event_time", "by event time", [EVENT_TIME], self._every)

    def by_cohort(self) -> Self:
        """The effect on each cohort, over its periods from the start on.

        Returns:
            A result with a column `cohort`. Its `estimate` is the mean of the rows, by their size.

        Example:
            >>> sim = ko.simulate_rollout(n=400, periods=3)
            >>> study = ko.event_study(sim.panel, **sim.roles)
            >>> table = study.by_cohort().tidy()
        """
        return self._view("by_cohort", "by cohort", [COHORT], self._scorer.cells.after)

    def by_ring(self) -> Self:
        """The spillover, by the nearest ring that holds a treated unit.

        Returns:
            A result with a column `ring`, from 1. Its `estimate` is that of the whole study.

        Example:
            >>> sim = ko.simulate_rollout(n=400, periods=3)
            >>> study = ko.event_study(sim.panel, **sim.roles, network=sim.network, radius=2)
            >>> table = study.by_ring().tidy()
        """
        if not (chosen := self._scorer.cells.keys[RING] > 0).any():
            raise OptionError("Rings need a `network`, and units that are exposed but not treated.")
        return self._view("by_ring", "by ring", [RING], chosen)

    def cells(self) -> Self:
        """The effect on each cohort in each period, before its start and after.

        Returns:
            A result with the columns `cohort` and `time`. Its `estimate` is the whole study's.

        Example:
            >>> sim = ko.simulate_rollout(n=400, periods=3)
            >>> study = ko.event_study(sim.panel, **sim.roles)
            >>> table = study.cells().tidy()
        """
        return self._view("cells", "by cohort and period", [COHORT, TIME], self._every)

    def trend_tests(self) -> pd.DataFrame:
        """Wald tests that every event time before the onset, and before anticipation, shows zero.

        Returns:
            For each term that has such times, the `statistic`, its restrictions `df` and `p_value`.

        Example:
            >>> sim = ko.simulate_rollout(n=400, periods=3)
            >>> study = ko.event_study(sim.panel, **sim.roles)
            >>> p_value = study.trend_tests()["p_value"].iloc[0]
        """
        return self._trend_tests.copy()

    def controls(self) -> pd.DataFrame:
        """How many units are treated in each period, and how many are left as clean controls.

        Returns:
            The columns `time`, `treated` and `controls`, and on a network also `exposed`.

        Example:
            >>> sim = ko.simulate_rollout(n=400, periods=3)
            >>> table = ko.event_study(sim.panel, **sim.roles).controls()
        """
        return diagnostics.control_counts(self._scorer.cells.plan)

    @cached_property
    def ignoring_spillover(self) -> "EventStudy":
        """The study without its network, which takes exposed units for controls."""
        plan = self._scorer.cells.plan
        if not plan.timing.spills:
            raise OptionError("This study has no `network`, so it already ignores spillover.")
        plain = self._fit(plan.without_network(), self._scorer.dependence)
        return replace(plain, call=replace(self.call, text=f"{self.call.text}.ignoring_spillover"))

    @property
    def finding(self) -> str:
        if self._summary is None or self._groups is not None:
            return super().finding
        subject = f"{self.outcome_name}, {_SUMMARIES[self._summary._scorer.across].lower()}"
        return findings.state_finding(self._summary._table, self.headline, subject, self.level)

    @property
    def outcome_weights(self) -> Floats:
        return self._weights.copy()

    @property
    def unit_weights(self) -> Floats:
        """Each unit's weight among the treated, less its weight among the controls."""
        members, controls = next(iter(self._compared_weights().values()))
        return members - controls

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = super().tables()
        if self._groups is not None:
            return tables
        if self._summary is not None:
            caption = _SUMMARIES[self._summary._scorer.across]
            return tables | {caption: findings.as_text(self._summary._table, self.level)}
        if ATT not in self.headline:
            plain = findings.as_text(self.ignoring_spillover._table, self.level)
            tables["Ignoring spillover, with exposed units as controls"] = plain
            tables["Clean controls left"] = self.controls().map(findings.key_text)
        if len(tests := self._trend_tests.dropna()):
            tables["Tests of parallel trends before the onset"] = findings.tests_as_text(tests)
        return tables

    def _view(self, method: str, words: str, by: Sequence[str], chosen: Flags) -> Self:
        if self._scorer.split_by:
            raise OptionError(f"{self.title!r} is split already. Call {method}() on the study.")
        title, call = f"{(self._whole or self).title}, {words}", self.call.then(method)
        view = replace(self._rescored(self._scorer.split(by, chosen)), title=title, call=call)
        return view if self._groups is None else view._split(self._groups)

    def _rescored(self, scorer: RolloutScorer) -> Self:
        table = tabulate(scorer).table
        notes = (*findings.status_notes(table), *self._standing_notes())
        return replace(self, notes=notes, _table=table, _scorer=scorer, _groups=None, _whole=None)

    @cached_property
    def _summary(self) -> Self | None:
        return self._rescored(self._scorer.summary()) if self._scorer.split_by else None

    @property
    def _every(self) -> Flags:
        return np.ones(len(self._scorer.cells.comparisons), dtype=bool)

    @cached_property
    def _trend_tests(self) -> pd.DataFrame:
        keys, timing = self._scorer.cells.keys, self._scorer.cells.plan.timing
        scorer = self._scorer.split([EVENT_TIME], keys[TIME] < keys["onset"] - timing.anticipation)
        if not scorer.terms:
            return pd.DataFrame(columns=["term", "statistic", "df", "p_value"])
        return joint_tests(pd.DataFrame({"term": [t.name for t in scorer.terms]}), gather(scorer))

    @property
    def _main_row(self) -> pd.Series:
        return super()._main_row if self._summary is None else self._summary._main_row

    @cached_property
    def _weights(self) -> Floats:
        return super()._weights if self._summary is None else self._summary._weights

    def _compared_weights(self) -> dict[str, tuple[Floats, Floats]]:
        if self._summary is not None:
            return self._summary._compared_weights()
        table = (self._whole or self)._table.dropna(subset="estimate")
        if table.empty:
            raise OverlapError("Every estimate is withheld, so there are no outcome weights.")
        named = len(self._scorer.terms) > 1
        return {
            f"({t})" if named else "": self._scorer.compared(k) for k, t in table["term"].items()
        }

    def _plot(self) -> "plots.Figure":
        if self._groups is not None or self._scorer.split_by not in ([], [EVENT_TIME]):
            return super()._plot()
        view = self if self._scorer.split_by else self.by_event_time()
        single, band = tabulate(view._scorer).table, view.simultaneous()._table
        return plots.rollout.plot_event_study(single, band, self.outcome_name, self.level)

    def _diagnostics(self) -> dict[str, Diagnostic]:
        overlap = Diagnostic(self._propensities, self._plot_propensities)
        return super()._diagnostics() | {"overlap": overlap}

    def _propensities(self) -> pd.DataFrame:
        return diagnostics.propensities(self._scorer.cells, self.headline[0])

    def _weight_table(self) -> pd.DataFrame:
        return diagnostics.weights(self._scorer, next(iter(self._compared_weights().values())))
