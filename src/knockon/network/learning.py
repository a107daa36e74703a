"""Cross-fitting on folds that respect the graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from knockon.arrays import Flags, Floats
from knockon.models.crossfit import CrossFit
from knockon.models.folds import Folds, require_folds
from knockon.models.learners.base import Learner, Role, Task
from knockon.network.setting import Setting, Stream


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
