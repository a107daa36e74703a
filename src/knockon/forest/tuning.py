"""Settings chosen from the data, by how well small pilot forests predict out of bag."""

from dataclasses import dataclass, replace

import numpy as np

from knockon.arrays import Floats, ratio
from knockon.forest.centring import Part
from knockon.forest.trend import EffectModel, Trend
from knockon.models.trees.causal import SlopeForest
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.growing import Settings, Training

SMALLEST_LEAF = 5
_FIRST_LEAF, _GROWTH = 8, 3
_CALIBRATED = 1.0
_ROWS_PER_LEAF_UNIT = 32  # a quarter of the rows choose splits, and four leaves need both arms
_FEWEST_TREES, _MOST_TREES = 32, 160


@dataclass(frozen=True, eq=False)
class Pilot:
    training: Training
    outcome: Floats  # centred, as the dose is
    dose: Floats
    settings: Settings
    n_jobs: int | None

    def leaf_size(self) -> int:
        """The smallest at which predicted effects are no more spread than they prove to be.

        Larger leaves would flatten the effects, and their intervals would miss. If no size is so
        calibrated, it is the one that predicts best.
        """
        rows = np.count_nonzero(self.training.weights)
        size = _FIRST_LEAF
        tried: list[tuple[float, int, float]] = []
        while _ROWS_PER_LEAF_UNIT * size <= rows:
            slope, loss = self._trial(size)
            if slope >= _CALIBRATED and not tried:
                return size
            if slope >= _CALIBRATED:
                part = np.interp(_CALIBRATED, [tried[-1][2], slope], [-1, 0])
                return round(size * _GROWTH**part)
            tried.append((loss, size, slope))
            size *= _GROWTH
        return min(tried)[1] if tried else SMALLEST_LEAF

    def trend_share(self, trend: Trend, leaf_size: int) -> float:
        """A trend helps where the effect slopes, and harms where it steps between plateaus."""
        if not trend.terms.products:
            return 0.0
        plain = SlopeForest(self._grow(leaf_size), self.dose).predict(None)
        forest = SlopeForest(self._grow(leaf_size, trend.explained), self.dose)
        change = (EffectModel(trend, forest).predict(None) - plain) * self.dose
        weighted = self.training.weights * change
        gain = np.nansum(weighted * (self.outcome - plain * self.dose))
        return float(np.clip(ratio(gain, np.nansum(weighted * change)), 0, 1).round(2))

    def _trial(self, leaf_size: int) -> tuple[float, float]:
        """The slope of the true effects in the predicted ones, and the squared error."""
        ensemble, dose, weights = self._grow(leaf_size), self.dose, self.training.weights
        # Two halves of the trees err apart, so their product leaves out the noise of having few.
        halves = (replace(ensemble, groves=ensemble.groves[start::2]) for start in (0, 1))
        effects = np.array([SlopeForest(half, dose).predict(None) for half in halves])
        mean = ratio(weights @ (self.outcome * dose), weights @ dose**2)
        first, second = np.nan_to_num(effects - mean) * dose
        shown = weights @ ((self.outcome - mean * dose) * (first + second) / 2)
        spread = weights @ (first * second)
        return (shown / spread if spread > 0 else 0.0), spread - 2 * shown

    def _grow(self, leaf_size: int, known: Floats | float = 0.0) -> Ensemble:
        trees = int(np.clip(self.settings.trees // 16 * 4, _FEWEST_TREES, _MOST_TREES))
        settings = replace(self.settings, trees=trees, leaf_size=leaf_size, stream=Part.PILOT)
        return Ensemble.grow(self.training, self.outcome, self.dose, settings, self.n_jobs, known)
