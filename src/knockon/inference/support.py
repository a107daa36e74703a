"""Whether the data hold enough comparable units for an estimate: the one rule on overlap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.data.covariates import Covariates
from knockon.data.sample import Sample
from knockon.errors import OverlapError, listing
from knockon.inference.incomplete import Incomplete, lacking_confounders
from knockon.inference.leftover import Leftover
from knockon.inference.one_armed import Category, one_armed_categories, require_shared_ranges
from knockon.inference.scores import TILTS
from knockon.inference.status import EXTRAPOLATED, WITHHELD, Verdict
from knockon.models.calibration import calibrated_chance, chance_limits
from knockon.models.clusters import cluster_means
from knockon.models.glm import MILD_PENALTY, fit_glm

EXTREME = 0.01  # a propensity this near to 0 or 1 leaves a unit no counterpart
# Shares of the population that have no counterparts.
EXTRAPOLATE_ABOVE, WITHHOLD_ABOVE, REFUSE_ABOVE = 0.1, 0.9, 0.95
FEWEST_IN_GROUP = 5  # units in each arm; a whole table needs two
LEAST_DOSE_LEFT = 0.01  # of a continuous treatment's variance, once covariates are taken out
FEWEST_EFFECTIVE, LEAST_MEAN_WEIGHT, MOST_CAPPED = 10, 0.5, 0.5  # for the weights of a policy
_FEWEST_GROUPS, _FEWEST_RANDOMISED_GROUPS = 5, 1.5  # in effect; two unequal ones count for less
_SUSPECT_MEAN_WEIGHT = 1.5
MOST_SET_ASIDE = 0.5  # of the units, for lacking a confounder
_FEW_VALUES, _SAMPLED_ROWS = 100, 5_000
_TIMID_SLOPE = 1.2  # of the true log odds in the fitted ones
# A tail of the propensities that holds one arm alone counts once it has this share of the units,
# and would by chance have held this many of the other arm.
_WIDE_TAIL, _EXPECTED_IN_TAIL = 0.1, 7


class Term(NamedTuple):
    """A row of a result, and what it asks of the data."""

    name: str
    estimand: str = "ate"  # whose effect it is
    arms: tuple[int, ...] = (0, 1)  # the own treatments that it involves
    keys: Mapping[str, object] | None = None  # what tells rows of one name apart

    @property
    def needs(self) -> list[int]:
        """The arms in which its population must have counterparts."""
        return [arm for arm in self.arms if not TILTS[self.estimand][1 - arm]]

    def concerns(self, treatment: Floats) -> Flags:
        members = {"att": treatment == 1, "atc": treatment == 0}
        return members.get(self.estimand, np.ones(len(treatment), dtype=bool))


@dataclass(frozen=True, eq=False)
class Support:
    """The evidence on overlap. Row a of a flag matrix marks units with no counterpart in arm a."""

    sample: Sample  # its treatment is the instrument, if there is one
    covariates: Covariates  # all that the models read
    lacking: Flags
    barred: Flags  # those that could not be in that arm, by the design or by their category
    propensity: Floats | None = None  # before any clipping
    judged: Floats | None = None  # what overlap is judged by: an estimated propensity, calibrated
    categories: tuple[Category, ...] = ()
    dose_left: float = 1.0
    sets_aside: bool = False  # units that lack a confounder leave the average, if they are few

    @classmethod
    def randomised(cls, sample: Sample, covariates: Covariates) -> "Support":
        """Under a known design, whose chances are facts however small they are."""
        chance = np.full(len(sample), 0.5) if sample.chance is None else sample.chance
        barred = np.array([chance == 1, chance == 0])
        return cls(sample, covariates, barred, barred, sample.chance)

    @classmethod
    def estimated(
        cls, sample: Sample, covariates: Covariates, propensity: Floats, *, flexible: bool
    ) -> "Support":
        """From a treatment model. A flexible one can hide how far apart the arms are."""
        arm, judged = sample.treatment, np.clip(propensity, 0, 1)
        if flexible:
            judged = calibrated_chance(judged, arm, np.ones(len(arm)), _TIMID_SLOPE)
        lacking, barred = extreme(judged, arm.mean()), np.zeros((2, len(arm)), dtype=bool)
        for flags, towards, in_arm in zip(lacking, (judged, -judged), (arm == 0, arm), strict=True):
            tail = towards > towards.compress(in_arm == 1).max()
            if tail.mean() > _WIDE_TAIL and tail.mean() * in_arm.sum() > _EXPECTED_IN_TAIL:
                flags |= tail
        categories = tuple(one_armed_categories(sample, covariates))
        for category in categories:
            barred[category.lacks, category.rows] |= category.beyond_chance
        return cls(sample, covariates, lacking | barred, barred, propensity, judged, categories)

    @classmethod
    def screened(cls, sample: Sample, covariates: Covariates, design: Floats) -> "Support":
        """From a quick logistic model, for estimators that have no propensity of their own."""
        arm, weights = sample.treatment, sample.weights
        glm = fit_glm(design, arm, logistic=True, weights=weights, penalty=MILD_PENALTY)
        return cls.estimated(sample, covariates, glm.predict(design), flexible=False)

    @classmethod
    def of_dose(
        cls,
        sample: Sample,
        covariates: Covariates,
        residual: Floats,
        variance: Floats | None = None,
    ) -> "Support":
        """For a continuous treatment, overlap is the variation that the covariates leave in it."""
        whole, none = sample.treatment.var(), np.zeros((2, len(sample)), dtype=bool)
        lacking = none if variance is None else none | (variance < EXTREME * whole)
        left = min(residual.var(), variance_within_cells(sample.treatment, covariates))
        return cls(sample, covariates, lacking, none, dose_left=left / whole)

    @cached_property
    def incomplete(self) -> Incomplete | None:
        randomised = self.sample.chance is not None
        return None if randomised else lacking_confounders(self.sample, self.covariates)

    @cached_property
    def set_aside(self) -> Flags:
        """The units that leave the average as they lack a confounder."""
        rows = self.sample.subset & (self.incomplete.rows if self.incomplete else False)
        return rows & (self.sets_aside and rows.sum() <= MOST_SET_ASIDE * self.sample.subset.sum())

    @cached_property
    def leftover(self) -> Leftover:
        return Leftover.of(self.sample, self.covariates)

    def require_some(self) -> None:
        """Refuse data in which neither arm has counterparts in the other."""
        sample, chance = self.sample, self.propensity
        if self.judged is None or chance is None:
            return
        require_shared_ranges(sample, self.covariates)
        control, treated = ((sample.weights > 0) & (sample.treatment == arm) for arm in (0, 1))
        arms = np.flatnonzero(control), np.flatnonzero(treated)
        alone = min((self.lacking[0] | self.lacking[1])[rows].mean() for rows in arms)
        if alone > REFUSE_ABOVE or chance[arms[1]].min() > chance[arms[0]].max():
            raise no_overlap(sample)

    def leaving(self, terms: Sequence[Term]) -> Flags:
        """The units that leave the average, as they could not be in an arm that a term needs.

        Leaving out more than a few by their category would change the question. Then they stay,
        and the term is extrapolated.
        """
        if not self.barred.any():
            return self.set_aside
        sample = self.sample
        needed = sorted({arm for term in terms for arm in term.needs})
        target = sample.weights * (sample.subset & terms[0].concerns(sample.treatment))
        barred = self.barred[needed].any(axis=0) & (target > 0)
        few = target @ barred <= EXTRAPOLATE_ABOVE * target.sum()
        # If none would be left, they stay for any term that needs only their own arm.
        everyone = not target[~barred].any() and any(
            len(term.needs) < len(needed) for term in terms
        )
        return barred & (few or sample.chance is not None) & (not everyone) | self.set_aside

    def verdict(self, rows: Ints, term: Term, *, whole: bool) -> Verdict:
        """For a term averaged over these rows, which are the `whole` table or a part of it."""
        if shortage := too_few(self.sample, rows, term.arms, 2 if whole else FEWEST_IN_GROUP):
            return Verdict(WITHHELD, f"there are {shortage}")
        if self.dose_left < LEAST_DOSE_LEFT:
            return Verdict(EXTRAPOLATED, "the covariates all but decide the treatment")
        incomplete = self.incomplete
        verdict = self._overlap_verdict(rows, term)
        if verdict == Verdict() and incomplete and incomplete.rows[rows].any():
            reason = f"units that lack {listing(incomplete.names)} may stay confounded"
            return Verdict(EXTRAPOLATED, reason)
        return verdict

    def _overlap_verdict(self, rows: Ints, term: Term) -> Verdict:
        alone = self.lacking[term.needs].take(rows, axis=1).any(axis=0)
        if not alone.any():
            return Verdict()
        target = self.sample.weights[rows] * term.concerns(self.sample.treatment[rows])
        share = target @ alone / target.sum()
        if share <= EXTRAPOLATE_ABOVE:
            return Verdict()
        reason = f"{share:.0%} of the units have next to no counterparts with another treatment"
        return Verdict(WITHHELD if share > WITHHOLD_ABOVE else EXTRAPOLATED, reason)


def extreme(chance: Floats, treated_share: float, margin: float = EXTREME) -> Flags:
    """Two rows: the units that are all but sure to be treated, and all but sure not to be."""
    low, high = chance_limits(margin, treated_share)
    return np.array([chance > high, chance < low])


def variance_within_cells(values: Floats, covariates: Covariates) -> float:
    """Among units that agree in every covariate of few values; infinite if few units do."""
    table = pd.DataFrame(covariates.values)
    few = table[:_SAMPLED_ROWS].nunique() <= min(_FEW_VALUES, len(table) / 2)
    if (coarse := table.columns[covariates.categorical | few]).empty:
        return np.inf
    cells = table.groupby(list(coarse), dropna=False, sort=False).ngroup().to_numpy()
    if (dof := len(cells) - cells.max() - 1) < len(cells) / 2:
        return np.inf
    return float(((values - cluster_means(values[:, None], cells)[:, 0]) ** 2).sum() / dof)


def weights_shortfall(
    effective_units: float,
    mean: float,
    capped_share: float,
    effective_groups: float = np.inf,
    randomised: bool = False,
) -> str:
    """Why an arm's weights do not reach its policy, or nothing if they do.

    Their `mean` before scaling estimates the share of the policy that the data reach. Capped units
    had exposures that the model all but rules out, so a mean that rests on them is no evidence.
    """
    if capped_share > MOST_CAPPED:
        return f"capped weights carry {capped_share:.0%} of the arm"
    if effective_units < FEWEST_EFFECTIVE or mean < LEAST_MEAN_WEIGHT:
        return f"there are {int(effective_units)} effective units, of mean weight {mean:.2f}"
    if effective_groups < (_FEWEST_RANDOMISED_GROUPS if randomised else _FEWEST_GROUPS):
        return f"there are {effective_groups:.1f} effective groups"
    return ""


def weights_excess(effective_units: float, mean: float) -> Verdict:
    """Weights that average far more than 1 show that the treatment model is wrong."""
    if mean <= _SUSPECT_MEAN_WEIGHT + 3 / np.sqrt(effective_units):
        return Verdict()
    return Verdict(EXTRAPOLATED, f"weights average {mean:.1f}, and not 1 as a right model's would")


def too_few(sample: Sample, rows: Ints, arms: Sequence[int], fewest: int) -> str:
    """What these rows lack for an estimate with an interval, or nothing if they have enough."""
    rows = rows if sample.observed.all() else rows[sample.observed[rows]]
    treatment, parts = sample.treatment.take(rows), {"": rows}
    if sample.binary_treatment:
        names = "untreated ", "treated "
        parts = {names[arm]: rows.compress(treatment == arm) for arm in arms}
    for name, part in parts.items():
        if len(part) < fewest:
            return f"fewer than {fewest} {name}units with an outcome"
        if sample.clusters is not None and np.ptp(sample.clusters[part]) == 0:
            return f"{name}units in only one cluster"
    return "" if sample.binary_treatment or np.ptp(treatment) else "only units with one dose"


def require_enough(sample: Sample, fewest: int = 2) -> None:
    """Refuse, before any model is fitted, a sample that could give no standard error."""
    rows = np.flatnonzero(sample.subset & (sample.weights > 0))
    if shortage := too_few(sample, rows, (0, 1), fewest):
        raise OverlapError(
            f"For {sample.treatment_name!r} there are {shortage}. An effect and its standard error "
            f"need {fewest} or more units, in two or more clusters if there are any, in each arm."
        )


def no_overlap(sample: Sample) -> OverlapError:
    return OverlapError(
        f"The covariates all but decide {sample.treatment_name!r}, so like units never differ in "
        "it. Leave out covariates that copy it or follow from it. If it was assigned by a rule, no "
        "adjustment can find its effect."
    )
