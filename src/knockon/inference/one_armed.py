"""Covariates that settle the treatment on their own, which a smooth propensity would not show."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from knockon.arrays import Flags, Floats, Ints
from knockon.data.covariates import Covariates
from knockon.data.sample import Sample
from knockon.errors import OverlapError

_FEW = 10
_NO_ACCIDENT = 1e-4
_ROWS_TRIED = 100


class Category(NamedTuple):
    name: str
    lacks: int  # the arm that has next to nobody in it
    rows: Ints
    beyond_chance: bool  # a small category can fall in one arm by accident


def one_armed_categories(sample: Sample, covariates: Covariates) -> Iterator[Category]:
    """Categories, values of two-valued columns, and patterns of missing values."""
    used = sample.weights > 0
    for names, codes in _groupings(covariates):
        sizes = np.bincount(codes, used, len(names)).astype(np.int64)
        for arm in (0, 1):
            in_arm = used & (sample.treatment == arm)
            counts, share = np.bincount(codes, in_arm, len(names)), in_arm.sum() / used.sum()
            scarce = (counts < _FEW) & (counts <= 0.1 * share * sizes)
            scarce &= bdtr(counts, sizes, share) * len(names) < _NO_ACCIDENT
            found = scarce | ((counts == 0) & (sizes > 0))
            rows = np.flatnonzero(found[codes])
            rows = rows[np.argsort(codes[rows], kind="stable")]
            for members in np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1):
                if members.size:
                    code = codes[members[0]]
                    yield Category(names[code], arm, members, bool(scarce[code]))


def require_shared_ranges(sample: Sample, covariates: Covariates) -> None:
    arms = [np.flatnonzero((sample.treatment == a) & (sample.weights > 0)) for a in (0, 1)]
    for name, values in zip(covariates.names, covariates.values.T, strict=True):
        # Ranges that meet in a few rows meet in all, and most do.
        if all(_apart(*(values[arm[:most]] for arm in arms)) for most in (_ROWS_TRIED, None)):
            raise OverlapError(
                f"Covariate {name!r} decides {sample.treatment_name!r}: the two arms share none of "
                "its range, so they hold no comparable units. Leave it out if it follows from the "
                "treatment. If treatment was assigned by it, no adjustment can find the effect."
            )


def _apart(first: Floats, second: Floats) -> bool:
    return bool(first.max() < second.min() or second.max() < first.min())


def _groupings(covariates: Covariates) -> Iterator[tuple[list[str], Ints]]:
    for coding, values in zip(covariates.codings, covariates.values.T, strict=True):
        name = coding.name
        if coding.levels is not None:
            labels, codes = [f"{name} = {level}" for level in coding.levels], values
        elif (upper := _upper_of_two(values, coding.scale)) is not None:
            labels = [f"{name} = {end:g}" for end in (np.nanmin(values), np.nanmax(values))]
            codes = upper
        elif coding.has_missing:
            labels, codes = [f"{name} known"], np.zeros(len(values))
        else:
            continue
        codes = np.where(np.isnan(values), len(labels), codes).astype(np.int64)
        yield [*labels, f"{name} missing"], codes


def _upper_of_two(values: Floats, scale: float) -> Flags | None:
    """A two-valued column is scaled by its range."""
    if len(np.unique(values[:_ROWS_TRIED])) > 3 or np.nanmax(values) - np.nanmin(values) != scale:
        return None
    return values == np.nanmax(values)
