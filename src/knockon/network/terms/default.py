"""The default columns of both models.

Fixed columns describe a unit and its surroundings. Varying ones depend on treatment, and are
rebuilt for each assignment that a policy could produce.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints, ratio
from knockon.data.covariates import Covariates, Features, allocate
from knockon.models.learners.base import Learner
from knockon.network.exposure import Exposure
from knockon.network.setting import Setting
from knockon.reuse import once

INTERCEPT = "Intercept"
MAX_LEVELS_SHARED = 12  # a category with more describes the unit, but not its neighbours
_SMALL_GROUP, _GROUPS_PER_COLUMN = 10, 10


class Terms(Protocol):
    @property
    def fixed(self) -> Features:
        """The intercept first."""

    @property
    def covariates(self) -> Covariates: ...

    @property
    def summary(self) -> str:
        """What a search added to them, as a clause to append; or nothing."""

    def varying(self, units: Ints, own: Floats, treated: Floats) -> Features:
        """Columns for these units, given own treatment and the treated total of each ring."""

    def at(self, frame: pd.DataFrame) -> "Terms":
        """The same terms, on other values of the covariates."""

    def scaling(self, name: str) -> tuple[float, float]:
        """The centre and scale that take a column back to the user's units."""


@dataclass(frozen=True, eq=False)
class DefaultTerms:
    exposure: Exposure
    covariates: Covariates
    fixed: Features

    summary = ""

    @classmethod
    def build(cls, exposure: Exposure, covariates: Covariates) -> "DefaultTerms":
        key = "fixed columns", covariates.names, covariates.values
        fixed = once(lambda: _fixed_columns(exposure.setting, covariates), *key)
        return cls(exposure, covariates, fixed)

    def varying(self, units: Ints, own: Floats, treated: Floats) -> Features:
        name, levels = self.exposure.setting.sample.treatment_name, self.exposure.level_names
        columns = {name: own}
        if not levels:
            columns |= exposure_variables(self.exposure, units, treated)
            columns[f"{name}:treated_share"] = own * columns["treated_share"]
        else:
            level = self.exposure.level_of(units, treated[:, 0])
            for code, label in enumerate(levels[1:], start=1):
                columns[f"exposure[{label}]"] = level == code
                columns[f"{name}:exposure[{label}]"] = own * (level == code)
        return Features.stack(columns, len(units))

    def at(self, frame: pd.DataFrame) -> "DefaultTerms":
        return self.build(self.exposure, self.covariates.like(frame))

    def scaling(self, name: str) -> tuple[float, float]:
        return 0.0, 1.0


def exposure_variables(exposure: Exposure, units: Ints, treated: Floats) -> dict[str, Floats]:
    """`treated_count` and `treated_share`, and `treated_count_2` and so on for outer rings."""
    variables = {}
    for ring in range(treated.shape[1]):
        sizes = exposure.ring_sizes[units, ring]
        variables[f"treated_count{ring_suffix(ring)}"] = treated[:, ring]
        variables[f"treated_share{ring_suffix(ring)}"] = ratio(treated[:, ring], sizes)
    return variables


def side_by_side(*blocks: Features) -> Features:
    names = tuple(name for block in blocks for name in block.names)
    values = allocate(len(blocks[0].values), len(names))
    return Features(names, np.concatenate([block.values for block in blocks], axis=1, out=values))


def learner_columns(terms: Terms, learner: Learner, *others: Features) -> tuple[Floats, Flags]:
    """The fixed columns and any others, less the intercept, and which are codes of categories."""
    covariates, columns = terms.covariates, side_by_side(terms.fixed, *others)
    coded = covariates.categorical & learner.takes_categories
    dummies = tuple(f"{name}: " for name, flag in zip(covariates.names, coded, strict=True) if flag)
    kept = [
        place for place, name in enumerate(columns.names) if place and not name.startswith(dummies)
    ]
    values = np.hstack([covariates.values[:, coded], rounded(columns.values[:, kept])])
    return values, np.arange(values.shape[1]) < coded.sum()


def rounded(values: Floats) -> Floats:
    """Equal means over neighbours differ in their last bits, and a tree would split there."""
    return values.round(9)


def _fixed_columns(setting: Setting, covariates: Covariates) -> Features:
    """Degree comes in because it confounds, and so that shifting a covariate changes nothing."""
    degrees = {f"degree{ring_suffix(r)}": sizes for r, sizes in enumerate(setting.ring_sizes.T)}
    if setting.by_saturation or (setting.groups and not np.ptp(setting.groups.sizes)):
        degrees = {}
    elif setting.network.weighted or setting.network.directed:
        degrees["ties"] = np.diff(setting.ties.indptr).astype(float)
    structure = {INTERCEPT: np.ones(len(setting))}
    for name, degree in degrees.items():
        structure |= {name: degree, f"log1p({name})": np.log1p(degree), f"{name} == 0": degree == 0}
    own = covariates.expand()
    blocks = [Features.stack(structure, len(setting)), own]
    crowded = tuple(
        f"{coding.name}: "
        for coding in covariates.codings
        if len(coding.levels or ()) > MAX_LEVELS_SHARED
    )
    shared = [position for position, name in enumerate(own.names) if not name.startswith(crowded)]
    values = np.ascontiguousarray(own.values[:, shared])
    for position, ring in enumerate(setting.rings):
        sums = np.asfortranarray(ring @ values)
        means = ratio(sums, setting.ring_sizes[:, [position]])
        for kind in _summaries(setting, len(shared)):
            block = sums if kind == "sum" else means
            names = (f"neighbour_{kind}{ring_suffix(position)}({own.names[c]})" for c in shared)
            blocks.append(Features(tuple(names), block))
    return side_by_side(*blocks)


def _summaries(setting: Setting, columns: int) -> tuple[str, ...]:
    """In large groups sums say little that means do not. An experiment needs neither."""
    if setting.groups is None:
        return "sum", "mean"
    count = len(setting.groups.sizes)
    if setting.by_saturation is not None:
        return ("mean",) if count >= _GROUPS_PER_COLUMN * columns else ()
    return ("sum", "mean") if len(setting) < _SMALL_GROUP * count else ("mean",)


def ring_suffix(ring: int) -> str:
    return f"_{ring + 1}" if ring else ""
