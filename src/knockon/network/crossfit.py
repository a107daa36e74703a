"""Cross-fitting a learner on folds that respect the graph."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.data.columns import column, group_codes
from knockon.errors import DataError, require_count
from knockon.models.learners import Model, fit_estimator, mean_predictor
from knockon.network.setting import Setting
from knockon.parallel import map_tasks

_PATCHES_PER_FOLD = 4
_TREES = 200
_DECIMALS = 9  # equal means over neighbours differ in their last bits, and a tree would split there


@dataclass(frozen=True, eq=False)
class CrossFit:
    fold: Ints
    predictors: list[Callable[[Floats], Floats]]

    def predict(self, units: Ints, features: Floats) -> Floats:
        """Each row by the model that never saw its unit."""
        predicted = np.empty(len(units))
        for fold, predictor in enumerate(self.predictors):
            rows = np.flatnonzero(self.fold[units] == fold)
            if rows.size:
                predicted[rows] = predictor(features[rows].round(_DECIMALS))
        return predicted


def cross_fit(
    setting: Setting,
    model: Model,
    folds: int | str,
    features: Floats,
    target: Floats,
    weights: Floats,
) -> CrossFit:
    fold = graph_folds(setting, folds)
    seed, n_jobs, features = setting.seed, setting.n_jobs, features.round(_DECIMALS)

    def fit(rows: Flags) -> Callable[[Floats], Floats]:
        if model.is_forest:
            from knockon.models.trees.regression import Forest

            return Forest.grow(
                features[rows],
                target[rows],
                weights=weights[rows],
                trees=_TREES,
                seed=seed,
                n_jobs=n_jobs,
            ).predict
        learner = model.learner
        return mean_predictor(
            fit_estimator(learner, features[rows], target[rows], weights[rows], seed)
        )

    training = [training_rows(setting, fold == k) & (weights > 0) for k in range(fold.max() + 1)]
    if any(not rows.any() or np.ptp(target[rows]) == 0 for rows in training):
        raise DataError(
            "A fold leaves the learner with no variation to learn from. Use more `folds`, or the "
            "linear model."
        )
    return CrossFit(fold, list(map_tasks(fit, training, n_jobs, "Cross-fitting")))


def graph_folds(setting: Setting, folds: int | str) -> Ints:
    """Deal out whole clusters, or else connected patches of the graph, to the folds."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    if isinstance(folds, str):
        return group_codes(column(setting.sample.frame, folds, "folds"), "folds")[0]
    require_count("folds", folds, most=100)
    size, patch = len(setting), setting.sample.clusters
    if patch is None or patch.max() + 1 < folds:
        patch = np.empty(size, dtype=np.int64)
        order = reverse_cuthill_mckee(setting.ties, symmetric_mode=True)
        patch[order] = np.arange(size) * folds * _PATCHES_PER_FOLD // size
    return setting.generator(2).permutation(patch.max() + 1)[patch] % folds


def training_rows(setting: Setting, held_out: Flags) -> Flags:
    """All but the fold and its neighbours, who stay only if they are most of what is left."""
    if held_out.all():
        return held_out
    apart = ~held_out & (setting.ties @ held_out.astype(float) == 0)
    return apart if 2 * apart.sum() >= (~held_out).sum() else ~held_out
