"""Planning a two-stage experiment: who is treated, and how small an effect it could find."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from knockon.arrays import Floats, Ints, ratio
from knockon.data.columns import Table, as_frame, column, group_codes, private_copy
from knockon.errors import DataError, OptionError, listing, require_count
from knockon.experiment.planning.inputs import number
from knockon.inference.intervals import t_quantile
from knockon.inference.variance import effective_size
from knockon.models.saturation import MAX_SATURATIONS, treat_within
from knockon.results import plots
from knockon.results.base import Result
from knockon.results.calls import recorded
from knockon.results.findings import key_text, row_labels
from knockon.rounding import format_number

_ASSIGNMENTS, _GROUPS_REHEARSED = 200, 1_000_000
_MEANINGS = {
    "direct": "treated against untreated units at one saturation",
    "spillover": "untreated units at that saturation, against those at the baseline",
    "total": "treated units at that saturation, against the untreated at the baseline",
    "overall": "all units at that saturation, against all at the baseline",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SaturationDesign(Result):
    """What `saturation_design` returns. Its table has each effect's expected standard error."""

    _frame: pd.DataFrame
    _groups: Ints
    _saturations: Floats  # one for each group, to be shuffled
    _dof: Floats
    _level: float

    @property
    def finding(self) -> str:
        rows = self.tidy().assign(label=row_labels(self._table[["term", "policy", "baseline"]]))
        best = rows.loc[rows.groupby("term", sort=False)["detectable"].idxmin()]
        found = (f"{format_number(row.detectable)} for {row.label}" for row in best.itertuples())
        return f"At 80% power it can detect {'; '.join(found)}."

    def tidy(self) -> pd.DataFrame:
        """Each effect's `std_error`, and the size that is `detectable` with 80% power.

        Returns:
            A row for each term and saturation.

        Example:
            >>> people = pd.DataFrame({"village": np.arange(800) // 20})
            >>> table = ko.saturation_design(people, group="village", saturations=[0, 0.5]).tidy()
        """
        sizes = special.nctdtrinc(self._dof, 0.2, t_quantile(self._dof, self._level))
        return self._table.assign(detectable=sizes * self._table["std_error"])

    def tables(self) -> dict[str, pd.DataFrame]:
        table = self.tidy()
        shown = table[["term", "policy", "baseline"]].map(key_text)
        shown[["std error", "detectable"]] = table[["std_error", "detectable"]].map(format_number)
        return {"Precision": shown}

    def power(self, effect: float) -> pd.DataFrame:
        """The chance that each interval leaves out zero, if that effect has this size.

        Returns:
            `tidy()` with a column `power`.

        Example:
            >>> people = pd.DataFrame({"village": np.arange(800) // 20})
            >>> design = ko.saturation_design(people, group="village", saturations=[0, 0.5])
            >>> powers = design.power(0.3)["power"]
        """
        reach = t_quantile(self._dof, self._level)
        shift = abs(effect) / self._table["std_error"].to_numpy()
        above, below = (special.nctdtr(self._dof, sign * shift, -reach) for sign in (-1, 1))
        return self.tidy().assign(power=np.nan_to_num(above, nan=1) + np.nan_to_num(below))

    def assign(self, seed: int = 0) -> pd.DataFrame:
        """Draw each group's saturation, and then who in it is treated.

        Returns:
            Your table with the columns `saturation` and `treatment`, for `ko.TwoStage`.

        Example:
            >>> people = pd.DataFrame({"village": np.arange(800) // 20})
            >>> table = ko.saturation_design(people, group="village", saturations=[0, 0.5]).assign()
        """
        for name in self._frame.columns.intersection(["saturation", "treatment"]):
            raise OptionError(f"The assignment has its own {name!r}. Rename the table's.")
        # The extra entry keeps this stream apart from a simulation that uses the same seed.
        generator = np.random.default_rng([seed, len(self._groups)])
        drawn = generator.permutation(self._saturations)
        treated = treat_within(self._groups, drawn, generator).astype(np.int64)
        return self._frame.assign(saturation=drawn[self._groups], treatment=treated)

    def plot(self) -> "plots.Figure":
        """Each effect's power, against its size.

        Returns:
            A matplotlib figure.

        Example:
            >>> people = pd.DataFrame({"village": np.arange(800) // 20})
            >>> figure = ko.saturation_design(people, group="village", saturations=[0, 0.5]).plot()
        """
        sizes = np.linspace(0, 1.4 * self.tidy()["detectable"].max(), 60)
        labels = row_labels(self._table[["term", "policy", "baseline"]])
        powers = [self.power(size)["power"].to_numpy() for size in sizes.tolist()]
        return plots.design.plot_power(pd.DataFrame(powers, sizes, labels))


