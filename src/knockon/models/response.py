"""The one rule for missing outcomes: units that have one stand in for like units that do not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.data.sample import Sample
from knockon.models.calibration import chance_limits
from knockon.models.crossfit import CrossFit
from knockon.models.folds import Folds
from knockon.models.learners.base import Learner, Role, Task


@dataclass(frozen=True, eq=False)
class Response:
    """Each unit's chance of having an outcome, given its treatment and covariates.

    An observed outcome is weighted by the inverse of that chance.
    """

    fits: tuple[tuple[Flags, CrossFit], ...]  # one for each arm, with that arm's rows
    share: float  # of the units that have an outcome
    clip: float = 0.01

    @classmethod
    def fit(
        cls,
        sample: Sample,
        learner: Learner,
        features: Floats,
        folds: Folds,
        *,
        categorical: Flags | None = None,
        seed: int = 0,
        repeat: int = 0,
        n_jobs: int | None = None,
    ) -> "Response":
        arms: Sequence[Flags] = [sample.treatment == 0, sample.treatment == 1]
        if not sample.binary_treatment:
            arms, features = [np.ones(len(sample), bool)], np.c_[features, sample.treatment]
            categorical = None if categorical is None else np.append(categorical, False)
        observed, clusters = sample.observed.astype(float), sample.clusters
        task = Task(Role.RESPONSE, features, observed, sample.weights, clusters, categorical)

        def within(number: int, rows: Flags) -> tuple[Flags, CrossFit]:
            own = replace(task, weights=sample.weights * rows, n_jobs=n_jobs)
            return rows, CrossFit.fit(learner, own, folds, [seed, Role.RESPONSE, repeat, number])

        return cls(tuple(within(*arm) for arm in enumerate(arms)), observed.mean())

    @cached_property
    def chance(self) -> Floats:
        return np.clip(self._predicted, chance_limits(self.clip, self.share)[0], 1)

    def influence(self, on_log_weight: Floats) -> Floats:
        """Through these fits, on estimates that move so far for a unit of each log weight."""
        on_log_odds = (self.chance - 1) * (self.chance == self._predicted) * on_log_weight.T
        parts = [fit.influence((on_log_odds * rows).T, on_log_odds=True) for rows, fit in self.fits]
        return np.sum(parts, axis=0)

    @cached_property
    def _predicted(self) -> Floats:
        return np.sum([rows * fit.predictions for rows, fit in self.fits], axis=0)
