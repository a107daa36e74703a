"""What every learner does: fit a task on some rows, and predict any others."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.data.covariates import Covariates


class Role(IntEnum):
    """What is predicted. Each number is also a random stream."""

    OUTCOME = 0
    ARM = 1  # the instrument if there is one, and otherwise the treatment
    UPTAKE = 2  # the treatment that an instrument moves
    RESPONSE = 3  # having an outcome


@dataclass(frozen=True, eq=False)
class Task:
    """One column to predict, with an entry or a row for every unit."""

    role: Role
    features: Floats
    target: Floats
    weights: Floats  # zero where a row may not be trained on
    clusters: Ints | None = None
    categorical: Flags | None = None  # the features that are codes of categories
    least_squares: bool = False  # even if the target holds only 1 and 0
    n_jobs: int | None = None
    asked: Floats | None = None  # the features to predict at, if not the units' own

    @property
    def queries(self) -> Floats:
        return self.features if self.asked is None else self.asked

    def rows(self, rows: Ints) -> Floats:
        """Some rows of the features, which are stored column by column and kept so."""
        return np.take(self.features.T, rows, axis=1).T


@dataclass(frozen=True, eq=False)
class FittedModel(ABC):
    task: Task
    trained: Ints

    @abstractmethod
    def predict(self, features: Floats) -> Floats: ...

    @abstractmethod
    def transposed(self, vector: Floats, rows: Ints) -> Floats:
        """S' @ vector, for each training row, where S @ target gives `predict_rows(rows)`."""

    def predict_rows(self, rows: Ints) -> Floats:
        return self.predict(self.task.queries[rows])

    def influence(self, slopes: Floats, rows: Ints, on_log_odds: bool) -> Floats | float:
        """Each training row's influence, through the fit, on sums of the predictions for `rows`.

        `slopes` has a column for each sum: its derivative in each prediction, or in its log odds.
        Only a parametric model has one. Cross-fitting makes a flexible model's negligible.
        """
        return 0.0

    @property
    def crowded(self) -> bool:
        """Whether it has too few rows for its own residuals to show their size."""
        return False


class Learner(ABC):
    name: str
    parametric = False  # its estimation error can be carried into an interval
    overfits = False  # its predictions for its own rows are too good
    shrinks = False  # its predictions lie too near their mean, so they are calibrated
    penalised = False  # it is parametric, but its slopes are biased towards zero
    takes_categories = False  # as one column of codes, in place of dummies

    @abstractmethod
    def features(self, covariates: Covariates) -> Floats: ...

    @abstractmethod
    def _fit(self, task: Task, rows: Ints, seed: int, held_out: bool) -> FittedModel: ...

    def fit(self, task: Task, rows: Ints, seed: int, *, held_out: bool) -> FittedModel:
        """Learn from some rows. `held_out` says that it will predict rows that it has not seen."""
        constant = np.ptp(task.target[rows]) == 0
        return Constant(task, rows) if constant else self._fit(task, rows, seed, held_out)

    def describe(self, rows: int) -> str:
        return self.name

    def better_in_sample(self, task: Task) -> bool:
        return False

    def worth_spreading(self, task: Task) -> bool:
        """Whether its folds should be fitted side by side."""
        return True

    def worth_keeping(self, task: Task) -> bool:
        """Whether to hold its fits for outcome weights, and not fit them again from the seed."""
        return False


@dataclass(frozen=True, eq=False)
class Constant(FittedModel):
    """The fit to a constant, such as take-up among those who were never offered treatment."""

    def predict(self, features: Floats) -> Floats:
        return np.full(len(features), self.task.target[self.trained[0]])

    def transposed(self, vector: Floats, rows: Ints) -> Floats:
        weights = self.task.weights[self.trained]
        return weights / weights.sum() * vector.sum()