@recorded
def saturation_design(
    data: Table,
    *,
    group: str,
    saturations: Sequence[float],
    shares: Sequence[float] | None = None,
    outcome_sd: float = 1.0,
    correlation: float = 0.1,
    average: Literal["units", "groups"] = "units",
    level: float = 0.95,
) -> SaturationDesign:
    """Plan an experiment in which groups draw a saturation, and then units a treatment.

    Args:
        data: A table with a row for each unit.
        group: The column of villages, schools or other groups.
        saturations: The shares of a group to treat, which may include 0 and 1.
        shares: How to divide the groups among the saturations. By default, evenly.
        outcome_sd, correlation: The outcome's standard deviation, and its correlation between two
            units of a group, after any adjustment for covariates.
        average, level: As the analysis will have them.

    Returns:
        The design, which can draw an assignment and give its power.

    Example:
        >>> people = pd.DataFrame({"village": np.arange(800) // 20})
        >>> design = ko.saturation_design(people, group="village", saturations=[0, 0.3, 0.7])
        >>> assignment = design.assign(seed=1)
    """
    frame = private_copy(as_frame(data))
    groups = group_codes(column(frame, group, "group"), "group")[0]
    sizes, sd = np.bincount(groups), number("outcome_sd", outcome_sd)
    correlation = number("correlation", correlation, high=1, ends="[)")
    values, counts = _allocation(saturations, shares, len(sizes))
    rows = pd.DataFrame(_precision(sizes, values, counts, correlation, average == "groups"))
    allocated = ", ".join(f"{s:g} ({n:,} groups)" for s, n in zip(values, counts, strict=True))
    return SaturationDesign(
        title="Design of a two-stage experiment",
        _table=rows.drop(columns="dof").assign(std_error=sd * rows["std_error"]),
        facts={
            "units": f"{len(groups):,}, in {len(sizes):,} groups",
            "saturations": allocated,
            "outcome": f"standard deviation {sd:g}, and correlation {correlation:g} within a group",
        },
        meanings={term: _MEANINGS[term] for term in rows["term"]},
        assumptions=(
            "Treatment does not reach from one group into another.",
            "Effects are alike in all groups. If they differ, power is lower.",
        ),
        _frame=frame,
        _groups=groups,
        _saturations=np.repeat(values, counts),
        _dof=rows["dof"].to_numpy(),
        _level=level,
    )


def _allocation(
    saturations: Sequence[float], shares: Sequence[float] | None, groups: int
) -> tuple[Floats, Ints]:
    """The saturations in order, and how many groups each gets."""
    values = np.array([number("saturations", s, high=1, ends="[]") for s in saturations])
    require_count("The number of saturations", len(values), least=2, most=MAX_SATURATIONS)
    parts = np.ones(len(values)) if shares is None else [number("shares", s) for s in shares]
    if len(set(values)) < len(values) or len(parts) != len(values):
        raise OptionError(f"Give each saturation once, with one share each: not {listing(values)}.")
    order = np.argsort(values)
    ends = np.cumsum(np.take(parts, order)) / np.sum(parts)
    counts = np.diff(np.round(ends * groups), prepend=0).astype(np.int64)
    if counts.min() < 2:
        raise DataError(
            f"With {groups:,} groups a saturation would get only {counts.min()}, and a standard "
            "error needs two. Use fewer `saturations`, or more even `shares`."
        )
    return values[order], counts


def _precision(
    sizes: Ints, values: Floats, counts: Ints, correlation: float, equal: bool
) -> Iterator[dict[str, Any]]:
    """Each effect's standard error for an outcome of variance 1, averaged over assignments.

    A group's mean over m units has the variance rho + (1 - rho) / m, and rho cancels within it.
    """
    generator = np.random.default_rng(0)
    draws = np.clip(_GROUPS_REHEARSED // len(sizes), 1, _ASSIGNMENTS)
    dealt = generator.permuted(np.tile(sizes, (draws, 1)), axis=1)

    def parts(whole: Ints, treated: Floats, side: str) -> tuple[Floats, Floats]:
        """Each group's weight in a mean, and the variance that its units' own noise adds."""
        units = {"treated": treated, "untreated": whole - treated, "all": whole}[side]
        weights = (units > 0) * (1 if equal else whole)
        weights = ratio(weights, weights.sum(axis=1, keepdims=True))
        return weights, (1 - correlation) * ratio(weights**2, units)

    means = {}
    for value, whole in zip(values, np.split(dealt, counts.cumsum()[:-1], axis=1), strict=True):
        treated = np.floor(value * whole + generator.random(whole.shape))
        means[value] = {s: parts(whole, treated, s) for s in ("treated", "untreated", "all")}
    baseline = means[values[0]]
    for value, at in means.items():
        pairs = {"direct": (at["treated"], at["untreated"])}
        if value > values[0]:
            pairs["spillover"] = at["untreated"], baseline["untreated"]
            pairs["total"] = at["treated"], baseline["untreated"]
            pairs["overall"] = at["all"], baseline["all"]
        for term, sides in pairs.items():
            if all(weights.any() for weights, _ in sides):
                variances = [correlation * weights**2 + own for weights, own in sides]
                if term == "direct":
                    (first, one), (second, other) = sides
                    variances = [correlation * (first - second) ** 2 + one + other]
                totals = np.array([each.sum(axis=1).mean() for each in variances])
                freedoms = [max(effective_size(each.ravel()) / draws - 1, 1) for each in variances]
                yield {
                    "term": term,
                    "policy": value,
                    "baseline": np.nan if term == "direct" else values[0],
                    "std_error": np.sqrt(totals.sum()),
                    "dof": totals.sum() ** 2 / (totals**2 / freedoms).sum(),
                }
