"""What the variances that sum over dependent pairs share, whether of a graph or of a map."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from knockon.arrays import Floats, Ints, ratio
from knockon.inference.variance import Clustered, Spread, dense, sum_of_squares


class PairRule(ABC):
    clusters: Ints | None  # their pairs count in full

    @abstractmethod
    def pair_sums(self, values: Floats) -> Floats:
        """For each column, the sum over all i and j of kernel(i, j) v_i v_j."""

    @abstractmethod
    def pair_products(self, values: Floats) -> Floats:
        """The same between every two columns."""

    def spread(self, influence: Floats, loading: Floats, squares: Floats | None = None) -> Spread:
        """The sum over pairs, which can be negative, held to that of independent units or clusters.

        The degrees of freedom are Satterthwaite's, from each unit's expected share of the variance.
        They fall when a few units carry it and, as far as it comes from dependent pairs, when a
        few neighbourhoods do. The first counts half, since a unit that moves the estimate also
        raises its error (Efron 1969). Influences sum to zero, which costs a neighbourhood's worth.
        """
        squares = loading**2 if squares is None else squares
        shares = ratio(squares, squares.sum(axis=0))
        pairs, crowding = np.split(self.pair_sums(np.hstack([influence, shares])), 2)
        alone, crowding = sum_of_squares(influence), np.clip(crowding, 1e-12, 0.5)
        variance = np.maximum(pairs / (1 - crowding), alone)
        if self.clusters is not None:
            # Clusters were named because their members are dependent, whatever this sample shows.
            least = Clustered(self.clusters).spread(influence, loading)
            dof = np.minimum(1 / crowding - 1, least.dof)
            return Spread(np.maximum(variance, least.variance), dof)
        blend = (1 - ratio(alone, variance)) ** 2
        concentration = (1 - blend) * sum_of_squares(shares) / 2 + blend * crowding
        return Spread(variance, 1 / concentration - blend)

    def products(self, influence: Any) -> Floats:
        """Sums over pairs between columns too, held above those of independent units."""
        scale = np.sqrt(sum_of_squares(dense(influence)))
        values = ratio(dense(influence), scale)
        alone = values.T @ values
        excess, directions = np.linalg.eigh(self.pair_products(values) - alone)
        return (alone + (directions * excess.clip(min=0)) @ directions.T) * np.outer(scale, scale)
