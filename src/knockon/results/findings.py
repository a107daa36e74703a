"""A tidy table in words: its rows' names, its finding, and its cells as text."""

from typing import Any

import numpy as np
import pandas as pd

from knockon.errors import listing
from knockon.inference.status import EXTRAPOLATED, NO_INTERVAL, SOUND, WITHHELD
from knockon.results.subgroups import EVERYONE
from knockon.results.tabulation import key_columns
from knockon.rounding import format_number

_ROWS_IN_FINDING = 3
_PLURALS = {"group": "groups", "policy": "policies", "outcome": "outcomes"}
_PLURALS |= {"cohort": "cohorts", "event_time": "event times", "ring": "rings"}
_STATUS_NOTES = {
    WITHHELD: "Withheld",
    NO_INTERVAL: "No interval",
    EXTRAPOLATED: "Extrapolated, so right only if the outcome model is",
}


def row_labels(table: pd.DataFrame) -> list[str]:
    labels, keys = [], key_columns(table)
    for row in table.to_dict("records"):
        parts = [
            row[key]
            if key in ("group", "outcome") and isinstance(row[key], str)
            else f"{key} {text}"
            for key in keys
            if (text := key_text(row[key]))
        ]
        labels.append(row["term"] + (f" ({', '.join(parts)})" if parts else ""))
    return labels


def state_finding(
    table: pd.DataFrame, terms: tuple[str, ...], outcome: str, level: float, null: float = 0
) -> str:
    """One sentence on these terms, or on all if none is named."""
    table = table.assign(label=row_labels(table))
    table = table[table["term"].isin(terms)] if terms else table
    phrases = []
    for _, rows in table.groupby("term", sort=False):
        if len(rows) > 1 and len(table) > _ROWS_IN_FINDING:
            phrases += _summary(rows, level, null)
        else:
            phrases += [_phrase(row, level) for row in rows.itertuples()]
    return f"On {outcome}, {'; '.join(phrases)}."


def as_text(table: pd.DataFrame, level: float) -> pd.DataFrame:
    rows = list(table.itertuples())
    shown = table[["term", *key_columns(table)]].map(key_text)
    shown["estimate"] = [format_number(row.estimate, row.std_error) for row in rows]
    shown["std error"] = [format_number(row.std_error) for row in rows]
    shown[f"{level * 100:g}% interval"] = [_interval(row) for row in rows]
    shown["p"] = [p_text(row.p_value) for row in rows]
    return shown if (table["status"] == SOUND).all() else shown.assign(status=table["status"])


def tests_as_text(tests: pd.DataFrame) -> pd.DataFrame:
    shown = tests.drop(columns=["statistic", "p_value"]).map(key_text)
    return shown.assign(p=tests["p_value"].map(p_text))


def status_notes(table: pd.DataFrame) -> list[str]:
    """For each status but sound: the rows that have it, and the first one's reason."""
    notes = []
    for status, lead in _STATUS_NOTES.items() if "reason" in table else ():
        if len(rows := table[table["status"] == status]):
            terms = ", ".join(rows["term"].unique())
            notes.append(f"{lead}: {terms}{_where(rows)}, since {rows['reason'].iloc[0]}.")
    return notes


def p_text(p_value: float) -> str:
    if np.isnan(p_value):
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def key_text(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _where(rows: pd.DataFrame) -> str:
    """Which groups or policies some rows belong to, if the table has several."""
    for key, plural in _PLURALS.items():
        if key in rows and (values := rows[key].dropna().unique().tolist()):
            if len(values) == 1:
                return f" for {key} {listing(values)}"
            return f" for {len(values):,} {plural}, the first being {listing(values[:1])}"
    return ""


def _summary(rows: pd.DataFrame, level: float, null: float) -> list[str]:
    """One term's many rows: the whole population if it is there, then the range of the rest."""
    phrases = []
    if "group" in rows and rows["group"].iloc[0] == EVERYONE:
        phrases, rows = [_phrase(next(rows.itertuples()), level)], rows.iloc[1:]
    # A policy against itself is zero by definition, and no estimate.
    rows = rows[(rows["estimate"] != 0) | (rows["std_error"] != 0)]
    given = rows.dropna(subset="estimate").sort_values("estimate", kind="stable")
    if len(rows) <= 1:
        return [*phrases, *(_phrase(row, level) for row in rows.itertuples())]
    subject = _subject(rows["term"].iloc[0])
    if given.empty:
        return [*phrases, f"{subject} is withheld in all {len(rows)} rows"]
    ends = dict.fromkeys(
        format_number(row.estimate, row.std_error) + row.label.removeprefix(row.term)
        for row in given.iloc[[0, -1]].itertuples()
    )
    counts = rows["status"].value_counts().drop(SOUND, errors="ignore")
    details = [f"{count} {status}" for status, count in counts.items()]
    if intervals := given["conf_low"].count():
        clear = (given["conf_low"] > null) | (given["conf_high"] < null)
        details.insert(0, f"{clear.sum()} of {intervals} intervals clear of {null or 'zero'}")
    span = ("runs from " if len(ends) > 1 else "is ") + " to ".join(ends)
    return [*phrases, f"{subject} {span}, with {' and '.join(details)}"]


def _phrase(row: Any, level: float) -> str:
    subject = _subject(row.term) + row.label.removeprefix(row.term)
    if row.status == WITHHELD:
        return f"{subject} is withheld for lack of support"
    interval = _interval(row)
    details = [f"{level * 100:g}% interval {interval}" if interval else NO_INTERVAL]
    if row.status == EXTRAPOLATED:
        details.append(EXTRAPOLATED)
    return f"{subject} is {format_number(row.estimate, row.std_error)} ({', '.join(details)})"


def _subject(term: str) -> str:
    if term in ("ate", "att", "atc", "late"):
        return f"the {term.upper()}"
    if term == "per_neighbour":
        return "the effect per neighbour"
    return f"the {term}" if term in ("mean", "effect", "contrast") else f"the {term} effect"


def _interval(row: Any) -> str:
    if np.isnan(row.conf_low):
        return ""
    return " to ".join(format_number(end, row.std_error) for end in (row.conf_low, row.conf_high))
