"""The validated sample that every estimator starts from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.data import columns
from knockon.data.columns import Names, Table, column
from knockon.data.covariates import Covariates
from knockon.data.ids import factorize_ids, locate, unique_ids, with_ids
from knockon.data.network import Network, as_network
from knockon.data.panel import Panel
from knockon.data.places import Conley, Vicinity
from knockon.data.roles import refuse_cluster_codes, refuse_groups_as_ties, require_separate_roles
from knockon.errors import DataError, LimitError, OptionError, listing
from knockon.reuse import once

MAX_ROWS = 50_000_000
# The arguments that every estimator hands to `from_table`, or to `from_panel`.
ROLES = "data outcome treatment covariates treated unit cluster weights subset variance"
PANEL_ROLES = f"{ROLES} time periods"

Subset: TypeAlias = str | Sequence[bool] | Flags | pd.Series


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
    cluster_name: str | None = None  # None if the clusters are a design's
    chance: Floats | None = None  # of treatment, where a known design gave it
    panel: Panel | None = None  # if the outcomes are changes between two periods
    positions: Ints | None = None  # each row's place in the user's table, if they were reordered
    vicinity: Vicinity | None = None  # if the variance is Conley's

    @classmethod
    def from_table(
        cls,
        data: Table,
        *,
        outcome: str,
        treatment: str,
        covariates: str | Iterable[str],
        treated: object = None,
        unit: Names | None = None,
        cluster: str | None = None,
        weights: str | None = None,
        subset: Subset | None = None,
        variance: object = None,
        allow_continuous: bool = False,
    ) -> "Sample":
        frame = columns.as_frame(data)
        if len(frame) > MAX_ROWS:
            raise LimitError(f"The table has {len(frame):,} rows, and the limit is {MAX_ROWS:,}.")
        names = columns.as_names(covariates)
        require_separate_roles(outcome, treatment, names, unit)
        frame, key = (frame, None) if unit is None else with_ids(frame, unit)
        sample = cls(
            frame=columns.private_copy(frame),
            outcome_name=outcome,
            treatment_name=treatment,
            outcome=_outcome(column(frame, outcome, "outcome")),
            treatment=_treatment(column(frame, treatment, "treatment"), treated, allow_continuous),
            covariates=Covariates.from_frame(frame, names),
            weights=_weights(frame, weights),
            subset=np.ones(len(frame), dtype=bool),
            clusters=None if cluster is None else _clusters(column(frame, cluster, "cluster")),
            ids=None if key is None else unique_ids(column(frame, key, "unit")),
            cluster_name=cluster,
        )
        refuse_cluster_codes(sample.covariates, cluster)
        if isinstance(variance, Conley):
            sample = replace(sample, vicinity=Vicinity.read(variance, sample.column))
        if weights is not None and np.ptp(sample.treatment[sample.weights > 0]) == 0:
            raise DataError(f"Column {weights!r} (weights) is zero for one arm. Both need weight.")
        return sample.averaged_over(subset)

    @classmethod
    def from_panel(
        cls,
        data: Table,
        time: str,
        periods: Any,
        treated: object,
        keep: Iterable[str],
        **roles: Any,
    ) -> "Sample":
        """A row for each unit of a long table, whose outcome is its change between two periods.

        `roles` are those of `from_table`, and `keep` names further columns for the new table.
        """
        if not isinstance(roles["subset"], str | None):
            raise OptionError("With a long table, `subset` must name a column of yes and no.")
        names, outcome = columns.as_names, roles["outcome"]
        roles["covariates"] = names(roles["covariates"])
        require_separate_roles(outcome, roles["treatment"], roles["covariates"], roles["unit"])
        data, roles["unit"] = with_ids(columns.as_frame(data), roles["unit"])
        places = variance.columns if isinstance(variance := roles["variance"], Conley) else []
        panel = Panel.from_table(
            data,
            **{role: roles[role] for role in ("outcome", "treatment", "unit")},
            time=time,
            keep=[*roles["covariates"], *keep, *names(roles["weights"]), *places],
            constant=[*names(roles["cluster"]), *names(roles["subset"])],
            periods=periods,
            treated=treated,
        )
        if panel.frame[outcome].nunique() == 1:
            raise DataError(f"Every unit's {outcome!r} changes by the same amount, so none differ.")
        return replace(cls.from_table(panel.frame, **roles), panel=panel)

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def observed(self) -> Flags:
        return ~np.isnan(self.outcome)

    @cached_property
    def binary_treatment(self) -> bool:
        return columns.is_binary(self.treatment)

    @property
    def unit_name(self) -> Any:
        return None if self.ids is None else self.ids.name

    @property
    def labels(self) -> pd.Index:
        """The units' ids, or else the table's index."""
        return self.frame.index if self.ids is None else self.ids

    def column(self, name: str, role: str) -> pd.Series:
        """Any column of the user's table. A long table's is read in the earlier period."""
        if self.panel is None or self.panel.table is None or name in self.frame.columns:
            return column(self.frame, name, role)
        return self.panel.earlier(column(self.panel.table, name, role))

    def lookup(self, given: Any, role: str) -> pd.Series:
        """A column by its name, or values that were given for the table's rows or by id."""
        if pd.api.types.is_scalar(given):
            return self.column(given, role)
        by_id = isinstance(given, pd.Series) and given.index.name == self.unit_name
        if by_id and self.ids is not None and given.index.is_unique:
            position = locate(self.ids, unique_ids(given.index.to_series()))
            return given.reset_index(drop=True).reindex(position)
        if self.panel is not None and self.panel.table is not None and np.size(given) != len(self):
            return self.panel.earlier(columns.for_rows(self.panel.table.index, given, role))
        if self.positions is None:
            return columns.for_rows(self.frame.index, given, role)
        as_given = self.in_given_order(self.frame.index)
        return columns.for_rows(as_given, given, role).iloc[self.positions]

    def covariates_named(self, names: Sequence[str], *, as_amounts: bool = True) -> Covariates:
        """Columns as covariates, under the role checks. A formula says itself what is an amount."""
        if tuple(names) == self.covariates.names:
            return self.covariates
        if set(names) <= set(self.covariates.names):
            return self.covariates.select(names)
        require_separate_roles(self.outcome_name, self.treatment_name, names, self.unit_name)
        table = {name: self.column(name, "covariate").array for name in names}
        covariates = Covariates.from_frame(pd.DataFrame(table, range(len(self))), names)
        refuse_cluster_codes(covariates, self.cluster_name if as_amounts else None)
        return covariates

    def averaged_over(self, subset: Subset | None) -> "Sample":
        if subset is None:
            return self
        chosen = columns.indicator(self.lookup(subset, "subset"), "subset") == 1
        if not self.weights[chosen].any():
            raise DataError("subset selects no rows, or only rows with a weight of zero.")
        return replace(self, subset=chosen)

    def network(self, ties: Any, drop_unknown: bool) -> Network:
        """The user's network over exactly these units."""
        if self.ids is None:
            raise OptionError("A network needs `unit`, the column that holds each row's node id.")
        network = once(lambda: as_network(ties), "network")
        refuse_groups_as_ties(self.frame, network.ends, self.unit_name, self.cluster_name)
        ids = self.ids
        return once(lambda: network.aligned(ids, drop_unknown=drop_unknown), "aligned", len(ids))

    def within(self, network: Network) -> "Sample":
        """The members of a group affect one another, so each group is a cluster or lies in one."""
        if (groups := network.groups) is None:
            return self
        if len(groups.sizes) < 2:
            raise DataError("Every unit is in one group. Two or more are needed.")
        if self.clusters is None:
            return replace(self, clusters=groups.codes)
        if len(pd.unique(self.clusters * len(groups.sizes) + groups.codes)) > len(groups.sizes):
            raise DataError(
                "The clusters split some groups, whose members affect one another. Leave out "
                "`cluster`, or give a column that holds each group whole."
            )
        return self

    def sorted_by_id(self) -> "Sample":
        if self.ids is None or self.ids.is_monotonic_increasing:
            return self
        rows = self.ids.argsort()
        return replace(
            self,
            frame=self.frame.iloc[rows],
            outcome=self.outcome[rows],
            treatment=self.treatment[rows],
            covariates=self.covariates.take(rows),
            weights=self.weights[rows],
            subset=self.subset[rows],
            clusters=None if self.clusters is None else self.clusters[rows],
            ids=self.ids[rows],
            positions=rows,
            vicinity=self.vicinity and self.vicinity.take(rows),
        )

    def in_given_order(self, values: Any) -> Any:
        return values if self.positions is None else values[np.argsort(self.positions)]

    def canonical_order(self, tie_breakers: Sequence[Floats] = ()) -> Ints:
        """An order of the rows that survives shuffling them and changing a covariate's units.

        Random folds and subsamples drawn in this order do not depend on how a file was sorted.
        """
        if self.ids is not None:
            return self.ids.argsort()
        keys = [self.outcome, self.treatment, *self.covariates.values.T]
        keys += [*tie_breakers, self.weights]
        rank = np.zeros(len(self), dtype=np.int64)
        for key in keys if self.clusters is None else [*keys, self.clusters]:
            key_rank = np.unique(key, return_inverse=True)[1]
            distinct, rank = np.unique(rank * len(self) + key_rank, return_inverse=True)
            if len(distinct) == len(self):
                break
        return np.argsort(rank, kind="stable")

    def by_arm(self, rows: Flags) -> str:
        """Count some rows in words, such as "12 (9 treated, 3 untreated)"."""
        count = int(rows.sum())
        if count == 0 or not self.binary_treatment:
            return f"{count:,}"
        treated = int(self.treatment[rows].sum())
        return f"{count:,} ({treated:,} treated, {count - treated:,} untreated)"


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


def _clusters(series: pd.Series) -> Ints:
    codes, labels = factorize_ids(series)
    columns.require_complete(series.mask(codes < 0), "cluster")
    if len(labels) < 2:
        raise DataError(f"Column {series.name!r} (cluster) has one value. Two or more are needed.")
    return codes
