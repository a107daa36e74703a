"""Results that are a weighted sum of the outcomes: an average effect, or the effect at a point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats
from knockon.errors import DataError, OverlapError
from knockon.forest.averages import meaning, summarise, tabulate
from knockon.forest.model import Model
from knockon.forest.scores import Scorer
from knockon.results.effects import WeightedEffects, effect_table

METHOD = "Causal forest"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ForestEffect(WeightedEffects):
    _weigh: Callable[[], Floats] | None  # None if the estimate is withheld

    def _find_weights(self) -> Floats:
        if self._weigh is None:
            raise OverlapError("The estimate is withheld, so it has no outcome weights.")
        return self._weigh()


def average_fields(model: Model, estimand: str, subset: Flags, level: float) -> dict[str, Any]:
    """What a ForestEffect needs, but for its title, to report an average over the subset."""
    scorer = Scorer(model, estimand)
    summary = summarise(scorer, scorer.rows(subset))
    average = summary.average
    return _common(model, estimand, level) | {
        "_table": tabulate([summary], estimand, level),
        "_weigh": None if average is None else partial(average.outcome_weights, model),
        "meanings": meaning(scorer),
        "notes": (summary.reason,) if summary.reason else (),
    }


def effect_at(model: Model, point: pd.DataFrame, level: float) -> ForestEffect:
    if len(point) != 1:
        raise DataError(f"A point is one row, not {len(point):,}. For several, use predict.")
    features = model.sample.covariates.like(point).values
    effect, variance = model.slopes.predict_with_variance(features)
    return ForestEffect(
        title="Causal forest at a point",
        _table=effect_table(["effect"], effect, np.sqrt(variance), level=level),
        _weigh=partial(model.weigh_effects, np.ones(1), features),
        meanings={"effect": "the average effect on units with these covariates"},
        **_common(model, "effect", level),
    )


def _common(model: Model, estimand: str, level: float) -> dict[str, Any]:
    sample = model.sample
    return {
        "sample": sample,
        "_panel": model.panel,
        "method": METHOD,
        "estimand": estimand,
        "level": level,
        "outcome_name": sample.outcome_name,
    }
