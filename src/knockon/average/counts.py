"""Whether each arm has enough units: in all, once weighted, and in each category."""

import numpy as np

from knockon.arrays import Floats
from knockon.data.sample import Sample
from knockon.errors import OverlapError, listing
from knockon.inference.scores import TILTS
from knockon.inference.variance import effective_size

_FEW_EFFECTIVE, _FEW_CLUSTERS = 30, 10


def category_notes(sample: Sample, arm: Floats, estimand: str) -> list[str]:
    """Name the categories that one arm lacks, which a smooth propensity would not show."""
    p, q = TILTS[estimand]
    names, stranded = [], np.zeros(len(sample), dtype=bool)
    used = sample.weights > 0
    for coding, values in zip(sample.covariates.codings, sample.covariates.values.T, strict=True):
        if coding.levels is None and not np.isin(values[:100], (0, 1)).all():
            continue
        levels = coding.levels or ("0", "1")
        rows = np.flatnonzero(used & np.isin(values, np.arange(len(levels))))
        codes = values[rows].astype(np.int64)
        if coding.levels is None and len(rows) < np.count_nonzero(used & ~np.isnan(values)):
            continue
        control, treated = (np.bincount(codes, arm[rows] == a, len(levels)) for a in (0, 1))
        lacking = ((treated == 0) & (p == 0)) | ((control == 0) & (q == 0))
        alone = lacking[codes] & sample.subset[rows]
        stranded[rows[alone]] = True
        names += [f"{coding.name} = {levels[code]}" for code in np.unique(codes[alone])]
    if not names:
        return []
    return [
        f"Poor overlap: {stranded.sum():,} units are in categories that the other arm lacks "
        f"({listing(names)}), so their part of the estimate rests on the models."
    ]


def arm_sizes(sample: Sample, arm: Floats, weights: Floats) -> list[int]:
    """How many independent units, rows or clusters, have an outcome in each arm."""
    usable = (weights > 0) & sample.observed
    binary = ((arm == 0) | (arm == 1)).all()
    groups = [usable & (arm == 0), usable & (arm == 1)] if binary else [usable]
    if sample.clusters is None:
        return [int(rows.sum()) for rows in groups]
    return [int(np.count_nonzero(np.bincount(sample.clusters[rows]))) for rows in groups]


def require_two_in_each_arm(sample: Sample, arm: Floats, arm_name: str) -> None:
    if (fewest := min(arm_sizes(sample, arm, sample.weights * sample.subset))) < 2:
        units = "units" if sample.clusters is None else "clusters"
        raise OverlapError(
            f"An effect and its standard error need two or more {units} with an outcome at each "
            f"value of {arm_name!r}, and one value has {fewest}."
        )


def require_shared_ranges(sample: Sample, arm: Floats, arm_name: str) -> None:
    """Refuse a covariate that splits the arms cleanly, which any smoothing model would blur."""
    control, treated = (np.flatnonzero((arm == a) & (sample.weights > 0)) for a in (0, 1))
    for coding, values in zip(sample.covariates.codings, sample.covariates.values.T, strict=True):
        # Ranges that meet in a few rows meet in all, and most do.
        if _apart(values[control[:100]], values[treated[:100]]) and _apart(
            values[control], values[treated]
        ):
            raise OverlapError(
                f"Covariate {coding.name!r} decides {arm_name!r}: the two arms share none of its "
                "range, so they hold no comparable units. Leave it out if it follows from the "
                "treatment. If treatment was assigned by it, no adjustment can find the effect."
            )


def _apart(first: Floats, second: Floats) -> bool:
    return bool(first.max() < second.min() or second.max() < first.min())


def size_notes(sample: Sample, arm: Floats, unit_weights: Floats) -> list[str]:
    """Say when large-sample intervals are not to be trusted."""
    fewest = min(arm_sizes(sample, arm, sample.weights * sample.subset))
    if sample.clusters is not None and fewest < _FEW_CLUSTERS:
        return [f"One arm has only {fewest} clusters, so the interval is probably too short."]
    sizes = [effective_size(unit_weights[arm == a]) for a in (0, 1)]
    if ((arm == 0) | (arm == 1)).all() and 0 < min(sizes) < _FEW_EFFECTIVE:
        return [
            f"One arm counts for only {min(sizes):.0f} equally weighted units, so the interval "
            "may be too short."
        ]
    return []
