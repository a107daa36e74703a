"""The effect in one comparison, from its fitted models, over any units."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.average.scorer import AverageScorer
from knockon.errors import DataError, FitError, KnockonError, OverlapError
from knockon.inference.status import WITHHELD, Verdict, withheld_for, worst
from knockon.inference.support import Term

_NEEDS_CONTROLS = Term("att", "att", arms=(0,))  # averages pool the treated of many comparisons
_NOBODY = np.empty(0, dtype=np.int64)


class FittedContrast(NamedTuple):
    sign: int
    units: Ints
    scorer: AverageScorer


class Fitted(NamedTuple):
    """A fitted comparison. One that could not be fitted has no parts."""

    parts: Sequence[FittedContrast] = ()
    verdict: Verdict = Verdict()
    notes: tuple[str, ...] = ()  # on overlap
    error: KnockonError | None = None

    @property
    def leaving(self) -> Ints:
        """The units that the rule on overlap takes out of the average."""
        each = (units[scorer.support.leaving(scorer.terms)] for _, units, scorer in self.parts)
        return np.concatenate([_NOBODY, *each])


class Vectors(NamedTuple):
    """A contrast's entries for each of its units. There are many, so most have 32 bits."""

    sign: int
    units: Ints
    influence: Floats
    loading: Floats
    residual: Floats  # of the controls


class Effect(NamedTuple):
    verdict: Verdict
    value: float = np.nan
    members: Ints = _NOBODY  # the units that it is the effect on
    vectors: tuple[Vectors, ...] = ()
    leaving: Ints = _NOBODY
    notes: tuple[str, ...] = ()
    crowded: bool = False
    error: KnockonError | None = None


def score(fitted: Fitted, wanted: Flags) -> Effect:
    """A comparison among the wanted units."""
    if not fitted.parts:
        return Effect(fitted.verdict, error=fitted.error)
    try:
        inside = _inside(fitted, wanted)
        first, *others = each = [_score_part(part, inside) for part in fitted.parts]
    except (DataError, FitError, OverlapError) as error:
        return Effect(withheld_for(error), error=error.with_traceback(None))
    if (verdict := worst([fitted.verdict, *(part.verdict for part in each)])).status == WITHHELD:
        return Effect(verdict)
    value = sum(part.sign * effect.value for part, effect in zip(fitted.parts, each, strict=True))
    vectors = first.vectors + sum((part.vectors for part in others), ())
    crowded = any(part.crowded for part in each)
    return Effect(verdict, value, first.members, vectors, fitted.leaving, fitted.notes, crowded)


def outcome_weights(fitted: Fitted, wanted: Flags) -> Iterator[tuple[Ints, Floats]]:
    """For each contrast, its units and the weights on their outcomes."""
    inside = _inside(fitted, wanted)
    for sign, units, scorer in fitted.parts:
        yield units, sign * scorer.outcome_weights(np.flatnonzero(inside[units]), 0)


def _inside(fitted: Fitted, wanted: Flags) -> Flags:
    inside = wanted.copy()
    inside[fitted.leaving] = False
    return inside


def _score_part(part: FittedContrast, inside: Flags) -> Effect:
    sign, units, scorer = part
    sample, nuisances, inside = scorer.sample, scorer.nuisances, inside.take(units)
    if not len(members := units.compress(inside & (sample.treatment == 1))):
        return Effect(Verdict(WITHHELD, "none of the cohort is left to average over"))
    support = scorer.support.verdict(np.flatnonzero(inside), _NEEDS_CONTROLS, whole=True)
    if (verdict := worst([support, scorer.learners_verdict()])).status == WITHHELD:
        return Effect(verdict)
    repeats = list(scorer.each_repeat(sample.weights * inside))
    influence = reduce(np.add, (each.influence for each in repeats)) / len(repeats)
    controls, fits = (sample.treatment == 0) & sample.observed, repeats[0].on_predictions
    expected = fits[0][0].predictions if fits else sample.outcome.mean(where=controls)
    residual = np.where(controls, sample.outcome - expected, 0)
    lesser = repeats[0].on_outcome.astype(np.float32), residual.astype(np.float32)
    return Effect(
        verdict,
        sum(each.value for each in repeats) / len(repeats),
        members,
        (Vectors(sign, units.astype(np.int32), influence, *lesser),),
        crowded=len(nuisances.folds[0]) == 1 and nuisances.crowded,
    )
