"""Fits side by side: the table for a paper."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from knockon.data.replacing import replacing
from knockon.errors import OptionError, require_count
from knockon.inference.status import EXTRAPOLATED, NO_INTERVAL, WITHHELD
from knockon.reporting.documents import document_writer
from knockon.results import plots
from knockon.results.base import Result
from knockon.results.calls import recorded
from knockon.results.effects import Effects
from knockon.results.findings import row_labels
from knockon.results.wording import named_settings
from knockon.rounding import format_number

MOST_FITS = 30
_COUNTS = ("units", "averaged over", "clusters")
# Other facts are what a fit found, and would differ between any two.
_SETTINGS: tuple[str, ...] = (
    "outcome",
    "estimator",
    "policy",
    "baseline",
    "exposure",
    "outcome model",
)
_SETTINGS += ("treatment model", "cross-fitting", "variance", "controls")
_OPTIONAL = ("covariates", "instrument", "average", "ties missing", "anticipation")
_KINDS = ("as amounts", "as categories", "as dates")
_MARKS = {EXTRAPOLATED: "\N{DAGGER}", NO_INTERVAL: "\N{DOUBLE DAGGER}"}
_MARKS_MEANT = {
    EXTRAPOLATED: "Extrapolated: right only if the outcome model is.",
    NO_INTERVAL: "No valid interval is known.",
}


class Column(NamedTuple):
    """What a comparison needs of one fit."""

    label: str
    table: pd.DataFrame
    facts: Mapping[str, str]
    fit: Effects | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """Fits side by side. Its tidy table stacks theirs, with a column `fit`."""

    _columns: Sequence[Column]

    @classmethod
    def _of(cls, columns: Sequence[Column]) -> "Comparison":
        require_count("The number of fits", len(columns), most=MOST_FITS)
        if len({column.label for column in columns} - {""}) < len(columns):
            raise OptionError("Give each fit its own label.")
        tables = [c.table.assign(fit=c.label, label=row_labels(c.table)) for c in columns]
        table = pd.concat(tables, ignore_index=True)
        table = table[["fit", *table.columns.drop("fit")]]
        marks = [
            f"{_MARKS[s]} {text}" for s, text in _MARKS_MEANT.items() if s in set(table["status"])
        ]
        notes = ("Standard errors are in parentheses, and intervals in brackets.", *marks)
        return cls(title="Comparison of fits", _table=table, notes=notes, _columns=columns)

    @property
    def finding(self) -> str:
        differing = self._differing()
        unlike = f", which differ in {', '.join(differing)}" if differing else ""
        return f"{len(self._columns)} fit{'s' if len(self._columns) > 1 else ''}{unlike}."

    def tidy(self) -> pd.DataFrame:
        """Every fit's rows.

        Returns:
            Their tidy tables, told apart by the column `fit`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> table = ko.compare(ko.aipw(sim.units, **sim.roles)).tidy()
        """
        return self._table.drop(columns="label")

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Estimates": pd.concat(self._blocks(), ignore_index=True)}

    def plot(self) -> "plots.Figure":
        """Each term's estimate and interval, in a colour for each fit.

        Returns:
            A matplotlib figure.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> figure = ko.compare(ko.aipw(sim.units, **sim.roles)).plot()
        """
        return plots.estimates.plot_comparison(self._table)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the table as .tex (for booktabs), .docx, .xlsx, .md or .html, whole or not at all.

        Returns:
            Nothing.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> ko.compare(ko.aipw(sim.units, **sim.roles), labels=["AIPW"]).write("table.tex")
        """
        write = document_writer(path)
        with replacing(path) as draft:
            write(self._blocks(), self.notes, draft)

    def _blocks(self) -> list[pd.DataFrame]:
        """The estimates, and then the counts and settings, as text."""
        estimates, labels = [], [column.label for column in self._columns]
        for label, rows in self._table.groupby("label", sort=False):
            error = rows["std_error"][rows["std_error"] > 0].min()
            cells = {row.fit: _cells(row, error) for row in rows.itertuples()}
            lines = zip(*(cells.get(fit, ("", "", "")) for fit in labels), strict=True)
            estimates += [[name, *line] for name, line in zip((label, "", ""), lines, strict=True)]
        counts = [name for name in _COUNTS if any(name in c.facts for c in self._columns)]
        below = [
            [name, *(c.facts.get(name, "").split(" ")[0] for c in self._columns)] for name in counts
        ]
        below += [[name, *(_setting(c, name) for c in self._columns)] for name in self._differing()]
        return [pd.DataFrame(rows, columns=["", *labels]) for rows in (estimates, below) if rows]

    def _differing(self) -> list[str]:
        found = {name: {_setting(c, name) for c in self._columns} for name in _SETTINGS + _OPTIONAL}
        return [
            name
            for name, each in found.items()
            if len(each if name in _OPTIONAL else each - {""}) > 1
        ]


@recorded
def compare(*fits: Effects, labels: Sequence[str] | None = None) -> Comparison:
    """Put fits side by side, with their counts of units and clusters and the settings that differ.

    Args:
        fits: Results of any estimators.
        labels: A heading for each; by default (1), (2) and so on.

    Returns:
        A table that prints, plots, goes in a report, and can `write` itself for a paper.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> one, two = ko.aipw(sim.units, **sim.roles), ko.matching(sim.units, **sim.roles)
        >>> ko.compare(one, two, labels=["AIPW", "Matching"]).write("table.docx")
    """
    named = zip(column_labels(labels, len(fits)), fits, strict=True)
    return Comparison._of(
        [
            Column(
                label, fit.tidy(), {"estimator": fit.title, **fit.facts, **named_settings(fit)}, fit
            )
            for label, fit in named
        ]
    )


def column_labels(labels: Sequence[str] | None, count: int) -> Sequence[str]:
    if isinstance(labels, str) or (labels is not None and len(labels) != count):
        raise OptionError(f"`labels` needs a list with one for each of the {count} fits.")
    return [f"({k})" for k in range(1, count + 1)] if labels is None else labels


def _setting(column: Column, name: str) -> str:
    """A model's kind, without what fitting it found."""
    text = column.facts.get(name, "")
    if name == "covariates":
        return ", ".join(column.facts[kind] for kind in _KINDS if kind in column.facts) or "none"
    return (
        re.split(r"[;:]|, with | on (?!a cross)| of \d", text)[0]
        if name.endswith(" model")
        else text
    )


def _cells(row: Any, error: float) -> tuple[str, str, str]:
    if row.status == WITHHELD:
        return WITHHELD, "", ""
    value, spread, low, high = (
        format_number(each, error)
        for each in (row.estimate, row.std_error, row.conf_low, row.conf_high)
    )
    return value + _MARKS.get(row.status, ""), spread and f"({spread})", low and f"[{low}, {high}]"
