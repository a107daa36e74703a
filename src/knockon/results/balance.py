"""How alike the arms are once an estimator's outcome weights are applied to their covariates."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.data.columns import as_names
from knockon.data.covariates import MISSING, Covariates
from knockon.data.sample import Sample
from knockon.errors import DataError, OptionError, listing
from knockon.inference.variance import effective_size
from knockon.results.base import Result
from knockon.results.calls import recorded
from knockon.results.effects import WeightedEffects

if TYPE_CHECKING:
    from matplotlib.figure import Figure

UNADJUSTED = "Unadjusted"
_MOST_SHOWN = 30


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Balance(Result):
    _table: pd.DataFrame
    _sizes: pd.DataFrame
    threshold: float

    def tidy(self) -> pd.DataFrame:
        """A row for each method and covariate."""
        return self._table.copy()

    @property
    def sample_sizes(self) -> pd.DataFrame:
        """For each method and arm: the effective size, and the sum and sign of the weights."""
        return self._sizes.copy()

    @property
    def finding(self) -> str:
        phrases = []
        for method, gaps in self._wide("std_difference").abs().items():
            failing = gaps[gaps > self.threshold].sort_values(ascending=False)
            worst = f", worst {failing.index[0]} at {failing.iloc[0]:.2f}" if len(failing) else ""
            phrases.append(f"{method}, {len(failing) or 'none'}{worst}")
        return f"Standardised differences above {self.threshold:g}: {'; '.join(phrases)}."

    def tables(self) -> dict[str, pd.DataFrame]:
        shown = self._shown()
        ratios = self._wide("variance_ratio").loc[shown.index].dropna(how="all")
        sizes = self._sizes.pivot(index="arm", columns="method", values="effective_size")
        tables = {
            "Standardised differences, treated less untreated": _text(shown, "z.3f"),
            "Variance ratios, treated over untreated": _text(ratios, ".2f"),
            "Effective sample sizes": _text(sizes[shown.columns], ",.0f"),
        }
        return {caption: table for caption, table in tables.items() if len(table)}

    def plot(self) -> "Figure":
        """The love plot."""
        from knockon.results.plots.balance import plot_balance

        return plot_balance(self._shown(), self.threshold, self._table["covariate"].nunique())

    def _wide(self, values: str) -> pd.DataFrame:
        table = self._table
        wide = table.pivot(index="covariate", columns="method", values=values)
        return wide.loc[table["covariate"].unique(), table["method"].unique()]

    def _shown(self) -> pd.DataFrame:
        wide = self._wide("std_difference")
        return wide[wide.abs().max(axis=1).rank(ascending=False, method="first") <= _MOST_SHOWN]


@recorded
def balance(
    *fits: WeightedEffects,
    covariates: str | Iterable[str] | None = None,
    labels: Sequence[str] | None = None,
    threshold: float = 0.1,
) -> Balance:
    """Compare the arms' covariates under each fit's outcome weights, and before any.

    Args:
        fits: Results for the same table, such as those of `aipw`, `matching` or `causal_forest`.
        covariates: Any columns of the table; by default those that the fits adjusted for.
        labels: A name for each fit; by default its method.
        threshold: The standardised difference beyond which a covariate counts as unbalanced.
    """
    _check(fits, threshold)
    names = as_names(covariates) or as_names(n for fit in fits for n in fit.sample.covariates.names)
    if not names:
        raise OptionError("These fits name no covariates. Give the columns in `covariates`.")
    mixed = len({fit.estimand for fit in fits}) > 1
    baselines, adjusted = {}, {}
    for label, fit in zip(_labels(fits, labels, mixed), fits, strict=True):
        sample = fit.sample
        coded = Covariates.from_frame(sample.frame, names)
        baseline = UNADJUSTED + f" ({fit.estimand})" * mixed
        if baseline not in baselines:
            baselines[baseline] = _compare(
                sample, coded, sample.weights * sample.subset, fit.estimand
            )
        signed = fit.unit_weights * (2 * sample.treatment - 1)
        adjusted[label] = _compare(sample, coded, signed, fit.estimand)
    table, sizes = (
        pd.concat(
            {label: pair[part] for label, pair in (baselines | adjusted).items()}, names=["method"]
        ).reset_index()
        for part in (0, 1)
    )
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
    if not fits or not all(isinstance(fit, WeightedEffects) for fit in fits):
        given = listing(type(fit).__name__ for fit in fits) or "none"
        raise OptionError(
            "balance takes one or more results that have outcome weights, such as those of aipw, "
            f"ipw, matching or causal_forest. It was given {given}."
        )
    if not all(fit.sample.binary_treatment for fit in fits):
        raise DataError("Balance compares two arms, and this treatment has more than two values.")
    shapes = {(len(f.sample), f.sample.treatment.sum(), f.sample.subset.sum()) for f in fits}
    if len(shapes) > 1:
        raise DataError("These fits differ in table, treatment or subset. Check each on its own.")
    if not threshold > 0:
        raise OptionError(f"threshold must be above 0, not {threshold!r}.")


def _labels(fits: Sequence[WeightedEffects], given: Sequence[str] | None, mixed: bool) -> list[str]:
    if given is not None:
        labels = as_names(given)
        if len(labels) != len(fits) or any(str(name).startswith(UNADJUSTED) for name in labels):
            raise OptionError(f"labels needs {len(fits)} different names, none {UNADJUSTED!r}.")
        return labels
    seen: Counter[str] = Counter()
    labels = []
    for fit in fits:
        name = fit.method + f" ({fit.estimand})" * mixed
        seen[name] += 1
        labels.append(name if seen[name] == 1 else f"{name} {seen[name]}")
    return labels


def _compare(
    sample: Sample, covariates: Covariates, weights: Floats, estimand: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    arms = {"treated": sample.treatment, "untreated": 1 - sample.treatment}
    treated, control = (_moments(covariates, weights * arm) for arm in arms.values())
    raw = [_moments(covariates, arm * sample.subset)["variance"] for arm in arms.values()]
    pooled = (raw[0] + raw[1]) / 2
    own = {"att": raw[0], "atc": raw[1]}.get(estimand, pooled)
    # A covariate that is constant in the arm of reference still has a scale in the other.
    scale = np.sqrt(own.where(own > 0, pooled))
    gap = treated["mean"] - control["mean"]
    measurable = ~treated["binary"] & (treated["variance"] >= 0) & (control["variance"] > 0)
    table = pd.DataFrame(
        {
            "treated_mean": treated["mean"],
            "untreated_mean": control["mean"],
            "std_difference": (gap / scale).where(
                gap.abs() > 1e-12 * control["mean"].abs(), 0 * gap
            ),
            "variance_ratio": (treated["variance"] / control["variance"]).where(measurable),
        }
    )
    parts = [weights * arm for arm in arms.values()]
    sizes = pd.DataFrame(
        {
            "effective_size": [effective_size(part) for part in parts],
            "weight_sum": [part.sum() for part in parts],
            "negative_share": [np.abs(part[part < 0]).sum() / np.abs(part).sum() for part in parts],
        },
        index=pd.Index(list(arms), name="arm"),
    )
    return table, sizes


def _moments(covariates: Covariates, weights: Floats) -> pd.DataFrame:
    """The weighted mean and variance of each number, of each level, and of being missing."""
    weights, rows = weights / weights.sum(), {}

    def share(value: float) -> tuple[float, float, bool]:
        return value, value * (1 - value), True

    for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
        present = ~np.isnan(values) if coding.has_missing else slice(None)
        if coding.levels is None:
            rows[str(coding.name)] = _number(values[present], weights[present])
        else:
            totals = np.bincount(values[present].astype(int), weights[present], len(coding.levels))
            for level, total in zip(coding.levels, totals, strict=True):
                rows[f"{coding.name}: {level}"] = share(total)
        if coding.has_missing:
            rows[f"{coding.name}: {MISSING}"] = share(weights @ np.isnan(values))
    index = pd.Index(list(rows), name="covariate")
    return pd.DataFrame(list(rows.values()), index, ["mean", "variance", "binary"])


def _number(values: Floats, weights: Floats) -> tuple[float, float, bool]:
    low, high = values.min(), values.max()
    binary = bool(((values == low) | (values == high)).all())
    if weights.sum() == 0:
        return np.nan, np.nan, binary
    weights = weights / weights.sum()
    mean = low + weights @ (values - low)
    freedom = 1 if binary else 1 - weights @ weights
    return mean, weights @ (values - mean) ** 2 / freedom if freedom > 0 else np.nan, binary


def _text(table: pd.DataFrame, form: str) -> pd.DataFrame:
    text = table.map(lambda value: "" if np.isnan(value) else format(value, form))
    return text.rename_axis(columns=None).reset_index(allow_duplicates=True)


def _notes(table: pd.DataFrame, sizes: pd.DataFrame) -> tuple[str, ...]:
    notes = []
    if (count := table["covariate"].nunique()) > _MOST_SHOWN:
        notes.append(f"The {_MOST_SHOWN} least balanced of {count:,} are shown. tidy() has all.")
    for method, negative in sizes.groupby("method", sort=False)["negative_share"].max().items():
        if negative > 0.01:
            notes.append(
                f"{method} puts {negative:.0%} of one arm's weight below zero, so it reaches its "
                "balance in part by extrapolating."
            )
    return tuple(notes)
