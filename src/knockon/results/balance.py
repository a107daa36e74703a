"""`balance`: the covariates under the weights of one or more fits, as a result of its own."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.data.columns import as_names
from knockon.errors import DataError, OptionError
from knockon.inference.balance import (
    MOST_SHOWN,
    UNADJUSTED,
    balance_tables,
    least_balanced,
    widened,
)
from knockon.results import plots
from knockon.results.base import Result
from knockon.results.calls import recorded
from knockon.results.weighted import WeightedEffects


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Balance(Result):
    """How alike the arms are under each fit. `tidy()` has a row for each method and covariate."""

    _sizes: pd.DataFrame
    threshold: float

    @property
    def sample_sizes(self) -> pd.DataFrame:
        """For each method and arm: the effective size, and the sum and sign of the weights."""
        return self._sizes.copy()

    @property
    def finding(self) -> str:
        phrases = []
        for method, gaps in widened(self._table, "std_difference").abs().items():
            failing = gaps[gaps > self.threshold].sort_values(ascending=False)
            worst = f", worst {failing.index[0]} at {failing.iloc[0]:.2f}" if len(failing) else ""
            phrases.append(f"{method}, {len(failing) or 'none'}{worst}")
        return f"Standardised differences above {self.threshold:g}: {'; '.join(phrases)}."

    def tables(self) -> dict[str, pd.DataFrame]:
        shown = least_balanced(self._table)
        ratios = widened(self._table, "variance_ratio").loc[shown.index].dropna(how="all")
        sizes = self._sizes.pivot(index="arm", columns="method", values="effective_size")
        tables = {
            "Standardised differences, treated less untreated": _text(shown, "z.3f"),
            "Variance ratios, treated over untreated": _text(ratios, ".2f"),
            "Effective sample sizes": _text(sizes[shown.columns], ",.0f"),
        }
        return {caption: table for caption, table in tables.items() if len(table)}

    def plot(self) -> "plots.Figure":
        """The love plot.

        Returns:
            A matplotlib figure.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aipw(sim.units, **sim.roles)
            >>> figure = ko.balance(fit).plot()
        """
        return plots.balance.plot_balance(self._table, self.threshold)


@recorded
def balance(
    *fits: WeightedEffects,
    covariates: str | Iterable[str] | None = None,
    labels: Sequence[str] | None = None,
    threshold: float = 0.1,
) -> Balance:
    """Compare the arms' covariates under each fit's outcome weights, and before any.

    Args:
        fits: Results for the same table, such as those of `aipw`, `aaipw` or `causal_forest`.
        covariates: Any columns of the table; by default those that the fits adjusted for.
        labels: A name for each fit; by default its method.
        threshold: The standardised difference beyond which a covariate counts as unbalanced.

    Returns:
        Standardised differences, variance ratios and effective sizes. Its plot is the love plot.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.aipw(sim.units, **sim.roles)
        >>> figure = ko.balance(fit, fit.reuse("ipw")).plot()
    """
    _check(fits, threshold)
    labelled = zip(_labels(fits, labels), fits, strict=True)
    compared = [fit._compared(label) for label, fit in labelled]
    table, sizes = balance_tables(compared, as_names(covariates))
    return Balance(
        title="Covariate balance",
        meanings={
            "difference": "the treated mean less the untreated mean, in standard deviations of "
            "the unweighted sample: of the treated for the ATT, of the untreated for the ATC, "
            "and otherwise of the two arms' mean variance"
        },
        notes=_notes(table, sizes),
        _table=table,
        _sizes=sizes,
        threshold=threshold,
    )


def _check(fits: Sequence[WeightedEffects], threshold: float) -> None:
    if not fits:
        raise OptionError("balance takes one or more results, and was given none.")
    if not all(fit.sample.binary_treatment for fit in fits):
        raise DataError("Balance compares two arms, and this treatment has more than two values.")
    shapes = {(len(f.sample), f.sample.treatment.sum(), f.sample.subset.sum()) for f in fits}
    if len(shapes) > 1:
        raise DataError("These fits differ in table, treatment or subset. Check each on its own.")
    if not threshold > 0:
        raise OptionError(f"threshold must be above 0, not {threshold!r}.")


def _labels(fits: Sequence[WeightedEffects], given: Sequence[str] | None) -> list[str]:
    if given is not None:
        labels = as_names(given)
        if len(labels) != len(fits) or any(str(name).startswith(UNADJUSTED) for name in labels):
            raise OptionError(f"labels needs {len(fits)} different names, none {UNADJUSTED!r}.")
        return labels
    seen: Counter[str] = Counter()
    labels, mixed = [], len({fit.estimand for fit in fits}) > 1
    for fit in fits:
        name = f"{fit.method} ({fit.estimand})" if mixed else fit.method
        seen[name] += 1
        labels.append(name if seen[name] == 1 else f"{name} {seen[name]}")
    return labels


def _text(table: pd.DataFrame, form: str) -> pd.DataFrame:
    text = table.map(lambda value: "" if np.isnan(value) else format(value, form))
    return text.rename_axis(columns=None).reset_index(allow_duplicates=True)


def _notes(table: pd.DataFrame, sizes: pd.DataFrame) -> tuple[str, ...]:
    notes = []
    if (count := table["covariate"].nunique()) > MOST_SHOWN:
        notes.append(f"The {MOST_SHOWN} least balanced of {count:,} are shown. tidy() has all.")
    if table["method"].str.endswith(" spillover").any():
        notes.append(
            "For a spillover, untreated units under the policy stand against the baseline."
        )
    for method, negative in sizes.groupby("method", sort=False)["negative_share"].max().items():
        if negative > 0.01:
            notes.append(
                f"{method} puts {negative:.0%} of one arm's weight below zero, so it reaches its "
                "balance in part by extrapolating."
            )
    return tuple(notes)
