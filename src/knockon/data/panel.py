"""A long table of two periods, or two conditions, as one row of changes for each unit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.data import columns
from knockon.data.columns import Table, column
from knockon.data.dates import parse_dates
from knockon.data.ids import factorize_ids
from knockon.data.roles import require_separate_roles
from knockon.errors import DataError, OptionError, listing

_EARLIER = frozenset({"pre", "before", "baseline", "pretest", "start", "first", "false", "no"})
_LATER = frozenset(
    {"post", "after", "endline", "followup", "posttest", "end", "second", "true", "yes"}
)


@dataclass(frozen=True, eq=False)
class Panel:
    """The units seen in both periods, sorted by id.

    `frame` keeps the user's column names. Its outcome is the later mean less the earlier mean,
    its treatment is 1 or 0, and its other columns are as they were in the earlier period.
    """

    frame: pd.DataFrame
    periods: tuple[str, str]
    unpaired: pd.Index  # the ids of units left out for want of an outcome in one period
    notes: tuple[str, ...]
    owners: Ints  # each long row's place in `frame`
    shares: Floats  # and its coefficient in that unit's change, zero if it was not used
    table: pd.DataFrame | None = None  # the long table, which a saved forest does not keep
    ids: pd.Index | None = None

    @classmethod
    def from_table(
        cls,
        data: Table,
        *,
        outcome: str,
        treatment: str,
        unit: str,
        time: str,
        keep: Iterable[str] = (),
        constant: Iterable[str] = (),
        periods: Sequence[object] | None = None,
        treated: object = None,
    ) -> "Panel":
        """Difference the table. Columns in `constant`, such as clusters, must not vary in a unit.

        The treatment may mark the treated group throughout, or only once it has been treated.
        """
        frame, keep = columns.as_frame(data), list(keep)
        require_separate_roles(outcome, treatment, keep, unit)
        require_time_apart(time, [*keep, outcome, treatment, unit])
        units, ids = unit_codes(column(frame, unit, "unit"))
        period, labels = _periods(column(frame, time, "time"), periods)
        values = columns.numbers_or_answers(column(frame, outcome, "outcome"), "outcome")

        measured = (period >= 0) & ~np.isnan(values)
        cells = 2 * units + np.maximum(period, 0)
        counts = np.bincount(cells[measured], minlength=2 * len(ids))
        paired = (counts[::2] > 0) & (counts[1::2] > 0)
        if not paired.any():
            raise DataError(
                f"No unit in column {unit!r} has an outcome in both {labels[0]} and {labels[1]}. "
                "Differences need the same units, under the same ids, in both."
            )
        used = measured & paired[units]
        owners = np.where(paired[units], np.cumsum(paired)[units] - 1, 0)
        shares = np.where(used, (2 * period - 1) / np.maximum(counts[cells], 1), 0.0)
        before, after = used & (period == 0), used & (period == 1)

        def per_unit(series: pd.Series, rows: Flags, average: bool) -> pd.Series:
            return one_per_unit(series[rows], owners[rows], ids[paired], average)

        table = {name: per_unit(column(frame, name, "covariate"), before, True) for name in keep}
        table |= {name: per_unit(column(frame, name, "cluster"), used, False) for name in constant}
        marks = pd.Series(np.zeros(len(frame)), name=treatment)
        marks[used] = columns.indicator(
            column(frame, treatment, "treatment")[used], "treatment", treated
        )
        table[treatment] = per_unit(marks, after, False)
        _require_two_groups(per_unit(marks, before, False), table[treatment], ids[paired], labels)
        level = pd.Series(values, name=outcome)
        table[outcome] = per_unit(level, after, True) - per_unit(level, before, True)
        table[unit] = pd.Series(ids[paired])
        notes = _notes(ids[~paired], labels, period, measured, counts)
        changes, long = pd.DataFrame(table), columns.private_copy(frame)
        return cls(changes, labels, ids[~paired], notes, owners, shares, long, ids[paired])

    def earlier(self, values: pd.Series) -> pd.Series:
        """Each unit's value in the earlier period, from a value for each row of the long table."""
        rows = self.shares < 0
        return one_per_unit(values[rows], self.owners[rows], self.ids, average=True)

    def spread(self, unit_weights: Floats) -> Floats:
        """Turn weights on the changes into weights on the rows of the long table."""
        return unit_weights[self.owners] * self.shares


def require_time_apart(time: str, others: Sequence[str | None]) -> None:
    if time in others:
        raise OptionError(f"Column {time!r} is the time, so it can have no other role.")


def unit_codes(series: pd.Series, role: str = "unit") -> tuple[Ints, pd.Index]:
    codes, ids = factorize_ids(series)
    columns.require_complete(series.mask(codes < 0), role)
    return codes, ids


