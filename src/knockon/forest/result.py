"""A fitted causal forest, and the questions that it can answer."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from knockon.arrays import Floats
from knockon.data import columns
from knockon.data.columns import Table, as_frame, column
from knockon.data.sample import Subset, subset_flags
from knockon.errors import LimitError, require_level
from knockon.forest import averages, figures, projection, ranking
from knockon.forest.linear import ForestEffect, average_fields, effect_at
from knockon.forest.model import Model
from knockon.forest.scores import Scorer
from knockon.models.trees.importance import split_shares
from knockon.results.effects import EXTRAPOLATED, SOUND, Effects

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_FOREST_WEIGHTS = 100_000_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CausalForest(ForestEffect):
    """Prints and tidies as its average effect. Analyses follow its `estimand` and `subset`."""

    model: Model

    def predict(self, table: Table = None, *, level: float | None = None) -> pd.DataFrame:
        """Effects with pointwise intervals for a table's rows, matching its columns by name.

        With no table, gives the training units' effects, each from trees that never saw it.
        """
        level = self.level if level is None else level
        require_level(level)
        if table is None:
            index, effects, variances = (
                self._index,
                self.model.fitted.effect,
                self.model.effect_variances,
            )
        else:
            frame = as_frame(table)
            index, features = frame.index, self.sample.covariates.like(frame).values
            effects, variances = self.model.slopes.predict_with_variance(features)
        errors = np.sqrt(variances)
        margin = ndtri((1 + level) / 2) * errors
        values = {"estimate": effects, "std_error": errors}
        values |= {"conf_low": effects - margin, "conf_high": effects + margin}
        return pd.DataFrame(values, index=index)

    def at(self, point: "Table | Mapping[str, Any]") -> ForestEffect:
        """The effect at one point, with outcome weights. Give a one-row table or a dictionary."""
        frame = pd.DataFrame([point]) if isinstance(point, Mapping | pd.Series) else as_frame(point)
        return self._called(effect_at(self.model, frame, self.level), "at", _Name("point"))

    def average(
        self, estimand: str | None = None, *, subset: "Subset | None" = None
    ) -> ForestEffect:
        """A doubly robust 'ate', 'att', 'atc' or 'overlap' effect, without refitting."""
        estimand = estimand or self.estimand
        chosen = self.sample.subset if subset is None else subset_flags(self.sample.frame, subset)
        fields = average_fields(self.model, estimand, chosen, self.level)
        fields["sample"] = replace(self.sample, subset=chosen)
        result = ForestEffect(title=self.title, assumptions=self.assumptions, **fields)
        named = {} if subset is None else {"subset": _spelled(subset, "subset")}
        return self._called(result, "average", estimand, **named)

    def by(self, name: str, *, bins: int | None = None, estimand: str | None = None) -> Effects:
        """The average effect for each value of a column, or in `bins` equal groups of it."""
        scorer = Scorer(self.model, estimand or self.estimand)
        values = column(self.sample.frame, name, "group")
        labels, members = averages.subgroups(scorer, self.sample.subset, values, bins)
        summaries = [averages.summarise(scorer, rows) for rows in members]
        result = Effects(
            title=f"Effects by {name}",
            _table=averages.tabulate(summaries, scorer.estimand, self.level, labels),
            level=self.level,
            outcome_name=self.outcome_name,
            meanings=averages.meaning(scorer),
            notes=averages.group_notes(labels, summaries),
        )
        return self._called(result, "by", name, bins=bins, estimand=scorer.estimand)

    def best_linear_projection(self, covariates: str | Iterable[str] | None = None) -> Effects:
        """The straight-line summary of how effects vary with columns, by default the covariates."""
        names = columns.as_names(self.sample.covariates.names if covariates is None else covariates)
        scorer = Scorer(self.model, self.estimand)
        result = projection.project(scorer, scorer.rows(self.sample.subset), names, self.level)
        return self._called(self._cautioned(result), "best_linear_projection", names)

    def calibration(self) -> Effects:
        """Test whether the forest's differences between units hold up out of bag."""
        scorer = Scorer(self.model, self.estimand)
        result = projection.calibrate(scorer, scorer.rows(self.sample.subset), self.level)
        return self._called(result, "calibration")

    def rank_effects(self, priority: str | None = None) -> ranking.Ranking:
        """How much larger effects are among units of high `priority`: AUTOC, Qini and the curve.

        `priority` names a column that was not fitted to these outcomes. By default half of the
        units train a forest whose effects rank the other half.
        """
        scores = None
        if priority is not None:
            series = column(self.sample.frame, priority, "priority")
            columns.require_complete(series, "priority")
            scores = columns.numbers_or_answers(series, "priority")
        scorer = Scorer(self.model, self.estimand)
        result = ranking.rank(scorer, self.sample.subset, scores, self.level)
        return self._called(self._cautioned(result), "rank_effects", priority)

    def importance(self) -> pd.Series:
        """Each covariate's share of the splits near the roots, largest first."""
        names = pd.Index(self.sample.covariates.names, name="covariate")
        shares = split_shares(self.model.ensemble)[: len(names)]
        return pd.Series(shares, names, name="importance").sort_values(
            ascending=False, kind="stable"
        )

    def forest_weights(self, table: Table) -> sparse.csr_array:
        """How much each training unit (a column) counts towards each row's effect."""
        frame, ensemble = as_frame(table), self.model.ensemble
        settings = self.model.settings
        size = len(frame) * min(len(self.sample), 4 * settings.leaf_size * settings.trees)
        if size > MOST_FOREST_WEIGHTS:
            raise LimitError(
                f"{len(frame):,} rows could have {size:,} forest weights, and the limit is "
                f"{MOST_FOREST_WEIGHTS:,}. Ask for fewer rows at a time."
            )
        features = self.sample.covariates.like(frame).values
        return ensemble.matrix(ensemble.training.coding.encode(features))

    @property
    def propensity(self) -> Floats:
        """Each unit's chance of treatment, or its expected dose, before any clipping."""
        return self.model.fitted.treatment.copy()

    def plot(self, covariate: str | None = None) -> "Figure":
        """The spread of the effects or, given a column, the effects against it."""
        if covariate is None:
            return figures.spread(self.model, self._table.iloc[0], self.level)
        return figures.against(Scorer(self.model, self.estimand), covariate, self.level)

    def figures(self) -> dict[str, "Figure"]:
        from knockon.results.plots.forest import plot_importance

        drawn, shares = {"Spread of the effects": self.plot()}, self.importance()
        if shares.any():
            drawn["Importance of the covariates"] = plot_importance(shares)
            drawn[f"Effects by {shares.index[0]}"] = self.plot(shares.index[0])
        return drawn

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the forest for `ko.load_forest`. The file holds the data that it was fitted to."""
        from knockon.forest.storage import save_forest

        save_forest(self, path)

    @property
    def _index(self) -> pd.Index:
        return self.sample.frame.index if self.sample.ids is None else self.sample.ids

    def _called(self, result: Any, method: str, *arguments: object, **keywords: object) -> Any:
        return replace(result, call=self.call.then(method, *arguments, **keywords))

    def _cautioned(self, result: Any) -> Any:
        """An analysis of the scores is no sounder than their average."""
        status = self._table["status"].iloc[0]
        if status == SOUND:
            return result
        table = result.tidy().replace({"status": {SOUND: EXTRAPOLATED}})
        return replace(result, _table=table, notes=(*result.notes, self.notes[0]))


class _Name(str):
    """Stands for data in a recorded call."""

    def __repr__(self) -> str:
        return str(self)


def _spelled(value: object, name: str) -> str:
    return value if isinstance(value, str) else _Name(name)
