"""Fitting both models of `aaipw`, or the one of `auto_g`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit

from knockon.arrays import Flags, Floats
from knockon.data.columns import as_names, indicator
from knockon.data.covariates import Features
from knockon.data.ties import with_values
from knockon.errors import DataError, listing
from knockon.inference.support import Support
from knockon.inference.variance import VarianceRule
from knockon.models.choice import Model, without_covariate
from knockon.models.folds import Folds
from knockon.models.glm import MILD_PENALTY
from knockon.models.learners.linear import Linear
from knockon.models.response import Response
from knockon.network import wording
from knockon.network.dependence import Dependence, choose_rule
from knockon.network.estimator import Estimator, Unsupported
from knockon.network.exposure import Exposure
from knockon.network.learning import Learning, describe_crossing
from knockon.network.outcome.contagion import ContagiousOutcome
from knockon.network.outcome.covariate_model import CovariateAveraged
from knockon.network.outcome.model import (
    LinearOutcome,
    NoOutcome,
    Outcome,
    Prediction,
    fit_outcome,
    observed_varying,
)
from knockon.network.propensity.model import Propensity, fitted_propensity, known_propensity
from knockon.network.propensity.weights import Weighting
from knockon.network.redraws import Redraws, is_small
from knockon.network.scorer import Analysis
from knockon.network.setting import Setting, Stream
from knockon.network.terms.choice import both_terms
from knockon.network.terms.default import Terms, side_by_side
from knockon.network.terms.searched import SearchedTerms

_DRAWS_IN_REDRAW = 300
TITLES = {
    "aaipw": "Doubly robust effects on a network",
    "weighting": "Effects on a network, by weighting alone",
    "regression": "Effects on a network, by the outcome model alone",
}
LABELS = {"aaipw": "AAIPW", "weighting": "Weighting", "regression": "Regression"}


@dataclass(frozen=True, eq=False)
class BothModels:
    """The options of `aaipw` that say how its models are fitted and used."""

    exposure: Exposure
    outcome_model: Model
    treatment_model: Model
    unsupported: Unsupported
    estimator: str
    contagion: bool | str
    folds: int | str
    repeats: int
    draws: int
    propensity_feature: bool
    normalize: bool
    cap: bool
    variance: Any
    level: float

    def fit(self) -> Analysis:
        exposure, setting = self.exposure, self.exposure.setting
        learners = self.outcome_model.learner, self.treatment_model.learner
        draws = Learning.draw(setting, learners, self.folds, self.repeats)
        terms, for_treatment = both_terms(exposure, self.outcome_model, self.treatment_model)
        propensities = self._propensities(terms, for_treatment, draws)
        extras = [self._propensity_columns(each) for each in propensities]
        outcomes = [self._outcome(terms, *each) for each in zip(draws, extras, strict=True)]
        fitted, fields = _explained(terms, outcomes[0].observed.mean), propensities[0].fields
        chances = None if fields is None else chances_alone(fields, setting.sent.mean())
        dependence = choose_rule(setting, self.variance, fitted, chances)
        estimators = [
            Estimator(exposure, outcome, weighting, dependence.rule, self.unsupported)
            for outcome, weighting in zip(
                outcomes, self._weightings(terms, propensities), strict=True
            )
        ]
        analysis = self._describe(estimators, propensities[0], draws, dependence)
        parametric = all(learner.parametric for learner in learners)
        if self.variance is None and parametric and not self.contagion and is_small(setting):
            refit = partial(self._refit, terms, for_treatment, draws[0], dependence.rule)
            redraws = Redraws.of(setting, self.treatment_model.design, chances, refit)
            variance = f"{analysis.facts['variance']}; calibrated by redrawing the treatment"
            facts = {**analysis.facts, "variance": variance}
            return replace(analysis, redraws=redraws, facts=facts)
        if not self.contagion:
            return analysis
        asked = exposure, terms, self.contagion, MILD_PENALTY
        weights = setting.sample.weights * setting.sample.observed
        spreading = [
            replace(estimator, outcome=ContagiousOutcome.fit(*asked, weights, extra))
            for estimator, extra in zip(estimators, extras, strict=True)
        ]
        whole = self._describe(spreading, propensities[0], draws, dependence)
        return replace(whole, within_radius=analysis)

    def with_uptake(self, analysis: Analysis, name: str, taken: Floats) -> Analysis:
        """Add the same models' fit to who took the treatment, of which `analysis` has the offer."""
        setting, assigned = self.exposure.setting, self.exposure.setting.sample.treatment_name
        if not np.ptp(taken):
            raise DataError(f"Column {name!r} (treatment) never varies, so nobody complies.")
        sample = replace(setting.sample, outcome=taken, outcome_name=name)
        exposure = replace(self.exposure, setting=replace(setting, sample=sample))
        return replace(
            analysis,
            title=f"{analysis.title}, for compliers",
            facts={"instrument": f"{assigned}, for {name}", **analysis.facts},
            uptake=replace(self, exposure=exposure, variance=self.variance or "network").fit(),
        )

    def _without(self, name: str) -> Analysis:
        models, sample = (self.outcome_model, self.treatment_model), self.exposure.setting.sample
        outcome, treatment = without_covariate(models, sample, name)
        options: dict[str, Any] = {"outcome_model": outcome, "treatment_model": treatment}
        return replace(self, **options, variance=self.variance or "network").fit()

    def _refit(
        self,
        terms: Terms,
        for_treatment: Terms,
        learning: Learning,
        rule: VarianceRule,
        setting: Setting,
    ) -> Estimator:
        """The same models and terms, on another assignment."""
        exposure = replace(self.exposure, setting=setting)
        anew = replace(self, exposure=exposure, draws=min(self.draws, _DRAWS_IN_REDRAW))
        propensities = anew._propensities(terms, for_treatment, [learning])
        outcome = anew._outcome(terms, learning, anew._propensity_columns(propensities[0]))
        return Estimator(
            exposure, outcome, anew._weightings(terms, propensities)[0], rule, "ignore"
        )

    def _propensities(
        self, outcome_terms: Terms, terms: Terms, draws: list[Learning]
    ) -> list[Propensity]:
        exposure, model = self.exposure, self.treatment_model
        if model.design is not None:
            return [known_propensity(exposure, model.design, self.draws, terms.covariates)] * len(
                draws
            )
        names = as_names([*outcome_terms.covariates.names, *terms.covariates.names])
        read = exposure.setting.sample.covariates_named(names, as_amounts=False)
        if model.learner.parametric:
            return [fitted_propensity(exposure, terms, model.learner, draws[0], read)] * len(draws)
        return [fitted_propensity(exposure, terms, model.learner, each, read) for each in draws]

    def _propensity_columns(self, propensity: Propensity) -> Features | None:
        """Free if the outcome model is right, and they remove much of the bias if it is wrong."""
        if propensity.fields is None or not self.propensity_feature:
            return None
        setting, fields = self.exposure.setting, propensity.fields - propensity.fields.mean()
        columns = {
            "treatment log odds": fields,
            "neighbour_sum(treatment log odds)": setting.rings[0] @ fields,
        }
        return Features.stack(columns, len(setting))

    def _outcome(self, terms: Terms, learning: Learning, extra: Features | None) -> Outcome:
        if self.estimator == "weighting":
            return NoOutcome(Prediction(np.zeros(len(learning.setting))))
        return fit_outcome(self.exposure, terms, self.outcome_model.learner, learning, extra)

    def _weightings(
        self, terms: Terms, propensities: list[Propensity]
    ) -> Sequence[Weighting | None]:
        """By the chance of each unit's exposure, joined to that of having an outcome."""
        if self.estimator == "regression":
            return [None] * len(propensities)
        sample, responses = self.exposure.setting.sample, []
        log_response: Floats | float = 0.0
        if not sample.observed.all():
            design = side_by_side(terms.fixed, observed_varying(self.exposure, terms)).values
            responses = [Response.fit(sample, Linear(), design, Folds.none(len(sample)))]
            log_response = np.where(sample.observed, np.log(responses[0].chance), np.inf)
        return [
            Weighting(
                self.exposure,
                each.log_probability + log_response,
                (*each.factors.values(), *responses),
                self.cap and not self.exposure.setting.by_saturation,
                self.normalize,
            )
            for each in propensities
        ]

    def _describe(
        self,
        estimators: list[Estimator],
        propensity: Propensity,
        draws: list[Learning],
        dependence: Dependence,
    ) -> Analysis:
        first, learners = estimators[0], (self.outcome_model.learner, self.treatment_model.learner)
        contagion = isinstance(first.outcome, ContagiousOutcome)
        models = self.outcome_model, self.treatment_model
        crossing, notes = describe_crossing(models, draws, self.folds, self.repeats)
        return Analysis(
            title=TITLES[self.estimator] + (", with contagion" if contagion else ""),
            label=LABELS[self.estimator],
            estimators=estimators,
            outcome_learner=learners[0],
            treatment_learner=learners[1],
            folds=draws[0].folds,
            support=propensity.support,
            level=self.level,
            facts=wording.model_facts(first, propensity.description) | crossing,
            notes=(*dependence.notes, *notes, *wording.scope_notes(first, contagion)),
            coefficients=_coefficients(first.outcome) | propensity.coefficients,
            dependence=dependence,
            propensity=propensity,
            without=self._without,
            contagion=contagion,
        )