def _periods(series: pd.Series, wanted: Sequence[object] | None) -> tuple[Ints, tuple[str, str]]:
    """0 for the earlier period, 1 for the later and -1 for any other, with the two names."""
    columns.require_complete(series, "time")
    codes, distinct = pd.factorize(series)
    names = [period_name(value) for value in distinct]
    if wanted is None:
        labels = _in_order(series, pd.Series(distinct), names)
    else:
        labels = [period_name(value) for value in np.atleast_1d(np.array(wanted, dtype=object))]
        if len(labels) != 2 or labels[0] == labels[1] or not set(labels) <= set(names):
            raise OptionError(
                f"`periods` must name two values of column {series.name!r}, the earlier first. "
                f"It has {listing(labels)}, and the column has {listing(sorted(set(names)), 10)}."
            )
    place = np.array([labels.index(name) if name in labels else -1 for name in names])
    return place[codes], (labels[0], labels[1])


def _in_order(series: pd.Series, distinct: pd.Series, names: list[str]) -> list[str]:
    if len(set(names)) != 2:
        raise DataError(
            f"Column {series.name!r} (time) must have two values, but has {len(set(names)):,}: "
            f"{listing(sorted(set(names)), 10)}. Name the two to compare with `periods`."
        )
    ranks = period_ranks(distinct, names)
    if ranks.isna().any() or ranks.nunique() != 2:
        raise DataError(
            f"It is not obvious which of {listing(sorted(set(names)))} in column {series.name!r} "
            "(time) comes first. Give both in `periods`: the change is the second less the first."
        )
    return [names[ranks.argmin()], names[ranks.argmax()]]


def period_ranks(distinct: pd.Series, names: list[str]) -> pd.Series:
    """Something to sort the periods by, missing where their order would be a guess."""
    if isinstance(distinct.dtype, pd.CategoricalDtype) and distinct.cat.ordered:
        return distinct.cat.codes
    if distinct.dtype.kind in "Mm" or isinstance(distinct.dtype, pd.PeriodDtype):
        return distinct
    text = pd.Series(names, dtype=object)
    words = text.str.lower().str.replace(r"[-_ ]|treatment|period", "", regex=True)
    for ranks in (
        pd.to_numeric(text, errors="coerce"),
        words.map(dict.fromkeys(_EARLIER, 0) | dict.fromkeys(_LATER, 1)),
    ):
        if ranks.notna().all():
            return ranks
    numbered = words.str.extract(r"^(wave|round|visit|time|t|year|day|week|month|)(\d+)$")
    if numbered[0].notna().all() and numbered[0].nunique() == 1 and text.str[0].str.isalpha().all():
        return numbered[1].astype(int)
    try:
        return parse_dates(text, "time")
    except DataError:
        return pd.Series(np.nan, text.index)


def period_name(value: object) -> str:
    return str(value).strip().removesuffix(".0").removesuffix(" 00:00:00")


def one_per_unit(values: pd.Series, owners: Ints, ids: pd.Index, average: bool) -> pd.Series:
    """One value for each unit. Rows that disagree are averaged if that is allowed and possible."""
    if len(values) == len(ids):
        return values.iloc[np.argsort(owners)].reset_index(drop=True)
    groups = values.groupby(owners)
    first, varies = groups.first(), groups.nunique().to_numpy() > 1
    if not varies.any():
        return first
    if average and pd.api.types.is_numeric_dtype(values):
        return first.astype(float).mask(varies, groups.mean())
    raise DataError(
        f"Column {values.name!r} has more than one value for {varies.sum():,} units "
        f"({listing(ids[varies])}). Give each unit one value."
    )


def _require_two_groups(
    before: pd.Series, after: pd.Series, ids: pd.Index, labels: tuple[str, str]
) -> None:
    switched = (before != after).to_numpy()
    if before.any() and switched.any():
        raise DataError(
            f"Column {after.name!r} (treatment) marks some units in {labels[0]}, yet changes for "
            f"{switched.sum():,} ({listing(ids[switched])}). It must mark the treated group in "
            f"both periods, or in {labels[1]} alone. Leave out units that were already treated."
        )


def _notes(
    unpaired: pd.Index, labels: tuple[str, str], period: Ints, measured: Flags, counts: Ints
) -> tuple[str, ...]:
    notes = []
    if len(unpaired):
        notes.append(
            f"{len(unpaired):,} of {len(counts) // 2:,} units lack an outcome in {labels[0]} or "
            f"{labels[1]} and are left out ({listing(unpaired, 10)}). The effect is for the rest."
        )
    if others := int((period < 0).sum()):
        notes.append(f"{others:,} rows from other periods are not used.")
    if empty := int(((period >= 0) & ~measured).sum()):
        notes.append(f"{empty:,} rows have no outcome and are not used.")
    if repeated := int((counts.reshape(-1, 2) > 1).any(axis=1).sum()):
        notes.append(f"{repeated:,} units have several rows in a period, which were averaged.")
    return tuple(notes)
