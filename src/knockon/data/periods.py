"""The periods of a long table in their order, and the one in which each unit's treatment starts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.data import columns
from knockon.data.dates import parse_dates
from knockon.data.panel import period_name, period_ranks
from knockon.errors import DataError, LimitError, listing

NEVER = 1 << 20  # the place of a start that does not come
MOST_PERIODS = 1_000


@dataclass(frozen=True, eq=False)
class Periods:
    """Everything else refers to a period by its place here."""

    labels: pd.Index
    ranks: pd.Index  # numbers or dates, which put the labels in order

    @classmethod
    def read(cls, series: pd.Series) -> tuple["Periods", Ints]:
        """The periods, and each row's place among them."""
        columns.require_complete(series, "time")
        codes, distinct = pd.factorize(series)
        if len(distinct) > MOST_PERIODS:
            raise LimitError(
                f"Column {series.name!r} (time) has {len(distinct):,} periods, and the limit is "
                f"{MOST_PERIODS:,}. Group them, such as days into months."
            )
        ranks = period_ranks(pd.Series(distinct), list(map(period_name, distinct)))
        if ranks.isna().any():
            raise DataError(
                f"The order of {listing(distinct)} in column {series.name!r} (time) is not "
                "obvious. Use numbers, dates or an ordered category."
            )
        places, ordered = pd.factorize(ranks, sort=True)
        if len(ordered) < 2:
            raise DataError(f"Column {series.name!r} (time) has one period. Changes need two.")
        labels = pd.Index(list(distinct))[np.unique(places, return_index=True)[1]]
        return cls(labels, pd.Index(ordered)), places[codes]

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, place: int) -> str:
        return period_name(self.labels[place])

    @property
    def numbered(self) -> bool:
        return self.labels.dtype.kind in "iuf"

    def since(self, origins: Ints, places: Ints) -> Floats:
        """The time between: in the column's own units if it holds numbers, or else in periods."""
        clock = self.labels.to_numpy() if self.numbered else np.arange(len(self))
        clock = clock.astype(np.int64) if (clock % 1 == 0).all() else clock
        return (clock[places] - clock[origins]).round(6)

    def starts(self, series: pd.Series) -> Ints:
        """The first period at or after each value. Empty cells and 0 mean never."""
        codes, distinct = pd.factorize(series)
        names, own = list(map(period_name, distinct)), list(map(self.name, range(len(self))))
        never = np.array([name.lower() in ("", "inf", "never") for name in names], dtype=bool)
        if "0" in names and "0" not in own:
            never[names.index("0")] = True
        elif "0" in names and not (never.any() or (codes < 0).any()):
            raise DataError(
                f"Column {series.name!r} (start) has 0, which is a period but often means never. "
                "Leave the cells of units that are never treated empty, or give `treatment`."
            )
        places = np.where(never, NEVER, pd.Index(own).get_indexer(names))
        if (between := places < 0).any():
            places[between] = self._following(pd.Series(distinct[between], name=series.name))
        return np.append(places, NEVER)[codes]

    def _following(self, moments: pd.Series) -> Ints:
        """For starts that are not periods of the table. Later ones are counted at its last pace."""
        if self.numbered:
            values, clock = columns.numbers(moments, "start"), self.labels.to_numpy(float)
            beyond = np.ceil((values - clock[-1]) / (clock[-1] - clock[-2])).clip(1, NEVER)
            return np.searchsorted(clock, values) + beyond.astype(np.int64) - 1
        if self.ranks.dtype.kind == "M":
            dates = moments if moments.dtype.kind == "M" else parse_dates(moments, "start")
            return self.ranks.tz_localize(None).searchsorted(
                pd.DatetimeIndex(dates).tz_localize(None)
            )
        raise DataError(
            f"Column {moments.name!r} (start) has {listing(moments)}, which the time never has. "
            "Name one of its periods, or leave the cell empty for a unit that is never treated."
        )


def first_treated(on: Flags, period: Ints, units: Ints, ids: pd.Index, name: str) -> Ints:
    """Each unit's first treated period, from a treatment that must stay on."""
    first = np.full(len(ids), NEVER)
    np.minimum.at(first, units[on], period[on])
    if len(lapsed := np.unique(units[(period >= first[units]) & ~on])):
        raise DataError(
            f"Column {name!r} (treatment) switches off again for {len(lapsed):,} of {len(ids):,} "
            f"({listing(ids[lapsed])}), and must stay on once it starts. Remove their later rows, "
            "or give `start` for the effect of ever having been treated."
        )
    return first
