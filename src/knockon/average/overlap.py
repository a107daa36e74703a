"""Whether the arms hold comparable units, judged by their propensities."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.data.sample import Sample
from knockon.errors import OverlapError
from knockon.inference.scores import propensity_limits
from knockon.models.crossfit import stretched
from knockon.models.glm import fit_glm

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXTREME, STRAINED = 0.01, 0.05
_TIMID_SLOPE = 1.2  # of the true log odds in the fitted ones
_REMEDY = (
    "See plot_overlap(). The estimand 'overlap' of AIPW, or a `subset` of comparable units, asks "
    "less of the data."
)


@dataclass(frozen=True, eq=False)
class Overlap:
    propensity: Floats  # before any clipping
    arm: Floats
    arm_name: str
    weights: Floats  # of the units that effects are averaged over
    estimand: str
    known: bool = False  # from a design
    clip: float = 0.0
    calibrated: Floats | None = None  # what overlap is judged by, if not the propensity itself

    @classmethod
    def screen(
        cls, sample: Sample, design: Floats, arm: Floats, arm_name: str, estimand: str
    ) -> "Overlap":
        """From a quick logistic model, for estimators that have no propensity of their own."""
        glm = fit_glm(design, arm, logistic=True, weights=sample.weights, penalty=0.1)
        return cls(glm.predict(design), arm, arm_name, sample.weights * sample.subset, estimand)

    def calibrate(self) -> "Overlap":
        """Judge by stretched propensities, if a learner's own hide how far apart the arms are."""
        calibrated = stretched(self.propensity, self.arm, np.ones(len(self.arm)), _TIMID_SLOPE)
        return self if calibrated is self.propensity else replace(self, calibrated=calibrated)

    def beyond(self, clip: float, *, as_fitted: bool = False) -> Flags:
        """The units whose propensity is so extreme that the other arm says little about them."""
        low, high = propensity_limits(clip, self.arm.mean(), self.estimand)
        chance = np.clip(self.propensity, 0, 1)
        if self.calibrated is not None and not as_fitted:
            chance = self.calibrated
        return (self.weights > 0) & ((chance < low) | (chance > high))

    def share_beyond(self, clip: float) -> float:
        return float(self.target @ self.beyond(clip) / self.target.sum())

    @property
    def target(self) -> Floats:
        return self.weights * {"att": self.arm, "atc": 1 - self.arm}.get(self.estimand, 1)

    @property
    def extrapolated(self) -> bool:
        return not self.known and self.share_beyond(EXTREME) > 0.1

    def check(self) -> None:
        if self.known:
            if certain := int(self.beyond(1e-12).sum()):
                raise OverlapError(
                    f"The design gives {certain:,} units no chance of the other arm, so their "
                    "effect cannot be learnt. Leave them out of `subset`."
                )
            return
        treated, control = (self.propensity[(self.weights > 0) & (self.arm == a)] for a in (1, 0))
        if treated.min() > control.max() or self.share_beyond(EXTREME) > 0.95:
            raise OverlapError(
                f"The covariates all but decide {self.arm_name!r}, so the two arms hold no "
                "comparable units. Leave out covariates that copy it or follow from it. If it was "
                "assigned by a rule, no adjustment can find its effect."
            )

    def describe(self) -> str:
        used = self.propensity[self.weights > 0]
        text = f"{used.min():.3g} to {used.max():.3g}"
        if self.calibrated is not None:
            text += f" ({replace(self, propensity=self.calibrated, calibrated=None).describe()}"
            text += " once calibrated)"
        return text

    def notes(self) -> list[str]:
        if self.known:
            return []
        notes = []
        for grade, limit, least in (("Poor", EXTREME, 0), ("Limited", STRAINED, 0.1)):
            count = int(self.beyond(limit).sum())
            if count > least * np.count_nonzero(self.weights):
                notes.append(
                    f"{grade} overlap: propensities run from {self.describe()}, and {count:,} "
                    f"units are {self._outside(limit)}. Few units in the other arm resemble them, "
                    f"so their part of the estimate rests on the models. {_REMEDY}"
                )
                break
        if self.clip and (count := int(self.beyond(self.clip, as_fitted=True).sum())):
            notes.append(f"{count:,} propensities {self._outside(self.clip)} were clipped.")
        return notes

    def plot(self) -> "Figure":
        from knockon.results.plots.balance import plot_overlap

        used = self.weights > 0
        limits = propensity_limits(self.clip or EXTREME, self.arm.mean(), self.estimand)
        return plot_overlap(self.propensity[used], self.arm[used] == 1, self.arm_name, limits)

    def _outside(self, clip: float) -> str:
        low, high = propensity_limits(clip, self.arm.mean(), self.estimand)
        return " or ".join(
            [f"below {low:.2g}"] * int(low > 0) + [f"above {high:.6g}"] * int(high < 1)
        )
