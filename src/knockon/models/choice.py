"""What `outcome_model` and `treatment_model` may be."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from knockon.arrays import Floats
from knockon.data.columns import as_names
from knockon.data.covariates import Covariates, Features
from knockon.data.formulas import Formula, names_in
from knockon.data.sample import Sample
from knockon.errors import OptionError, require_count, suggestion
from knockon.models.assignment import Design
from knockon.models.glm import with_intercept
from knockon.models.learners.auto import Auto
from knockon.models.learners.base import Learner
from knockon.models.learners.forest import ForestLearner
from knockon.models.learners.linear import Linear
from knockon.models.learners.scikit import ScikitLearner

_COLUMNS_SHOWN = 12


@dataclass(frozen=True)
class Model:
    """A nuisance model as the user asked for it."""

    learner: Learner
    columns: tuple[str, ...] | None = None  # in place of the covariates
    formula: str | None = None  # its right-hand side
    design: Design | None = None  # it tells who was assigned; the learner, who complied or answered
    trees: int | None = None  # as the user gave it, whether or not the learner is a forest

    @classmethod
    def parse(cls, value: Any, option: str, listed: str, trees: int | None = None) -> "Model":
        """`listed` names the learner for a list of columns."""
        if trees is not None:
            require_count("trees", trees, least=2)
        named = {"auto": Auto(), "linear": Linear(), "forest": ForestLearner(trees)}
        if value is None:
            return cls(named["auto"])
        if isinstance(value, list | tuple):
            return cls(named[listed], columns=tuple(as_names(value)))
        if isinstance(value, str):
            if value in named:
                return cls(named[value])
            if not any(symbol in value for symbol in "~+*:("):
                raise OptionError(
                    f"{option} cannot be {value!r}. {suggestion(value, named)} "
                    f"For a formula, write '~ {value}'."
                )
            return cls(Linear(), formula=value.split("~", 1)[-1].strip())
        if isinstance(value, Design):
            if option == "outcome_model":
                raise OptionError("A design describes the treatment. Pass it as treatment_model.")
            return cls(Linear(), design=value)
        if hasattr(value, "fit") and not isinstance(value, type):
            return cls(ScikitLearner(value))
        raise OptionError(
            f"{option} must be 'auto', 'linear', 'forest', a list of columns, a formula, a "
            f"scikit-learn estimator or a design, not {value!r}."
        )

    @property
    def has_own_columns(self) -> bool:
        return self.formula is not None or self.columns is not None

    def own_columns(self, available: Collection[str]) -> list[str]:
        """The columns that this model names for itself, in a list or a formula."""
        if self.formula is None:
            return list(self.columns or ())
        return [name for name in names_in(self.formula) if name in available]

    def reads(self, sample: Sample) -> list[str]:
        own, usual = self.own_columns(sample.frame.columns), list(sample.covariates.names)
        return own if self.has_own_columns else usual

    def covariates(self, sample: Sample) -> Covariates:
        return sample.covariates_named(self.reads(sample), as_amounts=self.formula is None)

    def features(self, sample: Sample) -> Floats:
        if self.formula is None:
            return self.learner.features(self.covariates(sample))
        return with_intercept(self.expanded(sample).values)

    def expanded(self, sample: Sample) -> Features:
        """The columns of the formula."""
        roles = (sample.outcome_name, sample.treatment_name)
        return Formula.learn(self.formula or "1", sample.frame, forbidden=roles)[1]

    def simplified(self, sample: Sample) -> "Model":
        """With nothing to read, any learner is a mean, and a linear model says so exactly."""
        return self if self.reads(sample) else replace(self, learner=Linear())

    def describe(self, sample: Sample) -> str:
        if self.design is not None:
            return repr(self.design)
        if self.formula is not None:
            return f"linear, ~ {self.formula}"
        names = self.reads(sample)
        shown = ", ".join(map(str, names[:_COLUMNS_SHOWN]))
        if len(names) > _COLUMNS_SHOWN:
            shown += f" and {len(names) - _COLUMNS_SHOWN} more"
        if not names:
            return "a constant"
        text = f"{self.learner.describe(len(sample))} on {shown}"
        return f"{text}: {self.learner.summary}" if isinstance(self.learner, Auto) else text


def parse_models(
    outcome_model: Any,
    treatment_model: Any,
    listed: str,
    trees: int | None,
    usual_trees: int | None = None,
) -> tuple[Model, Model]:
    size = usual_trees if trees is None else trees
    return (
        replace(Model.parse(outcome_model, "outcome_model", listed, size), trees=trees),
        Model.parse(treatment_model, "treatment_model", listed, size),
    )


def idle_trees_notes(*models: Model) -> tuple[str, ...]:
    idle = models[0].trees and not any(isinstance(m.learner, ForestLearner) for m in models)
    return ("`trees` plays no part, as neither model is a forest.",) if idle else ()


def covariates_read(sample: Sample, models: Iterable[Model]) -> Covariates:
    """Every column that any of the models adjusts for."""
    names = as_names(name for model in models for name in model.reads(sample))
    return sample.covariates_named(names, as_amounts=False)


def without_covariate(
    models: tuple[Model, Model], sample: Sample, name: str
) -> tuple[Model, Model]:
    """For a benchmark of how much one covariate confounds."""
    if any(model.formula is not None for model in models):
        raise OptionError("`benchmark` cannot drop a column from a formula. Use lists of them.")
    if name not in (known := covariates_read(sample, models).names):
        raise OptionError(f"benchmark {name!r} is not a covariate. {suggestion(name, known)}")
    first, second = (
        model
        if model.design
        else replace(model, columns=tuple(c for c in model.reads(sample) if c != name))
        for model in models
    )
    return first, second
