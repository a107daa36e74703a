"""Estimated effects with their intervals: the one result type of every estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from knockon.arrays import Floats
from knockon.data.sample import Sample
from knockon.results.base import Result, format_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from knockon.data.panel import Panel

SOUND = "sound"
WITHHELD = "withheld"
EXTRAPOLATED = "extrapolated"
NO_INTERVAL = "no interval"

_VALUES = ["estimate", "std_error", "conf_low", "conf_high", "p_value", "status", "reason"]
_ROWS_IN_FINDING = 3


def effect_table(
    terms: Sequence[str],
    estimates: ArrayLike,
    std_errors: ArrayLike,
    *,
    level: float,
    dof: ArrayLike = np.inf,
    status: str | Sequence[str] = SOUND,
    **keys: Any,
) -> pd.DataFrame:
    """The tidy table, with t intervals. `keys` are columns that tell one term's rows apart."""
    estimate, error = (np.atleast_1d(np.asarray(v, dtype=float)) for v in (estimates, std_errors))
    freedom = np.minimum(dof, 1e12)
    margin = stdtrit(freedom, (1 + level) / 2) * error
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * stdtr(freedom, -np.abs(estimate / error))
    return pd.DataFrame(
        {
            "term": list(terms),
            **keys,
            "estimate": estimate,
            "std_error": error,
            "conf_low": estimate - margin,
            "conf_high": estimate + margin,
            "p_value": p_value,
            "status": status,
        }
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Effects(Result):
    """A table of effects, with what they mean and what to know about them."""

    _table: pd.DataFrame  # as from `effect_table`, with a `reason` column if a row needs one
    level: float
    outcome_name: str
    headline: tuple[str, ...] = ()  # the terms that the finding states; by default all

    def tidy(self) -> pd.DataFrame:
        return self._table.copy()

    @property
    def finding(self) -> str:
        table = self._table.assign(label=self._labels())
        if self.headline:
            table = table[table["term"].isin(self.headline)]
        phrases = []
        for _, rows in table.groupby("term", sort=False):
            if len(rows) > 1 and len(table) > _ROWS_IN_FINDING:
                phrases += self._summary(rows)
            else:
                phrases += map(self._phrase, rows.itertuples())
        return f"On {self.outcome_name}, {'; '.join(phrases)}."

    def tables(self) -> dict[str, pd.DataFrame]:
        table = self._table
        rows = list(table.itertuples())
        shown = table[["term", *self._keys()]].map(_key_text)
        shown["estimate"] = [format_number(row.estimate, row.std_error) for row in rows]
        shown["std error"] = [format_number(row.std_error) for row in rows]
        shown[f"{self.level * 100:g}% interval"] = [_interval(row) for row in rows]
        shown["p"] = [_p_text(row.p_value) for row in rows]
        if (table["status"] != SOUND).any():
            shown["status"] = table["status"]
        return {"Estimates": shown}

    def plot(self) -> "Figure":
        """The estimates with their intervals."""
        from knockon.results.plots.estimates import plot_estimates

        return plot_estimates(
            self._table.assign(label=self._labels()), self.outcome_name, self.level
        )

    def _keys(self) -> list[str]:
        return [name for name in self._table.columns if name not in ["term", *_VALUES]]

    def _labels(self) -> list[str]:
        labels = []
        for row in self._table.to_dict("records"):
            keys = [
                row[key]
                if key == "group" and isinstance(row[key], str)
                else f"{key} {_key_text(row[key])}"
                for key in self._keys()
                if _key_text(row[key])
            ]
            labels.append(row["term"] + (f" ({', '.join(keys)})" if keys else ""))
        return labels

    def _summary(self, rows: pd.DataFrame) -> list[str]:
        """One term's many rows: the whole population if it is there, then the range of the rest."""
        phrases = []
        if "group" in rows and rows["group"].iloc[0] == "all":
            phrases, rows = [self._phrase(next(rows.itertuples()))], rows.iloc[1:]
        # A policy against itself is zero by definition, and no estimate.
        rows = rows[(rows["estimate"] != 0) | (rows["std_error"] != 0)]
        given = rows.dropna(subset="estimate").sort_values("estimate", kind="stable")
        if len(rows) <= 1:
            return [*phrases, *map(self._phrase, rows.itertuples())]
        subject = _subject(rows["term"].iloc[0])
        if given.empty:
            return [*phrases, f"{subject} is withheld in all {len(rows)} rows"]
        ends = dict.fromkeys(
            format_number(row.estimate, row.std_error) + row.label.removeprefix(row.term)
            for row in given.iloc[[0, -1]].itertuples()
        )
        counts = rows["status"].value_counts().drop(SOUND, errors="ignore")
        clear = (given["conf_low"] > 0) | (given["conf_high"] < 0)
        intervals = given["conf_low"].count()
        details = [f"{clear.sum()} of {intervals} intervals clear of zero"] * bool(intervals)
        details += [f"{count} {status}" for status, count in counts.items()]
        span = ("runs from " if len(ends) > 1 else "is ") + " to ".join(ends)
        return [*phrases, f"{subject} {span}, with {' and '.join(details)}"]

    def _phrase(self, row: Any) -> str:
        subject = _subject(row.term) + row.label.removeprefix(row.term)
        if row.status == WITHHELD:
            return f"{subject} is withheld for lack of support"
        interval = _interval(row)
        details = [f"{self.level * 100:g}% interval {interval}" if interval else NO_INTERVAL]
        if row.status == EXTRAPOLATED:
            details.append(EXTRAPOLATED)
        return f"{subject} is {format_number(row.estimate, row.std_error)} ({', '.join(details)})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WeightedEffects(Effects):
    """An estimate that is a weighted sum of outcomes, and so has a balance to check."""

    sample: Sample  # in the order of the user's table
    method: str  # a short name for legends, such as "AIPW"
    estimand: str
    _panel: "Panel | None" = None  # if the outcomes are changes

    @property
    def outcome_weights(self) -> Floats:
        """One for each row of the table, such that `weights @ outcome` is the estimate."""
        return self.unit_weights if self._panel is None else self._panel.spread(self._weights)

    @property
    def unit_weights(self) -> Floats:
        """The weights on `sample.outcome`. They differ only where a table's rows are not units."""
        return self._weights.copy()

    @cached_property
    def _weights(self) -> Floats:
        return self._find_weights()

    def _find_weights(self) -> Floats:
        raise NotImplementedError


def _subject(term: str) -> str:
    if term in ("ate", "att", "atc", "late"):
        return f"the {term.upper()}"
    return f"the {term}" if term in ("mean", "effect", "contrast") else f"the {term} effect"


def _interval(row: Any) -> str:
    if np.isnan(row.conf_low):
        return ""
    return " to ".join(format_number(end, row.std_error) for end in (row.conf_low, row.conf_high))


def _p_text(p_value: float) -> str:
    if np.isnan(p_value):
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def _key_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)
