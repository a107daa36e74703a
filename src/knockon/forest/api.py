"""Causal forests, of one row for each unit or of each unit's change."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from knockon.arguments import checked
from knockon.data.columns import Table, as_names
from knockon.data.places import Conley
from knockon.data.sample import PANEL_ROLES, ROLES, Sample, Subset
from knockon.errors import OptionError
from knockon.forest.model import DEFAULT_TREES, GrownForest
from knockon.forest.result import CausalForest, DidForest
from knockon.forest.scorer import require_estimand
from knockon.forest.storage import read_forest
from knockon.forest.tuning import SMALLEST_LEAF
from knockon.models.assignment import Design
from knockon.models.choice import Model
from knockon.models.trees.growing import Settings
from knockon.results.calls import picked, recorded


@recorded
def causal_forest(
    data: Table,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    estimand: str = "ate",
    treated: object = None,
    outcome_model: str | None = None,
    treatment_model: Design | str | None = None,
    unit: str | Iterable[str] | None = None,
    cluster: str | None = None,
    variance: Conley | None = None,
    weights: str | None = None,
    subset: Subset | None = None,
    trees: int = DEFAULT_TREES,
    leaf_size: int | None = None,
    candidates: int | None = None,
    clip: float = 0.01,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
) -> CausalForest:
    """Estimate how the effect of a binary or continuous treatment varies with the covariates.

    The result holds a doubly robust average effect, and `.predict()` gives each unit's effect.

    Args:
        outcome, treatment, covariates: Column names. Covariates may be text, and may have missing
            values.
        estimand: The average to report: 'ate', 'att', 'atc' or 'overlap'.
        treated: The value that means treated, if that is not obvious.
        outcome_model: What centres the outcome: "auto" (the default) or "forest".
        treatment_model: The same for the treatment, or a design such as `ko.Bernoulli(0.5)`.
        unit: A column of ids, to label the units' effects.
        cluster: A column of groups, which are sampled whole and may be dependent within.
        variance: `ko.Conley(...)`, for the errors of averages and projections.
        weights, subset: A column of observation weights, and the rows to average over. All rows
            train the forest.
        trees, leaf_size, candidates: The number of trees; the fewest treated and untreated units
            that a split may leave on a side, by default chosen from the data; and the mean number
            of covariates tried at a node.
        clip: How near to 0 or 1 a propensity may come where the estimand divides by it.

    Returns:
        The average effect, and the forest for further questions.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
        >>> effects = fit.predict()
    """
    sample = Sample.from_table(**picked(locals(), ROLES), allow_continuous=treated is None)
    return CausalForest._describe(_grow(sample, locals()), estimand, level)


@recorded
def did_forest(
    data: Table,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    unit: str | Iterable[str],
    time: str,
    periods: Sequence[object] | None = None,
    estimand: str = "att",
    treated: object = None,
    outcome_model: str | None = None,
    treatment_model: Design | str | None = None,
    cluster: str | None = None,
    variance: Conley | None = None,
    weights: str | None = None,
    subset: str | None = None,
    keep: str | Iterable[str] = (),
    trees: int = DEFAULT_TREES,
    leaf_size: int | None = None,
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
        keep: Further columns to put in `sample.frame`, the table of changes.

    Returns:
        A forest of the changes, with the plain difference in differences as `.unadjusted`.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> before = sim.units.assign(year=2020, outcome=0.0)
        >>> long = pd.concat([before, sim.units.assign(year=2021)])
        >>> fit = ko.did_forest(long, **sim.roles, time="year", trees=100)
    """
    sample = Sample.from_panel(**picked(locals(), PANEL_ROLES), keep=as_names(keep))
    return DidForest._describe(_grow(sample, locals()), estimand, level)


@checked
def load_forest(path: str | os.PathLike[str], *, n_jobs: int | None = None) -> CausalForest:
    """Read a forest that `.save` wrote. Of its table's other columns, it has the covariates.

    Returns:
        The forest, with the numbers that it gave when it was saved.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
        >>> fit.save("forest.npz")
        >>> ko.load_forest("forest.npz").estimate == fit.estimate
        True
    """
    model, estimand, level, call = read_forest(path, n_jobs)
    kind = CausalForest if model.sample.panel is None else DidForest
    return replace(kind._describe(model, estimand, level), call=call)


def _grow(sample: Sample, given: dict[str, Any]) -> GrownForest:
    require_estimand(sample, given["estimand"])
    size, models = given["leaf_size"], []
    leaf_size = SMALLEST_LEAF if size is None else size
    settings = Settings(**picked(given, "trees candidates seed"), leaf_size=leaf_size)
    for option in ("outcome_model", "treatment_model"):
        value = given[option]
        if isinstance(value, Design) and option == "treatment_model":
            sample, value = value.applied_without_network(sample), "forest"
        elif not (value is None or (isinstance(value, str) and value in ("auto", "forest"))):
            raise OptionError(
                f"A causal forest's {option} is 'auto' or 'forest', not {value!r}. The treatment "
                "model may also be a known design, such as ko.Bernoulli(0.5)."
            )
        models.append(Model.parse(value, option, "forest"))
    options = given["clip"], given["n_jobs"]
    return GrownForest.grow(
        sample, settings, (models[0], models[1]), *options, own_leaves=size is None
    )
