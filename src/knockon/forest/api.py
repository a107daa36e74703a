"""The causal forest, from a table with one row for each unit."""

from collections.abc import Iterable
from dataclasses import replace

from knockon.data.columns import Table
from knockon.data.sample import Sample, Subset
from knockon.errors import OptionError, require_level
from knockon.forest.description import forest_fields
from knockon.forest.model import DEFAULT_TREES, Model
from knockon.forest.result import CausalForest
from knockon.forest.scores import require_estimand
from knockon.models.assignment import Design
from knockon.models.trees.growing import Settings
from knockon.results.calls import recorded

ASSUMPTIONS = (
    "The covariates include everything that affects both the treatment and the outcome.",
    "Units with any given covariates could have had another treatment.",
    "One unit's treatment does not affect another's outcome.",
)


@recorded
def causal_forest(
    data: Table,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    estimand: str = "ate",
    treated: object = None,
    treatment_model: Design | str | None = None,
    unit: str | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    subset: "Subset | None" = None,
    trees: int = DEFAULT_TREES,
    leaf_size: int = 5,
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
        treatment_model: A known design, such as `ko.Bernoulli(0.5)`, in place of a forest for the
            propensity.
        unit: A column of ids, to label the units' effects.
        cluster: A column of groups, which are sampled whole and may be dependent within.
        weights, subset: A column of observation weights, and the rows to average over. All rows
            train the forest.
        trees, leaf_size, candidates: The number of trees; the fewest treated and untreated units
            that a split may leave on a side; and the mean number of covariates tried at a node.
        clip: How near to 0 or 1 a propensity may come where the estimand divides by it.
    """
    require_level(level)
    settings = Settings(trees, leaf_size, candidates, seed)
    design = _design(treatment_model)
    sample = Sample.from_table(
        data,
        outcome=outcome,
        treatment=treatment,
        covariates=covariates,
        treated=treated,
        unit=unit,
        cluster=cluster,
        weights=weights,
        subset=subset,
        allow_continuous=treated is None,
    )
    require_estimand(sample, estimand)
    if design is not None and sample.clusters is None:
        sample = replace(sample, clusters=design.clusters(sample))
    return describe_forest(Model.grow(sample, settings, clip, n_jobs, design), estimand, level)


def describe_forest(model: Model, estimand: str, level: float) -> CausalForest:
    fields = forest_fields(model, estimand, level)
    return CausalForest(title="Causal forest", assumptions=ASSUMPTIONS, **fields)


def _design(treatment_model: object) -> Design | None:
    if isinstance(treatment_model, Design):
        return treatment_model
    if treatment_model is None or (
        isinstance(treatment_model, str) and treatment_model == "forest"
    ):
        return None
    raise OptionError(
        "A causal forest's treatment_model is 'forest' or a known design, such as "
        f"ko.Bernoulli(0.5), not {treatment_model!r}."
    )
