"""The fitted parts of a causal forest: regression forests around one that finds slopes.

The scores need each unit's expected outcome under each treatment. Writing that as
m + (w - e) tau, from the centring forests, would put the noise of e into both halves of the score,
and shrink the average effect by an amount that does not vanish with more rows. So a further
forest predicts the baseline, Y - tau W, directly.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knockon.arrays import Floats
from knockon.data.panel import Panel
from knockon.data.sample import Sample
from knockon.forest.checks import require_overlap, require_usable
from knockon.models.assignment import Design
from knockon.models.trees.causal import SlopeForest
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.growing import Settings, Training
from knockon.models.trees.levels import LevelledForest
from knockon.models.trees.regression import Forest

DEFAULT_TREES = 2_000
FEWEST_REGRESSION_TREES = 50
# Each forest draws from its own stream of the one seed.
OUTCOME, TREATMENT, SPREAD, BASELINE, RANKING = range(1, 6)
LEAST_UNEXPLAINED = 0.01


@dataclass(frozen=True, eq=False)
class Fitted:
    """Out-of-bag predictions from the covariates."""

    outcome: Floats
    treatment: Floats  # the propensity, if the treatment is binary
    treatment_variance: Floats  # empty if the treatment is binary
    effect: Floats
    baseline: Floats  # the outcome if untreated, or at the mean dose


@dataclass(frozen=True, eq=False)
class Model:
    sample: Sample
    settings: Settings
    clip: float
    fitted: Fitted
    ensemble: Ensemble
    panel: Panel | None = None  # if the outcomes are changes

    @classmethod
    def grow(
        cls,
        sample: Sample,
        settings: Settings,
        clip: float,
        n_jobs: int | None,
        design: Design | None = None,
        panel: Panel | None = None,
    ) -> "Model":
        require_usable(sample, settings, clip, design)
        # Trees come in pairs.
        settings = replace(settings, trees=settings.trees + settings.trees % 2)
        training = training_rows(sample)

        def predicted(target: Floats, stream: int) -> Floats:
            forest = _regression(training, target, settings, stream, n_jobs)
            return _pool(training, forest.out_of_bag())

        if design is None:
            treatment = predicted(sample.treatment, TREATMENT)
        else:
            treatment = design.probabilities(sample)
        dose = sample.treatment - treatment
        require_overlap(sample, dose.var() > LEAST_UNEXPLAINED * sample.treatment.var())
        variance = np.empty(0) if sample.binary_treatment else predicted(dose**2, SPREAD)
        outcome = predicted(sample.outcome, OUTCOME)
        ensemble = Ensemble.grow(training, sample.outcome - outcome, dose, settings, n_jobs)
        effect = _pool(training, SlopeForest(ensemble, dose).predict(None))
        require_overlap(sample, bool(np.isfinite(effect).all()))
        baseline = predicted(sample.outcome - effect * _above_baseline(sample), BASELINE)
        fitted = Fitted(outcome, treatment, variance, effect, baseline)
        return cls(sample, settings, clip, fitted, ensemble, panel)

    @cached_property
    def binary(self) -> bool:
        return self.sample.binary_treatment

    @cached_property
    def outcome_residual(self) -> Floats:
        return self.sample.outcome - self.fitted.outcome

    @cached_property
    def treatment_residual(self) -> Floats:
        return self.sample.treatment - self.fitted.treatment

    @cached_property
    def above_baseline(self) -> Floats:
        return _above_baseline(self.sample)

    @property
    def slopes(self) -> SlopeForest:
        return SlopeForest(self.ensemble, self.treatment_residual)

    @cached_property
    def effect_variances(self) -> Floats:
        return _pool(self.ensemble.training, self.slopes.predict_with_variance(None)[1])

    def weigh(self, on_baseline: Floats, on_effect: Floats) -> Floats:
        """Turn coefficients on the fitted baselines and effects into coefficients on outcomes."""
        target = self.sample.outcome - self.fitted.effect * self.above_baseline
        direct = self._transposed(target, BASELINE, on_baseline)
        on_effect = _pool(self.ensemble.training, on_effect - direct * self.above_baseline)
        return direct + self.weigh_effects(on_effect, None)

    def weigh_effects(self, on_effect: Floats, features: Floats | None) -> Floats:
        """The same for the effects at some points, or out of bag."""
        centred = self.slopes.smooth_transposed(on_effect, features)
        return centred - self._transposed(self.sample.outcome, OUTCOME, centred)

    def _transposed(self, target: Floats, stream: int, vector: Floats) -> Floats:
        # Regression forests are large and seldom wanted again, so they are regrown from the seed.
        training = self.ensemble.training
        forest = _regression(training, target, self.settings, stream, self.ensemble.n_jobs)
        return forest.smooth_transposed(_pool(training, vector))


def training_rows(sample: Sample) -> Training:
    covariates = sample.covariates
    return Training.prepare(
        covariates.values,
        [sample.outcome, sample.treatment],
        sample.weights,
        sample.clusters,
        covariates.categorical,
    )


def _regression(
    training: Training, target: Floats, settings: Settings, stream: int, n_jobs: int | None
) -> Forest | LevelledForest:
    trees = max(FEWEST_REGRESSION_TREES, settings.trees // 4)
    own = Settings(trees, candidates=settings.candidates, seed=settings.seed, stream=stream)
    forest = Forest(Ensemble.grow(training, target, None, own, n_jobs))
    # Chances and variances must stay within their ranges, which only the plain forest ensures.
    return LevelledForest.around(forest, target) if stream in (OUTCOME, BASELINE) else forest


def _pool(training: Training, values: Floats) -> Floats:
    """Where no covariate varies, rows' predictions differ only by chance, so take their mean."""
    return values if training.varies else np.full(len(values), values.mean())


def _above_baseline(sample: Sample) -> Floats:
    return sample.treatment - (0 if sample.binary_treatment else sample.treatment.mean())
