"""The fitted parts of a causal forest: two forests that centre, and one that finds slopes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.core.assignment import Design
from knockon.core.columns import column, require_complete
from knockon.core.sample import Sample
from knockon.errors import DataError, OptionError, OverlapError, require_count
from knockon.trees.causal import SlopeForest
from knockon.trees.ensemble import Ensemble
from knockon.trees.growing import Settings, Training
from knockon.trees.regression import Forest

DEFAULT_TREES = 2_000
FEWEST_IN_ARM = 5
FEWEST_CLUSTERS = 4
FEWEST_CENTRING_TREES = 50
# Each forest draws from its own stream of the one seed.
OUTCOME, TREATMENT, SPREAD, RANKING = range(1, 5)


@dataclass(frozen=True, eq=False)
class Centring:
    """Out-of-bag predictions from the covariates."""

    outcome: Floats
    treatment: Floats  # the propensity, if the treatment is binary
    treatment_variance: Floats  # empty if the treatment is binary


@dataclass(frozen=True, eq=False)
class Model:
    sample: Sample
    settings: Settings
    clip: float
    centring: Centring
    ensemble: Ensemble

    @classmethod
    def grow(
        cls,
        sample: Sample,
        settings: Settings,
        clip: float,
        design: Design | None,
        n_jobs: int | None,
    ) -> "Model":
        _require_usable(sample, settings, clip, design)
        # Trees come in pairs.
        settings = replace(settings, trees=settings.trees + settings.trees % 2)
        training = training_rows(sample)

        def predicted(target: Floats, stream: int) -> Floats:
            forest = _centring_forest(training, target, settings, stream, n_jobs)
            return _pool(training, forest.out_of_bag())

        outcome = predicted(sample.outcome, OUTCOME)
        treatment = (
            predicted(sample.treatment, TREATMENT)
            if design is None
            else design.probabilities(sample)
        )
        dose = sample.treatment - treatment
        variance = np.empty(0) if sample.binary_treatment else predicted(dose**2, SPREAD)
        ensemble = Ensemble.grow(training, sample.outcome - outcome, dose, settings, n_jobs)
        model = cls(sample, settings, clip, Centring(outcome, treatment, variance), ensemble)
        if np.isnan(model.effects).any():
            raise OverlapError(
                f"The covariates determine {sample.treatment_name!r}, so no treated and untreated "
                "units are alike. Leave out any covariate that merely restates the treatment."
            )
        return model

    @cached_property
    def binary(self) -> bool:
        return self.sample.binary_treatment

    @cached_property
    def outcome_residual(self) -> Floats:
        return self.sample.outcome - self.centring.outcome

    @cached_property
    def treatment_residual(self) -> Floats:
        return self.sample.treatment - self.centring.treatment

    @property
    def slopes(self) -> SlopeForest:
        return SlopeForest(self.ensemble, self.treatment_residual)

    @cached_property
    def effects(self) -> Floats:
        """Each unit's effect, out of bag."""
        return _pool(self.ensemble.training, self.slopes.predict(None))

    @cached_property
    def effect_variances(self) -> Floats:
        return _pool(self.ensemble.training, self.slopes.predict_with_variance(None)[1])

    def on_residuals(self, on_effects: Floats) -> Floats:
        """Turn coefficients on the out-of-bag effects into coefficients on the centred outcome."""
        return self.slopes.smooth_transposed(_pool(self.ensemble.training, on_effects), None)

    def through_centring(self, on_means: Floats) -> Floats:
        """Turn coefficients on the predicted outcome into coefficients on the outcome.

        That forest is several times the size of the causal one and seldom wanted again, so it is
        not kept, but regrown from its seed.
        """
        training, n_jobs = self.ensemble.training, self.ensemble.n_jobs
        forest = _centring_forest(training, self.sample.outcome, self.settings, OUTCOME, n_jobs)
        return forest.smooth_transposed(_pool(training, on_means))


def training_rows(sample: Sample) -> Training:
    covariates = sample.covariates
    return Training.prepare(
        covariates.values,
        [sample.outcome, sample.treatment],
        sample.weights,
        sample.clusters,
        covariates.categorical,
    )


def _centring_forest(
    training: Training, target: Floats, settings: Settings, stream: int, n_jobs: int | None
) -> Forest:
    trees = max(FEWEST_CENTRING_TREES, settings.trees // 4)
    own = Settings(trees, candidates=settings.candidates, seed=settings.seed, stream=stream)
    return Forest(Ensemble.grow(training, target, None, own, n_jobs))


def _pool(training: Training, values: Floats) -> Floats:
    """Where no covariate varies, rows' predictions differ only by chance, so take their mean."""
    return values if training.varies else np.full(len(values), values.mean())


def _require_usable(sample: Sample, settings: Settings, clip: float, design: Design | None) -> None:
    require_count("trees", settings.trees, least=8)
    if not 0 <= clip < 0.5:
        raise OptionError(f"`clip` must be at least 0 and under 0.5, not {clip!r}.")
    if not sample.observed.all():
        outcome = column(sample.frame, sample.outcome_name, "outcome")
        require_complete(outcome.where(sample.observed), "outcome")
    weighted = sample.weights > 0
    if sample.clusters is not None and len(np.unique(sample.clusters[weighted])) < FEWEST_CLUSTERS:
        raise DataError(
            f"A causal forest needs {FEWEST_CLUSTERS} or more clusters. With so few, make the "
            "cluster a covariate instead."
        )
    if not sample.binary_treatment and design is not None:
        raise OptionError("A design as treatment_model needs a treatment of two values.")
    if shortage := too_few(sample, np.flatnonzero(weighted), sample.binary_treatment):
        raise DataError(f"The table has {shortage}, which is too few for a causal forest.")


def too_few(sample: Sample, rows: Ints, binary: bool) -> str:
    """What these rows lack for a comparison with an interval, or nothing if they have enough."""
    treated = sample.treatment[rows] == 1
    arms = {"treated ": rows[treated], "untreated ": rows[~treated]} if binary else {"": rows}
    for name, arm in arms.items():
        if len(arm) < FEWEST_IN_ARM:
            return f"fewer than {FEWEST_IN_ARM} {name}units"
        if sample.clusters is not None and np.ptp(sample.clusters[arm]) == 0:
            return f"{name}units in only one cluster"
    return "" if np.ptp(sample.treatment[rows]) else "only one value of the treatment"
