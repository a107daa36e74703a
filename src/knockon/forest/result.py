"""A fitted causal forest, and the questions that it can answer."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from knockon.arrays import Floats
from knockon.data import columns
from knockon.data.columns import Table, as_frame
from knockon.data.sample import Subset
from knockon.errors import DataError, LimitError, require_count, require_level
from knockon.forest import figures, priorities, projection, ranking
from knockon.forest.centring import ByAuto
from knockon.forest.model import GrownForest
from knockon.forest.scorer import ForestScorer, PointScorer
from knockon.forest.storage import SavedForest, write_forest
from knockon.inference.intervals import t_quantile
from knockon.inference.status import EXTRAPOLATED, SOUND, Verdict
from knockon.inference.variance import effective_size
from knockon.models.trees.importance import split_shares
from knockon.results import plots
from knockon.results.changes import PanelEffects
from knockon.results.effects import Effects
from knockon.results.subgroups import MOST_GROUPS, Subgroups
from knockon.results.weighted import WeightedEffects
from knockon.rounding import format_number

MOST_FOREST_WEIGHTS = 100_000_000
FEW_CLUSTERS = 20
_SLOPE_MEANINGS = {
    "ate": "the average effect of one more unit of treatment",
    "overlap": "that effect, weighted towards units whose treatment is least predictable",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CausalForest(WeightedEffects):
    """Prints and tidies as its average effect. Analyses follow its `estimand` and `subset`."""

    _scorer: ForestScorer

    @classmethod
    def _describe(cls, model: GrownForest, estimand: str, level: float) -> Self:
        sample, trees, notes = model.sample, model.settings.trees, []
        scorer = ForestScorer.of(model, sample, estimand, level)
        low, high = map(format_number, np.quantile(model.fitted.effect[sample.subset], [0.1, 0.9]))
        facts = {
            "forest": f"{trees:,} trees on {len(sample.covariates.names):,} covariates, with "
            f"leaves of {model.settings.leaf_size:,} or more in each arm",
            "unit effects": f"{low} to {high} (10th to 90th percentile of the estimates)",
        }
        if isinstance(model.centring, ByAuto):
            facts["outcome model"] = f"auto: {model.centring.learner.summary}"
        clusters = sample.clusters
        if clusters is not None and (count := effective_size(np.bincount(clusters))) < FEW_CLUSTERS:
            notes.append(
                f"The clusters count for only {count:.0f} of equal size, so the intervals of the "
                "units' own effects may be too short."
            )
        title = "Causal forest" if sample.panel is None else "First-difference causal forest"
        return cls._of(scorer, title, facts=facts, notes=notes, **_meanings(scorer))

    def predict(self, table: Table = None, *, level: float | None = None) -> pd.DataFrame:
        """Effects with pointwise intervals for a table's rows, matching its columns by name.

        With no table, gives the training units' effects, each from trees that never saw it.

        Returns:
            A table of `estimate`, `std_error`, `conf_low` and `conf_high`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> effects = fit.predict(sim.units.head())
        """
        level = self.level if level is None else level
        require_level(level)
        model = self._scorer.model
        if table is None:
            index, effects, variances = (
                self.sample.labels,
                model.fitted.effect,
                model.effect_variances,
            )
        else:
            frame = as_frame(table)
            index, features = frame.index, self.sample.covariates.like(frame).values
            effects, variances = model.slopes.predict_with_variance(features)
        errors = np.sqrt(variances)
        margin = t_quantile(np.inf, level) * errors
        values = {"estimate": effects, "std_error": errors}
        values |= {"conf_low": effects - margin, "conf_high": effects + margin}
        return pd.DataFrame(values, index=index)

    def at(self, point: "Table | Mapping[str, Any]") -> WeightedEffects:
        """The effect at one point, with outcome weights. Give a one-row table or a dictionary.

        Returns:
            The term `effect`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> weights = fit.at({"x1": 1, "x2": 0, "x3": 0}).outcome_weights
        """
        frame = pd.DataFrame([point]) if isinstance(point, Mapping | pd.Series) else as_frame(point)
        if len(frame) != 1:
            raise DataError(f"A point is one row, not {len(frame):,}. For several, use predict.")
        features = self.sample.covariates.like(frame).values
        return WeightedEffects._of(
            PointScorer.of(self._scorer.model, features, self.level),
            "Causal forest at a point",
            meanings={"effect": "the average effect on units with these covariates"},
            call=self.call.then("at", point=frame),
        )

    def average(
        self, estimand: str | None = None, *, subset: Subset | None = None
    ) -> WeightedEffects:
        """A doubly robust 'ate', 'att', 'atc' or 'overlap' effect, without refitting.

        Returns:
            That average, over the `subset` if one is given.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> on_treated = fit.average("att", subset="x1")
        """
        estimand, sample = estimand or self.estimand, self.sample.averaged_over(subset)
        model, notes, rows = self._scorer.model, [], np.flatnonzero(sample.weights)
        chosen = sample.subset[rows].astype(int)
        if _is_values(subset) and (anew := priorities.regrouped(model, rows, chosen)) is not None:
            sample = replace(sample, subset=np.bincount(rows, anew, len(sample)) > 0)
            notes = [priorities.REGROUPED]
        scorer = ForestScorer.of(model, sample, estimand, self.level)
        call = self.call.then("average", estimand, subset=subset)
        return WeightedEffects._of(scorer, self.title, notes=notes, call=call, **_meanings(scorer))

    def by(  # type: ignore[override]
        self, name: Any, *, bins: int | None = None, estimand: str | None = None
    ) -> WeightedEffects:
        """The average effect within subgroups, as for any estimator, and for any `estimand`.

        Returns:
            A result whose table has a column `group`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> p_value = fit.by("x1").differences().joint_p_value
        """
        whole = self.average(estimand)
        groups = Subgroups.of(self.sample.lookup(name, "group"), whole._scorer.population, bins)
        if _is_values(name):
            anew = priorities.regrouped(self._scorer.model, groups.rows, groups.codes)
            if anew is not None:
                groups = replace(groups, codes=anew)
                whole = replace(whole, notes=(*whole.notes, priorities.REGROUPED))
        call = self.call.then("by", name, bins=bins, estimand=estimand)
        return replace(whole._split(groups), call=call)

    def by_effect(self, bins: int = 5, *, estimand: str | None = None) -> WeightedEffects:
        """The average effect within equal groups of predicted effect, from 1 (lowest) to `bins`.

        Each unit is ranked by a forest that never saw it, so the groups can be compared.

        Returns:
            A result whose table has a column `group`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> top_less_bottom = fit.by_effect(2).differences().estimate
        """
        require_count("bins", bins, least=2, most=MOST_GROUPS)
        whole, places = self.average(estimand), np.zeros(len(self.sample), dtype=int)
        rows = whole._scorer.population
        places[rows] = priorities.held_out_ranks(self._scorer.model, rows) * bins + 1
        groups = Subgroups.of(pd.Series(places, name="predicted effect"), rows, None)
        split = replace(whole, notes=(*whole.notes, priorities.HOW))._split(groups)
        return replace(split, call=self.call.then("by_effect", bins, estimand=estimand))

    def best_linear_projection(self, covariates: str | Iterable[str] | None = None) -> Effects:
        """The straight-line summary of how effects vary with columns, by default the covariates.

        Returns:
            An intercept, and a slope for each column.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> slopes = fit.best_linear_projection(["x1", "x2"]).tidy()
        """
        names = columns.as_names(self.sample.covariates.names if covariates is None else covariates)
        result = projection.project(self._scorer, names, self._verdict)
        return replace(result, call=self.call.then("best_linear_projection", names))

    def calibration(self) -> Effects:
        """Test whether the forest's differences between units hold up out of bag.

        Returns:
            The terms `average` and `differential`, each 1 for a forest that is right.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> test = fit.calibration().tidy()
        """
        return replace(projection.calibrate(self._scorer), call=self.call.then("calibration"))

    def rank_effects(self, priority: str | None = None) -> ranking.Ranking:
        """How much larger effects are among units of high `priority`: AUTOC, Qini and the curve.

        `priority` names a column that was not fitted to these outcomes. By default units are
        ranked by predicted effect, as in `by_effect`.

        Returns:
            The terms `autoc` and `qini`, and `.curve`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> curve = fit.rank_effects().curve
        """
        scores = None
        if priority is not None:
            series = self.sample.lookup(priority, "priority")
            columns.require_complete(series, "priority")
            scores = columns.numbers_or_answers(series, "priority")
        result = ranking.rank(self._scorer, scores, self._verdict)
        return replace(result, call=self.call.then("rank_effects", priority))

    def importance(self) -> pd.Series:
        """Each covariate's share of the splits near the roots, largest first.

        Returns:
            Shares that sum to one, by name.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> first = fit.importance().index[0]
        """
        names = pd.Index(self.sample.covariates.names, name="covariate")
        shares = split_shares(self._scorer.model.ensemble)[: len(names)]
        return pd.Series(shares, names, name="importance").sort_values(
            ascending=False, kind="stable"
        )

    def forest_weights(self, table: Table) -> sparse.csr_array:
        """How much each training unit (a column) counts towards each row's effect.

        Returns:
            A sparse matrix whose rows sum to one.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> fit.forest_weights(sim.units.head(3)).shape
            (3, 400)
        """
        frame, ensemble = as_frame(table), self._scorer.model.ensemble
        settings = self._scorer.model.settings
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
        return self._scorer.model.fitted.treatment.copy()

    def plot(self, kind: str | None = None) -> "plots.Figure":
        """The spread of the effects; given a column, the effects against it; or a diagnostic.

        Returns:
            A matplotlib figure.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> spread, against = fit.plot(), fit.plot("x1")
        """
        if kind is None or (kind in self._diagnostics() and kind not in self.sample.frame):
            return super().plot(kind)
        return figures.against(self._scorer, kind)

    def figures(self) -> dict[str, "plots.Figure"]:
        drawn, shares = {"Spread of the effects": self.plot()}, self.importance()
        if shares.any():
            drawn["Importance of the covariates"] = plots.forest.plot_importance(shares)
            drawn[f"Effects by {shares.index[0]}"] = self.plot(shares.index[0])
        return drawn

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the forest for `ko.load_forest`. The file holds the data that it was fitted to.

        Returns:
            Nothing.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.causal_forest(sim.units, **sim.roles, trees=100)
            >>> fit.save("forest.npz")
        """
        write_forest(SavedForest(self._scorer.model, self.estimand, self.level, self.call), path)

    def _plot(self) -> "plots.Figure":
        effects = self._scorer.model.fitted.effect[self.sample.subset]
        return plots.forest.plot_spread(effects, self._main_row, self.outcome_name, self.level)

    @property
    def _verdict(self) -> Verdict:
        """An analysis of the scores is no sounder than their average."""
        row = self._main_row
        return Verdict() if row["status"] == SOUND else Verdict(EXTRAPOLATED, row["reason"])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DidForest(CausalForest, PanelEffects):
    """A causal forest of each unit's change between two periods."""


def _is_values(given: object) -> bool:
    """Only values from outside the table can have come from this forest's predictions."""
    return given is not None and not isinstance(given, str)


def _meanings(scorer: ForestScorer) -> dict[str, Any]:
    name = scorer.terms[0].name
    return {} if scorer.sample.binary_treatment else {"meanings": {name: _SLOPE_MEANINGS[name]}}