def fit_outcome_alone(
    exposure: Exposure,
    model: Model,
    *,
    contagion: bool | str,
    coding: bool | str,
    covariate_model: bool,
    coefficients: Mapping[str, float] | None,
    penalty: float,
    variance: Any,
    level: float,
) -> Analysis:
    setting, sample = exposure.setting, exposure.setting.sample
    terms, screening = both_terms(exposure, model, model if model.formula is None else None)
    support = Support.screened(sample, terms.covariates, screening.fixed.values)
    support.require_some()
    rows = sample.weights * sample.observed * (coding_set(setting, coding) if coding else 1)
    fitted: LinearOutcome | ContagiousOutcome
    if contagion:
        fitted = ContagiousOutcome.fit(exposure, terms, contagion, penalty, rows)
    else:
        fitted = LinearOutcome.fit(exposure, terms, penalty, rows)
    notes: tuple[str, ...] = ()
    if coefficients is not None:
        fitted = fitted.with_coefficients(coefficients)
        notes = ("Coefficients were given, so the intervals leave out their estimation.",)
    averaged: Outcome = CovariateAveraged(fitted, contagion or True) if covariate_model else fitted
    explained = _explained(terms, fitted.regression.fitted)
    dependence = choose_rule(setting, variance, explained, support.propensity)
    estimator = Estimator(exposure, averaged, None, dependence.rule)
    method = f"coding, on {np.count_nonzero(rows):,} units" if coding else "pseudo-likelihood"
    return Analysis(
        title="Auto-g-computation" + (", with contagion" if contagion else ""),
        label="Auto-g",
        estimators=[estimator],
        outcome_learner=model.learner,
        treatment_learner=model.learner,
        folds=Folds.none(len(sample)),
        support=support,
        level=level,
        facts=wording.model_facts(estimator, None) | {"fit": method},
        notes=(*notes, *dependence.notes, *wording.scope_notes(estimator, bool(contagion))),
        coefficients=_coefficients(fitted),
        dependence=dependence,
        contagion=bool(contagion),
    )


