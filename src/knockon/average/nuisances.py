"""A sample with its folds and nuisance models, which are fitted when first needed and then kept."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.average.learning import Learner, Linear, covariates_of
from knockon.data import columns
from knockon.data.sample import Sample
from knockon.errors import OptionError, require_count
from knockon.models.crossfit import CrossFit, Task
from knockon.models.folds import check_folds, given_folds, random_folds
from knockon.models.learners import LINEAR, Model
from knockon.parallel import worker_count

# What can be predicted. "arm" is the instrument if there is one, and otherwise the treatment.
ROLES = ("outcome", "arm", "treatment", "response")


@dataclass(frozen=True, eq=False)
class Analysis:
    sample: Sample
    arm: Floats
    instrument: str | None
    outcome_model: Model
    treatment_model: Model
    folds: int | str
    repeats: int
    trees: int
    seed: int
    n_jobs: int | None
    least_squares: bool = False  # for the outcome, even if it holds only 1 and 0
    _learners: dict[tuple[Any, ...], Learner] = field(default_factory=dict, init=False)
    _fits: dict[tuple[Any, ...], CrossFit] = field(default_factory=dict, init=False)

    @classmethod
    def plan(
        cls,
        sample: Sample,
        *,
        models: tuple[Model, Model],
        folds: int | str,
        repeats: int,
        trees: int | None,
        seed: int,
        n_jobs: int | None,
        instrument: str | None = None,
        continuous_instrument: bool = False,
    ) -> "Analysis":
        check_folds(folds, repeats)
        require_count("seed", seed, least=0)
        worker_count(n_jobs)
        if trees is None:
            # The noise of a small forest averages out over many rows.
            trees = int(np.clip(10_000_000 // len(sample), 100, 500))
        require_count("trees", trees, least=2)
        models = _simplified(models[0], sample), _simplified(models[1], sample)
        read = [name for model in models for name in covariates_of(model, sample).names]
        if instrument in (sample.outcome_name, sample.treatment_name, *read):
            raise OptionError(
                f"Column {instrument!r} is the instrument, so can have no other role."
            )
        arm = sample.treatment
        if instrument is not None:
            arm = _instrument(sample, instrument, continuous_instrument)
        if models[1].is_design and not ((arm == 0) | (arm == 1)).all():
            raise OptionError("A design assigns two arms, and this column has more values.")
        if models[1].is_design and sample.clusters is None:
            sample = replace(sample, clusters=models[1].learner.clusters(sample))
        if not isinstance(folds, str):
            units = len(sample) if sample.clusters is None else int(sample.clusters.max()) + 1
            folds, repeats = (min(folds, units), repeats) if read else (1, 1)
        return cls(sample, arm, instrument, *models, folds, repeats, trees, seed, n_jobs)

    def with_models(self, outcome_model: Model, treatment_model: Model) -> "Analysis":
        return replace(
            self,
            outcome_model=_simplified(outcome_model, self.sample),
            treatment_model=_simplified(treatment_model, self.sample),
        )

    @property
    def arm_name(self) -> str:
        return self.instrument or self.sample.treatment_name

    @property
    def binary(self) -> bool:
        return bool(((self.arm == 0) | (self.arm == 1)).all())

    @property
    def complete(self) -> bool:
        return bool(self.sample.observed.all())

    @property
    def crowded(self) -> bool:
        """Whether any linear model fitted so far has too few rows for in-sample residuals."""
        fits = [fit for crossfit in self._fits.values() for fit in crossfit.fits]
        return any(isinstance(f, Linear) and 10 * (f.glm.rank - 1) > len(f.trained) for f in fits)

    @cached_property
    def order(self) -> Ints:
        """The sample's canonical order, with ties broken by whatever else the models read."""
        sample = self.sample
        keys = [sample.covariates.values, self.arm, sample.subset]
        for model in (self.outcome_model, self.treatment_model):
            if model.formula is not None or model.columns is not None:
                keys.append(covariates_of(model, sample).values)
        wider = replace(sample.covariates, values=np.column_stack(keys))
        return replace(sample, covariates=wider).canonical_order()

    @cached_property
    def splits(self) -> list[Ints]:
        """Each row's fold, for each repeat."""
        sample = self.sample
        if isinstance(self.folds, str):
            return [given_folds(sample, self.folds)]
        if self.folds == 1:
            return [np.zeros(len(sample), dtype=np.int16)]
        strata = (2 * (self.arm > self.arm.mean()) + sample.observed).astype(np.int8)
        generator = np.random.default_rng(self.seed)
        return [
            random_folds(strata, self.order, sample.clusters, self.folds, generator)
            for _ in range(self.repeats)
        ]

    @cached_property
    def known_propensity(self) -> Floats:
        assigned = replace(self.sample, treatment=self.arm, treatment_name=self.arm_name)
        return self.treatment_model.learner.probabilities(assigned)

    def model(self, role: str) -> Model:
        if role == "outcome":
            return self.outcome_model
        # A design tells who was assigned, and not who complied or responded.
        return Model(LINEAR) if self.treatment_model.is_design else self.treatment_model

    def fit(
        self, role: str, repeat: int, arm: int | None = None, observed: bool = False
    ) -> CrossFit:
        """A role's predictions, learnt within one arm or from both.

        `observed` keeps to the rows that have an outcome, as the outcome's own model always does.
        """
        observed = (observed or role == "outcome") and not self.complete
        key = role, repeat, arm, observed
        if key not in self._fits:
            sample, learner = self.sample, self._learner(role)
            targets = sample.outcome, self.arm, sample.treatment, sample.observed.astype(float)
            usable: Flags = sample.weights > 0
            if observed:
                usable &= sample.observed
            if arm is not None:
                usable &= self.arm == arm
            stream = [self.seed, ROLES.index(role), repeat, 2 if arm is None else arm]
            seed = int(np.random.default_rng(stream).integers(1 << 31))
            order = np.empty(0, int) if learner.model.is_linear else self.order
            target, folds = targets[ROLES.index(role)], self.splits[repeat]
            task = Task(learner, target, usable, folds, order, seed)
            fit = task.run(smoother=role == "outcome" and repeat == 0)
            if learner.model.is_forest and role in ("outcome", "arm"):
                fit = fit.calibrated(as_chance=role == "arm" and self.binary)
            self._fits[key] = fit
        return self._fits[key]

    def _learner(self, role: str) -> Learner:
        model = self.model(role)
        inputs = model.is_linear, model.is_forest, model.columns, model.formula
        if inputs not in self._learners:
            self._learners[inputs] = Learner.prepare(model, self.sample, self.trees, self.n_jobs)
        return replace(
            self._learners[inputs],
            model=model,
            held_out=self.folds != 1,
            shrink=role == "response",  # missing outcomes are often too few for a plain fit
            logistic=not (self.least_squares and role == "outcome"),
            by_level=role == "outcome",
        )


def parse_models(outcome_model: Any, treatment_model: Any, default: str) -> tuple[Model, Model]:
    return (
        Model.parse(outcome_model, "outcome_model", default),
        Model.parse(treatment_model, "treatment_model", default),
    )


def _simplified(model: Model, sample: Sample) -> Model:
    """With nothing to read, any learner is a mean, and a linear model says so exactly."""
    if model.is_design or model.formula is not None or model.covariates(sample).names:
        return model
    return replace(model, learner=LINEAR)


def _instrument(sample: Sample, name: str, continuous: bool) -> Floats:
    series = columns.column(sample.frame, name, "instrument")
    if continuous and series.nunique() > 2:
        columns.require_complete(series, "instrument")
        return columns.numbers(series, "instrument")
    values = columns.indicator(series, "instrument")
    if values.min() == values.max():
        raise OptionError(f"Column {name!r} (instrument) never varies, so it can move nothing.")
    return values
