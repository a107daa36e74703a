"""The result of an estimator that rests on fitted models, which other estimators can reuse."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.average import results
from knockon.average.counts import category_notes, require_shared_ranges, require_two_in_each_arm
from knockon.average.inference import Inference
from knockon.average.learning import covariates_of, linear_design
from knockon.average.nuisances import Analysis
from knockon.average.overlap import Overlap
from knockon.average.scores import (
    AIPW,
    IPW,
    LABELS,
    PARTIAL,
    REGRESSION,
    Method,
    raw_propensity,
    residuals,
)
from knockon.data.panel import Panel
from knockon.errors import OptionError
from knockon.inference.scores import MEANINGS
from knockon.models.learners import Model
from knockon.results.effects import EXTRAPOLATED, SOUND

_LITTLE_LEFT = 0.1
_TITLES = {
    AIPW: "Augmented inverse probability weighting",
    IPW: "Inverse probability weighting",
    REGRESSION: "Regression adjustment",
    PARTIAL: "Partially linear model",
}
_MEANINGS = MEANINGS | {
    "late": "the average effect on compliers: those whose treatment follows the instrument",
    "effect": "the effect of one more unit of treatment, or if that varies a weighted average",
}
_MODELS_ASSUMED = {
    AIPW: "At least one of the outcome and treatment models is right.",
    IPW: "The treatment model is right.",
    REGRESSION: "The outcome model is right.",
    PARTIAL: "The treatment model is right, and the effect is linear in the treatment.",
}
_INSTRUMENT = (
    "Given the covariates the instrument is as good as random, affects the outcome only through "
    "the treatment, and pushes everyone's treatment the same way."
)
_PARALLEL_TRENDS = (
    "Without treatment, treated and untreated units with the same covariates would have changed "
    "alike, and nobody reacted before the treatment began."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelledEffects(results.AdjustedEffects):
    _inference: Inference
    _method: Method

    def reuse(self, method: str, **options: Any) -> "ModelledEffects":
        """Another estimator on the same folds and fitted models.

        `method` is "aipw", "ipw", "regression_adjustment" or "partial_linear". The options
        `estimand`, `normalize`, `clip` and `sandwich` may be changed too.
        """
        if unknown := sorted(set(options) - {"estimand", "normalize", "clip", "sandwich"}):
            raise OptionError(f"{unknown[0]} would change the models. Fit again to change it.")
        wanted = replace(self._method, name=method, **options)
        if self._overlap is None and method != PARTIAL:
            raise OptionError(f"{method} needs a treatment and an instrument of two values.")
        effects = fit_effects(self._inference, wanted, self._panel)
        return replace(effects, call=self.call.then("reuse", method, **options))

    def by(self, name: str) -> "ModelledEffects":
        """The effect within each value of a column, from the same fitted models."""
        effects = fit_effects(replace(self._inference, by=name), self._method, self._panel)
        return replace(effects, call=self.call.then("by", name))

    def predictions(self, repeat: int = 0) -> pd.DataFrame:
        """Each unit's fold, and what the models that this estimator uses predicted for it."""
        analysis, name = self._inference.analysis, self._method.name
        if repeat not in range(analysis.repeats):
            raise OptionError(f"repeat must be from 0 to {analysis.repeats - 1}, not {repeat!r}.")
        table = {"fold": analysis.splits[repeat]}
        if name != REGRESSION:
            table["propensity"] = raw_propensity(analysis, repeat)
        if name == PARTIAL:
            table["mean"] = analysis.fit("outcome", repeat).predictions
        elif name != IPW:
            table["control_mean"] = analysis.fit("outcome", repeat, 0).predictions
            table["treated_mean"] = analysis.fit("outcome", repeat, 1).predictions
        return pd.DataFrame(table, index=analysis.sample.frame.index, copy=True)

    def _find_weights(self) -> Floats:
        analysis, sample = self._inference.analysis, self.sample
        method, weights = self._method.suited_to(analysis), sample.weights * sample.subset
        estimates = (
            method.estimate(analysis, repeat, weights) for repeat in range(analysis.repeats)
        )
        return np.mean([estimate.outcome_weights() for estimate in estimates], axis=0)


