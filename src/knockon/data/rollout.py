"""A long table of many periods, in which units start their treatment at different times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.data import columns
from knockon.data.columns import as_names, column
from knockon.data.covariates import require_room
from knockon.data.ids import with_ids
from knockon.data.panel import Panel, one_per_unit, require_time_apart, unit_codes
from knockon.data.periods import NEVER, Periods, first_treated
from knockon.data.places import Conley
from knockon.data.roles import require_separate_roles
from knockon.data.sample import Sample
from knockon.errors import DataError, OptionError, listing


@dataclass(frozen=True, eq=False)
class Rollout:
    """In repeated cross-sections each row is a unit of its own, and is seen in one period.

    Otherwise `sample` has each unit's first row, sorted by id, with its change from first to last
    as the outcome. Its treatment marks the units that start before the last of them do.
    """

    sample: Sample
    table: pd.DataFrame
    periods: Periods
    start: Ints  # each unit's first treated period
    seen: Flags  # periods by units
    outcome: Floats  # in a panel, periods by units
    rows: Ints | None = None  # periods by units: the row of the table, or -1. Only for a panel
    varying: tuple[str, ...] = ()  # the covariates that change over time

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        *,
        time: str,
        start: str | None,
        treatment: str | None,
        treated: object,
        keep: Sequence[str],
        **roles: Any,
    ) -> "Rollout":
        """`roles` are those of `Sample.from_table`, and `keep` names what else the models read."""
        if (treatment is None) == (start is None):
            raise OptionError(
                "Give either `treatment`, which is 1 in a unit's treated periods and 0 in others, "
                "or `start`, the column of first treated periods."
            )
        if start is not None and treated is not None:
            raise OptionError("`treated` names a value of `treatment`. Leave it out with `start`.")
        name: Any = roles.setdefault("treatment", treatment if start is None else start)
        roles["covariates"] = as_names(roles["covariates"])
        read = as_names([*roles["covariates"], *keep])
        require_separate_roles(roles["outcome"], name, read, roles["unit"])
        require_time_apart(time, [*read, roles["outcome"], name, *as_names(roles["unit"])])
        table = columns.private_copy(table)
        periods, period = Periods.read(column(table, time, "time"))
        if start is None:
            marks = columns.indicator(column(table, name, "treatment"), "treatment", treated) == 1
        else:
            marks = periods.starts(column(table, name, "start"))
        if roles["unit"] is None:
            return cls._of_cross_sections(table, periods, period, marks, roles)
        return cls._of_panel(table, periods, period, marks, read, roles)

    @classmethod
    def _of_cross_sections(
        cls, table: pd.DataFrame, periods: Periods, period: Ints, marks: Any, roles: dict[str, Any]
    ) -> "Rollout":
        name = roles["treatment"]
        if marks.dtype == bool:
            if roles["cluster"] is None:
                raise OptionError(
                    "Without `unit`, a row's treatment does not tell its cohort. Give `start`, or "
                    "as `cluster` the groups that were treated together."
                )
            groups, ids = unit_codes(column(table, roles["cluster"], "cluster"), "cluster")
            marks = first_treated(marks, period, groups, ids, name)[groups]
        require_room(len(table), len(periods))
        arms = table.assign(**{str(name): _starts_early(marks, periods, name)})
        roles["treatment"] = str(name)
        sample = replace(Sample.from_table(arms, **roles), frame=table)
        seen = period == np.arange(len(periods))[:, None]
        return cls(sample, table, periods, marks, seen, sample.outcome)

    @classmethod
    def _of_panel(
        cls,
        table: pd.DataFrame,
        periods: Periods,
        period: Ints,
        marks: Any,
        read: list[str],
        roles: dict[str, Any],
    ) -> "Rollout":
        name, outcome_name = roles["treatment"], roles["outcome"]
        if not isinstance(roles["subset"], str | None):
            raise OptionError("With a long table, `subset` must name a column of yes and no.")
        table, roles["unit"] = with_ids(table, roles["unit"])
        units, ids = unit_codes(column(table, roles["unit"], "unit"))
        rows = _grid(units, period, ids, periods)
        first = _earliest(rows, rows >= 0)
        outcome = columns.numbers_or_answers(column(table, outcome_name, "outcome"), "outcome")
        outcome = np.append(outcome, np.nan).take(rows)
        if not (seen := ~np.isnan(outcome)).sum(axis=0, dtype=np.int16).max() > 1:
            raise DataError(
                f"No unit in column {roles['unit']!r} has an outcome in two periods. For repeated "
                "cross-sections, leave out `unit`."
            )

        def varies(values: pd.Series) -> bool:
            return not values.array.equals(values.array.take(first).take(units))

        def constant(values: pd.Series) -> Any:
            fixed = (
                one_per_unit(values, units, ids, False) if varies(values) else values.iloc[first]
            )
            return fixed.array

        if marks.dtype == bool:
            start = first_treated(marks, period, units, ids, name)
        else:
            start = np.asarray(constant(pd.Series(marks, name=name, copy=False)))
        given = {each: column(table, each, "covariate") for each in read}
        varying = tuple(each for each in read if varies(given[each]))
        given |= {each: column(table, each, "weights") for each in as_names(roles["weights"])}
        if isinstance(roles["variance"], Conley):
            given |= {each: column(table, each, "coordinate") for each in roles["variance"].columns}
        frame = {each: values.array.take(first) for each, values in given.items()}
        for role in ("cluster", "subset"):
            frame |= {each: constant(column(table, each, role)) for each in as_names(roles[role])}
        change = _earliest(outcome[::-1], seen[::-1]) - _earliest(outcome, seen)
        frame |= {roles["unit"]: ids, outcome_name: np.nan_to_num(change)}
        arms = pd.DataFrame(frame | {name: _starts_early(start, periods, name)})
        shares, ends = np.zeros(len(table)), (periods.name(0), periods.name(-1))
        shares[first] = -1
        sample = Sample.from_table(arms, **roles)
        panel = Panel(arms, ends, ids[:0], (), units, shares, table, ids)
        sample = replace(sample, frame=sample.frame.drop(columns=name), panel=panel)
        return cls(sample, table, periods, start, seen, outcome, rows, varying)

    def frame_in(self, period: int) -> pd.DataFrame:
        """The units' columns as they were in a period, or where that is not known at first."""
        frame = self.sample.frame
        if self.rows is None or not self.varying:
            return frame
        frame, rows = frame.copy(), self.rows[period]
        for name in self.varying:
            then = pd.Series(column(self.table, name, "covariate").array.take(rows), frame.index)
            frame[name] = then.where((rows >= 0) & then.notna(), frame[name])
        return frame


