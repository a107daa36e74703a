"""How alike the arms are once an estimator's outcome weights are applied to their covariates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.data.covariates import MISSING, Covariates
from knockon.errors import OptionError
from knockon.inference.scorer import Scorer
from knockon.inference.variance import effective_size

UNADJUSTED = "Unadjusted"
MOST_SHOWN = 30


class Compared(NamedTuple):
    """One fit's comparisons."""

    label: str
    estimand: str
    scorer: Scorer
    sides: dict[str, tuple[Floats, Floats]]  # the weights on each side, by a name for it or ""


class BalanceTables(NamedTuple):
    differences: pd.DataFrame  # a row for each method and covariate
    sizes: pd.DataFrame  # a row for each method and arm


def balance_tables(fits: Sequence[Compared], names: Sequence[str] = ()) -> BalanceTables:
    """Compare the named columns, by default all that the fits adjusted for, before and after."""
    adjusted_for = [name for fit in fits for name in fit.scorer.support.covariates.names]
    mixed, plain, weighted = len({fit.estimand for fit in fits}) > 1, {}, {}
    for label, estimand, scorer, sides in fits:
        sample, averaged = scorer.sample, scorer.weights_on(scorer.population)
        table = {name: sample.column(name, "covariate").array for name in names or adjusted_for}
        table |= {} if names else scorer.surroundings()
        if not table:
            raise OptionError("These fits name no covariates. Give the columns in `covariates`.")
        covariates = Covariates.from_frame(pd.DataFrame(table), list(table))
        arms = averaged * sample.treatment, averaged * (1 - sample.treatment)
        scale = _scale(covariates, arms, estimand)
        baseline = f"{UNADJUSTED} ({estimand})" if mixed else UNADJUSTED
        if baseline not in plain or scorer.surroundings():
            plain[baseline] = _compare(covariates, arms, scale)
        for name, weights in sides.items():
            weighted[f"{label} {name}".strip()] = _compare(covariates, weights, scale)
    parts = zip(*(plain | weighted).values(), strict=True)
    stacked = (pd.concat(part, keys=[*plain, *weighted], names=["method"]) for part in parts)
    return BalanceTables(*(table.reset_index() for table in stacked))


def widened(table: pd.DataFrame, values: str) -> pd.DataFrame:
    """One of the table's columns, with a row for each covariate and a column for each method."""
    wide = table.pivot(index="covariate", columns="method", values=values)
    return wide.loc[table["covariate"].unique(), table["method"].unique()]


def least_balanced(table: pd.DataFrame) -> pd.DataFrame:
    wide = widened(table, "std_difference")
    return wide[wide.abs().max(axis=1).rank(ascending=False, method="first") <= MOST_SHOWN]


def _scale(covariates: Covariates, arms: tuple[Floats, Floats], estimand: str) -> pd.Series:
    """The standard deviation, in the unweighted sample, that differences are measured in."""
    treated, control = (_moments(covariates, 1.0 * (arm > 0))["variance"] for arm in arms)
    pooled = (treated + control) / 2
    own = {"att": treated, "atc": control}.get(estimand, pooled)
    # A covariate that is constant in the arm of reference still has a scale in the other.
    return np.sqrt(own.where(own > 0, pooled))


def _compare(covariates: Covariates, sides: Sequence[Floats], scale: pd.Series) -> BalanceTables:
    treated, control = (_moments(covariates, weights) for weights in sides)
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
    sizes = pd.DataFrame(
        {
            "effective_size": [effective_size(part) for part in sides],
            "weight_sum": [part.sum() for part in sides],
            "negative_share": [np.abs(part[part < 0]).sum() / np.abs(part).sum() for part in sides],
        },
        index=pd.Index(["treated", "untreated"], name="arm"),
    )
    return BalanceTables(table, sizes)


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
