"""The causal forest on plain arrays: a local slope of outcome on treatment, and its variance.

With the forest's weights a at x, and means taken under them,

    tau(x) = mean[(W - mean W)(Y - mean Y)] / mean[(W - mean W)^2].

Where a method takes `features`, None means the training rows, each out of bag.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.special import erfcx

from knockon.arrays import Floats, Ints
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.growing import Grove


class Line(NamedTuple):
    """The weighted least-squares line at each point."""

    mass: Floats  # the sum of the forest's weights, before they are scaled to one
    outcome_mean: Floats
    treatment_mean: Floats
    treatment_variance: Floats
    slope: Floats  # NaN where the treatment does not vary


@dataclass(frozen=True)
class SlopeForest:
    ensemble: Ensemble
    treatment: Floats

    def predict(self, features: Floats | None) -> Floats:
        return self._lines(self.ensemble.encode(features)).slope

    def predict_with_variance(self, features: Floats | None) -> tuple[Floats, Floats]:
        """Slopes, and their variances from how much bags of two trees disagree."""
        codes = self.ensemble.encode(features)
        line = self._lines(codes)
        # A tree's score is (W - mean W)(Y - intercept - slope W), averaged over its leaf.
        dose, slope = line.treatment_mean, line.slope
        intercept = line.outcome_mean - slope * dose
        factors = np.column_stack(
            [dose * intercept, -dose, slope * dose - intercept, np.ones(len(dose)), -slope]
        )
        totals = np.zeros((len(dose), 3))

        def add(grove: Grove, rows: Ints, leaves: Ints, starts: Ints) -> None:
            _add_bag_squares(grove.means, factors, rows, leaves, starts, totals)

        self.ensemble.tour(codes, add)
        bags, between, noise = totals.T
        jacobian = line.treatment_variance * line.mass / (2 * bags)
        return slope, _debiased(between / bags, noise / bags, bags) / jacobian**2

    def smooth_transposed(self, vector: Floats, features: Floats | None) -> Floats:
        """T' @ vector, where T @ outcome gives the slopes."""
        codes = self.ensemble.encode(features)
        line = self._lines(codes)
        scaled = vector / (line.mass * line.treatment_variance)
        both = np.column_stack([scaled, scaled * line.treatment_mean])
        plain, shifted = self.ensemble.spread(both, codes).T
        return self.treatment * plain - shifted

    def _lines(self, codes: Ints | None) -> Line:
        sums = self.ensemble.sums(codes)
        mass = sums[:, 0]
        outcome, dose, product, square = sums[:, 1:].T / mass
        variance = square - dose * dose
        variance[variance <= 1e-12 * square] = np.nan
        return Line(mass, outcome, dose, variance, (product - outcome * dose) / variance)


def _debiased(between: Floats, noise: Floats, bags: Floats) -> Floats:
    """The mean of `between - noise` given that it is positive, under a flat prior."""
    difference = between - noise
    error = np.maximum(between, noise) * np.sqrt(2 / bags)
    ratio = np.divide(difference, error, out=np.zeros(len(error)), where=error > 0)
    return difference + error * np.sqrt(2 / np.pi) / erfcx(-ratio / np.sqrt(2))


@njit(cache=True, nogil=True)
def _add_bag_squares(
    means: Floats, factors: Floats, rows: Ints, leaves: Ints, starts: Ints, totals: Floats
) -> None:
    """Count each row's bags, and add the squares of their mean score and half-difference."""
    for tree in range(0, len(starts) - 1, 2):
        for i in range(starts[tree], starts[tree + 1]):
            row, leaf, twin = rows[i], leaves[i], leaves[i + starts[tree + 1] - starts[tree]]
            first = second = 0.0
            for j in range(5):
                first += factors[row, j] * means[leaf, j]
                second += factors[row, j] * means[twin, j]
            totals[row, 0] += 1
            totals[row, 1] += (first + second) * (first + second) / 4
            totals[row, 2] += (first - second) * (first - second) / 4
