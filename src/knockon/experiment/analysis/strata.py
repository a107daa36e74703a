"""Experiments that were randomised within strata, or matched pairs."""

from dataclasses import replace

import numpy as np

from knockon.arrays import Floats, Ints, ratio
from knockon.inference.least_squares import Clusters, Coefficient


def chance_weights(treatment: Floats, chance: Floats) -> Floats:
    """Each arm stands for every stratum in proportion, whatever share of it was treated."""
    share = treatment.mean()
    return np.where(treatment == 1, ratio(share, chance), ratio(1 - share, 1 - chance))


def differ_in_chance(treated: Floats, strata: Ints) -> bool:
    """Whether the strata of these clusters differ in the share treated, beyond rounding."""
    counts, sizes = np.bincount(strata, treated), np.bincount(strata)
    return bool(((counts - 1) / sizes).max() >= ((counts + 1) / sizes).min())


def within_strata(
    fit: Coefficient, treatment: Floats, strata: Ints, clusters: Clusters
) -> Coefficient:
    """Differences between strata are balanced by design, so they leave the variance.

    A cluster is set against the others of its stratum and arm. Where an arm has only one, as in a
    pair, the stratum's own difference is set against the estimate (Imai, King and Nall 2009).
    """
    totals, first = clusters.sums(fit.influence), np.unique(clusters.labels, return_index=True)[1]
    stratum = np.unique(strata[first], return_inverse=True)[1]
    cells, count = 2 * stratum + treatment[first].astype(int), stratum.max() + 1
    sizes, sums, squares = (
        np.bincount(cells, values, 2 * count).reshape(count, 2)
        for values in (None, totals, totals**2)
    )
    thin = sizes.min(axis=1) < 2
    spread = (sizes * squares - sums**2)[~thin] / (sizes[~thin] - 1)
    variance = spread.sum() + np.square(sums[thin].sum(axis=1)).sum()
    pieces = (sizes[~thin] - 1).sum() + max(thin.sum() - 1, 0)
    if count < 2 or pieces < 1:
        return fit
    freedom = max(fit.freedom * pieces / (len(totals) - 2), 1)
    return replace(fit, std_error=float(np.sqrt(variance)), freedom=freedom)
