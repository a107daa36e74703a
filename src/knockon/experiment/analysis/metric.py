"""The table of a finished experiment, checked and turned into arrays for one regression."""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.data.columns import column, group_codes, numbers_or_answers
from knockon.data.sample import Sample
from knockon.errors import DataError
from knockon.experiment.planning.objective import renumbered
from knockon.inference.least_squares import Clusters
from knockon.models.assignment import ClusterRandomization

# A cluster's mean earlier outcome predicts well, but with few clusters costs too much freedom.
CLUSTERS_FOR_MEAN = 20


@dataclass(frozen=True, eq=False)
class Experiment:
    """`labels`, `used` and `mass` have an entry for each row; the rest, for each row used.

    Each arm's metric is a ratio of sums. `outcome` is its linearisation, whose mean in an arm is
    that arm's metric, and `mass` is a unit's share of its arm's denominator, with mean one.
    """

    labels: Ints
    strata: Ints  # for each cluster
    used: Flags
    missing: Flags
    mass: Floats
    outcome: Floats
    treatment: Floats
    covariates: Floats
    clusters: Clusters

    @classmethod
    def of(
        cls,
        sample: Sample,
        cluster: str,
        strata: str | None,
        pre_outcome: str | None,
        denominator: str | None,
    ) -> "Experiment":
        # This refuses a treatment or a stratum that varies within a cluster.
        ClusterRandomization(cluster, strata=strata).probabilities(sample)
        labels = sample.clusters
        assert labels is not None
        cluster_strata = np.zeros(labels.max() + 1, dtype=np.int64)
        if strata is not None:
            cluster_strata[labels] = group_codes(column(sample.frame, strata, "strata"), "strata")[
                0
            ]

        below = read_denominator(sample, denominator)
        wanted = sample.subset & (sample.weights > 0)
        missing = wanted & (np.isnan(sample.outcome) | np.isnan(below))
        used = wanted & ~missing
        treatment, weights = sample.treatment[used], sample.weights[used]
        require_two_an_arm(labels[used], treatment)
        clusters = Clusters(renumbered(labels[used]))

        mass = np.zeros(len(used))
        outcome, mass[used] = linearised(
            sample.outcome[used] * weights, below[used] * weights, treatment
        )
        features = sample.covariates.take(used).expand()
        covariates = features.values
        if pre_outcome in features.names and clusters.effective_count >= CLUSTERS_FOR_MEAN:
            means = clusters.sums(features.columns()[pre_outcome]) / clusters.sizes
            covariates = np.column_stack([covariates, means[clusters.labels]])
        covariates -= weights @ covariates / weights.sum()
        covariates *= weights[:, None]
        return cls(
            labels, cluster_strata, used, missing, mass, outcome, treatment, covariates, clusters
        )


def read_denominator(sample: Sample, name: str | None) -> Floats:
    if name is None:
        return np.ones(len(sample))
    values = numbers_or_answers(column(sample.frame, name, "denominator"), "denominator")
    if (values < 0).any():
        raise DataError(f"Column {name!r} (denominator) must be zero or more.")
    return values


def linearised(above: Floats, below: Floats, treatment: Floats) -> tuple[Floats, Floats]:
    """The delta method for a ratio of sums in each arm, and each unit's part in its denominator."""
    arms = treatment.astype(int)
    totals = np.bincount(arms, below)
    if not totals.all():
        raise DataError("The denominator is zero throughout one arm, so it has no ratio.")
    ratio, typical = (np.bincount(arms, above) / totals)[arms], (totals / np.bincount(arms))[arms]
    return ratio + (above - ratio * below) / typical, below / typical


def require_two_an_arm(labels: Ints, treatment: Floats) -> None:
    treated, untreated = (len(np.unique(labels[treatment == arm])) for arm in (1, 0))
    if min(treated, untreated) < 2:
        raise DataError(
            f"Outcomes come from {treated:,} treated and {untreated:,} untreated clusters. A "
            "standard error needs at least two in each arm."
        )
