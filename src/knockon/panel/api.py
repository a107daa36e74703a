"""Difference in differences for two periods, plain or doubly robust."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from knockon.average.inference import Inference
from knockon.average.nuisances import Analysis, parse_models
from knockon.average.result import ModelledEffects, fit_effects
from knockon.average.scores import AIPW, IPW, REGRESSION, Method
from knockon.data.columns import Table, as_frame, as_names
from knockon.data.panel import Panel
from knockon.data.sample import Sample
from knockon.errors import OptionError, require_choice, require_level
from knockon.inference.scores import difference_in_means
from knockon.inference.variance import VarianceRule, variance_rule
from knockon.models.learners import LINEAR
from knockon.results.base import format_number
from knockon.results.calls import recorded


@recorded
def did(
    data: Table,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    unit: str,
    time: str,
    periods: Sequence[object] | None = None,
    method: str = AIPW,
    outcome_model: Any = None,
    treatment_model: Any = None,
    folds: int | None = None,
    repeats: int = 1,
    normalize: bool = True,
    clip: float = 0.01,
    cluster: str | None = None,
    weights: str | None = None,
    subset: str | None = None,
    by: str | None = None,
    treated: object = None,
    trees: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
) -> ModelledEffects:
    """The effect on the treated, from each unit's change between two periods.

    With covariates this is the doubly robust estimator of Sant'Anna and Zhao (2020).

    Args:
        data: A long table, with a row for each unit and period.
        treatment: Marks the treated group, in both periods or in the later one alone.
        covariates: Columns that trends may depend on, read in the earlier period. An empty list
            gives the plain difference in differences.
        unit: The column of ids.
        time: The column of periods.
        periods: The two to compare, the earlier first, if there are more or their order is unclear.
        method: "aipw", "ipw" or "regression_adjustment".
        outcome_model: As for `aipw`, but "linear" by default.
        treatment_model: Likewise.
        folds: By default 1 if both models are linear, and otherwise 5.

    The other arguments are those of `aipw`.
    """
    require_level(level)
    require_choice("method", method, (AIPW, IPW, REGRESSION))
    if not isinstance(subset, str | None):
        raise OptionError("subset must name a column, as a unit has several rows.")
    frame, names = as_frame(data), as_names(covariates)
    models = parse_models(outcome_model, treatment_model, LINEAR)
    read = [name for model in models for name in model.reads(frame.columns)]
    labels = [cluster, subset, by, folds if isinstance(folds, str) else None]
    panel = Panel.from_table(
        frame,
        outcome=outcome,
        treatment=treatment,
        unit=unit,
        time=time,
        keep=[*names, *read, *as_names(weights)],
        constant=[name for name in labels if name is not None],
        periods=periods,
        treated=treated,
    )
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
    parametric = all(model.is_linear or model.is_design for model in models)
    analysis = Analysis.plan(
        sample,
        models=models,
        folds=(1 if parametric else 5) if folds is None else folds,
        repeats=repeats,
        trees=trees,
        seed=seed,
        n_jobs=n_jobs,
    )
    rule = variance_rule(analysis.sample.clusters)
    inference = Inference(replace(analysis, least_squares=True), rule, level, by)
    effects = fit_effects(inference, Method(method, "att", normalize, clip), panel)
    if not names and not read:
        return effects
    return replace(effects, facts={**effects.facts, "unadjusted": _unadjusted(sample, rule)})


def _unadjusted(sample: Sample, rule: VarianceRule) -> str:
    plain = difference_in_means(sample.outcome, sample.treatment, sample.weights * sample.subset)
    error = float(rule.variance(plain.influence)) ** 0.5
    return f"{format_number(plain.estimate, error)} (standard error {format_number(error)})"
