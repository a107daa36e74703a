"""Cross-fitting on folds that respect the graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from knockon.arrays import Flags, Floats
from knockon.models.choice import Model, idle_trees_notes
from knockon.models.crossfit import CrossFit
from knockon.models.folds import Folds, require_folds
from knockon.models.learners.base import Learner, Role, Task
from knockon.network.setting import Setting, Stream
from knockon.results.wording import describe_folds

DEFAULT_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Learning:
    """One draw of the folds."""

    setting: Setting
    folds: Folds
    repeat: int = 0

    @classmethod
    def draw(
        cls, setting: Setting, learners: Sequence[Learner], folds: int | str, repeats: int
    ) -> list["Learning"]:
        """One for each repeat. Parametric models need no folds: their error is in the interval."""
        require_folds(folds, repeats)
        if all(learner.parametric for learner in learners):
            return [cls(setting, Folds.none(len(setting)))]
        sample, generator = setting.sample, setting.generator(Stream.FOLDS)
        drawn = Folds.draw(
            sample, folds, repeats, generator, arm=sample.treatment, ties=setting.ties
        )
        return [cls(setting, each, repeat) for repeat, each in enumerate(drawn)]

    def fit(
        self,
        learner: Learner,
        role: Role,
        features: Floats,
        categorical: Flags,
        target: Floats,
        weights: Floats,
    ) -> CrossFit:
        setting, clusters = self.setting, self.setting.sample.clusters
        task = Task(role, features, target, weights, clusters, categorical, n_jobs=setting.n_jobs)
        stream = [setting.seed, role, self.repeat]
        return CrossFit.fit(learner, task, self.folds, stream, keep=role is Role.OUTCOME)


def describe_crossing(
    models: tuple[Model, Model], draws: Sequence[Learning], folds: int | str, repeats: int
) -> tuple[dict[str, str], tuple[str, ...]]:
    """A fact on cross-fitting if there was any, and notes on the options that played no part."""
    notes = idle_trees_notes(*models)
    if not all(model.learner.parametric for model in models):
        column = folds if isinstance(folds, str) else None
        return {"cross-fitting": describe_folds([each.folds for each in draws], column)}, notes
    if (folds, repeats) != (DEFAULT_FOLDS, 1):
        notes += ("`folds` and `repeats` play no part, as regressions are not cross-fitted.",)
    return {}, notes
