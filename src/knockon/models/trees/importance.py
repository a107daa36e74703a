"""How often each feature is split on, near the roots."""

import numpy as np

from knockon.arrays import Floats
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.splitting import COLUMN, LEFT

DEPTHS = 4


def split_shares(ensemble: Ensemble) -> Floats:
    """Each feature's share of the splits at depths 1 to 4, averaged with weights 1 / depth^2."""
    coding = ensemble.training.coding
    counts = np.zeros((DEPTHS, coding.feature_count))
    for grove in ensemble.groves:
        nodes = grove.roots
        for depth in range(DEPTHS):
            splits = grove.splits[nodes[nodes >= 0]]
            np.add.at(counts[depth], coding.sources[splits[:, COLUMN]], 1)
            nodes = splits[:, LEFT:].ravel()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    blended = np.arange(1.0, DEPTHS + 1) ** -2 @ shares
    return blended / (blended.sum() or 1.0)
