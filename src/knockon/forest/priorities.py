"""Ranking units by predicted effect, so that the same units can then test the ranking.

Out-of-bag effects would not do. Each unit's would rest on its neighbours' outcomes, and theirs on
its own, so the top group would often come out below the bottom one. Here the folds stand in a
ring, and each is ranked by a forest grown on the next two: of any two folds, only one sees the
other.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from knockon.arrays import Floats, Ints
from knockon.errors import DataError
from knockon.forest.centring import Part, regression_trees
from knockon.forest.model import GrownForest
from knockon.forest.tuning import SMALLEST_LEAF
from knockon.inference.support import FEWEST_IN_GROUP, variance_within_cells
from knockon.models.trees.causal import SlopeForest
from knockon.models.trees.ensemble import Ensemble

FOLDS, FOLDS_SEEN = 5, 2
_DEALING = 2  # a random stream
HOW = "Units were ranked by forests that never saw them, each grown on two fifths of the rest."
REGROUPED = (
    "These rows were picked by their predicted effects, which gives false differences. So the same "
    f"share was picked anew, as in by_effect(). {HOW}"
)


def held_out_ranks(model: GrownForest, rows: Ints) -> Floats:
    """For these rows, the quantile of each one's predicted effect within its fold."""
    training, dose, given = model.ensemble.training, model.treatment_residual, model.settings
    if len(training.units) < 2 * FOLDS:
        raise DataError(
            f"Ranking by predicted effect needs {2 * FOLDS} or more units or clusters with an "
            f"outcome, and there are {len(training.units)}."
        )
    folds, effects = _deal(model), np.empty(len(rows))
    unit_folds = folds[training.units.members[training.units.starts[:-1]]]
    leaf_size = max(given.leaf_size * FOLDS_SEEN // FOLDS, min(given.leaf_size, SMALLEST_LEAF))
    trees = regression_trees(given) // 2 * 2
    settings = replace(given, trees=trees, leaf_size=leaf_size, stream=Part.RANKING)
    for fold in np.unique(folds[rows]):
        seen = training.units.select((unit_folds - fold - 1) % FOLDS < FOLDS_SEEN)
        some, members = replace(training, units=seen), folds[rows] == fold
        trees_grown = Ensemble.grow(
            some, model.outcome_residual, dose, settings, model.ensemble.n_jobs
        )
        features = model.sample.covariates.values[rows[members]]
        effects[members] = SlopeForest(trees_grown, dose).predict(features)
    within = pd.Series(np.nan_to_num(effects).round(12)).groupby(folds[rows])
    return ((within.rank() - 0.5) / within.transform("size")).to_numpy()


def regrouped(model: GrownForest, rows: Ints, groups: Ints) -> Ints | None:
    """If these groups were cut from the out-of-bag effects, the same cuts of the held-out ranks."""
    covariates, effects = model.sample.covariates.take(rows), model.fitted.effect[rows]
    sizes = np.bincount(groups)

    def are_cut_from(values: Floats) -> bool:
        # One more change than the groups need, for a band in the middle against the rest.
        changes = np.count_nonzero(np.diff(groups[np.argsort(values, kind="stable")]))
        return bool(changes <= len(sizes) and np.ptp(values))

    if np.count_nonzero(sizes >= FEWEST_IN_GROUP) < 2 or not are_cut_from(effects):
        return None
    # A covariate's own groups may happen to line up with the effects.
    if variance_within_cells(groups, covariates) == 0 or any(
        map(are_cut_from, covariates.values.T)
    ):
        return None
    anew = np.empty_like(groups)
    anew[np.argsort(held_out_ranks(model, rows), kind="stable")] = groups[np.argsort(effects)]
    return anew


def _deal(model: GrownForest) -> Ints:
    """A fold for each row, keeping clusters whole. Those with no outcome are dealt apart."""
    units = model.units
    has_outcome = np.logical_or.reduceat(model.sample.observed[units.members], units.starts[:-1])
    generator = np.random.default_rng([model.settings.seed, Part.RANKING, 0, _DEALING])
    places = np.lexsort([generator.permutation(len(units)), ~has_outcome])
    return units.to_rows(np.argsort(places) % FOLDS)
