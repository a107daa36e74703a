"""The fitted parts of a causal forest: regressions around a forest that finds slopes.

The scores need each unit's expected outcome under each treatment. Writing that as
m + (w - e) tau, from the centring, would put the noise of e into both halves of the score,
and shrink the average effect by an amount that does not vanish with more rows. So a further
regression predicts the baseline, Y - tau W, directly.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knockon.arrays import Floats
from knockon.data.sample import Sample
from knockon.errors import DataError, FitError, require_clip, require_count
from knockon.forest.centring import ByAuto, ByForest, Centring, Part, pool, regression_trees
from knockon.forest.trend import EffectModel, Trend
from knockon.forest.tuning import Pilot
from knockon.inference.support import (
    FEWEST_IN_GROUP,
    LEAST_DOSE_LEFT,
    Support,
    no_overlap,
    require_enough,
)
from knockon.models.choice import Model
from knockon.models.discovery import discover
from knockon.models.folds import Folds
from knockon.models.learners.auto import Auto
from knockon.models.learners.forest import ForestLearner
from knockon.models.learners.smoothers import same_sum
from knockon.models.response import Response
from knockon.models.trees.causal import SlopeForest
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.growing import Settings, Training
from knockon.models.trees.sampling import SamplingUnits
from knockon.parallel import algebra_threads

DEFAULT_TREES = 2_000
FOLDS = 5
FEWEST_CLUSTERS = 4


@dataclass(frozen=True, eq=False)
class OutOfBag:
    """Predictions from the covariates."""

    outcome: Floats
    treatment: Floats  # the propensity, if the treatment is binary
    treatment_variance: Floats  # empty if the treatment is binary
    effect: Floats
    baseline: Floats  # the outcome if untreated, or at the mean dose
    response: Floats  # the chance of having an outcome


@dataclass(frozen=True, eq=False)
class GrownForest:
    sample: Sample
    settings: Settings
    clip: float
    fitted: OutOfBag
    ensemble: Ensemble
    centring: Centring  # of the outcome
    trend: Trend

    @classmethod
    @algebra_threads()
    def grow(
        cls,
        sample: Sample,
        settings: Settings,
        models: tuple[Model, Model],
        clip: float,
        n_jobs: int | None,
        *,
        own_leaves: bool,
    ) -> "GrownForest":
        """`models` centre the outcome and the treatment. With `own_leaves` it picks their size."""
        _require_usable(sample, settings, clip)
        # Trees come in pairs.
        settings = replace(settings, trees=settings.trees + settings.trees % 2)
        everyone = answering = training_rows(sample)
        response, outcome = np.ones(len(sample)), np.nan_to_num(sample.outcome)
        if not sample.observed.all():
            response = _response_chance(sample, settings, clip, n_jobs)
            answering = training_rows(sample, response)

        centring, of_treatment = _centrings(sample, settings, models, everyone.varies, n_jobs)
        treatment, variance = sample.chance, np.empty(0)
        if treatment is None:
            treatment = of_treatment.predict(everyone, sample.treatment, Part.TREATMENT)
        dose = sample.treatment - treatment
        if dose.var() <= LEAST_DOSE_LEFT * sample.treatment.var():
            raise no_overlap(sample)
        if not sample.binary_treatment:
            variance = ByForest(settings, n_jobs).predict(everyone, dose**2, Part.SPREAD)
        expected = centring.predict(answering, outcome, Part.OUTCOME)
        centred = outcome - expected
        pilot = Pilot(answering, centred, dose, settings, n_jobs)
        if own_leaves:
            settings = replace(settings, leaf_size=pilot.leaf_size())
        trend = Trend(sample, centring.modifiers, centred, dose, answering.weights)
        trend = replace(trend, share=pilot.trend_share(trend, settings.leaf_size))
        ensemble = Ensemble.grow(answering, centred, dose, settings, n_jobs, trend.explained)
        effect = pool(answering, EffectModel(trend, SlopeForest(ensemble, dose)).predict(None))
        if not np.isfinite(effect).all():
            raise no_overlap(sample)
        baseline = centring.predict(
            answering, outcome - effect * _above_baseline(sample), Part.BASELINE
        )
        fitted = OutOfBag(expected, treatment, variance, effect, baseline, response)
        grown = cls(sample, settings, clip, fitted, ensemble, centring, trend)
        grown.support.require_some()
        return grown

    @cached_property
    def support(self) -> Support:
        return replace(self._support(), sets_aside=isinstance(self.centring, ByAuto))

    def _support(self) -> Support:
        sample, covariates, fitted = self.sample, self.sample.covariates, self.fitted
        if not sample.binary_treatment:
            residual = self.treatment_residual
            return Support.of_dose(sample, covariates, residual, fitted.treatment_variance)
        if sample.chance is not None:
            return Support.randomised(sample, covariates)
        return Support.estimated(sample, covariates, fitted.treatment, flexible=True)

    @cached_property
    def units(self) -> SamplingUnits:
        """Of every row, whether or not it has an outcome."""
        complete = self.sample.observed.all()
        return (self.ensemble.training if complete else training_rows(self.sample)).units

    @cached_property
    def outcome(self) -> Floats:
        """With zero for a missing one, which has no weight."""
        return np.nan_to_num(self.sample.outcome)

    @cached_property
    def response_weights(self) -> Floats:
        return self.sample.observed / self.fitted.response

    @cached_property
    def outcome_residual(self) -> Floats:
        return self.outcome - self.fitted.outcome

    @cached_property
    def treatment_residual(self) -> Floats:
        return self.sample.treatment - self.fitted.treatment

    @cached_property
    def treatment_mean(self) -> float:
        return float(np.average(self.sample.treatment, weights=self.sample.weights))

    @cached_property
    def treatment_variance(self) -> float:
        return float(self.sample.treatment.var())

    @cached_property
    def above_baseline(self) -> Floats:
        return _above_baseline(self.sample)

    @property
    def slopes(self) -> EffectModel:
        return EffectModel(self.trend, SlopeForest(self.ensemble, self.treatment_residual))

    @cached_property
    def effect_variances(self) -> Floats:
        return pool(self.ensemble.training, self.slopes.predict_with_variance(None)[1])

    def weigh(self, on_baseline: Floats, on_effect: Floats) -> Floats:
        """Turn coefficients on the fitted baselines and effects into coefficients on outcomes."""
        target = self.outcome - self.fitted.effect * self.above_baseline
        direct = self._transposed(target, self.fitted.baseline, Part.BASELINE, on_baseline)
        on_effect = pool(self.ensemble.training, on_effect - direct * self.above_baseline)
        return direct + self.weigh_effects(on_effect, None)

    def weigh_effects(self, on_effect: Floats, features: Floats | None) -> Floats:
        """The same for the effects at some points, or out of bag."""
        centred = self.slopes.smooth_transposed(on_effect, features)
        return centred - self._transposed(self.outcome, self.fitted.outcome, Part.OUTCOME, centred)

    def _transposed(self, target: Floats, fitted: Floats, part: Part, vector: Floats) -> Floats:
        weights = self.centring.transposed(self.ensemble.training, target, part, vector)
        if not same_sum(weights, target, vector @ fitted, np.abs(vector).sum()):
            raise FitError(
                "This forest's centring could not be grown again as it was, so its outcome weights "
                "are not known. Fit the forest again."
            )
        return weights


def training_rows(sample: Sample, response: Floats | None = None) -> Training:
    """Every row; or those with an outcome, each weighted by the inverse of its `response`."""
    covariates, weights = sample.covariates, sample.weights
    return Training.prepare(
        covariates.values,
        [np.nan_to_num(sample.outcome), sample.treatment],
        weights if response is None else weights * sample.observed / response,
        sample.clusters,
        covariates.categorical,
    )


def _require_usable(sample: Sample, settings: Settings, clip: float) -> None:
    require_count("trees", settings.trees, least=8)
    require_clip(clip)
    training = (sample.weights > 0) & sample.observed
    if sample.clusters is not None and len(np.unique(sample.clusters[training])) < FEWEST_CLUSTERS:
        raise DataError(
            f"A causal forest needs {FEWEST_CLUSTERS} or more clusters. With so few, make the "
            "cluster a covariate instead."
        )
    require_enough(replace(sample, subset=training), FEWEST_IN_GROUP)


def _response_chance(sample: Sample, settings: Settings, clip: float, n_jobs: int | None) -> Floats:
    response = Response.fit(
        sample,
        ForestLearner(regression_trees(settings)),
        sample.covariates.values,
        Folds.none(len(sample)),
        categorical=sample.covariates.categorical,
        seed=settings.seed,
        n_jobs=n_jobs,
    )
    return replace(response, clip=max(clip, 1e-9)).chance


def _centrings(
    sample: Sample,
    settings: Settings,
    models: tuple[Model, Model],
    varies: bool,
    n_jobs: int | None,
) -> list[Centring]:
    forest = ByForest(settings, n_jobs)
    if not (varies and any(isinstance(model.learner, Auto) for model in models)):
        return [forest, forest]
    generator = np.random.default_rng(settings.seed)
    folds = Folds.draw(sample, FOLDS, 1, generator, arm=sample.treatment)[0]
    learners = [model.learner for model in discover(sample, sample, models, folds.order, n_jobs)]
    if isinstance(learners[0], Auto) and isinstance(learners[1], Auto):
        # The forest compares centred values, so both must be centred within clusters or neither.
        learners[1] = replace(learners[1], extra=learners[0].extra)
    return [
        ByAuto(sample, each, folds, n_jobs) if isinstance(each, Auto) else forest
        for each in learners
    ]


def _above_baseline(sample: Sample) -> Floats:
    return sample.treatment - (0 if sample.binary_treatment else sample.treatment.mean())
