"""Effects that are averages over units, and so have subgroups, outcome weights and a balance."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.data.sample import Sample
from knockon.errors import OptionError, OverlapError
from knockon.inference.balance import Compared, balance_tables
from knockon.inference.estimates import Estimates
from knockon.inference.scorer import Scorer
from knockon.inference.scores import propensity_limits
from knockon.inference.support import EXTREME
from knockon.results import plots, wording
from knockon.results.effects import Diagnostic, Effects
from knockon.results.findings import state_finding, status_notes
from knockon.results.ratios import ARMS, ArmMeans, Ratios
from knockon.results.subgroups import Subgroups
from knockon.results.tabulation import Tabulation, gather, tabulate


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WeightedEffects(Effects):
    """Effects averaged over units."""

    _scorer: Scorer
    _groups: Subgroups | None = None
    _whole: Effects | None = None  # the result before it was split into groups

    @classmethod
    def _of(
        cls,
        scorer: Scorer,
        title: str,
        *,
        facts: Mapping[str, str] | None = None,
        notes: Iterable[str] = (),
        assumptions: Iterable[str] | None = None,
        found: Tabulation | None = None,
        **fields: Any,
    ) -> Self:
        """Score the whole population, and say what every estimator says beside a method's own."""
        sample, (table, batches) = scorer.sample, found or tabulate(scorer)
        facts, notes = {**wording.sample_facts(scorer), **(facts or {})}, list(notes)
        for _, scored in batches:
            facts, notes = facts | dict(scored.facts), [*scored.notes, *notes]
        assumed = tuple(assumptions or wording.usual_assumptions(sample))
        terms = [term.name for term in scorer.terms if term.name in wording.MEANINGS]
        fields.setdefault("meanings", {term: wording.MEANINGS[term] for term in terms})
        fields.setdefault("outcome_name", sample.outcome_name)
        return cls(
            title=title,
            facts=facts,
            notes=(*status_notes(table), *wording.sample_notes(scorer), *notes),
            assumptions=assumed if sample.observed.all() else (*assumed, wording.MISSING_AT_RANDOM),
            _table=table,
            level=scorer.level,
            _scorer=scorer,
            **fields,
        )

    @property
    def finding(self) -> str:
        if self.sample.binary_treatment:
            return super().finding
        # "The ATE" would be read as a contrast of two arms.
        slopes = self._table.replace({"term": {"ate": "average"}})
        terms = tuple("average" if term == "ate" else term for term in self.headline)
        subject = f"{self.outcome_name}, {wording.describe_dose(self.sample)}"
        return state_finding(slopes, terms, subject, self.level)

    @property
    def sample(self) -> Sample:
        """The units as they were analysed, with their `ids` and their `frame` of columns."""
        return self._scorer.sample

    @property
    def method(self) -> str:
        """A short name for legends, such as "AIPW"."""
        return self._scorer.label

    @property
    def estimand(self) -> str:
        """The name of the main term."""
        return self._main_row["term"]

    @property
    def propensity(self) -> Floats:
        """Each unit's chance of treatment (or of the instrument), before any clipping."""
        if (chance := self._scorer.support.propensity) is None:
            raise OptionError(
                "This fit has no propensity: that takes two arms and a model of them."
            )
        return self.sample.in_given_order(chance.copy())

    @property
    def outcome_weights(self) -> Floats:
        """One for each row of the table, such that `weights @ outcome` is `estimate`."""
        panel = self.sample.panel
        return self.unit_weights if panel is None else panel.spread(self._weights)

    @property
    def unit_weights(self) -> Floats:
        """The weights on each unit's outcome. They differ only where rows are not units."""
        return self.sample.in_given_order(self._weights.copy())

    def by(self, name: Any, *, bins: int | None = None) -> Self:
        """The effects within subgroups, from the models already fitted. A second call splits them.

        Args:
            name: Any column of the table, or a Series or array with a value for each of its rows.
                In a long table, a unit's value is that of the earlier period.
            bins: Cut a number into this many groups of equal size.

        Returns:
            A result whose table has a column `group`. Its `estimate` and outcome weights are still
            those of everyone.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aipw(sim.units, **sim.roles)
            >>> fit.by("x1").by("x2").tidy()["group"].tolist()
            ['0, 0', '0, 1', '1, 0', '1, 1']
        """
        values = self.sample.lookup(name, "group")
        groups = Subgroups.of(values, self._scorer.population, bins, self._groups)
        return replace(self._split(groups), call=self.call.then("by", name, bins=bins))

    def means(self) -> "WeightedEffects":
        """The mean outcome of the same units, were they untreated and were they treated.

        Returns:
            A result with a row for each, told apart by the column `own`.

        Example:
            >>> sim = ko.simulate(n=400)
            >>> untreated, treated = ko.aipw(sim.units, **sim.roles).means().tidy()["estimate"]
        """
        main = self._scorer.terms[0]
        terms = [main._replace(name="mean", keys={"own": arm}) for arm in ARMS]
        meaning = {"mean": "The average outcome with that treatment."}
        return self._derived(ArmMeans.of(self._scorer, terms), "Mean outcomes", "means", meaning)

    def ratios(self) -> "WeightedEffects":
        """Each effect as one mean over the other, such as a risk ratio. Its p-value tests for 1.

        Returns:
            A result with a row for each effect.

        Example:
            >>> sim = ko.simulate(n=400)
            >>> risk_ratio = ko.aipw(sim.units, **sim.roles).ratios().estimate
        """
        return self._relative("ratios", "Effects as ratios", "as a ratio")

    def lift(self) -> "WeightedEffects":
        """Each effect as a percentage of the mean that it is measured from.

        Returns:
            A result with a row for each effect.

        Example:
            >>> sim = ko.simulate(n=400)
            >>> percent = ko.aipw(sim.units, **sim.roles).lift().estimate
        """
        return self._relative("lift", "Effects as percentage lift", "in percent")

    def _relative(self, method: str, title: str, unit: str) -> "WeightedEffects":
        places = self._scorer.contrasts
        terms = [self._scorer.terms[place] for place in places]
        scorer = Ratios.of(self._scorer, terms, places=places, percent=method == "lift")
        names = {term.name for term in terms}
        found = self._derived(
            scorer, title, method, {t: m for t, m in self.meanings.items() if t in names}
        )
        own: dict[str, Any] = {
            "outcome_name": f"{self.outcome_name}, {unit}",
            "_null": int(method == "ratios"),
        }
        return replace(
            found,
            **own,
            headline=self.headline,
            _whole=found._whole and replace(found._whole, headline=self.headline),
        )

    def _derived(
        self, scorer: Scorer, title: str, method: str, meanings: Mapping[str, str]
    ) -> "WeightedEffects":
        own: dict[str, Any] = {
            "facts": self.facts,
            "assumptions": self.assumptions,
            "call": self.call.then(method),
        }
        found = WeightedEffects._of(scorer, title, meanings=meanings, **own)
        return found if self._groups is None else found._split(self._groups)

    def _split(self, groups: Subgroups, found: Tabulation | None = None) -> Self:
        table, whole = (found or tabulate(self._scorer, groups)).table, self._whole or self
        return replace(
            self,
            title=f"{whole.title}, by {' and '.join(groups.names)}",
            notes=(*status_notes(table), *whole._standing_notes()),
            _table=table,
            _groups=groups,
            _whole=whole,
        )

    def _with_groups(self, name: Any) -> Self:
        """For the option `by`: the whole population, and then each group."""
        if name is None:
            return self
        groups = Subgroups.of(self.sample.lookup(name, "by"), self._scorer.population, None)
        return self._split(replace(groups, with_everyone=True))

    @cached_property
    def _estimates(self) -> Estimates:
        return gather(self._scorer, self._groups)

    @property
    def _main_row(self) -> pd.Series:
        return super()._main_row if self._whole is None else self._whole._main_row

    @property
    def _rows_before_groups(self) -> int:
        return len(self._scorer.terms) if self._groups and self._groups.with_everyone else 0

    @cached_property
    def _weights(self) -> Floats:
        if np.isnan(self.estimate):
            raise OverlapError("The estimate is withheld, so it has no outcome weights.")
        return self._scorer.outcome_weights(self._scorer.population, int(self._main_row.name))

    def _compared_weights(self) -> dict[str, tuple[Floats, Floats]]:
        """For balance: the weights on the two sides of each comparison, by a name for it."""
        treated = self.sample.treatment
        return {"": (self._weights * treated, self._weights * (treated - 1))}

    def _diagnostics(self) -> dict[str, Diagnostic]:
        found = {}
        if self._scorer.support.propensity is not None:
            found["overlap"] = Diagnostic(self._propensities, self._plot_propensities)
        if self.sample.binary_treatment:
            found["weights"] = Diagnostic(self._weight_table, plots.balance.plot_weights)
            found["balance"] = Diagnostic(
                lambda: balance_tables([self._compared(self.method)]).differences,
                plots.balance.plot_balance,
            )
        return found

    def _compared(self, label: str) -> Compared:
        return Compared(label, self.estimand, self._scorer, self._compared_weights())

    def _propensities(self) -> pd.DataFrame:
        support, rows = self._scorer.support, self._scorer.population
        columns = {"treated": support.sample.treatment == 1, "propensity": support.propensity}
        return pd.DataFrame({"unit": self.sample.labels, **columns}).iloc[rows]

    def _plot_propensities(self, table: pd.DataFrame) -> Any:
        scorer, compared = self._scorer, self._scorer.support.sample
        share, estimand = compared.treatment.mean(), scorer.terms[0].estimand
        limits = propensity_limits(scorer.clip or EXTREME, share, estimand)
        return plots.balance.plot_overlap(table, compared.treatment_name, limits)

    def _weight_table(self) -> pd.DataFrame:
        """Each unit that an arm uses, with weights that average 1 over the population."""
        sample = self.sample
        signed = self._weights * (2 * sample.treatment - 1) * len(self._scorer.population)
        arms = np.where(sample.treatment == 1, "treated", "untreated")
        table = pd.DataFrame({"arm": arms, "unit": sample.labels, "weight": signed})
        return table[signed != 0].reset_index(drop=True)
