"""When clusters confound: those that take up treatment more may differ in outcome anyway."""

import numpy as np

from knockon.arrays import Floats, Ints, group_sums, ratio
from knockon.data.sample import Sample
from knockon.models.glm import fit_glm, with_intercept

LEAST_WITHIN = 0.1  # the share of a treatment's variation that must lie within clusters
_COSTLESS = 0.9  # with this share within, comparing only there widens an interval by 5% at most


def cluster_means(values: Floats, clusters: Ints) -> Floats:
    """For each unit, its cluster's mean of each column."""
    return ratio(group_sums(clusters, values), np.bincount(clusters)[:, None])[clusters]


def share_within(values: Floats, clusters: Ints) -> float:
    within = values - cluster_means(values[:, None], clusters)[:, 0]
    return float(within.var() / values.var()) if values.var() > 0 else 0.0


def clustering(residual: Floats, clusters: Ints) -> float:
    """The products of residuals in the same cluster, in standard errors of there being no link."""
    sums, squares, fourths = (np.bincount(clusters, residual**power) for power in (1, 2, 4))
    variance = 2 * (squares @ squares - fourths.sum())
    return float((sums @ sums - squares.sum()) / np.sqrt(variance)) if variance > 0 else 0.0


def confounding_means(sample: Sample, columns: Floats) -> Floats | None:
    """Columns that make a regression compare within clusters (Mundlak 1978), if it should.

    Unlike a dummy for each cluster, they carry over to clusters that were held out.
    """
    clusters, treatment = sample.clusters, sample.treatment
    if clusters is None or sample.cluster_name is None or sample.chance is not None:
        return None
    design = with_intercept(columns)
    residual = treatment - fit_glm(design, treatment, logistic=False).predict(design)
    within = min(share_within(treatment, clusters), share_within(residual, clusters))
    if within < LEAST_WITHIN or (within < _COSTLESS and clustering(residual, clusters) < 1):
        return None
    return cluster_means(residual[:, None], clusters) / residual.std()
