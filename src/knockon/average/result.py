"""The results of this family. Those that rest on fitted models can lend them to other methods."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from knockon.average.methods import AIPW, IPW, PARTIAL, REGRESSION
from knockon.average.scorer import AverageScorer
from knockon.errors import OptionError
from knockon.models.choice import idle_trees_notes
from knockon.models.learners.base import Role
from knockon.results import plots
from knockon.results.weighted import WeightedEffects
from knockon.results.wording import describe_folds, usual_assumptions

_TITLES = {
    AIPW: "Augmented inverse probability weighting",
    IPW: "Inverse probability weighting",
    REGRESSION: "Regression adjustment",
    PARTIAL: "Partially linear model",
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
CROWDED = (
    "A linear model has under ten rows for each coefficient, so without cross-fitting the interval "
    "is probably too short. Set `folds` to 5."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AdjustedEffects(WeightedEffects):
    """An average effect, adjusted for covariates."""

    def plot_overlap(self) -> "plots.Figure":
        """The spread of propensities in each arm.

        Returns:
            A matplotlib figure.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aipw(sim.units, **sim.roles)
            >>> figure = fit.plot_overlap()
        """
        return self.plot("overlap")

    def figures(self) -> dict[str, "plots.Figure"]:
        figures, chance = super().figures(), self._scorer.support.propensity
        if self._groups is None and chance is not None and np.ptp(chance) > 0:
            figures["Overlap"] = self.plot_overlap()
        return figures


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelledEffects(AdjustedEffects):
    """An average effect from fitted models, which other estimators can reuse."""

    _scorer: AverageScorer

    @classmethod
    def _describe(cls, scorer: AverageScorer) -> Self:
        nuisances, name = scorer.nuisances, scorer.method.name
        identifying, *others = usual_assumptions(scorer.sample)
        assumed = (_INSTRUMENT if nuisances.instrumented else identifying, _MODELS_ASSUMED[name])
        title = _TITLES[name]
        if scorer.sample.panel is not None:
            manner = f" by {title.lower()}" if nuisances.covariates.names else ""
            title = f"Difference in differences{manner}"
        notes = idle_trees_notes(nuisances.outcome_model, nuisances.treatment_model)
        effects = cls._of(
            scorer, title, facts=_facts(scorer), notes=notes, assumptions=(*assumed, *others)
        )
        crowded = len(nuisances.folds[0]) == 1 and nuisances.crowded
        return replace(effects, notes=(*effects.notes, CROWDED)) if crowded else effects

    def reuse(self, method: str, **options: Any) -> Self:
        """Another estimator on the same folds and fitted models.

        Args:
            method: "aipw", "ipw", "regression_adjustment" or "partial_linear".
            options: Any of `estimand`, `normalize`, `clip` and `sandwich`.

        Returns:
            That estimator's result.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aipw(sim.units, **sim.roles)
            >>> on_treated = fit.reuse("aipw", estimand="att")
        """
        if unknown := sorted(set(options) - {"estimand", "normalize", "clip", "sandwich"}):
            raise OptionError(f"{unknown[0]} would change the models. Fit again to change it.")
        old = self._scorer
        wanted = replace(old.asked, name=method, **options)
        effects = self._describe(AverageScorer.of(old.nuisances, wanted, old.rule, old.level))
        effects = effects if self._groups is None else effects._split(self._groups)
        return replace(effects, call=self.call.then("reuse", method, **options))

    def predictions(self, repeat: int = 0) -> pd.DataFrame:
        """Each unit's fold, and what the models that this estimator uses predicted for it.

        Returns:
            A table with a row for each unit.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aipw(sim.units, **sim.roles)
            >>> list(fit.predictions())
            ['fold', 'propensity', 'control_mean', 'treated_mean']
        """
        nuisances, name = self._scorer.nuisances, self._scorer.method.name
        if repeat not in range(count := len(nuisances.folds)):
            raise OptionError(f"repeat must be from 0 to {count - 1}, not {repeat!r}.")
        table = {"fold": nuisances.folds[repeat].labels}
        if name != REGRESSION:
            table["propensity"] = nuisances.propensity(repeat)
        if name == PARTIAL:
            table["mean"] = nuisances.fit(Role.OUTCOME, repeat).predictions
        elif name != IPW:
            table["control_mean"] = nuisances.fit(Role.OUTCOME, repeat, 0).predictions
            table["treated_mean"] = nuisances.fit(Role.OUTCOME, repeat, 1).predictions
        return pd.DataFrame(table, index=self.sample.frame.index, copy=True)


def _facts(scorer: AverageScorer) -> dict[str, str]:
    nuisances, folds = scorer.nuisances, scorer.nuisances.folds
    facts = {"instrument": nuisances.compared.treatment_name} if nuisances.instrumented else {}
    facts |= {role: model.describe(scorer.sample) for role, model in scorer.models.items()}
    facts["cross-fitting"] = describe_folds(folds, nuisances.folds_column)
    if any(model.learner.parametric and not model.design for model in scorer.models.values()):
        facts["standard error"] = (
            "sandwich, which counts the fitting of linear models"
            if scorer.method.sandwich
            else "from the scores alone, which takes both models to be right"
        )
    return facts
