"""The honest regression forest, on plain arrays."""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.errors import DataError
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.growing import Settings, Training

DEFAULT_TREES = 500


@dataclass(frozen=True)
class Forest:
    """A linear smoother: predictions are S @ target, and each row of S sums to one."""

    ensemble: Ensemble

    @classmethod
    def grow(
        cls,
        features: Floats,
        target: Floats,
        *,
        weights: Floats | None = None,
        clusters: Ints | None = None,
        categorical: Flags | None = None,
        trees: int = DEFAULT_TREES,
        leaf_size: int = 5,
        candidates: int | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> "Forest":
        """Grow a forest. NaN is missing, and `categorical` flags the columns of integer codes."""
        settings = Settings(trees, leaf_size, candidates, seed)
        target = np.asarray(target, dtype=np.float64)
        training = Training.prepare(features, [target], weights, clusters, categorical)
        return cls(Ensemble.grow(training, target, None, settings, n_jobs))

    def predict(self, features: Floats) -> Floats:
        return self._means(self.ensemble.encode(features))

    def out_of_bag(self) -> Floats:
        """Each training row's prediction from the trees that saw neither it nor its cluster."""
        return self._means(None)

    def smooth_transposed(self, vector: Floats, features: Floats | None = None) -> Floats:
        """S' @ vector, one value for each training row, without building S.

        S makes the predictions at `features`, or the out-of-bag predictions if that is None.
        `vector` may also be a matrix, with a column for each vector.
        """
        codes = self.ensemble.encode(features)
        vector = np.asarray(vector, dtype=np.float64)
        if len(vector) != self.ensemble.row_count(codes):
            raise DataError(
                f"The vector needs one value for each of {self.ensemble.row_count(codes)} "
                f"predictions, and has {len(vector)}."
            )
        columns = vector[:, None] if vector.ndim == 1 else vector
        spread = self.ensemble.spread(columns / self.ensemble.sums(codes)[:, :1], codes)
        return spread[:, 0] if vector.ndim == 1 else spread

    def _means(self, codes: Ints | None) -> Floats:
        weight, total = self.ensemble.sums(codes).T
        return total / weight
