"""Fitting one comparison of two periods: the whole of `did`, and each cell of an event study."""

from dataclasses import dataclass

from knockon.average.methods import Method
from knockon.average.nuisances import Nuisances
from knockon.average.scorer import AverageScorer
from knockon.data.sample import Sample
from knockon.inference.rules import variance_rule
from knockon.models.choice import Model
from knockon.models.folds import require_folds
from knockon.models.learners.linear import Linear

USUAL_FOLDS = 5


@dataclass(frozen=True)
class Fitting:
    models: tuple[Model, Model]  # of the outcome and of the treatment
    method: Method
    chosen_folds: int | str | None
    repeats: int
    level: float
    seed: int
    n_jobs: int | None

    def __post_init__(self) -> None:
        require_folds(self.folds, self.repeats)

    @property
    def linear(self) -> bool:
        return all(type(model.learner) is Linear for model in self.models)

    @property
    def folds(self) -> int | str:
        usual = 1 if self.linear else USUAL_FOLDS
        return usual if self.chosen_folds is None else self.chosen_folds

    def scorer(self, sample: Sample, fewest: int = 2) -> AverageScorer:
        """The effect on the treated of a sample that has the `fewest` units in each arm."""
        nuisances = Nuisances.plan(
            sample,
            self.models,
            folds=self.folds,
            repeats=self.repeats,
            seed=self.seed,
            n_jobs=self.n_jobs,
            fewest=fewest,
        )
        rule = variance_rule(nuisances.sample, n_jobs=self.n_jobs)
        return AverageScorer.of(nuisances, self.method, rule, self.level)
