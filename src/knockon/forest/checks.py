"""What the data must offer for a causal forest to mean anything."""

import numpy as np

from knockon.arrays import Ints
from knockon.data.columns import column, require_complete
from knockon.data.sample import Sample
from knockon.errors import DataError, OptionError, OverlapError, require_count
from knockon.models.assignment import Design
from knockon.models.trees.growing import Settings

FEWEST_IN_ARM = 5
FEWEST_CLUSTERS = 4


def require_usable(sample: Sample, settings: Settings, clip: float, design: Design | None) -> None:
    require_count("trees", settings.trees, least=8)
    if not 0 <= clip < 0.5:
        raise OptionError(f"`clip` must be at least 0 and under 0.5, not {clip!r}.")
    if not sample.observed.all():
        outcome = column(sample.frame, sample.outcome_name, "outcome")
        require_complete(outcome.where(sample.observed), "outcome")
    weighted = sample.weights > 0
    if sample.clusters is not None and len(np.unique(sample.clusters[weighted])) < FEWEST_CLUSTERS:
        raise DataError(
            f"A causal forest needs {FEWEST_CLUSTERS} or more clusters. With so few, make the "
            "cluster a covariate instead."
        )
    if not sample.binary_treatment and design is not None:
        raise OptionError("A design as treatment_model needs a treatment of two values.")
    if shortage := too_few(sample, np.flatnonzero(weighted), sample.binary_treatment):
        raise DataError(f"The table has {shortage}, which is too few for a causal forest.")


def too_few(sample: Sample, rows: Ints, binary: bool) -> str:
    """What these rows lack for a comparison with an interval, or nothing if they have enough."""
    treated = sample.treatment[rows] == 1
    arms = {"treated ": rows[treated], "untreated ": rows[~treated]} if binary else {"": rows}
    for name, arm in arms.items():
        if len(arm) < FEWEST_IN_ARM:
            return f"fewer than {FEWEST_IN_ARM} {name}units"
        if sample.clusters is not None and np.ptp(sample.clusters[arm]) == 0:
            return f"{name}units in only one cluster"
    return "" if np.ptp(sample.treatment[rows]) else "only one value of the treatment"


def require_overlap(sample: Sample, holds: bool) -> None:
    if not holds:
        raise OverlapError(
            f"The covariates all but decide {sample.treatment_name!r}, so like units never differ "
            "in treatment. Leave out any covariate that restates it or follows from it."
        )
