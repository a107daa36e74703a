"""The regression forest as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from knockon.arrays import Floats
from knockon.errors import DataError, OptionError, listing
from knockon.models.trees.regression import DEFAULT_TREES, Forest


class RegressionForest(RegressorMixin, BaseEstimator):
    """An honest regression forest: one set of rows chooses a tree's splits, another fills it.

    Args:
        trees: The number of trees.
        leaf_size: A node with this many rows or fewer is not split.
        candidates: The mean number of columns tried at a node. By default, the square root of their
            number plus 20.
        categorical: Positions or names of the columns that hold integer codes with no order.
        seed: The same seed gives the same forest for any `n_jobs`.
        n_jobs: The number of threads. By default, every core.

    Example:
        >>> features = np.random.default_rng(0).normal(size=(200, 2))
        >>> forest = ko.RegressionForest(trees=50).fit(features, features[:, 0])
    """

    def __init__(
        self,
        trees: int = DEFAULT_TREES,
        *,
        leaf_size: int = 5,
        candidates: int | None = None,
        categorical: Sequence[int | str] | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.trees = trees
        self.leaf_size = leaf_size
        self.candidates = candidates
        self.categorical = categorical
        self.seed = seed
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None
    ) -> "RegressionForest":
        """Grow the forest. NaN in X is missing; rows of one cluster are sampled together.

        Returns:
            The forest itself.

        Example:
            >>> features = np.random.default_rng(0).normal(size=(200, 2))
            >>> forest = ko.RegressionForest(trees=50).fit(features, features[:, 0])
        """
        features, target = validate_data(
            self, X, y, ensure_all_finite="allow-nan", ensure_min_samples=2, y_numeric=True
        )
        self.forest_ = Forest.grow(
            features,
            target,
            weights=sample_weight,
            clusters=None if clusters is None else _cluster_codes(clusters),
            categorical=self._categorical_flags(),
            trees=self.trees,
            leaf_size=self.leaf_size,
            candidates=self.candidates,
            seed=self.seed,
            n_jobs=self.n_jobs,
        )
        return self

    def predict(self, X: Any) -> Floats:
        features = self._features(X)
        return self.forest_.predict(features)

    def out_of_bag(self) -> Floats:
        """Each training row's prediction from the trees that saw neither it nor its cluster.

        Returns:
            An array with an entry for each training row.

        Example:
            >>> features = np.random.default_rng(0).normal(size=(200, 2))
            >>> forest = ko.RegressionForest(trees=50).fit(features, features[:, 0])
            >>> forest.out_of_bag().shape
            (200,)
        """
        check_is_fitted(self)
        return self.forest_.out_of_bag()

    def smooth_transposed(self, vector: Any, X: Any = None) -> Floats:
        """S' @ vector, where S @ y gives the predictions at X, or out of bag if X is None.

        Returns:
            An array with an entry for each training row.

        Example:
            >>> features = np.random.default_rng(0).normal(size=(200, 2))
            >>> forest = ko.RegressionForest(trees=50).fit(features, features[:, 0])
            >>> weights = forest.smooth_transposed(np.ones(200))
        """
        check_is_fitted(self)
        return self.forest_.smooth_transposed(vector, None if X is None else self._features(X))

    def _features(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, ensure_all_finite="allow-nan", reset=False)

    def _categorical_flags(self) -> Floats:
        positions: dict[Any, int] = {at: at for at in range(self.n_features_in_)}
        positions |= {name: at for at, name in enumerate(getattr(self, "feature_names_in_", []))}
        wanted = [] if self.categorical is None else list(self.categorical)
        unknown = [key for key in wanted if isinstance(key, bool | np.bool) or key not in positions]
        if unknown:
            raise OptionError(
                f"categorical holds {listing(unknown)}. Give positions or names of columns of X."
            )
        return np.isin(np.arange(self.n_features_in_), [positions[key] for key in wanted])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _cluster_codes(labels: Any) -> Floats:
    import pandas as pd

    codes = pd.factorize(np.asarray(labels), sort=True)[0]
    if (codes < 0).any():
        raise DataError("clusters has missing values. Give every row a cluster.")
    return codes
