"""Covariates as numbers: codes for trees, and filled, scaled columns for linear models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.data.columns import column, numbers
from knockon.data.kinds import Kind, days, kind_of, level_text
from knockon.errors import DataError, LimitError, listing, note

MAX_LEVELS = 5_000
MAX_CELLS = 1_000_000_000
MISSING = "(missing)"


@dataclass(frozen=True)
class Features:
    """Named numeric columns with nothing missing, stored column by column."""

    names: tuple[str, ...]
    values: Floats

    @classmethod
    def stack(cls, columns: dict[str, Floats], rows: int) -> "Features":
        values = allocate(rows, len(columns))
        for position, entries in enumerate(columns.values()):
            values[:, position] = entries
        return cls(tuple(columns), values)

    def select(self, chosen: Flags) -> "Features":
        names = tuple(name for name, keep in zip(self.names, chosen, strict=True) if keep)
        return self if chosen.all() else Features(names, self.values[:, chosen])

    def columns(self) -> dict[str, Floats]:
        return dict(zip(self.names, self.values.T, strict=True))


@dataclass(frozen=True)
class Coding:
    """How one column becomes numbers. Learnt once, so that a new table is coded alike."""

    name: str
    levels: tuple[str, ...] | None  # None for a numeric column
    fill: float = 0.0
    centre: float = 0.0
    scale: float = 1.0
    has_missing: bool = False
    is_date: bool = False  # then its numbers are days since 1970

    @property
    def kind(self) -> Kind:
        if self.levels is not None:
            return Kind.CATEGORY
        return Kind.DATE if self.is_date else Kind.AMOUNT

    def expand(self, values: Floats, all_levels: bool, scaled: bool) -> dict[str, Floats]:
        missing = np.isnan(values)
        columns: dict[str, Floats] = {}
        if self.levels is None:
            filled = np.where(missing, self.fill, values)
            columns[str(self.name)] = (filled - self.centre) / self.scale if scaled else filled
        else:
            for code, level in enumerate(self.levels):
                if all_levels or code != self.fill:
                    columns[f"{self.name}: {level}"] = values == code
        if self.has_missing:
            columns[f"{self.name}: {MISSING}"] = missing
        return columns


@dataclass(frozen=True)
class Covariates:
    """One column for each covariate: its number or its category's code, NaN where missing."""

    codings: tuple[Coding, ...]
    values: Floats

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, names: Sequence[str]) -> "Covariates":
        values = allocate(len(frame), len(names))
        codings = []
        for position, name in enumerate(names):
            series = column(frame, name, "covariate")
            kind = kind_of(series)
            levels = _levels(series) if kind is Kind.CATEGORY else None
            values[:, position] = _encode(series, levels)
            coding = _learn_coding(name, levels, values[:, position])
            codings.append(replace(coding, is_date=kind is Kind.DATE))
        return cls(tuple(codings), values)

    @classmethod
    def of_amounts(cls, columns: dict[str, Floats], rows: int) -> "Covariates":
        """Columns that were computed, and so need no checks."""
        codings = (_learn_coding(name, None, values) for name, values in columns.items())
        return cls(tuple(codings), Features.stack(columns, rows).values)

    def like(self, frame: pd.DataFrame) -> "Covariates":
        """The same covariates of another table, by name. An unseen category becomes missing."""
        values = allocate(len(frame), len(self.codings))
        for position, coding in enumerate(self.codings):
            series = column(frame, coding.name, "covariate")
            if coding.is_date and series.count() and not _holds_dates(series):
                raise DataError(
                    f"Covariate {coding.name!r} was fitted as dates, but now has "
                    f"{listing(series.dropna(), 3)}. Write them like 2024-01-31."
                )
            values[:, position] = _encode(series, coding.levels)
            if len(unseen := series[np.isnan(values[:, position])].dropna().unique()):
                note(f"New categories of {coding.name!r} count as missing: {listing(unseen)}.")
        return replace(self, values=values)

    def take(self, rows: Ints | Flags) -> "Covariates":
        places = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, values=np.take(self.values.T, places, axis=1).T)

    def select(self, names: Sequence[str]) -> "Covariates":
        places = [self.names.index(name) for name in names]
        return Covariates(tuple(self.codings[j] for j in places), self.values.T[places].T)

    def joined(self, other: "Covariates") -> "Covariates":
        return Covariates(
            self.codings + other.codings, np.vstack([self.values.T, other.values.T]).T
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(coding.name for coding in self.codings)

    @property
    def categorical(self) -> Flags:
        return np.array([coding.levels is not None for coding in self.codings], dtype=bool)

    @property
    def width(self) -> int:
        """The number of amounts and of levels, which is about that of the expanded columns."""
        return sum(len(coding.levels or "x") for coding in self.codings)

    @property
    def incomplete(self) -> Flags:
        """The rows that lack any covariate."""
        return np.isnan(self.values).sum(axis=1) > 0

    def expand(self, *, all_levels: bool = False, scaled: bool = True) -> Features:
        """Columns for a linear model, without an intercept.

        Missing numbers get the column's mean and a flag. Categories get a dummy for each level
        but the commonest. Scaling gives numbers unit spread, and two-valued ones unit range, so
        that a penalty means the same whatever the user's units.
        """
        require_room(len(self.values), self.width)
        columns: dict[str, Floats] = {}
        for coding, values in zip(self.codings, self.values.T, strict=True):
            columns |= coding.expand(values, all_levels, scaled)
        return Features.stack(columns, len(self.values))


def allocate(rows: int, columns: int) -> Floats:
    require_room(rows, columns)
    return np.empty((rows, columns), order="F")


def require_room(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise LimitError(
            f"The model needs {rows:,} rows by {columns:,} columns, and the limit is "
            f"{MAX_CELLS:,} cells. Use fewer covariates, or merge categories."
        )


def centre_and_scale(values: Floats) -> tuple[float, float]:
    """The mean, and the range of a two-valued column or else the standard deviation."""
    low, high = values.min(), values.max()
    if low == high:
        return float(low), 1.0
    two_valued = ((values == low) | (values == high)).all()
    return float(values.mean()), float(high - low if two_valued else values.std())


def _learn_coding(name: str, levels: tuple[str, ...] | None, values: Floats) -> Coding:
    present = values[~np.isnan(values)]
    if present.size == 0:
        raise DataError(f"Covariate {name!r} is empty in every row. Leave it out.")
    has_missing = present.size < values.size
    if levels is not None:
        commonest = np.bincount(present.astype(np.int64)).argmax()
        return Coding(name, levels, fill=float(commonest), has_missing=has_missing)
    centre, scale = centre_and_scale(present)
    return Coding(name, None, centre, centre, scale, has_missing)


def _levels(series: pd.Series) -> tuple[str, ...]:
    levels = tuple(sorted(set(map(level_text, series.dropna().unique()))))
    if len(levels) > MAX_LEVELS or len(levels) > max(50, 0.9 * len(series)):
        raise LimitError(
            f"Covariate {series.name!r} has {len(levels):,} different values in {len(series):,} "
            f"rows, such as {listing(levels, 3)}. A category may have up to {MAX_LEVELS:,} levels, "
            "shared between rows. Leave out ids and free text, and turn amounts into numbers."
        )
    return levels


def _encode(series: pd.Series, levels: tuple[str, ...] | None) -> Floats:
    if levels is not None:
        codes, distinct = pd.factorize(series)
        position = {level: code for code, level in enumerate(levels)}
        return np.array([*(position.get(level_text(v), np.nan) for v in distinct), np.nan])[codes]
    if _holds_dates(series):
        return days(series)
    if series.dtype.kind == "m":
        series = series / pd.Timedelta(days=1)
    return numbers(series, "covariate")


def _holds_dates(series: pd.Series) -> bool:
    """Where an amount is expected, numbers in text are read as such."""
    numeric = series.dtype.kind == "O" and pd.to_numeric(series.astype(str), "coerce").count()
    return not numeric and kind_of(series) is Kind.DATE
