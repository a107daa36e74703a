"""What is known beforehand about how outcomes vary, apart from any effect of treatment."""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.experiment.planning.objective import size_term
from knockon.inference.least_squares import Clusters


@dataclass(frozen=True)
class StatedNoise:
    """A spread, and a correlation between units of one cluster. A correlation of 1 is the worst."""

    sd: float
    correlation: float = 1.0

    def variance(self, labels: Ints) -> float:
        """The variance of the difference in means when clusters are treated by fair coin."""
        own = (1 - self.correlation) / len(labels)
        return 4 * self.sd**2 * (self.correlation * size_term(labels) + own)

    def covariance(self, weights: Floats, clusters: Clusters) -> Floats:
        """The covariance of the estimates `weights.T @ outcome`."""
        totals = clusters.sums(weights)
        shared, own = totals.T @ totals, weights.T @ weights
        return self.sd**2 * (self.correlation * shared + (1 - self.correlation) * own)

    def example(self, clusters: Clusters, rng: np.random.Generator) -> Floats:
        shared = rng.normal(size=len(clusters.sizes))[clusters.labels]
        own = rng.normal(size=len(shared))
        return self.sd * (self.correlation**0.5 * shared + (1 - self.correlation) ** 0.5 * own)


@dataclass(frozen=True)
class EarlierNoise:
    """Earlier outcomes, less their mean, which stand in for the outcomes to come."""

    values: Floats

    @property
    def sd(self) -> float:
        return float(self.values.std(ddof=1))

    def variance(self, labels: Ints) -> float:
        """The variance of the difference in means when half of the clusters are treated."""
        totals = np.bincount(labels, self.values) / len(labels)
        return float(4 * totals @ totals / (1 - size_term(labels)))

    def with_variance(self, labels: Ints, variance: float) -> "EarlierNoise":
        """The same outcomes within each cluster, with the clusters' means spread to suit."""
        sizes = np.bincount(labels)
        means = np.bincount(labels, self.values) / sizes
        within = self.values - means[labels]
        if np.abs(means).max() < 1e-9 * self.sd:
            # Outcomes that were centred by cluster leave nothing to rescale.
            means = (-1.0) ** np.arange(len(sizes)) / np.sqrt(sizes)
        between = EarlierNoise((means - np.average(means, weights=sizes))[labels])
        return EarlierNoise(within + between.values * np.sqrt(variance / between.variance(labels)))

    def example(self, clusters: Clusters, rng: np.random.Generator) -> Floats:
        return self.values


Noise = StatedNoise | EarlierNoise
