"""Whether an estimate can be believed, and if not, why."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from knockon.models.folds import Folds
from knockon.models.learners.base import Learner

SOUND = "sound"  # the interval covers
EXTRAPOLATED = "extrapolated"  # it covers only if the outcome model is right
NO_INTERVAL = "no interval"
WITHHELD = "withheld"
_MILDEST_FIRST = (SOUND, EXTRAPOLATED, NO_INTERVAL, WITHHELD)


class Verdict(NamedTuple):
    status: str = SOUND
    reason: str = ""  # a clause, which can follow "since"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The gravest verdict, and the first of equally grave ones."""
    return max(verdicts, key=lambda each: _MILDEST_FIRST.index(each.status), default=Verdict())


def withheld_for(error: Exception) -> Verdict:
    """For a part of a result that failed. The reason is the first sentence of the message."""
    cause = str(error).split(". ")[0].removesuffix(".")
    return Verdict(WITHHELD, cause[0].lower() + cause[1:])


def judge_learners(learners: Sequence[Learner], folds: Folds, *, doubly_robust: bool) -> Verdict:
    """A flexible learner's error is negligible only beside a second model, on held-out rows."""
    flexible = [learner for learner in learners if learner.penalised or not learner.parametric]
    if flexible and not doubly_robust:
        return Verdict(
            NO_INTERVAL,
            f"one model alone ({flexible[0].name}) passes on its bias, and no valid interval is "
            "known: use both models, or the model 'linear' or a formula",
        )
    if overfitted := folds.overfitted(learners):
        return Verdict(
            NO_INTERVAL,
            f"without cross-fitting {overfitted[0].name} can overfit, which would make an interval "
            "too short: set `folds` to 5",
        )
    return Verdict()
