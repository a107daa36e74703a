"""The two regressions of `reach`: a slope for each ring, and each unit's chance given the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.arrays import Floats, ratio
from knockon.data.covariates import Covariates, Features
from knockon.errors import DataError, OptionError
from knockon.inference.scores import propensity_limits
from knockon.inference.support import EXTRAPOLATE_ABOVE, EXTREME, Support
from knockon.models.assignment import Bernoulli, CompleteRandomization, Design
from knockon.models.learners.base import Learner, Role
from knockon.models.regression import Regression
from knockon.network.learning import Learning
from knockon.network.propensity.model import treatment_columns
from knockon.network.setting import Setting
from knockon.network.terms.default import Terms, learner_columns, side_by_side

_UNITS_PER_COLUMN = 5
# What a small sample does without, in this order, by a part of the columns' names.
_SPARED = ("neighbour_sum", " == 0", "log1p(degree", "share treated", "neighbour_mean")


@dataclass(frozen=True, eq=False)
class Sources:
    """Each unit as a source of spillover, with e its chance given all else but outcomes."""

    treated: Floats
    chance: Floats
    support: Support
    regression: Regression | None = None  # unless the design is known

    @classmethod
    def known(cls, setting: Setting, design: Design, read: Covariates) -> "Sources":
        if not isinstance(design, Bernoulli | CompleteRandomization):
            raise OptionError(
                "reach needs each unit's chance given the others' treatments, which only Bernoulli "
                "and CompleteRandomization state. Leave the treatment model to be fitted."
            )
        support = Support.randomised(setting.sample, read)
        return cls(setting.sent, design.probabilities(setting.sample), support)

    @classmethod
    def fit(cls, terms: Terms, learner: Learner, learning: Learning, read: Covariates) -> "Sources":
        setting, loads = learning.setting, {}
        for number, (ring, sizes) in enumerate(
            zip(setting.rings, setting.ring_sizes.T, strict=True), 1
        ):
            loads[f"treated in ring {number}"] = count = ring @ setting.sent
            loads[f"share treated in ring {number}"] = ratio(count, sizes)
        fixed = treatment_columns(terms, learner, learning, setting.sent)
        design = affordable(side_by_side(fixed, Features.stack(loads, len(setting))), len(setting))
        regression = Regression.fit(design, setting.sent, logistic=True)
        support = Support.estimated(setting.sample, read, regression.fitted, flexible=False)
        support.require_some()
        limits = propensity_limits(EXTREME, setting.sent.mean(), "ate")
        return cls(setting.sent, regression.fitted.clip(*limits), support, regression)

    @cached_property
    def eligible(self) -> Floats:
        """Zero for the units that could have had only one treatment, if they are known or few."""
        barred = self.support.barred.any(axis=0)
        leaving = self.regression is None or barred.mean() <= EXTRAPOLATE_ABOVE
        return np.where(barred & leaving, 0.0, 1.0)

    @cached_property
    def scores(self) -> Floats:
        """psi = (A - e) / (e (1 - e)). Times anything, it estimates that thing's change with A."""
        return self.eligible * ratio(self.treated - self.chance, self.chance * (1 - self.chance))

    def influence(self, credited: Floats) -> Floats:
        """On the sum of psi S, for a column of each S: directly, and through the fitted chances."""
        terms = self.scores[:, None] * credited
        if self.regression is None:
            return terms
        slopes = -terms * (self.treated - self.chance)[:, None]
        return terms + self.regression.influence(self.regression.design.values.T @ slopes)


def fit_slopes(terms: Terms, learner: Learner, learning: Learning) -> Regression:
    """Least squares. Its last columns are a unit's own treatment and each ring's treated total."""
    setting, sample = learning.setting, learning.setting.sample
    weights, fixed = sample.weights * sample.observed, terms.fixed
    if not learner.parametric:
        columns = learner_columns(terms, learner)
        learnt = learning.fit(learner, Role.OUTCOME, *columns, sample.outcome, weights).predictions
        fixed = side_by_side(fixed, Features((learner.name,), learnt[:, None]))
    totals = {
        f"treated in ring {k}": ring @ setting.sent for k, ring in enumerate(setting.rings, 1)
    }
    moving = Features.stack({sample.treatment_name: sample.treatment, **totals}, len(sample))
    # Means of treatment over a cluster would move with it, and so cannot be held fixed.
    design = side_by_side(_without(fixed, "cluster_mean("), moving)
    design = affordable(design, rows := int(np.count_nonzero(weights)))
    regression = Regression.fit(design, sample.outcome, logistic=False, penalty=0, weights=weights)
    if regression.glm.rank > rows / 2:
        raise DataError(
            f"The outcome model has {regression.glm.rank:,} columns, which is too many for "
            f"{rows:,} outcomes. Use fewer covariates or rings."
        )
    return regression


def affordable(columns: Features, rows: int) -> Features:
    for part in _SPARED:
        if _UNITS_PER_COLUMN * len(columns.names) > rows:
            columns = _without(columns, part)
    return columns


def _without(columns: Features, part: str) -> Features:
    return columns.select(np.array([part not in name for name in columns.names]))
