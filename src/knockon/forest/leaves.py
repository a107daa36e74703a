"""Choosing the leaf size. Small leaves follow sharp effects, and large ones quiet weak ones."""

from dataclasses import replace

import numpy as np

from knockon.arrays import Floats
from knockon.forest.centring import Part
from knockon.models.trees.causal import SlopeForest
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.growing import Settings, Training

SMALLEST_LEAF = 5
_GROWTH = 3
_ROWS_PER_LEAF_UNIT = 32  # a quarter of the rows choose splits, and four leaves need both arms
_PILOT_TREES = 160


def choose_leaf_size(
    training: Training, outcome: Floats, dose: Floats, settings: Settings, n_jobs: int | None
) -> int:
    """The size whose small pilot forest best predicts the centred outcomes out of bag."""
    sizes = [SMALLEST_LEAF]
    while _ROWS_PER_LEAF_UNIT * _GROWTH * sizes[-1] <= np.count_nonzero(training.weights):
        sizes.append(sizes[-1] * _GROWTH)

    def loss(size: int) -> float:
        trees = min(_PILOT_TREES, max(32, settings.trees // 16 * 4))
        pilot = replace(settings, trees=trees, leaf_size=size, stream=Part.PILOT)
        ensemble = Ensemble.grow(training, outcome, dose, pilot, n_jobs)
        # Two halves of the trees err apart, so the product leaves out the noise of having few.
        halves = (replace(ensemble, groves=ensemble.groves[start::2]) for start in (0, 1))
        first, second = (outcome - SlopeForest(h, dose).predict(None) * dose for h in halves)
        return float(np.nansum(training.weights * first * second))

    best, least = sizes[-1], np.inf
    for size in reversed(sizes) if len(sizes) > 1 else ():
        if (reached := loss(size)) < least:
            best, least = size, reached
        elif best > size * _GROWTH:
            break
    return best
