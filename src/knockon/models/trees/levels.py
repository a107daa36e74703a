"""A regression forest, plus what it leaves unexplained in each level of a category.

A tree sees only a quarter of a level's rows, so a forest shrinks the means of small levels a long
way. If the category confounds, an effect keeps that bias. Adding each level's mean out-of-bag
residual removes it, and the whole is still linear in the target.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.arrays import Floats, Ints
from knockon.models.trees.categories import variance_components
from knockon.models.trees.growing import Training
from knockon.models.trees.regression import Forest

_EVIDENT = 2.0  # standard errors of the variance between levels, were there none
_SHRINKAGE = 0.25  # of what would predict best, since bias costs more here than noise


@dataclass(frozen=True, eq=False)
class _LevelMeans:
    """Shrunken means by level. A training row's leaves out the row, or its whole cluster."""

    column: int
    levels: Ints
    cells: Ints  # a code for each pair of level and sampling unit
    weights: Floats
    totals: Floats  # of the weights in each level, plus the shrinkage

    def apply(self, values: Floats, codes: Ints | None) -> Floats:
        weighted = self.weights * values
        if codes is None:
            return self._others(weighted) / self._others_total()
        return (self._by_level(self.levels, weighted) / self.totals)[codes[:, self.column]]

    def transposed(self, vector: Floats, codes: Ints | None) -> Floats:
        if codes is None:
            return self.weights * self._others(vector / self._others_total())
        sums = self._by_level(codes[:, self.column], vector)
        return self.weights * (sums / self.totals)[self.levels]

    def _by_level(self, levels: Ints, values: Floats) -> Floats:
        return np.bincount(levels, values, len(self.totals))

    def _others(self, values: Floats) -> Floats:
        own = np.bincount(self.cells, values)[self.cells]
        return self._by_level(self.levels, values)[self.levels] - own

    def _others_total(self) -> Floats:
        return self.totals[self.levels] - np.bincount(self.cells, self.weights)[self.cells]


@dataclass(frozen=True, eq=False)
class LevelledForest:
    """Has the methods of `Forest`. With no category that matters, it gives the same answers."""

    forest: Forest
    stages: tuple[tuple[_LevelMeans, Floats], ...]  # each with the residuals that it averages

    @classmethod
    def around(cls, forest: Forest, target: Floats) -> "LevelledForest":
        training = forest.ensemble.training
        found = (
            _level_means(training, c, target) for c in range(training.coding.categorical_columns)
        )
        stages: list[tuple[_LevelMeans, Floats]] = []
        for means in filter(None, found):
            if stages:
                residual = stages[-1][1] - stages[-1][0].apply(stages[-1][1], None)
            else:
                residual = target - forest.out_of_bag()
            stages.append((means, residual))
        return cls(forest, tuple(stages))

    def predict(self, features: Floats) -> Floats:
        return self.forest.predict(features) + self._correction(features)

    def out_of_bag(self) -> Floats:
        return self.forest.out_of_bag() + self._correction(None)

    def smooth_transposed(self, vector: Floats, features: Floats | None = None) -> Floats:
        direct = self.forest.smooth_transposed(vector, features)
        if not self.stages:
            return direct
        codes, on_residual = self.forest.ensemble.encode(features), np.zeros(len(direct))
        for means, _ in reversed(self.stages):
            on_residual += means.transposed(vector, codes) - means.transposed(on_residual, None)
        return direct + on_residual - self.forest.smooth_transposed(on_residual)

    def _correction(self, features: Floats | None) -> Floats | float:
        codes = self.forest.ensemble.encode(features) if self.stages else None
        return sum((means.apply(residual, codes) for means, residual in self.stages), 0.0)


def _level_means(training: Training, column: int, target: Floats) -> _LevelMeans | None:
    """None unless the target differs by level. Residuals would hide that: they hold less noise."""
    levels, weights = training.codes[:, column].astype(np.int64), training.weights
    used = weights > 0
    scores = target[used] - target[used].mean()
    sizes = np.bincount(levels[used])
    present = np.count_nonzero(sizes)
    if present < 2 or not scores.any():
        return None
    within, between = variance_components(sizes, np.bincount(levels[used], scores / scores.std()))
    if between * used.sum() / present < _EVIDENT * within * np.sqrt(2 / present):
        return None
    count = int(training.coding.level_starts[-1])
    cells = pd.factorize(training.units.to_rows(np.arange(len(training.units))) * count + levels)[0]
    totals = np.bincount(levels, weights, count) + _SHRINKAGE * within / between
    return _LevelMeans(column, levels, cells, weights, totals)
