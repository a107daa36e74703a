"""From estimates to the tidy table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knockon.inference.estimates import Estimates, require_few_enough
from knockon.inference.intervals import t_interval
from knockon.inference.scorer import Scored, Scorer
from knockon.inference.status import Verdict
from knockon.progress import track
from knockon.results.subgroups import Subgroups

INTERVAL = ["conf_low", "conf_high", "p_value"]
_VALUES = ["estimate", "std_error", *INTERVAL, "status", "reason"]


class Tabulation(NamedTuple):
    table: pd.DataFrame
    batches: list[tuple[object, Scored]]  # by group, and without their influences


def effect_table(
    terms: Sequence[str],
    estimates: Estimates,
    level: float,
    verdicts: Sequence[Verdict] | None = None,
    **keys: Any,
) -> pd.DataFrame:
    """The tidy table, with t intervals. `keys` are columns that tell one term's rows apart."""
    status, reasons = zip(*(verdicts or [Verdict()] * len(terms)), strict=True)
    interval = t_interval(estimates.values, estimates.std_errors, estimates.dof, level)
    values = [estimates.values, estimates.std_errors, *interval, status, reasons]
    columns = dict(zip(_VALUES if any(reasons) else _VALUES[:-1], values, strict=False))
    return pd.DataFrame({"term": list(terms), **keys, **columns})


def key_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name not in ["term", *_VALUES]]


def tabulate(scorer: Scorer, groups: Subgroups | None = None) -> Tabulation:
    """A row for each term, in each group. Influences are let go, so that memory stays flat."""
    batches = [
        (label, replace(scored, estimates=replace(scored.estimates, influence=np.empty((0, 0)))))
        for label, scored in _scored(scorer, groups)
    ]
    estimates = Estimates.side_by_side([scored.estimates for _, scored in batches], scorer.rule)
    terms = list(scorer.terms) * (1 if groups is None else len(groups))
    keys = {key: [(term.keys or {})[key] for term in terms] for key in terms[0].keys or ()}
    if groups is not None:
        keys = {"group": [label for label, each in batches for _ in each.verdicts], **keys}
    verdicts = [verdict for _, scored in batches for verdict in scored.verdicts]
    table = effect_table([term.name for term in terms], estimates, scorer.level, verdicts, **keys)
    first = 0
    for _, scored in batches:
        for position, interval in scored.intervals.items():
            table.loc[first + position, INTERVAL] = list(interval)
        first += len(scored.estimates)
    return Tabulation(table, batches)


def gather(scorer: Scorer, groups: Subgroups | None = None) -> Estimates:
    """The estimates of every row of that table, with their influences."""
    require_few_enough(len(scorer.terms) * (1 if groups is None else len(groups)))
    parts: list[Estimates] = []
    for _, scored in _scored(scorer, groups):
        parts.append(scored.estimates)
        if scored.rows is None:
            require_few_enough(sum(map(len, parts)), len(scorer.sample))
    return Estimates.side_by_side(parts, scorer.rule)


def _scored(scorer: Scorer, groups: Subgroups | None) -> Iterator[tuple[object, Scored]]:
    members = [(None, None)] if groups is None else track(groups, len(groups), "Subgroups")
    return ((label, scored) for label, rows in members for scored in scorer.judged(rows))
