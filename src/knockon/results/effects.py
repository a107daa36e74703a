"""Estimated effects with their intervals: what the result of every estimator can do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import pandas as pd

from knockon.errors import OptionError, require_choice
from knockon.inference.estimates import Estimates
from knockon.results import findings, plots
from knockon.results.base import Result
from knockon.results.comparison import contrast_groups, made_simultaneous

_SIMULTANEOUS = "The intervals and p-values hold for all rows at once."


class Diagnostic(NamedTuple):
    table: Callable[[], pd.DataFrame]
    draw: Callable[[pd.DataFrame], "plots.Figure"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Effects(Result):
    """A table of effects, with what they mean and what to know about them."""

    level: float
    outcome_name: str
    headline: tuple[str, ...] = ()  # the terms that the finding states, the main one first
    _given: Estimates | None = None
    _null: int = 0  # the value that means no effect

    @property
    def estimate(self) -> float:
        """The estimate of the main term: the first that the finding states."""
        return float(self._main_row["estimate"])

    @property
    def std_error(self) -> float:
        """The standard error of the main term."""
        return float(self._main_row["std_error"])

    @property
    def finding(self) -> str:
        return findings.state_finding(
            self._table, self.headline, self.outcome_name, self.level, self._null
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Estimates": findings.as_text(self._table, self.level)}

    def covariance(self) -> pd.DataFrame:
        """The covariance of the estimates.

        Returns:
            A square table, in the order of `tidy()`. A row with no standard error is NaN.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> shared = fit.covariance().loc["direct", "spillover"]
        """
        labels = findings.row_labels(self._table)
        return pd.DataFrame(self._estimates.covariance(), labels, labels, copy=True)

    def by(self, name: Any, *, bins: int | None = None) -> "Effects":
        raise OptionError(f"{self.title!r} is not an average over units, so has no subgroups.")

    def differences(self) -> "Differences":
        """Each group less the first, with a joint test that they are all alike.

        Returns:
            A row for each later group and term, and `.joint_p_value`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> p_value = fit.by("x1").differences().joint_p_value
        """
        if "group" not in self._table or "versus" in self._table:
            raise OptionError("differences() compares subgroups. Make them first, with by().")
        if _SIMULTANEOUS in self.notes:
            raise OptionError("Call differences() before simultaneous(), not after it.")
        table, estimates, tests = contrast_groups(
            self._table, self._estimates, self.level, self._rows_before_groups
        )
        return Differences(
            title=f"{self.title}: differences between groups",
            meanings=self.meanings,
            notes=tuple(findings.status_notes(table)),
            assumptions=self.assumptions,
            call=self.call.then("differences"),
            _table=table,
            level=self.level,
            outcome_name=self.outcome_name,
            headline=self.headline,
            _given=estimates,
            _tests=tests,
        )

    def simultaneous(self) -> Self:
        """The same estimates, with intervals and p-values that hold for all rows at once.

        Returns:
            A result of the same kind, whose intervals are wider.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> band = fit.by("x1").simultaneous().tidy()
        """
        if _SIMULTANEOUS in self.notes:
            return self
        table = made_simultaneous(self._table, self._estimates, self.level)
        notes = (_SIMULTANEOUS, *self.notes)
        return replace(self, _table=table, notes=notes, call=self.call.then("simultaneous"))

    def plot(self, kind: str | None = None) -> "plots.Figure":
        """The estimates with their intervals, or a diagnostic of this `kind`.

        Returns:
            A matplotlib figure.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> estimates, balance = fit.plot(), fit.plot("balance")
        """
        return self._plot() if kind is None else self._diagnostic(kind).draw(self.diagnostic(kind))

    def diagnostic(self, kind: str) -> pd.DataFrame:
        """The numbers behind a diagnostic plot.

        Returns:
            A pandas table. The kinds are "overlap", "weights" and "balance"; on a network also
            "dependence" and "bandwidth"; and for a series "residuals".

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> weights = fit.diagnostic("weights")
        """
        return self._diagnostic(kind).table()

    def _plot(self) -> "plots.Figure":
        table = self._table.assign(label=findings.row_labels(self._table))
        return plots.estimates.plot_estimates(table, self.outcome_name, self.level, self._null)

    def _diagnostics(self) -> dict[str, Diagnostic]:
        return {}

    def _diagnostic(self, kind: str) -> Diagnostic:
        if not (available := self._diagnostics()):
            raise OptionError(f"{self.title!r} has no diagnostics. Ask the fit that it came from.")
        require_choice("kind", kind, available)
        return available[kind]

    @cached_property
    def _estimates(self) -> Estimates:
        if self._given is None:
            raise OptionError(f"The rows of {self.title!r} have no known covariance.")
        return self._given

    @property
    def _main_row(self) -> pd.Series:
        return _main(self._table, self.headline)

    @property
    def _rows_before_groups(self) -> int:
        return 0

    def _standing_notes(self) -> list[str]:
        """The notes that are not about this table's own rows."""
        passing = [_SIMULTANEOUS, *findings.status_notes(self._table)]
        return [note for note in self.notes if note not in passing]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Differences(Effects):
    """Each group's effect less that of the group in the column `versus`."""

    _tests: pd.DataFrame

    @property
    def joint_p_value(self) -> float:
        """Of the Wald test that the main term is the same in every group that has an interval."""
        return float(_main(self._tests, self.headline)["p_value"])

    def joint_tests(self) -> pd.DataFrame:
        """That test for every term.

        Returns:
            For each term, the Wald `statistic`, its restrictions `df` and its `p_value`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> tests = fit.by("x1").differences().joint_tests()
        """
        return self._tests.copy()

    @property
    def finding(self) -> str:
        term, p_value = self._main_row["term"], findings.p_text(self.joint_p_value)
        if not p_value:
            return f"Too few groups have an interval to compare their {term!r} estimates."
        verdict = "differ" if self.joint_p_value < 1 - self.level else "show no clear difference"
        return f"On {self.outcome_name}, the groups {verdict} in {term!r} (joint p {p_value})."

    def tables(self) -> dict[str, pd.DataFrame]:
        tests = findings.tests_as_text(self._tests)
        return super().tables() | {"Tests that the groups are all alike": tests}


def _main(table: pd.DataFrame, headline: tuple[str, ...]) -> pd.Series:
    return (table[table["term"] == headline[0]] if headline else table).iloc[0]
