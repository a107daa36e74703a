"""A randomisation test of "no spillover between clusters" (Athey, Eckles and Imbens, 2018).

Half of the clusters keep their treatment. If nothing spills over, their outcomes would have been
the same however the other half had been assigned.
"""

import numpy as np
from numba import njit

from knockon.arrays import Flags, Floats, Ints
from knockon.experiment.analysis.contact import Contact
from knockon.inference.least_squares import extend_basis
from knockon.parallel import map_chunks

MOST_DRAWS = 1_000_000
DRAWS_IN_CHUNK = 100


def spillover_p_value(
    contact: Contact,
    outcome: Floats,
    covariates: Floats,
    strata: Ints,
    draws: int,
    seed: int,
    n_jobs: int | None,
) -> float:
    """Two-sided, and exact if clusters were exchangeable in `strata`. NaN if no tie is cut."""
    labels, treatment = contact.labels, contact.treatment
    focal = choose_focal(strata, np.random.default_rng(seed))
    watched = focal[labels] & contact.used
    if not (draws and watched.any()):
        return np.nan
    rows = watched[contact.used]
    regressors = np.column_stack([np.ones(rows.sum()), treatment[watched], covariates[rows]])
    basis = extend_basis(regressors[:, :0], regressors)
    centred = outcome[rows] - outcome[rows].mean()
    residuals = np.zeros(len(labels))
    residuals[watched] = centred - basis @ (basis.T @ centred)

    # The statistic, residuals times treated neighbours, is a sum over the treated clusters.
    others = np.flatnonzero(~focal)[np.argsort(strata[~focal], kind="stable")]
    contributions: Floats = np.bincount(labels, contact.shares.T @ residuals)[others]
    if not contributions.any():
        return np.nan
    treated = (np.bincount(labels, treatment) > 0)[others]
    _, stratum, sizes = np.unique(strata[others], return_inverse=True, return_counts=True)
    contributions -= (np.bincount(stratum, contributions) / sizes)[stratum]
    quotas = np.bincount(stratum, treated).astype(np.int64)

    def redraw(start: int, stop: int) -> Floats:
        rng = np.random.default_rng([seed, start + 1])
        return redrawn_sums(contributions, sizes, quotas, stop - start, rng)

    sums = np.concatenate(map_chunks(redraw, draws, DRAWS_IN_CHUNK, n_jobs))
    observed = abs(contributions[treated].sum()) - 1e-9 * np.abs(contributions).max()
    return float((1 + np.sum(np.abs(sums) >= observed)) / (1 + draws))


def choose_focal(strata: Ints, rng: np.random.Generator) -> Flags:
    """A random half of the clusters. Small strata go whole: one cluster cannot be permuted."""
    count = len(strata)
    small = np.bincount(strata)[strata] < 4
    pieces = np.unique(np.where(small, strata, count + np.arange(count)), return_inverse=True)[1]
    return rng.permutation(pieces.max() + 1)[pieces] % 2 == 1


@njit(cache=True, nogil=True)
def redrawn_sums(
    values: Floats, sizes: Ints, quotas: Ints, draws: int, rng: np.random.Generator
) -> Floats:
    """Sums of `values` over samples that take its quota from each stratum, a run of entries."""
    sums = np.zeros(draws)
    for draw in range(draws):
        position = 0
        for stratum in range(len(sizes)):
            wanted = quotas[stratum]
            for left in range(sizes[stratum], 0, -1):
                taken = rng.random() * left < wanted
                sums[draw] += taken * values[position]
                wanted -= taken
                position += 1
    return sums
