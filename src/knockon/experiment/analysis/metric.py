"""The table of a finished experiment, checked and turned into arrays for one regression."""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.data.columns import numbers_or_answers
from knockon.data.sample import Sample
from knockon.errors import DataError
from knockon.inference.least_squares import Clusters

# A cluster's mean earlier outcome predicts well, but with few clusters costs too much freedom.
CLUSTERS_FOR_MEAN = 20


@dataclass(frozen=True, eq=False)
class Experiment:
    """`labels`, `used` and `mass` have an entry for each row; the rest, for each row used.

    Each arm's metric is a ratio of sums. `outcome` is its linearisation, whose mean in an arm is
    that arm's metric, and `mass` is a unit's share of its arm's denominator, with mean one.
    """

    labels: Ints
    used: Flags
    mass: Floats
    outcome: Floats
    scale: Floats  # of a unit's numerator in its linearised outcome
    treatment: Floats
    covariates: Floats
    clusters: Clusters

    @classmethod
    def of(
        cls, sample: Sample, weights: Floats, below: Floats, pre_outcome: str | None
    ) -> "Experiment":
        """`weights` is zero for the rows that are not analysed, and `below` is the denominator."""
        labels, used = sample.clusters, weights > 0
        assert labels is not None
        treatment, weights = sample.treatment[used], weights[used]
        clusters, mass = (
            Clusters(np.unique(labels[used], return_inverse=True)[1]),
            np.zeros(len(used)),
        )
        above, below = sample.outcome[used] * weights, below[used] * weights
        outcome, typical = linearised(above, below, treatment)
        mass[used] = below / typical
        features = sample.covariates.take(used).expand()
        covariates = features.values
        if pre_outcome in features.names and clusters.effective_count >= CLUSTERS_FOR_MEAN:
            means = clusters.sums(features.columns()[pre_outcome]) / clusters.sizes
            covariates = np.column_stack([covariates, means[clusters.labels]])
        covariates -= weights @ covariates / weights.sum()
        covariates *= weights[:, None]
        return cls(labels, used, mass, outcome, weights / typical, treatment, covariates, clusters)

    def on_numerators(self, on_outcome: Floats) -> Floats:
        """Turn weights on the linearised outcomes into weights on every row's own numerator."""
        arms, weights = self.treatment.astype(int), np.zeros(len(self.used))
        through_ratio = np.bincount(arms, on_outcome * (1 - self.mass[self.used])) / np.bincount(
            arms
        )
        weights[self.used] = self.scale * (on_outcome + through_ratio[arms])
        return weights


def read_denominator(sample: Sample, name: str | None) -> Floats:
    if name is None:
        return np.ones(len(sample))
    values = numbers_or_answers(sample.column(name, "denominator"), "denominator")
    if (values < 0).any():
        raise DataError(f"Column {name!r} (denominator) must be zero or more.")
    return values


def linearised(above: Floats, below: Floats, treatment: Floats) -> tuple[Floats, Floats]:
    """The delta method for a ratio of sums in each arm, and the arm's mean denominator."""
    arms = treatment.astype(int)
    totals = np.bincount(arms, below)
    if not totals.all():
        raise DataError("The denominator is zero throughout one arm, so it has no ratio.")
    ratio, typical = (np.bincount(arms, above) / totals)[arms], (totals / np.bincount(arms))[arms]
    return ratio + (above - ratio * below) / typical, typical
