"""Finding the units whose own treatment could not have been otherwise."""

from collections.abc import Iterator

import numpy as np
from scipy.special import bdtr

from knockon.arrays import Flags, Floats, Ints
from knockon.data.covariates import Covariates
from knockon.data.sample import Sample
from knockon.errors import OverlapError, listing

_FEW = 10
_NO_ACCIDENT = 1e-4
_CERTAIN = 0.999


def one_armed_groups(sample: Sample, covariates: Covariates) -> dict[str, Flags]:
    """Categories, and patterns of missing values, with next to nobody in one arm.

    A small group can fall in one arm by chance, and is left alone.
    """
    found: dict[str, Flags] = {}
    for names, codes in _groupings(covariates):
        sizes = np.bincount(codes, minlength=len(names))
        for arm in (sample.treatment, 1 - sample.treatment):
            in_arm = np.bincount(codes, arm, len(names))
            scarce = (in_arm < _FEW) & (in_arm <= 0.1 * arm.mean() * sizes)
            scarce &= bdtr(in_arm, sizes, arm.mean()) * len(names) < _NO_ACCIDENT
            found |= {names[code]: codes == code for code in np.flatnonzero(scarce)}
    return found


def nearly_certain(sample: Sample, chance: Floats) -> Flags:
    """Units that all but had to get their treatment, allowing for one arm being rare."""
    share = sample.treatment.mean()
    return np.minimum(chance / share, (1 - chance) / (1 - share)) < 2 * (1 - _CERTAIN)


def refuse_without_overlap(sample: Sample, stuck: Flags, causes: list[str]) -> None:
    count, total = int((stuck & sample.subset).sum()), int(sample.subset.sum())
    if count > total / 2:
        raise OverlapError(
            f"The covariates all but decide {sample.treatment_name!r} for {count:,} of {total:,} "
            f"units (above all {listing(causes, 3)}), so treated and untreated units cannot be "
            "compared. Leave out covariates that only encode the treatment, or keep to units that "
            "could have had either."
        )


def _groupings(covariates: Covariates) -> Iterator[tuple[list[str], Ints]]:
    for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
        missing, name = np.isnan(values), coding.name
        if coding.levels is not None:
            labels, codes = [f"{name} = {level}" for level in coding.levels], values
        elif np.nanmax(values) - np.nanmin(values) == coding.scale:
            labels = [f"{name} = {end:g}" for end in (np.nanmin(values), np.nanmax(values))]
            codes = values == np.nanmax(values)
        elif coding.has_missing:
            labels, codes = [f"{name} known"], np.zeros(len(values))
        else:
            continue
        yield [*labels, f"{name} missing"], np.where(missing, len(labels), codes).astype(np.int64)
