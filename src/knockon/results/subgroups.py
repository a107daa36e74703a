"""Cutting the population into subgroups: the same labels, order and limits for every estimator."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.arrays import Ints
from knockon.data.columns import group_codes, numbers
from knockon.data.covariates import MISSING
from knockon.errors import LimitError, require_count
from knockon.rounding import format_number

EVERYONE = "all"
MOST_GROUPS = 5_000
_FEW_GROUPS = 200  # more than this must average two units each


@dataclass(frozen=True, eq=False)
class Subgroups:
    """Groups in order of their values, with those that lack a value last."""

    names: tuple[str, ...]  # of the columns that made them
    labels: list[object]
    rows: Ints
    codes: Ints  # the group of each of `rows`
    with_everyone: bool = False  # whether the whole population comes first

    @classmethod
    def of(
        cls, values: pd.Series, rows: Ints, bins: int | None, within: "Subgroups | None" = None
    ) -> "Subgroups":
        """Group these rows by their values, or split further the groups that they are `within`."""
        codes, labels = _coded(values.iloc[rows], bins)
        names: tuple[str, ...] = (str(values.name),)
        if within is not None:
            pairs, codes = np.unique(within.codes * len(labels) + codes, return_inverse=True)
            parts = zip(*np.divmod(pairs, len(labels)), strict=True)
            labels = [f"{within.labels[outer]}, {labels[inner]}" for outer, inner in parts]
            names = within.names + names
        most = min(MOST_GROUPS, max(_FEW_GROUPS, len(rows) // 2), len(rows) - 1)
        if len(labels) > most:
            raise LimitError(
                f"Splitting {len(rows):,} rows by {' and '.join(map(repr, names))} makes "
                f"{len(labels):,} groups, and the limit is {most:,}. Cut numbers into a few groups "
                "with `bins`."
            )
        return cls(names, labels, rows, codes)

    def __len__(self) -> int:
        return len(self.labels) + self.with_everyone

    def __iter__(self) -> Iterator[tuple[object, Ints | None]]:
        """Each group's label and rows. The whole population has None for its rows."""
        if self.with_everyone:
            yield EVERYONE, None
        ends = np.cumsum(np.bincount(self.codes))[:-1]
        members = np.split(self.rows[np.argsort(self.codes, kind="stable")], ends)
        yield from zip(self.labels, members, strict=True)


def _coded(values: pd.Series, bins: int | None) -> tuple[Ints, list[object]]:
    present = values.notna().to_numpy()
    if bins is None or not present.any():
        found, index = group_codes(values[present], "group")
        labels = index.tolist()
    else:
        found, labels = _quantile_bins(values[present], bins)
    codes = np.full(len(values), len(labels))
    codes[present] = found
    return codes, labels if present.all() else [*labels, MISSING]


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
