"""The result of a network estimator, which can answer further questions without refitting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.core.columns import column, group_codes
from knockon.core.effects import NO_INTERVAL, SOUND, WITHHELD, Effects, effect_table
from knockon.errors import OptionError, require_choice, require_count
from knockon.network import diagnostics, summary
from knockon.network.estimands import Estimand, level_estimands, meanings, policy_estimands
from knockon.network.estimator import Estimator
from knockon.network.outcome import NoOutcome, Prediction
from knockon.network.policies import Policy, PolicyChoice, choose_policies

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_GROUPS = 200
_ESTIMANDS_AT_ONCE = 10  # bounds the memory for influences


@dataclass(frozen=True, eq=False)
class Analysis:
    """The fitted models, and what is said about them whatever the policy."""

    title: str
    estimator: Estimator
    level: float
    facts: dict[str, str]
    notes: tuple[str, ...]
    assumptions: tuple[str, ...]
    coefficients: Mapping[str, Mapping[str, float]]  # by model and term
    contagion: bool = False
    within_radius: "Analysis | None" = None  # the same without contagion, to print beside it

    def effects(
        self, policies: list[Policy], baselines: list[Policy], groups: str | None = None
    ) -> "NetworkEffects":
        estimator, sample = self.estimator, self.estimator.exposure.setting.sample
        if not all(map(estimator.exposure.can_weight, policies + baselines)):
            raise OptionError(
                "This fit counts together neighbours whom that policy treats differently. Pass the "
                "column as `policy` or `baseline` to a new fit."
            )
        estimands = [*policy_estimands(policies, baselines), *level_estimands(estimator.exposure)]
        rows: list[dict[str, Any]] = []
        support: dict[tuple[object, object], dict[str, object]] = {}
        for keys, population in self._populations(groups):
            for start in range(0, len(estimands), _ESTIMANDS_AT_ONCE):
                batch = estimands[start : start + _ESTIMANDS_AT_ONCE]
                found, arms = self._rows(batch, population)
                rows += [keys | row for row in found]
                support |= {(keys.get("group"), arm["arm"]): keys | arm for arm in arms}
        unwanted = ["policy"] * (len(policies) == 1) + ["baseline"] * (len(baselines) == 1)
        table, arms_table = self._table(rows, unwanted), pd.DataFrame(support.values())
        facts, notes = dict(self.facts), [*summary.support_notes(table, arms_table)]
        if estimator.weighting is not None and (table["status"] != SOUND).any():
            reach = summary.supported_policies(estimator, estimator.population)
            notes.append(f"On a grid of 0.05, {reach}.")
            table.loc[table["status"] != SOUND, "reason"] += f"; overall, {reach}"
        if simulation_error := max(row["simulation_error"] for row in rows):
            facts["Monte Carlo error"] = f"at most {simulation_error:.1e}; chains converged"
        return NetworkEffects(
            title=self.title,
            facts=facts,
            meanings=self._meanings(policies, baselines),
            notes=(*notes, *self.notes),
            assumptions=self.assumptions,
            _table=table,
            level=self.level,
            outcome_name=sample.outcome_name,
            headline=("direct", "spillover"),
            _analysis=self,
            _policies=(policies, baselines),
            _support=arms_table,
            within_radius=self.within_radius
            and self.within_radius.effects(policies, baselines, groups),
        )

    def _populations(self, groups: str | None) -> list[tuple[dict[str, Any], Floats]]:
        population, sample = self.estimator.population, self.estimator.exposure.setting.sample
        if groups is None:
            return [({}, population)]
        values = column(sample.frame, groups, "group")
        codes, labels = group_codes(values.astype(object).fillna("(missing)"), "group")
        require_count(f"The number of groups in {groups!r}", len(labels), most=MAX_GROUPS)
        present = np.unique(codes[population > 0])
        return [({"group": labels[code]}, population * (codes == code)) for code in present]

    def _rows(
        self, estimands: Sequence[Estimand], population: Floats
    ) -> tuple[list[dict[str, Any]], list[dict[str, object]]]:
        estimates = self.estimator.estimate(estimands, population)
        errors, freedom = self.estimator.errors(estimates)
        rows = []
        for position, estimand in enumerate(estimands):
            status = estimates.status[position]
            noise = [abs(c) * estimates.arms[a].simulation_error for a, c in estimand.arms.items()]
            rows.append(
                {
                    "term": estimand.term,
                    **estimand.keys,
                    "estimate": np.nan if status == WITHHELD else estimates.values[position],
                    "std_error": np.nan if status in (WITHHELD, NO_INTERVAL) else errors[position],
                    "dof": freedom[position],
                    "status": status,
                    "reason": summary.reason(self.estimator, estimates, estimand),
                    "simulation_error": sum(noise),
                }
            )
        return rows, list(summary.support_rows(self.estimator, estimates))

    def _table(self, rows: list[dict[str, Any]], unwanted: list[str]) -> pd.DataFrame:
        def values(name: str) -> list[Any]:
            return [row.get(name) for row in rows]

        named = [key for key in ("group", "policy", "baseline", "exposure") if key not in unwanted]
        table = effect_table(
            values("term"),
            values("estimate"),
            values("std_error"),
            level=self.level,
            dof=values("dof"),
            status=values("status"),
            **{key: values(key) for key in named if any(key in row for row in rows)},
        )
        return table.assign(reason=values("reason")) if any(values("reason")) else table

    def _meanings(self, policies: list[Policy], baselines: list[Policy]) -> dict[str, str]:
        def phrase(choices: list[Policy], name: str) -> str:
            if len(choices) > 1:
                return f"with the row's {name} probability"
            return (
                f"with probability {choices[0]}"
                if choices[0].by_unit is None
                else f"as in {choices[0]}"
            )

        exposure, radius = self.estimator.exposure, len(self.estimator.exposure.setting.rings)
        others = "its neighbours" if radius == 1 else f"all within {radius} steps"
        others = "all other units" if self.contagion else others
        texts = meanings(phrase(policies, "policy"), phrase(baselines, "baseline"), others)
        if exposure.levels is not None:
            texts["contrast"] = (
                f"The effect of that exposure against untreated, neighbours {exposure.levels.names[0]}, "
                "among units that could have either."
            )
        return texts


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NetworkEffects(Effects):
    """Effects on a network. With contagion, `within_radius` holds the estimates without it."""

    within_radius: "NetworkEffects | None"
    _analysis: Analysis
    _policies: tuple[list[Policy], list[Policy]]
    _support: pd.DataFrame

    def at(self, policy: PolicyChoice, baseline: PolicyChoice = None) -> "NetworkEffects":
        """The effects of other policies, against this fit's baseline unless another is given."""
        policies, baselines = choose_policies(
            self._analysis.estimator.exposure.setting, policy, baseline
        )
        effects = self._analysis.effects(
            policies, self._policies[1] if baseline is None else baselines
        )
        return replace(effects, call=self.call.then("at", policy, baseline))

    def curve(self, baseline: float | None = None) -> "NetworkEffects":
        """The effects of every policy from 0 to 1 in steps of 0.05. Its plot shows the curves."""
        effects = self.at(summary.POLICY_GRID.tolist(), baseline)
        return replace(effects, call=self.call.then("curve", baseline))

    def by_group(self, name: str) -> "NetworkEffects":
        """The effects averaged over each value of a column."""
        effects = self._analysis.effects(*self._policies, groups=name)
        return replace(effects, call=self.call.then("by_group", name))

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
        tables = {
            name: replace(self._analysis, estimator=part, within_radius=None)
            .effects(*self._policies)
            .tidy()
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
        from knockon.plots import network as plots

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
