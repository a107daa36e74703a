"""A sample with its folds and nuisance models, which are fitted when first needed and then kept."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from knockon.arrays import Floats
from knockon.data import columns
from knockon.data.covariates import Covariates
from knockon.data.sample import Sample
from knockon.errors import OptionError
from knockon.inference.support import require_enough
from knockon.models.choice import Model, covariates_read, without_covariate
from knockon.models.crossfit import CrossFit
from knockon.models.discovery import discover
from knockon.models.folds import Folds, require_folds
from knockon.models.learners.auto import Auto
from knockon.models.learners.base import Role, Task
from knockon.models.response import Response

_BOTH_ARMS = 2  # its random stream; each single arm has its own number


@dataclass(frozen=True, eq=False)
class Nuisances:
    sample: Sample
    compared: Sample  # the same, with the instrument as its treatment if there is one
    outcome_model: Model
    treatment_model: Model
    folds: list[Folds]  # one for each repeat
    folds_column: str | None
    seed: int
    n_jobs: int | None
    _features: dict[tuple[Any, ...], Floats] = field(default_factory=dict, init=False)
    _fits: dict[tuple[Any, ...], Any] = field(default_factory=dict, init=False)

    @classmethod
    def plan(
        cls,
        sample: Sample,
        models: tuple[Model, Model],
        *,
        folds: int | str,
        repeats: int,
        seed: int,
        n_jobs: int | None,
        instrument: Sample | None = None,
        ties: sparse.csr_array | None = None,
        fewest: int = 2,
    ) -> "Nuisances":
        require_folds(folds, repeats)
        outcome_model, treatment_model = (model.simplified(sample) for model in models)
        read, compared = covariates_read(sample, models), instrument or sample
        if instrument is not None and instrument.treatment_name in read.names:
            raise _other_role(instrument.treatment_name)
        if treatment_model.design is not None:
            compared = treatment_model.design.applied_without_network(compared)
            sample = compared if instrument is None else replace(sample, clusters=compared.clusters)
        require_enough(compared, fewest)
        column = folds if isinstance(folds, str) else None
        if column is None and not read.names:
            folds, repeats = 1, 1
        own = [m.covariates(sample).values for m in models if m.has_own_columns]
        keys = [compared.treatment, sample.subset, *(key for values in own for key in values.T)]
        drawn = Folds.draw(
            sample,
            folds,
            repeats,
            np.random.default_rng(seed),
            arm=compared.treatment,
            ties=ties,
            tie_breakers=keys,
        )
        models = discover(
            sample, compared, (outcome_model, treatment_model), drawn[0].order, n_jobs
        )
        return cls(sample, compared, *models, drawn, column, seed, n_jobs)

    def without(self, name: str) -> "Nuisances":
        """The same folds, with models that do not read this covariate."""
        models = without_covariate((self.outcome_model, self.treatment_model), self.sample, name)
        outcome, treatment = (model.simplified(self.sample) for model in models)
        found = discover(
            self.sample, self.compared, (outcome, treatment), self.folds[0].order, self.n_jobs
        )
        return replace(self, outcome_model=found[0], treatment_model=found[1])

    def for_outcome(self, outcome: Floats) -> "Nuisances":
        """The same folds and treatment model, for another outcome of the same units."""
        sample = replace(self.sample, outcome=outcome)
        other = replace(self, sample=sample, compared=sample)
        other._features.update(self._features)
        other._fits.update({key: fit for key, fit in self._fits.items() if key[0] is Role.ARM})
        return other

    @property
    def instrumented(self) -> bool:
        return self.compared is not self.sample

    @cached_property
    def complete(self) -> bool:
        return bool(self.sample.observed.all())

    @cached_property
    def covariates(self) -> Covariates:
        return covariates_read(self.sample, (self.outcome_model, self.treatment_model))

    @property
    def crowded(self) -> bool:
        """Whether any model fitted so far has too few rows for in-sample residuals."""
        crossfits = [fit for fit in self._fits.values() if isinstance(fit, CrossFit)]
        return any(fit.crowded for crossfit in crossfits for fit in crossfit.fits if fit)

    def propensity(self, repeat: int) -> Floats:
        """The design's chances, or the treatment model's before any clipping."""
        known = self.compared.chance
        return self.fit(Role.ARM, repeat).predictions if known is None else known

    def fit(
        self, role: Role, repeat: int, arm: int | None = None, observed: bool = False
    ) -> CrossFit:
        """A role's predictions, learnt within one arm or from both.

        `observed` keeps to the rows that have an outcome, as the outcome's own model always does.
        """
        observed = (observed or role is Role.OUTCOME) and not self.complete
        if (key := (role, repeat, arm, observed)) in self._fits:
            return self._fits[key]
        model = self.outcome_model if role is Role.OUTCOME else self.treatment_model
        features, learner, arms = self.features(model), model.learner, self.compared.treatment
        weights = self.sample.weights * self.sample.observed if observed else self.sample.weights
        if arm is None:
            fit = self._crossfit(model, role, repeat, _BOTH_ARMS, features, weights)
        elif role is Role.OUTCOME and isinstance(learner, Auto):
            if (pooled := ("pooled", repeat)) not in self._fits:
                both = learner.with_arm(features, arms)
                self._fits[pooled] = self._crossfit(model, role, repeat, _BOTH_ARMS, both, weights)
            fit = self._fits[pooled].at(learner.with_arm(features, arm))
        else:
            fit = self._crossfit(model, role, repeat, arm, features, weights * (arms == arm))
        return self._fits.setdefault(key, fit)

    def _crossfit(
        self, model: Model, role: Role, repeat: int, stream: int, features: Floats, weights: Floats
    ) -> CrossFit:
        sample = self.sample
        task = Task(
            role,
            features,
            (sample.outcome, self.compared.treatment, sample.treatment)[role],
            weights,
            sample.clusters,
            model.covariates(sample).categorical,
            least_squares=role is Role.OUTCOME and sample.panel is not None,
            n_jobs=self.n_jobs,
        )
        keep = None if repeat == 0 else model.learner.parametric
        streams = [self.seed, role, repeat, stream]
        return CrossFit.fit(model.learner, task, self.folds[repeat], streams, keep=keep)

    def response(self, repeat: int) -> Response:
        """From a model of the same kind as the treatment's."""
        if (key := (Role.RESPONSE, repeat)) not in self._fits:
            model = self.treatment_model
            self._fits[key] = Response.fit(
                self.compared,
                model.learner,
                self.features(model),
                self.folds[repeat],
                categorical=model.covariates(self.sample).categorical,
                seed=self.seed,
                repeat=repeat,
                n_jobs=self.n_jobs,
            )
        return self._fits[key]

    def residuals(self, role: Role, repeat: int) -> tuple[Floats, CrossFit | None]:
        """A column less its prediction from the covariates, among the rows that have an outcome."""
        if role is Role.ARM and self.compared.chance is not None and self.complete:
            return self.compared.treatment - self.compared.chance, None
        fit = self.fit(role, repeat, observed=True)
        return np.where(self.sample.observed, fit.task.target - fit.predictions, 0.0), fit

    def features(self, model: Model) -> Floats:
        kind = id(model.learner) if isinstance(model.learner, Auto) else type(model.learner)
        if (key := (kind, model.columns, model.formula)) not in self._features:
            self._features[key] = model.features(self.sample)
        return self._features[key]


def instrumented(sample: Sample, name: str, continuous: bool) -> Sample:
    """The sample with this column in the treatment's place."""
    if name in (sample.outcome_name, sample.treatment_name, *sample.covariates.names):
        raise _other_role(name)
    series = sample.column(name, "instrument")
    if continuous and series.nunique() > 2:
        columns.require_complete(series, "instrument")
        values = columns.numbers(series, "instrument")
    else:
        values = columns.indicator(series, "instrument")
    if values.min() == values.max():
        raise OptionError(f"Column {name!r} (instrument) never varies, so it can move nothing.")
    return replace(sample, treatment=values, treatment_name=name)


def _other_role(name: str) -> OptionError:
    return OptionError(f"Column {name!r} is the instrument, so can have no other role.")
