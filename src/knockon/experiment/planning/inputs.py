"""Checking what the user says before an experiment, and matching it to units by id."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.data.columns import Names, Table, as_frame, column, numbers_or_answers
from knockon.data.ids import factorize_ids, id_column, locate, unique_ids
from knockon.data.network import Network, as_network, with_listed_ties
from knockon.errors import DataError, OptionError, listing
from knockon.experiment.planning.noise import EarlierNoise, StatedNoise


def number(
    option: str, value: Any, low: float = 0, high: float = np.inf, ends: str = "()"
) -> float:
    """A finite number between `low` and `high`, where brackets in `ends` include an end."""
    if isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool):
        above = value >= low if ends[0] == "[" else value > low
        below = value <= high if ends[1] == "]" else value < high
        if above and below:
            return float(value)
    limits = [f"{'at least' if ends[0] == '[' else 'above'} {low:g}"] if low > -np.inf else []
    limits += [f"{'at most' if ends[1] == ']' else 'below'} {high:g}"] if high < np.inf else []
    wanted = f"a finite number {' and '.join(limits)}".strip()
    raise OptionError(f"`{option}` must be {wanted}, not {value!r}.")


def number_or_range(option: str, value: Any, low: float) -> tuple[float, ...]:
    """One number, or the two ends of a range in increasing order."""
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if len(values) not in (1, 2):
        raise OptionError(f"`{option}` takes a number or the ends of a range, not {len(values)}.")
    return tuple(sorted({number(option, entry, low) for entry in values}))


def feedback_share(feedback: float) -> float:
    return number("feedback", feedback, high=MOST_FEEDBACK, ends="[]")


def spillover_sizes(value: Any) -> tuple[float, ...]:
    """Only a spillover's size matters. A range that spans zero holds sizes from zero up."""
    ends = number_or_range("spillover", value, -np.inf)
    sizes = sorted({abs(end) for end in ends})
    return (0.0, sizes[-1]) if ends[0] < 0 < ends[-1] else tuple(sizes)


def network_shares(weights: Iterable[float] | None, count: int) -> Floats:
    if weights is None:
        return np.full(count, 1 / count)
    values = np.array([number("network_weights", w, ends="[)") for w in weights])
    if len(values) != count or not values.any():
        raise OptionError(f"network_weights needs {count} numbers, one a network, not all zero.")
    return values / values.sum()


MOST_FEEDBACK = 0.9


@dataclass(frozen=True, eq=False)
class Units:
    """The units of the experiment, in order of id, and the table of them if there is one."""

    ids: pd.Index
    frame: pd.DataFrame | None

    def values(self, given: Any, role: str) -> pd.Series:
        """A column's name or values by id, in the order of `ids`. Units without one get NaN."""
        if isinstance(given, str):
            if self.frame is None:
                raise OptionError(f"{role} names the column {given!r}, so give data and unit too.")
            return column(self.frame, given, role).reset_index(drop=True)
        if isinstance(given, pd.Series | Mapping):
            series = pd.Series(given)
        elif np.ndim(given) == 1 and self.ids.equals(pd.RangeIndex(len(given))):
            series = pd.Series(np.asarray(given))
        else:
            raise OptionError(
                f"{role} must be a Series or dict by unit id, or a column of data. A plain array "
                "is taken only if the ids are 0, 1, 2, ... and it has an entry for each."
            )
        position = locate(self.ids, index_ids(series, role))
        return series.reset_index(drop=True).reindex(position).reset_index(drop=True).rename(role)

    def clustering(self, given: Any, role: str) -> tuple[Ints, pd.Index]:
        """Cluster numbers from zero, and the user's name for each."""
        codes, names = factorize_ids(self.values(given, role))
        self._require_all(codes >= 0, role)
        return codes.astype(np.int32), names

    def susceptibility(self, given: Any) -> Floats:
        if given is None:
            return np.ones(len(self.ids))
        values = numbers_or_answers(self.values(given, "susceptibility"), "susceptibility")
        self._require_all(~np.isnan(values), "susceptibility")
        if values.min() < 0 or not values.any():
            raise DataError("susceptibility must be zero or more for each unit, and not all zero.")
        return values / values.mean()

    def earlier(self, given: Any) -> tuple[EarlierNoise, int]:
        """Earlier outcomes, and how many were missing."""
        values = numbers_or_answers(self.values(given, "pre_outcome"), "pre_outcome")
        known = ~np.isnan(values)
        if known.mean() < 0.5:
            raise DataError(
                f"Only {known.sum():,} of {len(known):,} units have a pre_outcome; ids such as "
                f"{listing(self.ids[~known], 3)} have none. Check the ids, or give `outcome_sd`."
            )
        if np.ptp(values[known]) == 0:
            raise DataError("pre_outcome never varies, so it says nothing about the variance.")
        # Gaps are filled with the mean, and the rest rescaled to keep the spread.
        centred = np.where(known, values - values[known].mean(), 0) / np.sqrt(known.mean())
        return EarlierNoise(centred), int((~known).sum())

    def _require_all(self, present: Flags, role: str) -> None:
        lacking = self.ids[~present]
        if len(lacking):
            raise DataError(f"{len(lacking):,} units have no {role}: {listing(lacking)}. Add them.")


def index_ids(series: pd.Series, role: str) -> pd.Index:
    return unique_ids(pd.Series(series.index, name=f"index of {role}"))


def gather(
    network: Any, data: Table, unit: Names | None, by_id: Mapping[str, Any], drop_unknown: bool
) -> tuple[Units, list[Network]]:
    """The units, and every network over exactly those.

    With a table, its rows are the units. Without one, they are everyone named anywhere.
    """
    several = isinstance(network, list | tuple)
    networks = [
        with_listed_ties(as_network(each), "Choosing clusters")
        for each in (network if several else [network])
    ]
    if not networks:
        raise OptionError("The list of networks is empty.")
    if data is not None:
        if unit is None:
            raise OptionError("Name the column of ids with `unit`, to match rows to the network.")
        frame = as_frame(data)
        ids = unique_ids(id_column(frame, unit, "unit"))
        order = ids.argsort()
        units = Units(ids[order], frame.iloc[order])
    else:
        named = [each.nodes for each in networks] + [
            index_ids(pd.Series(given), role)
            for role, given in by_id.items()
            if isinstance(given, pd.Series | Mapping)
        ]
        units = Units(union(named), None)
    if len(units.ids) < 2:
        raise DataError("An experiment needs two units or more, and there is one.")
    return units, [each.aligned(units.ids, drop_unknown=drop_unknown) for each in networks]


def union(indexes: list[pd.Index]) -> pd.Index:
    if all(index.equals(indexes[0]) for index in indexes) and indexes[0].is_monotonic_increasing:
        return indexes[0]
    if len({index.dtype.kind == "i" for index in indexes}) > 1:
        indexes = [index.astype(str) for index in indexes]
    return factorize_ids(pd.concat([pd.Series(index) for index in indexes]))[1]


def stated_noise(usual: StatedNoise, sd: float | None, correlation: float | None) -> StatedNoise:
    """`usual`, with whichever of the spread and the correlation the user gave."""
    return StatedNoise(
        usual.sd if sd is None else number("outcome_sd", sd),
        usual.correlation
        if correlation is None
        else number("correlation", correlation, 0, 1, "[]"),
    )
