"""The validated sample that every estimator starts from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.data import columns
from knockon.data.columns import Table, column
from knockon.data.covariates import Covariates
from knockon.data.ids import unique_ids
from knockon.errors import DataError, LimitError, OptionError, listing

MAX_ROWS = 50_000_000

Subset: TypeAlias = "str | Sequence[bool] | Flags | pd.Series"


@dataclass(frozen=True, eq=False)
class Sample:
    """Every row of the user's table, with its roles as arrays. No row is dropped here."""

    frame: pd.DataFrame
    outcome_name: str
    treatment_name: str
    outcome: Floats  # NaN where missing
    treatment: Floats  # 1 and 0, unless continuous
    covariates: Covariates
    weights: Floats  # observation weights, with mean 1
    subset: Flags  # the rows that effects are averaged over
    clusters: Ints | None
    ids: pd.Index | None

    @classmethod
    def from_table(
        cls,
        data: Table,
        *,
        outcome: str,
        treatment: str,
        covariates: str | Iterable[str],
        treated: object = None,
        unit: str | None = None,
        cluster: str | None = None,
        weights: str | None = None,
        subset: "Subset | None" = None,
        allow_continuous: bool = False,
    ) -> "Sample":
        frame = columns.as_frame(data)
        if len(frame) > MAX_ROWS:
            raise LimitError(f"The table has {len(frame):,} rows, and the limit is {MAX_ROWS:,}.")
        names = columns.as_names(covariates)
        require_separate_roles(outcome, treatment, names)
        return cls(
            # Results keep the table, so later edits to the user's own must not reach it.
            frame=frame.copy(deep=int(pd.__version__.split(".")[0]) < 3),
            outcome_name=outcome,
            treatment_name=treatment,
            outcome=_outcome(column(frame, outcome, "outcome")),
            treatment=_treatment(column(frame, treatment, "treatment"), treated, allow_continuous),
            covariates=Covariates.from_frame(frame, names),
            weights=_weights(frame, weights),
            subset=subset_flags(frame, subset),
            clusters=None if cluster is None else _clusters(column(frame, cluster, "cluster")),
            ids=None if unit is None else unique_ids(column(frame, unit, "unit")),
        )

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def observed(self) -> Flags:
        return ~np.isnan(self.outcome)

    @property
    def binary_treatment(self) -> bool:
        return bool(((self.treatment == 0) | (self.treatment == 1)).all())

    @property
    def bounded_outcome(self) -> bool:
        """Whether the outcome lies within [0, 1], so that a logistic model suits it."""
        return bool(np.nanmin(self.outcome) >= 0 and np.nanmax(self.outcome) <= 1)

    def take(self, rows: Ints | Flags) -> "Sample":
        clusters = self.clusters
        return replace(
            self,
            frame=self.frame.iloc[rows],
            outcome=self.outcome[rows],
            treatment=self.treatment[rows],
            covariates=self.covariates.take(rows),
            weights=self.weights[rows],
            subset=self.subset[rows],
            clusters=None if clusters is None else pd.factorize(clusters[rows], sort=True)[0],
            ids=None if self.ids is None else self.ids[rows],
        )

    def canonical_order(self) -> Ints:
        """An order of the rows that survives shuffling them and changing a covariate's units.

        Random folds and subsamples drawn in this order do not depend on how a file was sorted.
        """
        if self.ids is not None:
            return self.ids.argsort()
        keys = [self.outcome, self.treatment, *self.covariates.values.T, self.weights]
        rank = np.zeros(len(self), dtype=np.int64)
        for key in keys if self.clusters is None else [*keys, self.clusters]:
            key_rank = np.unique(key, return_inverse=True)[1]
            distinct, rank = np.unique(rank * len(self) + key_rank, return_inverse=True)
            if len(distinct) == len(self):
                break
        return np.argsort(rank, kind="stable")

    def facts(self) -> dict[str, str]:
        """The counts that a result prints: units, those averaged over, and clusters."""
        facts = {"units": self.by_arm(np.ones(len(self), dtype=bool))}
        if not self.subset.all():
            facts["averaged over"] = self.by_arm(self.subset)
        if self.clusters is not None:
            facts["clusters"] = f"{self.clusters.max() + 1:,}"
        return facts

    def by_arm(self, rows: Flags) -> str:
        """Count some rows in words, such as "12 (9 treated, 3 untreated)"."""
        count = int(rows.sum())
        if count == 0 or not self.binary_treatment:
            return f"{count:,}"
        treated = int(self.treatment[rows].sum())
        return f"{count:,} ({treated:,} treated, {count - treated:,} untreated)"


def require_separate_roles(outcome: str, treatment: str, covariates: Sequence[str]) -> None:
    if isinstance(outcome, str) and isinstance(treatment, str):
        if outcome == treatment:
            raise OptionError(f"Column {outcome!r} cannot be both outcome and treatment.")
        for role, name in (("outcome", outcome), ("treatment", treatment)):
            if name in covariates:
                raise OptionError(f"Column {name!r} is the {role}, so it cannot be a covariate.")


def _outcome(series: pd.Series) -> Floats:
    values = columns.numbers_or_answers(series, "outcome")
    if np.isnan(values).all():
        raise DataError(f"Column {series.name!r} (outcome) is empty in every row.")
    if np.nanmin(values) == np.nanmax(values):
        raise DataError(
            f"Column {series.name!r} (outcome) never varies, so there is no effect to estimate."
        )
    return values


def _treatment(series: pd.Series, treated: object, allow_continuous: bool) -> Floats:
    if allow_continuous and pd.api.types.is_numeric_dtype(series) and series.nunique() > 2:
        columns.require_complete(series, "treatment")
        return columns.numbers(series, "treatment")
    values = columns.indicator(series, "treatment", treated)
    if values.min() == values.max():
        raise DataError(
            f"Column {series.name!r} (treatment) never varies: every row is "
            f"{listing(series.unique(), 1)}. Effects need both treated and untreated units."
        )
    return values


def _weights(frame: pd.DataFrame, name: str | None) -> Floats:
    if name is None:
        return np.ones(len(frame))
    series = column(frame, name, "weights")
    columns.require_complete(series, "weights")
    values = columns.numbers(series, "weights")
    if values.min() < 0 or values.max() == 0:
        raise DataError(f"Column {name!r} (weights) must be zero or more, and not all zero.")
    return values / values.mean()


def subset_flags(frame: pd.DataFrame, subset: "Subset | None") -> Flags:
    if subset is None:
        return np.ones(len(frame), dtype=bool)
    if isinstance(subset, str):
        series = column(frame, subset, "subset")
    elif isinstance(subset, pd.Series) and not subset.index.equals(frame.index):
        raise OptionError("subset is a Series whose index differs from the table's. Align them.")
    else:
        series = pd.Series(np.asarray(subset), name="subset")
    if len(series) != len(frame):
        raise OptionError(f"subset has {len(series):,} entries for {len(frame):,} rows.")
    chosen = columns.indicator(series, "subset") == 1
    if not chosen.any():
        raise DataError("subset selects no rows.")
    return chosen


def _clusters(series: pd.Series) -> Ints:
    codes, labels = columns.group_codes(series, "cluster")
    if len(labels) < 2:
        raise DataError(f"Column {series.name!r} (cluster) has one value. Two or more are needed.")
    return codes
