"""Average effects from a fitted forest: for everyone, a subset, or each subgroup."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Ints
from knockon.data.columns import group_codes, numbers
from knockon.data.covariates import MISSING
from knockon.errors import LimitError, require_count
from knockon.forest.checks import too_few
from knockon.forest.scores import Average, Scorer
from knockon.inference.scores import MEANINGS
from knockon.results.base import format_number
from knockon.results.effects import EXTRAPOLATED, SOUND, WITHHELD, effect_table

MOST_GROUPS = 5_000
# Shares of the target population that lack comparable units.
EXTRAPOLATE_ABOVE = 0.1
WITHHOLD_ABOVE = 0.9

_SLOPE_MEANINGS = {
    "ate": "the average effect of one more unit of treatment",
    "overlap": "that effect, weighted towards units whose treatment is least predictable",
}


@dataclass(frozen=True, eq=False)
class Summary:
    """One average, judged."""

    average: Average | None  # None if it is withheld
    std_error: float = np.nan
    dof: float = np.inf
    status: str = WITHHELD
    reason: str = ""

    @property
    def estimate(self) -> float:
        return np.nan if self.average is None else self.average.estimate


def summarise(scorer: Scorer, rows: Ints) -> Summary:
    if shortage := too_few(scorer.model.sample, rows, scorer.model.binary):
        return Summary(None, reason=f"There are {shortage}.")
    average, rule = scorer.average(rows), scorer.rule(rows)
    reason = ""
    if average.unsupported > 0:
        reason = (
            f"Overlap is poor: {average.unsupported:.1%} of the units that the "
            f"{scorer.estimand.upper()} is about have almost no counterparts with another "
            "treatment, so their effects rest on the forest alone. The estimand 'overlap' "
            "concentrates on units that can be compared."
        )
    if average.unsupported > WITHHOLD_ABOVE:
        return Summary(None, reason=reason)
    status = EXTRAPOLATED if average.unsupported > EXTRAPOLATE_ABOVE else SOUND
    error = float(np.sqrt(rule.variance(average.influence)))
    return Summary(average, error, rule.dof, status, reason)


def tabulate(
    summaries: list[Summary], estimand: str, level: float, groups: list[object] | None = None
) -> pd.DataFrame:
    keys = {} if groups is None else {"group": groups}
    return effect_table(
        [estimand] * len(summaries),
        [summary.estimate for summary in summaries],
        [summary.std_error for summary in summaries],
        level=level,
        dof=np.array([summary.dof for summary in summaries]),
        status=[summary.status for summary in summaries],
        **keys,
    )


def meaning(scorer: Scorer) -> dict[str, str]:
    meanings = MEANINGS if scorer.model.binary else _SLOPE_MEANINGS
    return {scorer.estimand: meanings[scorer.estimand]}


def subgroups(
    scorer: Scorer, subset: Flags, values: pd.Series, bins: int | None
) -> tuple[list[object], list[Ints]]:
    """Each group's label and rows. Rows with no value make a group of their own."""
    rows = scorer.rows(subset)
    values = values.iloc[rows]
    present = values.notna().to_numpy()
    codes = np.zeros(len(rows), np.int64)
    if bins is None:
        codes[present], index = group_codes(values[present], "group")
        labels = list(index)
    else:
        codes[present], labels = _quantile_bins(values[present], bins)
    if len(labels) > min(MOST_GROUPS, max(2, len(rows) // 2)):
        raise LimitError(
            f"Column {values.name!r} makes {len(labels):,} groups of {len(rows):,} rows, which is "
            f"too many (at most {MOST_GROUPS:,}). Cut numbers into a few groups with `bins`."
        )
    if not present.all():
        codes[~present] = len(labels)
        labels.append(MISSING)
    ends = np.cumsum(np.bincount(codes))[:-1]
    return labels, np.split(rows[np.argsort(codes, kind="stable")], ends)


def group_notes(labels: list[object], summaries: list[Summary], most: int = 5) -> tuple[str, ...]:
    notes = [
        f"Group {label} is {summary.status}. {summary.reason}"
        for label, summary in zip(labels, summaries, strict=True)
        if summary.status != SOUND
    ]
    rest = [f"{len(notes) - most:,} more groups are not sound: see `status`."]
    return tuple(notes if len(notes) <= most else notes[:most] + rest)


def _quantile_bins(values: pd.Series, bins: int) -> tuple[Ints, list[object]]:
    require_count("bins", bins, least=2, most=MOST_GROUPS)
    amounts = pd.Series(numbers(values, "group"))
    edges = amounts.quantile(np.arange(1, bins) / bins, interpolation="lower")
    codes = np.unique(np.searchsorted(edges, amounts), return_inverse=True)[1]
    ranges = amounts.groupby(codes).agg(["min", "max"]).itertuples(index=False)
    return codes, [_range_text(low, high) for low, high in ranges]


def _range_text(low: float, high: float) -> str:
    if low == high:
        return f"{low:.10g}"
    return " to ".join(format_number(end, high - low).replace(",", "") for end in (low, high))
