"""Refusing a covariate that restates the neighbours' treatment."""

import numpy as np
import pandas as pd

from knockon.arrays import Floats, ratio
from knockon.data.covariates import Covariates
from knockon.data.ties import Cliques
from knockon.errors import OptionError
from knockon.network.setting import Setting

_ROWS_COMPARED = 20_000
_FEWEST_COMPARED = 30  # fewer can agree by chance
_EXACT = 1 - 1e-9
_ROUNDED = 0.999


def refuse_exposure_as_covariate(setting: Setting, covariates: Covariates) -> None:
    """A covariate stays put when the policy changes, so it would swallow the spillover."""
    if setting.sent_name in covariates.names:
        raise OptionError(f"Column {setting.sent_name!r} spills over, so it cannot be a covariate.")
    tied = np.flatnonzero(setting.ring_sizes[:, 0])
    rows = tied[:: 1 + len(tied) // _ROWS_COMPARED]
    count = (setting.rings[0] @ setting.sent)[rows]
    share = ratio(count, setting.ring_sizes[rows, 0])
    # Among hubs the count follows the degree closely, so only an exact match tells.
    exposures = {
        "the number of treated neighbours": (count, _EXACT),
        "the share of neighbours treated": (share, _ROUNDED),
        "whether any neighbour is treated": (1.0 * (count > 0), _EXACT),
    }
    if (run := setting.saturations) is not None and setting.groups is not None:
        exposures["the group's saturation"] = run.of_units[rows], _EXACT
    if (groups := setting.groups) is not None:
        with_own = (count + setting.sent[rows]) / (setting.ring_sizes[rows, 0] + 1)
        exposures["the share of the group treated"] = with_own, _ROUNDED
        _refuse_names_of_groups(groups, covariates)
    for name, values in zip(covariates.names, covariates.values.T, strict=True):
        for meaning, (exposure, likeness) in exposures.items():
            if _correlation(values[rows], exposure) > likeness:
                raise OptionError(
                    f"Covariate {name!r} gives {meaning}, and adjusting for it would hide the "
                    "spillover. Leave it out: exposure is worked out from the network."
                )


def _refuse_names_of_groups(groups: Cliques, covariates: Covariates) -> None:
    for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
        if (count := len(coding.levels or ())) >= len(groups.sizes):
            pairs = pd.unique(groups.codes * (count + 1) + np.nan_to_num(values, nan=count))
            if len(pairs) <= count + np.isnan(values).any():
                raise OptionError(
                    f"Covariate {coding.name!r} tells the groups apart, and spillover is found by "
                    "comparing them. Leave it out, and adjust for what describes the groups."
                )


def _correlation(values: Floats, exposure: Floats) -> float:
    known = ~np.isnan(values)
    if known.sum() < _FEWEST_COMPARED or not (np.ptp(values[known]) and np.ptp(exposure[known])):
        return 0.0
    first, second = (v[known] - v[known].mean() for v in (values, exposure))
    return abs(first @ second) / np.sqrt((first @ first) * (second @ second))