def fit_effects(inference: Inference, asked: Method, panel: Panel | None = None) -> ModelledEffects:
    analysis, sample = inference.analysis, inference.analysis.sample
    method = asked.suited_to(analysis)
    require_two_in_each_arm(sample, analysis.arm, analysis.arm_name)
    overlap = _overlap(analysis, method)
    if overlap is not None:
        overlap.check()
    rows = inference.rows(method)
    term = (
        "effect" if method.name == PARTIAL else "late" if analysis.instrument else method.estimand
    )
    table = inference.table(term, rows)
    if overlap is not None and overlap.extrapolated:
        table["status"] = table["status"].replace(SOUND, EXTRAPOLATED)

    facts = sample.facts() | _model_facts(analysis, method)
    notes = [*dict.fromkeys(row.reason for row in rows.values() if row.reason)]
    if overlap is not None:
        facts["propensity"] = overlap.describe()
        notes += overlap.notes() + category_notes(sample, analysis.arm, overlap.estimand)
    else:
        notes += _dose_notes(analysis)
    if rows[None].first_stage:
        facts["first stage"] = rows[None].first_stage
    notes += [*rows[None].cautions, *results.missing_notes(sample)]
    if analysis.folds == 1 and analysis.crowded:
        notes.append(
            "A linear model has under ten rows for each coefficient, so without cross-fitting the "
            "interval is probably too short. Set `folds` to 5."
        )
    identifying = _INSTRUMENT if analysis.instrument else results.UNCONFOUNDED
    effects = ModelledEffects(
        title=_TITLES[method.name],
        facts=facts,
        meanings={term: _MEANINGS[term]},
        notes=tuple(notes),
        assumptions=(
            identifying if panel is None else _PARALLEL_TRENDS,
            results.POSITIVITY,
            _MODELS_ASSUMED[method.name],
            results.NO_INTERFERENCE,
        ),
        _table=table,
        level=inference.level,
        outcome_name=sample.outcome_name,
        sample=sample,
        method=LABELS[method.name],
        estimand=term,
        _overlap=overlap,
        _panel=panel,
        _inference=inference,
        _method=asked,
    )
    return effects if panel is None else _as_differences(effects, panel)


def _as_differences(effects: ModelledEffects, panel: Panel) -> ModelledEffects:
    analysis = effects._inference.analysis
    adjusted = any(
        covariates_of(analysis.model(role), analysis.sample).names for role in ("outcome", "arm")
    )
    return replace(
        effects,
        title="Difference in differences" + f" by {effects.title.lower()}" * adjusted,
        facts={"change": " to ".join(panel.periods), **effects.facts},
        notes=(*panel.notes, *effects.notes),
    )


def _overlap(analysis: Analysis, method: Method) -> Overlap | None:
    sample = analysis.sample
    if not analysis.binary:
        return None
    estimand = "overlap" if method.name == PARTIAL else method.estimand
    known = analysis.treatment_model.is_design
    if not known:
        require_shared_ranges(sample, analysis.arm, analysis.arm_name)
    if method.name == REGRESSION and not known:
        design = linear_design(analysis.outcome_model, sample)
        return Overlap.screen(sample, design, analysis.arm, analysis.arm_name, estimand)
    propensity = np.mean(
        [raw_propensity(analysis, repeat) for repeat in range(analysis.repeats)], axis=0
    )
    weights = sample.weights * sample.subset
    overlap = Overlap(
        propensity, analysis.arm, analysis.arm_name, weights, estimand, known, method.clip
    )
    return overlap if known or analysis.treatment_model.is_linear else overlap.calibrate()


def _dose_notes(analysis: Analysis) -> list[str]:
    """For a continuous treatment, overlap is the variation that the covariates leave."""
    left = residuals(analysis, "arm", 0)[0][analysis.sample.observed].var() / analysis.arm.var()
    if left > _LITTLE_LEFT:
        return []
    return [
        f"Poor overlap: the covariates explain {1 - left:.0%} of the variance of "
        f"{analysis.arm_name}. Small errors in the models can then swamp what is left."
    ]


def _model_facts(analysis: Analysis, method: Method) -> dict[str, str]:
    facts, models = {}, {}
    if analysis.instrument is not None:
        facts["instrument"] = analysis.instrument
    if method.name != IPW:
        models["outcome model"] = analysis.outcome_model
    if method.name != REGRESSION:
        models["treatment model"] = analysis.treatment_model
    facts |= {role: _describe(model, analysis) for role, model in models.items()}
    folds = f"by {analysis.folds}" if isinstance(analysis.folds, str) else f"{analysis.folds} folds"
    repeats = f", drawn {analysis.repeats} times" * (analysis.repeats > 1)
    facts["cross-fitting"] = "none" if analysis.folds == 1 else folds + repeats
    if any(model.is_linear for model in models.values()):
        facts["standard error"] = (
            "sandwich, which counts the fitting of linear models"
            if method.sandwich
            else "from the scores alone, which takes both models to be right"
        )
    return facts


def _describe(model: Model, analysis: Analysis) -> str:
    if model.formula is not None:
        return f"linear, ~ {model.formula}"
    name = f"forest of {analysis.trees} trees" if model.is_forest else model.name
    names = model.columns if model.columns is not None else analysis.sample.covariates.names
    if model.is_design:
        return repr(model.learner)
    shown = ", ".join(map(str, names[:12])) + f" and {len(names) - 12} more" * (len(names) > 12)
    return f"{name} on {shown}" if names else "a constant"
