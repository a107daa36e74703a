"""Features as 16-bit ranks, which is all that a tree needs to know of them."""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.errors import DataError, LimitError

MOST_CODES = 65_000


@dataclass(frozen=True)
class RankCoding:
    """The map from a matrix of features to a matrix of codes.

    Categorical columns come first, and share one run of codes. Each has a code for every known
    level, one for missing and one for any level not seen in training.

    A numeric column with missing values is coded twice, ascending and then descending, with
    missing lowest in both. So a split can send the missing rows either way, or set them apart.
    """

    sources: Ints  # the feature behind each coded column
    marks: tuple[Floats, ...]  # a categorical column's levels, or the edges between ranks
    missing_codes: Ints
    level_starts: Ints  # where each categorical column's codes start, then where the last ends

    @classmethod
    def learn(cls, features: Floats, categorical: Flags) -> "RankCoding":
        columns: list[tuple[int, Floats, int]] = []
        level_starts = [0]
        for source in np.flatnonzero(categorical).tolist():
            levels = np.unique(_observed(features[:, source]))
            columns.append((source, levels, level_starts[-1] + len(levels)))
            level_starts.append(level_starts[-1] + len(levels) + 2)
        if level_starts[-1] > MOST_CODES:
            raise LimitError(
                f"The categorical covariates have {level_starts[-1]:,} levels in all, and the "
                f"limit is {MOST_CODES:,}. Leave out any column of ids, or merge rare levels."
            )
        for source in np.flatnonzero(~categorical).tolist():
            values = np.sort(_observed(features[:, source]))
            edges = _edges(values)
            if len(values) < len(features):
                columns += [(source, edges, 0)] * 2
            else:
                # Training says nothing of a missing value here, so it will stand for the median.
                median = 1 + int(np.searchsorted(edges, values[len(values) // 2]))
                columns.append((source, edges, median))
        sources, marks, missing_codes = zip(*columns, strict=True)
        return cls(np.array(sources), marks, np.array(missing_codes), np.array(level_starts))

    @property
    def categorical_columns(self) -> int:
        return len(self.level_starts) - 1

    @property
    def feature_count(self) -> int:
        return int(self.sources.max()) + 1

    def encode(self, features: Floats) -> Ints:
        features = as_features(features)
        if features.shape[1] != self.feature_count:
            raise DataError(
                f"The forest was grown on {self.feature_count} columns, "
                f"but these rows have {features.shape[1]}."
            )
        codes = np.empty((len(features), len(self.sources)), np.uint16)
        for column, (source, marks) in enumerate(zip(self.sources, self.marks, strict=True)):
            values = np.ascontiguousarray(features[:, source])
            ranks = np.searchsorted(marks, values)
            if column < self.categorical_columns:
                known = np.append(marks, np.nan)[ranks] == values
                ranks = self.level_starts[column] + np.where(known, ranks, len(marks) + 1)
            elif column and source == self.sources[column - 1]:
                ranks = len(marks) + 1 - ranks
            else:
                ranks += 1
            codes[:, column] = np.where(np.isnan(values), self.missing_codes[column], ranks)
        return codes


def as_features(features: Floats) -> Floats:
    """A float matrix. With no columns it gets a constant one, and the trees are single leaves."""
    features = np.asarray(features, dtype=np.float64)
    if features.ndim != 2:
        raise DataError(f"The features must be a matrix, not of shape {features.shape}.")
    return features if features.shape[1] else np.zeros((len(features), 1))


def _observed(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _edges(ordered: Floats) -> Floats:
    """Points between neighbouring distinct values, thinned evenly if there are too many."""
    steps = np.flatnonzero(ordered[1:] > ordered[:-1])
    if len(steps) > MOST_CODES:
        steps = steps[np.linspace(0, len(steps) - 1, MOST_CODES).astype(np.int64)]
    below, above = ordered[steps], ordered[steps + 1]
    # Just past halfway, so that a new value exactly between two old ones falls on the same side
    # whatever the units.
    with np.errstate(invalid="ignore"):
        middle = 0.499_999 * below + 0.500_001 * above
    return np.where((below <= middle) & (middle < above), middle, below)
