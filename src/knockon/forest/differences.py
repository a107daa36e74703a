"""The first-difference causal forest: difference-in-differences with effects that vary."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.data.columns import Table, as_names
from knockon.data.panel import Panel
from knockon.data.sample import Sample
from knockon.errors import DataError, OptionError, require_level
from knockon.forest.checks import too_few
from knockon.forest.description import forest_fields
from knockon.forest.model import DEFAULT_TREES, Model
from knockon.forest.result import CausalForest
from knockon.forest.scores import Scorer, require_estimand
from knockon.inference.scores import difference_in_means
from knockon.models.trees.growing import Settings
from knockon.results.calls import recorded
from knockon.results.effects import Effects, effect_table

TITLE = "First-difference causal forest"
PLAIN_TITLE = "Plain difference-in-differences, with no covariates"
ASSUMPTIONS = (
    "Untreated, the two groups would have changed alike among units with the same covariates.",
    "Treatment had no effect in the earlier period, and does not affect the covariates.",
    "Every kind of treated unit has untreated counterparts.",
    "One unit's treatment does not affect another's outcome.",
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DidForest(CausalForest):
    """A causal forest of each unit's change. Its `sample` has a row for each paired unit."""

    unadjusted: Effects  # the regression on group, period and their product
    unpaired: pd.Index  # the ids of units that lack an outcome in one period

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {PLAIN_TITLE: self.unadjusted.tables()["Estimates"]}


@recorded
def did_forest(
    data: Table,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    unit: str,
    time: str,
    periods: Sequence[object] | None = None,
    estimand: str = "att",
    treated: object = None,
    cluster: str | None = None,
    weights: str | None = None,
    subset: str | None = None,
    keep: str | Iterable[str] = (),
    trees: int = DEFAULT_TREES,
    leaf_size: int = 5,
    candidates: int | None = None,
    clip: float = 0.01,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
) -> DidForest:
    """Fit a causal forest to each unit's change between two periods, or two conditions.

    Errors are clustered by unit, or by `cluster`. Other options are those of `causal_forest`.

    Args:
        data: A long table. Several rows for one unit and period are averaged.
        treatment: Marks the treated group, in both periods or in the later one alone.
        covariates: These take their values in the earlier period.
        unit, time: The columns of ids and of periods.
        periods: The two values of `time` to compare. The change is the second less the first.
        keep: Other columns that you will want for subgroups, projections or priorities.
    """
    require_level(level)
    settings = Settings(trees, leaf_size, candidates, seed)
    if not isinstance(subset, str | None):
        raise OptionError("With a long table, `subset` must name a column of yes and no.")
    names = as_names(covariates)
    panel = Panel.from_table(
        data,
        outcome=outcome,
        treatment=treatment,
        unit=unit,
        time=time,
        keep=[*names, *as_names(keep), *as_names(weights)],
        constant=[*as_names(cluster), *as_names(subset)],
        periods=periods,
        treated=treated,
    )
    if panel.frame[outcome].nunique() == 1:
        raise DataError(f"Every unit's {outcome!r} changes by the same amount, so none differ.")
    sample = Sample.from_table(
        panel.frame,
        outcome=outcome,
        treatment=treatment,
        covariates=names,
        unit=unit,
        cluster=cluster,
        weights=weights,
        subset=subset,
    )
    require_estimand(sample, estimand)
    model = Model.grow(sample, settings, clip, n_jobs, panel=panel)
    return describe_changes(model, panel, estimand, level)


def describe_changes(model: Model, panel: Panel, estimand: str, level: float) -> DidForest:
    fields = forest_fields(model, estimand, level)
    fields["facts"] = {"change": f"{panel.periods[1]} less {panel.periods[0]}", **fields["facts"]}
    fields["notes"] += panel.notes
    return DidForest(
        title=TITLE,
        assumptions=ASSUMPTIONS,
        unadjusted=_unadjusted(model, level),
        unpaired=panel.unpaired,
        **fields,
    )


def _unadjusted(model: Model, level: float) -> Effects:
    """The difference in mean changes, which is the regression's interaction coefficient."""
    sample, scorer = model.sample, Scorer(model, "att")
    rows = scorer.rows(sample.subset)
    if shortage := too_few(sample, rows, binary=True):
        raise DataError(f"The subset has {shortage}.")
    scores = difference_in_means(sample.outcome[rows], sample.treatment[rows], sample.weights[rows])
    rule = scorer.rule(rows)
    error = np.sqrt(rule.variance(scores.influence))
    return Effects(
        title=PLAIN_TITLE,
        _table=effect_table(["att"], scores.estimate, error, level=level, dof=rule.dof),
        level=level,
        outcome_name=sample.outcome_name,
    )
