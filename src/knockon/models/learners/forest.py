"""The honest regression forest as a learner."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.covariates import Covariates
from knockon.models.learners.base import FittedModel, Learner, Role, Task

_KEPT_CELLS = 50_000_000  # rows times trees


@dataclass(frozen=True)
class ForestLearner(Learner):
    trees: int | None = None

    name = "forest"
    shrinks = True
    takes_categories = True

    def features(self, covariates: Covariates) -> Floats:
        return covariates.values

    def _fit(self, task: Task, rows: Ints, seed: int, held_out: bool) -> "ForestFit":
        from knockon.models.trees.levels import LevelledForest
        from knockon.models.trees.regression import Forest

        forest = Forest.grow(
            task.rows(rows),
            task.target[rows],
            weights=task.weights[rows],
            clusters=None if task.clusters is None else task.clusters[rows],
            categorical=task.categorical,
            trees=self._size(len(task.target)),
            seed=seed,
            n_jobs=task.n_jobs,
        )
        # Chances must stay within their range, which only the plain forest ensures.
        if task.role is Role.OUTCOME:
            return ForestFit(task, rows, LevelledForest.around(forest, task.target[rows]))
        return ForestFit(task, rows, forest)

    def describe(self, rows: int) -> str:
        return f"forest of {self._size(rows)} trees"

    def worth_spreading(self, task: Task) -> bool:
        return False  # it spreads its own trees over the cores

    def worth_keeping(self, task: Task) -> bool:
        rows = len(task.target)
        return task.role is Role.OUTCOME and rows * self._size(rows) <= _KEPT_CELLS

    def _size(self, rows: int) -> int:
        """The noise of a small forest averages out over many rows."""
        return self.trees or int(np.clip(10_000_000 // rows, 100, 500))


@dataclass(frozen=True, eq=False)
class ForestFit(FittedModel):
    """Without cross-fitting it is asked for every row, and answers its own out of bag."""

    forest: Any

    def predict(self, features: Floats) -> Floats:
        return self.forest.predict(features)

    def predict_rows(self, rows: Ints) -> Floats:
        predictions = super().predict_rows(rows)
        if len(rows) == len(self.task.target):
            predictions[self.trained] = self.forest.out_of_bag()
        return predictions

    def transposed(self, vector: Floats, rows: Ints) -> Floats:
        features = self.task.features
        if len(rows) < len(features):
            return self.forest.smooth_transposed(vector, features[rows])
        others = vector.copy()
        others[self.trained] = 0
        own = self.forest.smooth_transposed(vector[self.trained])
        return own + self.forest.smooth_transposed(others, features)
