"""Refusing columns whose role would give a confident wrong answer."""

import numpy as np

from knockon.arrays import Floats
from knockon.data.covariates import Covariates
from knockon.data.sample import Sample
from knockon.errors import OptionError
from knockon.network.setting import Setting, per_neighbour

_ROWS_COMPARED = 20_000
_FEWEST_COMPARED = 30  # fewer can agree by chance
_EXACT = 1 - 1e-9
_ROUNDED = 0.999


def refuse_codes_as_numbers(sample: Sample, unit: str, cluster: str | None) -> None:
    """Ids would be fitted as a straight line, which adjusts for nothing that was meant."""
    for coding, values in zip(sample.covariates.codings, sample.covariates.values.T, strict=True):
        if coding.name == unit:
            raise OptionError(f"Column {unit!r} holds the ids, so it cannot be a covariate.")
        if coding.name == cluster and coding.levels is None and len(np.unique(values)) > 2:
            raise OptionError(
                f"Column {cluster!r} names the clusters, but as a covariate its codes would be "
                "fitted as amounts. Make it `categorical` to compare within clusters, or leave it "
                "out of the covariates."
            )


def refuse_exposure_as_covariate(setting: Setting, covariates: Covariates) -> None:
    """A covariate stays put when the policy changes, so it would swallow the spillover."""
    if setting.sent_name in covariates.names:
        raise OptionError(f"Column {setting.sent_name!r} spills over, so it cannot be a covariate.")
    tied = np.flatnonzero(setting.ring_sizes[:, 0])
    rows = tied[:: -(-len(tied) // _ROWS_COMPARED)]
    count = (setting.rings[0] @ setting.sent)[rows]
    share = per_neighbour(count, setting.ring_sizes[rows, 0])
    # Among hubs the count follows the degree closely, so only an exact match tells.
    exposures = {
        "the number of treated neighbours": (count, _EXACT),
        "the share of neighbours treated": (share, _ROUNDED),
        "whether any neighbour is treated": (1.0 * (count > 0), _EXACT),
    }
    for name, values in zip(covariates.names, covariates.values.T, strict=True):
        for meaning, (exposure, likeness) in exposures.items():
            if _correlation(values[rows], exposure) > likeness:
                raise OptionError(
                    f"Covariate {name!r} gives {meaning}, and adjusting for it would hide the "
                    "spillover. Leave it out: exposure is worked out from the network."
                )


def _correlation(values: Floats, exposure: Floats) -> float:
    known = ~np.isnan(values)
    if known.sum() < _FEWEST_COMPARED or not (np.ptp(values[known]) and np.ptp(exposure[known])):
        return 0.0
    first, second = (v[known] - v[known].mean() for v in (values, exposure))
    return abs(first @ second) / np.sqrt((first @ first) * (second @ second))