def _grid(units: Ints, period: Ints, ids: pd.Index, periods: Periods) -> Ints:
    require_room(len(ids), len(periods))
    rows, places = np.full(len(periods) * len(ids), -1), period * len(ids) + units
    rows[places] = np.arange(len(units))
    if np.count_nonzero(rows >= 0) < len(units):
        repeated = np.unique(units[rows[places] != np.arange(len(units))])
        raise DataError(
            f"{len(repeated):,} units have several rows in one period ({listing(ids[repeated])}). "
            "Keep one for each. If the rows are different people in these groups, name the groups "
            "as `cluster`, and leave out `unit`."
        )
    return rows.reshape(len(periods), -1)


def _earliest(grid: Floats, known: Flags) -> Floats:
    """Each unit's first known entry."""
    found, late = grid[0].copy(), np.flatnonzero(~known[0])
    found[late] = grid[known[:, late].argmax(axis=0), late]
    return found


def _starts_early(start: Ints, periods: Periods, name: str) -> Flags:
    """The units that start while others wait, refusing a table that has none."""
    start = np.where(start < len(periods), start, NEVER)
    if start.min() == NEVER:
        raise DataError(f"By column {name!r}, no unit is treated in any period of the table.")
    if not (start[start > 0] < NEVER).any():
        raise DataError(
            f"By column {name!r}, every treated unit is treated from its first period, so none "
            "shows a change. If it marks the treated group throughout, give `start`, a column of "
            "first treated periods."
        )
    if not (early := (start > 0) & (start < start.max())).any():
        raise DataError(
            f"By column {name!r}, all start in {periods.name(start.max())} or were treated "
            "already, so no untreated units are left to compare them with."
        )
    return early