def chances_alone(fields: Floats, share: float) -> Floats:
    """Roughly, those of treatment given the covariates and not the neighbours' treatment."""
    return expit(fields - fields.mean() + logit(share))


def _explained(terms: Terms, fitted: Floats) -> Floats:
    """Effects of clusters would hide shared shocks, which still weigh on a mean's variance."""
    hidden = isinstance(terms, SearchedTerms) and terms.places is not None
    return np.zeros(len(fitted)) if hidden else fitted


def _coefficients(outcome: Outcome) -> dict[str, dict[str, float]]:
    if isinstance(outcome, LinearOutcome | ContagiousOutcome):
        return {"outcome": outcome.coefficients()}
    return {}


def coding_set(setting: Setting, coding: bool | str) -> Flags:
    ties = setting.ties
    if isinstance(coding, str):
        chosen = indicator(setting.sample.column(coding, "coding"), "coding") == 1
        tied = setting.network.nodes[chosen & (ties @ chosen.astype(float) > 0)]
        if len(tied):
            raise DataError(f"Units of column {coding!r} (coding) are tied: {listing(tied)}.")
        return chosen
    # In rounds, take each unit that outranks its undecided neighbours. Low degrees rank first.
    rank = 1 / (
        1 + np.diff(ties.indptr) + setting.generator(Stream.CODING_SET).random(len(setting))
    )
    chosen, undecided = np.zeros(len(setting), dtype=bool), setting.sample.observed
    while undecided.any():
        rivals = with_values(ties, (rank * undecided)[ties.indices]).max(axis=1).toarray().ravel()
        chosen |= undecided & (rank >= rivals)
        undecided = undecided & ~chosen & (ties @ chosen.astype(float) == 0)
    return chosen
