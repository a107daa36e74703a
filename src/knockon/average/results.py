"""What every estimator of this family returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from knockon.arrays import Floats
from knockon.average.overlap import Overlap
from knockon.data.sample import Sample
from knockon.errors import OptionError
from knockon.results.effects import WeightedEffects

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NO_INTERFERENCE = "One unit's treatment does not affect another's outcome."
UNCONFOUNDED = (
    "The covariates were fixed before treatment, and include everything that affects both the "
    "treatment and the outcome."
)
POSITIVITY = "Every kind of unit in the population of interest could have been in either arm."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AdjustedEffects(WeightedEffects):
    """An effect adjusted for covariates. Its weights are those of the table's first row."""

    _overlap: Overlap | None  # None for a continuous treatment

    @property
    def estimate(self) -> float:
        return float(self._table["estimate"].iloc[0])

    @property
    def std_error(self) -> float:
        return float(self._table["std_error"].iloc[0])

    @property
    def propensity(self) -> Floats:
        """Each unit's estimated chance of treatment (or of the instrument), before clipping."""
        return self._binary_overlap().propensity.copy()

    def plot_overlap(self) -> "Figure":
        """The spread of propensities in each arm."""
        return self._binary_overlap().plot()

    def figures(self) -> dict[str, "Figure"]:
        figures = super().figures()
        if self._overlap is not None and np.ptp(self._overlap.propensity) > 0:
            figures["Overlap"] = self.plot_overlap()
        return figures

    def _binary_overlap(self) -> Overlap:
        if self._overlap is None:
            raise OptionError("A column with more than two values has no propensity.")
        return self._overlap


def missing_notes(sample: Sample) -> list[str]:
    notes = []
    if not sample.observed.all():
        notes.append(
            f"{sample.outcome_name} is missing for {sample.by_arm(~sample.observed)} of the units. "
            "Units of the same arm with like covariates stand in for them, which is right if "
            "nothing else decided whose outcome is missing."
        )
    if (incomplete := sample.covariates.incomplete).any():
        notes.append(
            f"Some covariate is missing for {sample.by_arm(incomplete)} of the units. They are "
            "kept, and being missing counts as a value of its own."
        )
    return notes
