"""The result of a network estimator, which can answer further questions without refitting."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.errors import OptionError, require_choice, require_count
from knockon.inference.randomization import MOST_DRAWS
from knockon.inference.status import SOUND, WITHHELD
from knockon.network import wording
from knockon.network.diagnostics import CAPTIONS, network_diagnostics
from knockon.network.estimands import OWN, Arm, meanings
from knockon.network.outcome.model import NoOutcome, Prediction
from knockon.network.policies import Policy, PolicyChoice, choose_policies
from knockon.network.randomization import Assigner
from knockon.network.scorer import Analysis, NetworkScorer
from knockon.results import plots
from knockon.results.effects import Diagnostic
from knockon.results.randomization import NULLS, RandomizationTest
from knockon.results.subgroups import Subgroups
from knockon.results.tabulation import Tabulation, tabulate
from knockon.results.weighted import WeightedEffects


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NetworkEffects(WeightedEffects):
    """Effects on a network.

    With contagion, `within_radius` holds the estimates without it. With an instrument,
    `intention_to_treat` holds the effects of being assigned.
    """

    within_radius: "NetworkEffects | None"
    intention_to_treat: "NetworkEffects | None"
    _scorer: NetworkScorer
    _support: pd.DataFrame

    @classmethod
    def _describe(
        cls, analysis: Analysis, policies: list[Policy], baselines: list[Policy], spillover_on: int
    ) -> Self:
        asked = policies, baselines, spillover_on
        scorer, nearby = NetworkScorer.of(analysis, *asked), analysis.within_radius
        nearby = nearby and replace(nearby, averaged_groups=analysis.averaged_groups)
        (found, support), facts = _tabulate(scorer, None), dict(analysis.facts)
        if analysis.averaged_groups is not None:
            facts["average"] = "of groups, which count equally"
        errors = [scored.details.simulation_error for _, scored in found.batches if scored.details]
        if error := max(errors, default=0):
            facts["Monte Carlo error"] = f"at most {error:.1e}; chains converged"
        said = meanings(analysis.estimator.exposure, *asked, analysis.contagion)
        assigned = analysis.uptake and replace(analysis, uptake=None, title=wording.AS_ASSIGNED)
        return cls._of(
            scorer,
            analysis.title,
            found=found,
            facts=facts,
            meanings=said,
            notes=(
                *wording.weight_notes(found.table, support),
                *([wording.PER_COMPLIER] if assigned else []),
                *analysis.notes,
            ),
            assumptions=tuple(
                wording.assumptions(analysis.estimator, analysis.contagion, bool(assigned))
            ),
            headline=_headline(found.table),
            within_radius=nearby and cls._describe(nearby, *asked),
            intention_to_treat=assigned and cls._describe(assigned, *asked),
            _support=support,
        )

    @property
    def policies(self) -> dict[str, list[float | str]]:
        """The chances, or their columns, that were taken as "policy" and as "baseline"."""
        sides = {"policy": self._scorer.policies, "baseline": self._scorer.baselines}
        return {name: [chosen.label for chosen in side] for name, side in sides.items()}

    def at(
        self,
        policy: PolicyChoice,
        baseline: PolicyChoice = None,
        *,
        spillover_on: Literal["untreated", "treated"] | None = None,
    ) -> Self:
        """The effects of other policies, against this fit's baseline unless another is given.

        `spillover_on` says whose spillover to give; by default the same as in this fit.

        Returns:
            A result like this one.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> others = fit.at([0.4, 0.5], baseline=0.3)
        """
        analysis = self._scorer.analysis
        policies, baselines = choose_policies(analysis.estimator.exposure.setting, policy, baseline)
        baselines = self._scorer.baselines if baseline is None else baselines
        own = self._scorer.spillover_on if spillover_on is None else OWN.index(spillover_on)
        effects = self._describe(analysis, policies, baselines, own)
        effects = effects if self._groups is None else effects._split(self._groups)
        return replace(
            effects, call=self.call.then("at", policy, baseline=baseline, spillover_on=spillover_on)
        )

    def means(self) -> WeightedEffects:
        """The mean outcome at each own treatment, under each policy and baseline.

        Returns:
            A result with the columns `own` and `policy`. A two-stage design gives every saturation.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles, policy=0.6, baseline=0.3)
            >>> fit.means().tidy()["policy"].tolist()
            [0.3, 0.3, 0.6, 0.6]
        """
        meaning = {
            "mean": "The average outcome with that own treatment, and others at that policy."
        }
        return self._derived(self._scorer.of_arms(), "Mean outcomes", "means", meaning)

    def randomization_test(
        self,
        null: Literal["no spillover", "no effect"] = "no spillover",
        *,
        draws: int = 1999,
        seed: int = 0,
    ) -> RandomizationTest:
        """Test a null by redrawing the treatment: exactly under a design, or from the fitted law.

        It needs no model of the outcome, and holds however outcomes depend on one another.

        Returns:
            The test, with its `p_value`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> p_value = fit.randomization_test(null="no spillover").p_value
        """
        require_count("draws", draws, most=MOST_DRAWS)
        scorer, analysis = self._scorer, self._scorer.analysis
        setting = analysis.estimator.exposure.setting
        if analysis.propensity is None or (null == "no effect" and setting.separate_spillover):
            raise OptionError(
                "This test needs a law of all that was assigned: use aaipw, with one treatment."
            )
        watched = self.sample.observed & self.sample.subset & (self.sample.weights > 0)
        test, exact = Assigner(setting, analysis.propensity, watched).test(null, draws, seed)
        if np.isnan(test.p_value):
            raise OptionError(
                "No redrawn treatment would reach an outcome, so there is nothing to test."
            )
        return RandomizationTest(
            title=f"Randomisation test of {null}",
            meanings={null: NULLS[null]},
            facts={"treatment model": analysis.propensity.description},
            notes=() if exact else (wording.APPROXIMATE,),
            assumptions=self.assumptions[:1],
            call=replace(
                self.call.then("randomization_test", null, draws=draws, seed=seed), seed=seed
            ),
            null=null,
            exact=exact,
            outcome_name=scorer.sample.outcome_name,
            _test=test,
        )

    def curve(self, baseline: float | None = None) -> Self:
        """The effects of every policy from 0 to 1 in steps of 0.05, or of a design's saturations.

        Returns:
            A result with a row for each policy and term.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> figure = fit.curve().plot()
        """
        effects = self.at(
            wording.policy_grid(self._scorer.analysis.estimator.exposure.setting), baseline
        )
        call = self.call.then("curve", baseline=baseline)
        return replace(effects, title="Effects across policies", call=call)

    def parts(self) -> pd.DataFrame:
        """The tidy table by both models, by the weights alone and by the outcome model alone.

        Returns:
            Three tidy tables, told apart by the column `estimator`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> table = fit.parts()
        """
        scorer, analysis = self._scorer, self._scorer.analysis
        if analysis.estimator.weighting is None or isinstance(
            analysis.estimator.outcome, NoOutcome
        ):
            raise OptionError("Only a doubly robust fit has parts to compare.")
        nothing = NoOutcome(Prediction(np.zeros(len(self.sample))))
        parts = {
            "aaipw": analysis.estimators,
            "weighting": [replace(each, outcome=nothing) for each in analysis.estimators],
            "regression": [replace(each, weighting=None) for each in analysis.estimators],
        }
        analyses = (replace(analysis, estimators=part) for part in parts.values())
        tables = [tabulate(replace(scorer, analysis=each), self._groups).table for each in analyses]
        stacked = pd.concat(tables, keys=list(parts), names=["estimator", None])
        return stacked.reset_index(0).reset_index(drop=True)

    def support(self) -> pd.DataFrame:
        """For each arm: its effective units, its mean weight and the weights capped.

        Returns:
            A table with a row for each arm.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> fewest = fit.support()["effective_units"].min()
        """
        return self._support.copy()

    def coefficients(self, model: str = "outcome") -> pd.Series:
        """A linear model's coefficients: in your units for a formula, else on scaled covariates.

        Returns:
            A value for each column of the "outcome" or "treatment" model.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles)
            >>> own = fit.coefficients()["treated"]
        """
        require_choice("model", model, self._scorer.analysis.coefficients)
        return pd.Series(self._scorer.analysis.coefficients[model], name=model)

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = super().tables()
        if (nearby := self.within_radius) is not None:
            tables["Within the radius, without contagion"] = nearby.tables()["Estimates"]
        if (assigned := self.intention_to_treat) is not None:
            tables[wording.AS_ASSIGNED] = assigned.tables()["Estimates"]
        if len(self._support):
            shown = self._support.drop(columns="supported").astype(object)
            for name in shown.columns.intersection(["effective_units", "effective_groups"]):
                shown[name] = shown[name].map("{:,.0f}".format)
            shown["mean_weight"] = shown["mean_weight"].map("{:.2f}".format)
            tables["Weights"] = shown.rename(columns=lambda name: name.replace("_", " ")).map(str)
        return tables

    def figures(self) -> dict[str, "plots.Figure"]:
        single = len(self._scorer.policies) == 1 and self._groups is None
        kinds = [kind for kind in CAPTIONS if single and kind in self._diagnostics()]
        return {"Estimates": self.plot(), **{CAPTIONS[kind]: self.plot(kind) for kind in kinds}}

    def _plot(self) -> "plots.Figure":
        policies, baselines = self._scorer.policies, self._scorer.baselines
        scalars = all(policy.by_unit is None for policy in policies)
        if len(policies) > 3 and scalars and len(baselines) == 1 and self._groups is None:
            return plots.network.plot_curves(self._table, self.outcome_name, str(baselines[0]))
        return super()._plot()

    def _diagnostics(self) -> dict[str, Diagnostic]:
        scorer, population = self._scorer, self._scorer.weights_on(self._scorer.population)
        asked = scorer.analysis.estimator, population, scorer.policies[0], scorer.baselines[0]
        shared = {
            kind: found for kind, found in super()._diagnostics().items() if kind != "weights"
        }
        return shared | network_diagnostics(*asked)

    def _compared_weights(self) -> dict[str, tuple[Floats, Floats]]:
        policy, baseline = self._scorer.policies[0], self._scorer.baselines[0]
        arms = Arm(1, policy), Arm(0, policy), Arm(0, baseline)
        treated, untreated, reference = map(self._scorer.arm_weights, arms)
        sides = {"direct": (treated, untreated), "spillover": (untreated, reference)}
        if self._scorer.spillover_on:
            sides["spillover"] = treated, self._scorer.arm_weights(Arm(1, baseline))
        reached = {term: pair for term, pair in sides.items() if all(map(np.any, pair))}
        # Where whole neighbourhoods were assigned, only the total effect has units on both sides.
        return reached or {"total": (treated, reference)}

    def _split(self, groups: Subgroups, found: Tabulation | None = None) -> Self:
        found, support = _tabulate(self._scorer, groups)
        split, nearby = super()._split(groups, found), self.within_radius
        notes = tuple(dict.fromkeys([*split.notes, *wording.weight_notes(found.table, support)]))
        nearby = None if nearby is None else nearby._split(groups)
        assigned = self.intention_to_treat and self.intention_to_treat._split(groups)
        return replace(
            split, notes=notes, _support=support, within_radius=nearby, intention_to_treat=assigned
        )


def _tabulate(scorer: NetworkScorer, groups: Subgroups | None) -> tuple[Tabulation, pd.DataFrame]:
    """The table, whose reasons say which policies would do, and the support of each arm."""
    found, arms = tabulate(scorer, groups), {}
    for label, scored in found.batches:
        for row in scored.details.arms if scored.details else ():
            arms[label, row["arm"]] = row if groups is None else {"group": label, **row}
    support, unsound = pd.DataFrame(arms.values()), found.table["status"] != SOUND
    if len(support) and not support["supported"].all() and unsound.any():
        population = scorer.weights_on(scorer.population)
        reach = wording.supported_policies(scorer.analysis.estimator, population)
        found.table.loc[unsound, "reason"] += f"; overall, {reach}"
    return found, support


def _headline(table: pd.DataFrame) -> tuple[str, ...]:
    # A policy against itself has no spillover to state.
    estimated = table[(table["estimate"] != 0) | (table["std_error"] != 0)]
    terms = tuple(term for term in ("direct", "spillover") if term in set(estimated["term"]))
    given = set(estimated.loc[estimated["status"] != WITHHELD, "term"])
    # An experiment on whole clusters can speak only to the overall effect.
    return ("overall",) if "overall" in given and given.isdisjoint(terms) else terms
