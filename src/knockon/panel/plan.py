"""From a rollout and its models to the samples of each comparison."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.data.covariates import Covariates
from knockon.data.roles import refuse_cluster_codes
from knockon.data.rollout import Rollout
from knockon.data.sample import Sample
from knockon.inference.leftover import Leftover
from knockon.models.choice import Model, covariates_read
from knockon.models.learners.auto import Auto
from knockon.panel.fitting import Fitting
from knockon.panel.neighbours import RolloutExposure
from knockon.panel.timing import DIRECT, Timing, TwoByTwo

_FEWEST_ALIKE = 2  # controls with an exposure history, for treated units that have it to be kept
_NO_COLUMNS = pd.DataFrame()


class Contrast(NamedTuple):
    """One effect on the treated. A comparison is the signed sum of its contrasts."""

    sign: int
    target: Flags
    others: Flags


class Adjustment(NamedTuple):
    """What the models read for every unit, as it was in one period."""

    covariates: Covariates
    models: tuple[Model, Model]  # each with a list of those columns


@dataclass(frozen=True, eq=False)
class RolloutPlan:
    rollout: Rollout
    timing: Timing
    fitting: Fitting
    neighbours: RolloutExposure | None = None
    _adjustments: dict[int, Adjustment] = field(default_factory=dict, init=False)

    @cached_property
    def own_covariates(self) -> Covariates:
        return covariates_read(self.rollout.sample, self.fitting.models)

    @cached_property
    def surroundings(self) -> dict[str | None, dict[str, Floats]]:
        """Neighbours' means by the covariate that they are of, and under None the degrees."""
        if self.neighbours is None:
            return {}
        own, degrees = self.own_covariates, self.neighbours.degrees(self.rollout.table.columns)
        return {None: degrees, **{n: self.neighbours.means(own.select([n])) for n in own.names}}

    @cached_property
    def added(self) -> dict[str, Floats]:
        return dict(pair for each in self.surroundings.values() for pair in each.items())

    @cached_property
    def models(self) -> tuple[Model, Model]:
        """With the network's columns beside their own. A formula is taken as it stands."""
        around = self.surroundings if self.timing.spills else {}

        def extended(model: Model) -> Model:
            own = model.reads(self.rollout.sample)
            added = [name for each in (None, *own) for name in around.get(each, ())]
            return model if model.formula else replace(model, columns=(*own, *added))

        return extended(self.fitting.models[0]), extended(self.fitting.models[1])

    @cached_property
    def leftover(self) -> Leftover | None:
        sample, added = self.rollout.sample, self.added if self.timing.spills else {}
        covariates = self.own_covariates.joined(Covariates.of_amounts(added, len(sample)))
        return Leftover.of(sample, covariates) if covariates.names else None

    def without_network(self) -> "RolloutPlan":
        """Its `neighbours` stay, for a formula that names their columns."""
        return replace(self, timing=replace(self.timing, exposed=None))

    def adjustment(self, period: int) -> Adjustment:
        """A formula becomes columns here, once for all comparisons."""
        if (period := period if self.rollout.varying else 0) in self._adjustments:
            return self._adjustments[period]
        frame, sample = self.rollout.frame_in(period), self.rollout.sample
        sample = replace(sample, frame=frame.assign(**self.added))
        table: dict[str, Any] = {}
        models = []
        for model in self.models:
            if model.formula is None:
                own = {name: sample.column(name, "covariate").array for name in model.reads(sample)}
            else:
                own = {f"~ {n}": values for n, values in model.expanded(sample).columns().items()}
            table |= own
            models.append(replace(model, formula=None, columns=tuple(own)))
        covariates = Covariates.from_frame(pd.DataFrame(table, range(len(sample))), list(table))
        refuse_cluster_codes(covariates, sample.cluster_name)
        return self._adjustments.setdefault(period, Adjustment(covariates, (models[0], models[1])))

    def contrasts(self, comparison: TwoByTwo) -> list[Contrast]:
        """A panel has one, of changes. Cross-sections have three, of levels.

        With each mean standardised to the covariates of the treated rows of period t, so that the
        mix of rows may shift, and b for the base period:

            (treated_t - controls_t) + (treated_t - treated_b) - (treated_t - controls_b)
        """
        target, controls = self.timing.arms(comparison)
        now, before = (self._usable[when] for when in (comparison.time, comparison.base))
        if self.rollout.rows is None:
            others = (1, controls & now), (1, target & before), (-1, controls & before)
            return [Contrast(sign, target & now, rows) for sign, rows in others]
        target, controls = target & now & before, controls & now & before
        if comparison.term == DIRECT and self.neighbours is not None:
            history = np.minimum(self.neighbours.first_exposed, self._horizon(comparison) + 1)
            treated, untreated = (
                np.bincount(history[arm], minlength=history.max() + 1) for arm in (target, controls)
            )
            shared = ((treated > 0) & (untreated >= _FEWEST_ALIKE))[history]
            target, controls = target & shared, controls & shared
        return [Contrast(1, target, controls)]

    def sharing_key(self, comparison: TwoByTwo, contrasts: list[Contrast]) -> object:
        """Equal for comparisons that have the same treatment model; None if it is their own."""
        searched = any(isinstance(m.learner, Auto) and m.columns for m in self.models)
        if searched or len(contrasts) > 1 or comparison.term == DIRECT:
            return None
        base = comparison.base if self.rollout.varying else 0
        return base, contrasts[0].target.tobytes(), contrasts[0].others.tobytes()

    def outcome(self, comparison: TwoByTwo, units: Ints) -> Floats:
        outcome = self.rollout.outcome
        if self.rollout.rows is not None:
            outcome = outcome[comparison.time] - outcome[comparison.base]
        return outcome.take(units)

    def sample(
        self, comparison: TwoByTwo, units: Ints, target: Flags
    ) -> tuple[Sample, tuple[Model, Model]]:
        """These units as a sample whose treatment marks the `target`, and the models for it."""
        whole, (covariates, models) = self.rollout.sample, self.adjustment(comparison.base)
        covariates, weights = covariates.take(units), whole.weights.take(units)
        if comparison.term == DIRECT and self.neighbours is not None:
            when = comparison.base, comparison.time, self._horizon(comparison)
            covariates = covariates.joined(history := self.neighbours.history(units, *when))
            models = _also_reading(models[0], history), _also_reading(models[1], history)
        frame = _NO_COLUMNS
        if isinstance(folds := self.fitting.folds, str):
            frame = whole.column(folds, "folds").iloc[units].to_frame()
        sample = replace(
            whole,
            frame=frame,
            outcome=self.outcome(comparison, units),
            treatment=target.take(units).astype(float),
            covariates=covariates,
            weights=weights / weights.mean(),
            subset=np.ones(len(units), dtype=bool),
            clusters=None if whole.clusters is None else _renumbered(whole.clusters[units]),
            vicinity=None,
            ids=None if whole.ids is None else pd.RangeIndex(len(units)),
        )
        return sample, models

    @cached_property
    def _usable(self) -> Flags:
        return self.rollout.seen & (self.rollout.sample.weights > 0)

    def _horizon(self, comparison: TwoByTwo) -> int:
        """The last period whose exposure can show in this one."""
        return comparison.time + self.timing.anticipation


def _also_reading(model: Model, covariates: Covariates) -> Model:
    return replace(model, columns=(*(model.columns or ()), *covariates.names))


def _renumbered(codes: Ints) -> Ints:
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
