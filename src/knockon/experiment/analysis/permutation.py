"""The test of no spillover between clusters."""

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.experiment.analysis.contact import Contact
from knockon.inference.randomization import choose_focal, no_spillover, residuals_among
from knockon.models.assignment import Lots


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
    labels, used = contact.labels, contact.used
    lots = Lots.permuted(labels, 1.0 * (np.bincount(labels, contact.treatment) > 0), strata)
    focal = choose_focal(lots, contact.shares, used, np.random.default_rng(seed))
    watched, residuals = focal[labels][used], np.zeros(len(labels))
    if not (draws and watched.any()) or focal.all():
        return np.nan
    columns = np.column_stack([contact.treatment[used], covariates])
    residuals[used] = residuals_among(watched, outcome, columns)
    return no_spillover(lots, focal, contact.shares.T @ residuals, draws, seed, n_jobs).p_value
