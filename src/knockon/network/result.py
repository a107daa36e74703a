"""The result of a network estimator, which can answer further questions without refitting."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from knockon.errors import OptionError, require_choice
from knockon.network import diagnostics
from knockon.network import wording as summary
from knockon.network.analysis import Analysis, tabulate
from knockon.network.estimands import meanings
from knockon.network.outcome.model import NoOutcome, Prediction
from knockon.network.policies import Policy, PolicyChoice, choose_policies
from knockon.results.effects import SOUND, WITHHELD, Effects

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NetworkEffects(Effects):
    """Effects on a network. With contagion, `within_radius` holds the estimates without it."""

    within_radius: "NetworkEffects | None"
    _analysis: Analysis
    _policies: tuple[list[Policy], list[Policy]]
    _support: pd.DataFrame
    _groups: str | None

    @property
    def policies(self) -> dict[str, list[float | str]]:
        """The chances, or their columns, that were taken as "policy" and as "baseline"."""
        policy, baseline = ([chosen.label for chosen in side] for side in self._policies)
        return {"policy": policy, "baseline": baseline}

    def at(self, policy: PolicyChoice, baseline: PolicyChoice = None) -> "NetworkEffects":
        """The effects of other policies, against this fit's baseline unless another is given."""
        setting = self._analysis.estimator.exposure.setting
        policies, baselines = choose_policies(setting, policy, baseline)
        baselines = self._policies[1] if baseline is None else baselines
        effects = network_effects(self._analysis, policies, baselines, self._groups)
        return replace(effects, call=self.call.then("at", policy, baseline))

    def curve(self, baseline: float | None = None) -> "NetworkEffects":
        """The effects of every policy from 0 to 1 in steps of 0.05. Its plot shows the curves."""
        effects = self.at(summary.POLICY_GRID.tolist(), baseline)
        return replace(
            effects, title="Effects across policies", call=self.call.then("curve", baseline)
        )

    def by(self, name: str) -> "NetworkEffects":
        """The effects averaged over each value of a column."""
        effects = network_effects(self._analysis, *self._policies, groups=name)
        return replace(effects, call=self.call.then("by", name))

    def parts(self) -> pd.DataFrame:
        """The tidy table by both models, by the weights alone and by the outcome model alone."""
        estimator = self._analysis.estimator
        if estimator.weighting is None or isinstance(estimator.outcome, NoOutcome):
            raise OptionError("Only a doubly robust fit has parts to compare.")
        nothing = NoOutcome(Prediction(np.zeros(len(estimator.population))))
        estimators = {
            "aaipw": estimator,
            "weighting": replace(estimator, outcome=nothing),
            "regression": replace(estimator, weighting=None),
        }
        asked = *self._policies, self._groups
        tables = {
            name: tabulate(replace(self._analysis, estimator=part), *asked)[0]
            for name, part in estimators.items()
        }
        return pd.concat(tables, names=["estimator", None]).reset_index(0).reset_index(drop=True)

    def support(self) -> pd.DataFrame:
        """For each arm: its effective units, its mean weight and the weights capped."""
        return self._support.copy()

    def coefficients(self, model: str = "outcome") -> pd.Series:
        """A linear model's coefficients: in your units for a formula, else on scaled covariates."""
        require_choice("model", model, self._analysis.coefficients)
        return pd.Series(self._analysis.coefficients[model], name=model)

    def diagnostic(self, kind: str) -> pd.DataFrame:
        """The numbers behind a diagnostic plot."""
        return diagnostics.table(kind, self._analysis.estimator, *(p[0] for p in self._policies))

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = super().tables()
        if self.within_radius is not None:
            tables["Within the radius, without contagion"] = self.within_radius.tables()[
                "Estimates"
            ]
        if len(self._support):
            shown = self._support.drop(columns="supported").astype(object)
            shown["effective_units"] = shown["effective_units"].map("{:,.0f}".format)
            shown["mean_weight"] = shown["mean_weight"].map("{:.2f}".format)
            tables["Weights"] = shown.rename(columns=lambda name: name.replace("_", " ")).map(str)
        return tables

    def plot(self, kind: str | None = None) -> "Figure":
        """The estimates, as curves if there are many policies; or a diagnostic plot.

        The kinds are "weights", "overlap", "balance", "dependence" and "bandwidth".
        """
        from knockon.results.plots import network as plots

        if kind is not None:
            table = self.diagnostic(kind)
            return plots.DIAGNOSTICS[kind](table)
        policies, baselines = self._policies
        scalars = all(policy.by_unit is None for policy in policies)
        if len(policies) > 3 and scalars and len(baselines) == 1 and "group" not in self._table:
            return plots.plot_curves(self._table, self.outcome_name, str(baselines[0]))
        return super().plot()

    def figures(self) -> dict[str, "Figure"]:
        figures = {"Estimates": self.plot()}
        if len(self._policies[0]) == 1 and "group" not in self._table:
            for kind in diagnostics.available(self._analysis.estimator):
                figures[diagnostics.CAPTIONS[kind]] = self.plot(kind)
        return figures


def network_effects(
    analysis: Analysis, policies: list[Policy], baselines: list[Policy], groups: str | None = None
) -> NetworkEffects:
    estimator, nearby = analysis.estimator, analysis.within_radius
    table, support, simulation_error = tabulate(analysis, policies, baselines, groups)
    facts, notes = dict(analysis.facts), [*summary.support_notes(table, support)]
    unsound = table["status"] != SOUND
    if len(support) and not support["supported"].all() and unsound.any():
        reach = summary.supported_policies(estimator)
        notes.append(f"On a grid of 0.05{' and over all groups' * (groups is not None)}, {reach}.")
        table.loc[unsound, "reason"] += f"; overall, {reach}"
    if simulation_error:
        facts["Monte Carlo error"] = f"at most {simulation_error:.1e}; chains converged"
    return NetworkEffects(
        title=analysis.title if groups is None else f"Effects by {groups}",
        facts=facts,
        meanings=meanings(estimator.exposure, policies, baselines, analysis.contagion),
        notes=(*notes, *analysis.notes),
        assumptions=analysis.assumptions,
        _table=table,
        level=analysis.level,
        outcome_name=estimator.exposure.setting.sample.outcome_name,
        headline=_headline(table),
        within_radius=network_effects(nearby, policies, baselines, groups) if nearby else None,
        _analysis=analysis,
        _policies=(policies, baselines),
        _support=support,
        _groups=groups,
    )


def _headline(table: pd.DataFrame) -> tuple[str, ...]:
    # A policy against itself has no spillover to state.
    estimated = table[(table["estimate"] != 0) | (table["std_error"] != 0)]
    terms = tuple(term for term in ("direct", "spillover") if term in set(estimated["term"]))
    given = set(estimated.loc[estimated["status"] != WITHHELD, "term"])
    # An experiment on whole clusters can speak only to the overall effect.
    return ("overall",) if "overall" in given and given.isdisjoint(terms) else terms
