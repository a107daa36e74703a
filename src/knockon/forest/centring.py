"""Predicting a column from the covariates alone, so that the causal forest sees what is left."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from knockon.arrays import Floats
from knockon.data.sample import Sample
from knockon.models.crossfit import CrossFit
from knockon.models.folds import Folds
from knockon.models.learners.auto import Auto
from knockon.models.learners.base import Role, Task
from knockon.models.search.found import Found
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.growing import Settings, Training
from knockon.models.trees.levels import LevelledForest
from knockon.models.trees.regression import Forest

FEWEST_REGRESSION_TREES = 50


class Part(IntEnum):
    """Each forest draws from its own stream of the one seed."""

    OUTCOME = 1
    TREATMENT = 2
    SPREAD = 3
    BASELINE = 4
    RANKING = 5
    PILOT = 6


@dataclass(frozen=True, eq=False)
class ByForest:
    """Out of bag. These forests are large and seldom wanted again, so they regrow from the seed."""

    settings: Settings
    n_jobs: int | None

    modifiers = Found()

    def predict(self, training: Training, target: Floats, part: Part) -> Floats:
        return pool(training, self._grow(training, target, part).out_of_bag())

    def transposed(self, training: Training, target: Floats, part: Part, vector: Floats) -> Floats:
        return self._grow(training, target, part).smooth_transposed(pool(training, vector))

    def _grow(self, training: Training, target: Floats, part: Part) -> Forest | LevelledForest:
        given, trees = self.settings, regression_trees(self.settings)
        own = Settings(trees, candidates=given.candidates, seed=given.seed, stream=part)
        forest = Forest(Ensemble.grow(training, target, None, own, self.n_jobs))
        # Chances and variances must stay within their ranges, which only the plain forest ensures.
        levelled = part in (Part.OUTCOME, Part.BASELINE)
        return LevelledForest.around(forest, target) if levelled else forest


@dataclass(frozen=True, eq=False)
class ByAuto:
    """Cross-fitted, on the terms that a search found."""

    sample: Sample
    learner: Auto
    folds: Folds
    n_jobs: int | None

    @property
    def modifiers(self) -> Found:
        return self.learner.modifiers

    def predict(self, training: Training, target: Floats, part: Part) -> Floats:
        return self._fit(training, target, part).predictions

    def transposed(self, training: Training, target: Floats, part: Part, vector: Floats) -> Floats:
        return self._fit(training, target, part).transposed(vector)

    def _fit(self, training: Training, target: Floats, part: Part) -> CrossFit:
        role = Role.ARM if part is Part.TREATMENT else Role.OUTCOME
        task = Task(role, self._features, target, training.weights, n_jobs=self.n_jobs)
        return CrossFit.fit(self.learner, task, self.folds, [part])

    @cached_property
    def _features(self) -> Floats:
        return self.learner.features(self.sample.covariates)


Centring = ByForest | ByAuto


def regression_trees(settings: Settings) -> int:
    return max(FEWEST_REGRESSION_TREES, settings.trees // 4)


def pool(training: Training, values: Floats) -> Floats:
    """Where no covariate varies, rows' predictions differ only by chance, so take their mean."""
    return values if training.varies else np.full(len(values), values.mean())
