"""What `outcome_model` and `treatment_model` may be, and fitting a user's own learner."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from knockon.arrays import Floats
from knockon.data.columns import as_names
from knockon.data.covariates import Covariates
from knockon.data.formulas import names_in
from knockon.data.sample import Sample, require_separate_roles
from knockon.errors import OptionError, suggestion
from knockon.models.assignment import Design

LINEAR = "linear"
FOREST = "forest"


@dataclass(frozen=True)
class Model:
    """A nuisance model as the user asked for it."""

    learner: Any  # LINEAR, FOREST, a scikit-learn estimator or a Design
    columns: tuple[str, ...] | None = None  # in place of the covariates
    formula: str | None = None  # its right-hand side

    @classmethod
    def parse(cls, value: Any, option: str, default: str) -> "Model":
        if value is None:
            return cls(default)
        if isinstance(value, str):
            if value in (LINEAR, FOREST):
                return cls(value)
            if not any(symbol in value for symbol in "~+*:("):
                raise OptionError(
                    f"{option} cannot be {value!r}. {suggestion(value, (LINEAR, FOREST))} "
                    f"For a formula, write '~ {value}'."
                )
            return cls(LINEAR, formula=value.split("~", 1)[-1].strip())
        if isinstance(value, list | tuple):
            return cls(default, columns=tuple(as_names(value)))
        if isinstance(value, Design) and option == "outcome_model":
            raise OptionError("A design describes the treatment. Pass it as treatment_model.")
        if isinstance(value, Design) or (hasattr(value, "fit") and not isinstance(value, type)):
            return cls(value)
        raise OptionError(
            f"{option} must be 'linear', 'forest', a list of columns, a formula, a scikit-learn "
            f"estimator or a design, not {value!r}."
        )

    @property
    def is_linear(self) -> bool:
        return isinstance(self.learner, str) and self.learner == LINEAR

    @property
    def is_forest(self) -> bool:
        return isinstance(self.learner, str) and self.learner == FOREST

    @property
    def is_design(self) -> bool:
        return isinstance(self.learner, Design)

    @property
    def name(self) -> str:
        return self.learner if isinstance(self.learner, str) else type(self.learner).__name__

    def reads(self, available: Collection[str]) -> list[str]:
        """The columns that this model names for itself, in a list or a formula."""
        if self.formula is None:
            return list(self.columns or ())
        return [name for name in names_in(self.formula) if name in available]

    def covariates(self, sample: Sample) -> Covariates:
        if self.columns is None:
            return sample.covariates
        require_separate_roles(sample.outcome_name, sample.treatment_name, self.columns)
        return Covariates.from_frame(sample.frame, self.columns)


def fit_estimator(
    estimator: Any, features: Floats, target: Floats, weights: Floats, seed: int
) -> Any:
    """Fit a copy of a scikit-learn estimator, seeded wherever the user left it unseeded."""
    from sklearn.base import clone, is_classifier
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    fitted = clone(estimator)
    settings = fitted.get_params().items()
    fitted.set_params(**{k: seed for k, v in settings if k.endswith("random_state") and v is None})
    name = type(estimator).__name__
    if is_classifier(fitted) and not np.isin(target, (0, 1)).all():
        raise OptionError(
            f"{name} is a classifier, but its column is not 1 and 0. Use a regressor."
        )
    if is_classifier(fitted) and not hasattr(fitted, "predict_proba"):
        raise OptionError(f"{name} gives no probabilities. Use a classifier with predict_proba.")
    if np.ptp(weights) == 0:
        return fitted.fit(features, target)
    step, last = fitted.steps[-1] if isinstance(fitted, Pipeline) else (None, fitted)
    if not has_fit_parameter(last, "sample_weight"):
        raise OptionError(f"{name} takes no observation weights. Use a learner that does.")
    keyword = "sample_weight" if step is None else f"{step}__sample_weight"
    return fitted.fit(features, target, **{keyword: weights})


def mean_predictor(fitted: Any) -> Callable[[Floats], Floats]:
    """The fitted estimator's conditional mean: for a classifier, its probability of 1."""
    return partial(_predict_mean, fitted)  # unlike a closure, it can be pickled


def _predict_mean(fitted: Any, features: Floats) -> Floats:
    if hasattr(fitted, "predict_proba"):
        return fitted.predict_proba(features) @ fitted.classes_
    return np.ravel(fitted.predict(features))
