"""Fitted models, and the table of effects that they give for any policies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats
from knockon.data.columns import column, group_codes
from knockon.data.covariates import MISSING, Covariates
from knockon.errors import OptionError, require_count
from knockon.network import assumptions
from knockon.network import wording as summary
from knockon.network.estimands import Estimand, level_estimands, policy_estimands
from knockon.network.intervals import follow_logistic_curves, standard_errors
from knockon.network.outcome.contagion import ContagiousOutcome
from knockon.network.outcome.covariate_model import CovariateAveraged
from knockon.network.outcome.model import LinearOutcome
from knockon.network.policies import Policy
from knockon.network.propensity.model import Propensity
from knockon.network.propensity.probabilities import log_coin, log_policy_probability
from knockon.network.propensity.weights import Weighting
from knockon.network.scores import Estimates, Estimator
from knockon.results.effects import EXTRAPOLATED, NO_INTERVAL, SOUND, WITHHELD, effect_table

MAX_GROUPS = 200
MAX_DECIDED = 0.1  # of a population; with more, its effects are extrapolated
_INFLUENCES_AT_ONCE = 10_000_000  # units times estimands


@dataclass(frozen=True, eq=False)
class Analysis:
    """The fitted models, and what is said about them whatever the policy."""

    title: str
    estimator: Estimator
    level: float
    facts: Mapping[str, str]
    notes: tuple[str, ...]
    assumptions: tuple[str, ...]
    coefficients: Mapping[str, Mapping[str, float]]  # by model and term
    contagion: bool = False
    within_radius: "Analysis | None" = None  # the same without contagion, to print beside it
    decided: Flags | bool = False  # units whose covariates all but settle their own treatment

    @classmethod
    def describe(
        cls,
        title: str,
        estimator: Estimator,
        level: float,
        covariates: list[Covariates],
        notes: tuple[str, ...],
        propensity: Propensity | None = None,
        within_radius: "Analysis | None" = None,
    ) -> "Analysis":
        outcome, known = estimator.outcome, propensity is not None and propensity.fields is None
        model = outcome.outcome if isinstance(outcome, CovariateAveraged) else outcome
        contagion = isinstance(model, ContagiousOutcome)
        coefficients = {}
        if isinstance(model, LinearOutcome | ContagiousOutcome):
            coefficients["outcome"] = model.coefficients()
        if propensity is not None:
            coefficients |= propensity.coefficients
            notes = (*propensity.notes, *notes)
        return cls(
            title=title + ", with contagion" * contagion,
            estimator=estimator,
            level=level,
            facts=summary.facts_of(estimator, covariates, propensity),
            notes=(*notes, *assumptions.scope_notes(estimator, contagion)),
            assumptions=assumptions.listed(estimator, contagion, known_design=known),
            coefficients=coefficients,
            contagion=contagion,
            within_radius=within_radius,
            decided=False if propensity is None else propensity.decided,
        )


def tabulate(
    analysis: Analysis, policies: list[Policy], baselines: list[Policy], groups: str | None = None
) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    """The tidy table, the support of each arm, and a bound on the Monte Carlo error."""
    estimator = analysis.estimator
    if not all(map(estimator.exposure.can_weight, policies + baselines)):
        raise OptionError(
            "This fit counts together neighbours whom that policy treats differently. Pass the "
            "column as `policy` or `baseline` to a new fit."
        )
    estimands = [*policy_estimands(policies, baselines), *level_estimands(estimator.exposure)]
    keys = ["policy"] * (len(policies) > 1) + ["baseline"] * (len(baselines) > 1)
    keys += ["exposure"] * (estimator.exposure.levels is not None)
    step = max(5, _INFLUENCES_AT_ONCE // len(estimator.population))
    tables, simulation_error = [], 0.0
    support: dict[tuple[object, ...], dict[str, object]] = {}
    for group, population in _populations(estimator, groups):
        for start in range(0, len(estimands), step):
            batch = estimands[start : start + step]
            estimates = estimator.estimate(batch, population)
            columns = group | {key: [estimand.keys.get(key) for estimand in batch] for key in keys}
            table = _table(analysis, batch, estimates, columns)
            if estimator.weighting is None:
                table = _mark_far_policies(table, estimator, batch, population)
            tables.append(_mark_poor_overlap(table, analysis, population))
            for row in summary.support_rows(estimator, estimates):
                support[*group.values(), row["arm"]] = group | row
            errors = [arm.simulation_error for arm in estimates.arms.values()]
            simulation_error = max(simulation_error, *(errors @ np.abs(estimates.mixing)))
    table = tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True).infer_objects()
    if "reason" in table:
        table["reason"] = table["reason"].fillna("")
    return table, pd.DataFrame(support.values()), simulation_error


def _populations(estimator: Estimator, groups: str | None) -> list[tuple[dict[str, Any], Floats]]:
    population = estimator.population
    if groups is None:
        return [({}, population)]
    values = column(estimator.exposure.setting.sample.frame, groups, "group")
    codes, labels = group_codes(values.astype(object).where(values.notna(), MISSING), "group")
    require_count(f"The number of groups in {groups!r}", len(labels), most=MAX_GROUPS)
    present = np.unique(codes[population > 0])
    return [({"group": labels[code]}, population * (codes == code)) for code in present]


def _mark_poor_overlap(table: pd.DataFrame, analysis: Analysis, population: Floats) -> pd.DataFrame:
    """Weights can look healthy while they reach no counterpart for a good part of the units."""
    share = (population * analysis.decided).sum() / population.sum()
    if share <= MAX_DECIDED:
        return table
    reason = f"covariates all but decide the treatment of {share:.0%} of the units"
    return _extrapolated(table, True, reason)


def _mark_far_policies(
    table: pd.DataFrame, estimator: Estimator, estimands: Sequence[Estimand], population: Floats
) -> pd.DataFrame:
    """An outcome model answers for any policy. Judge support as if coins had assigned treatment."""
    exposure, setting = estimator.exposure, estimator.exposure.setting
    own = log_coin(setting.sample.treatment, setting.sample.treatment.mean())
    log_chance = own + log_policy_probability(exposure, Policy(float(setting.sent.mean())))
    judge = replace(
        estimator, weighting=Weighting(exposure, log_chance, (), cap=True, normalize=True)
    )
    distinct = {arm for estimand in estimands for arm in estimand.arms}
    arms = {arm: judge.arm_weights(arm, population) for arm in distinct}
    far = {arm for arm, weights in arms.items() if weights is not None and not weights.supported}
    rows = np.array([not far.isdisjoint(estimand.arms) for estimand in estimands])
    reason = "few units were exposed as the policy would have them"
    return _extrapolated(table, rows, reason) if far else table


def _extrapolated(table: pd.DataFrame, rows: Flags | bool, reason: str) -> pd.DataFrame:
    sound = rows & (table["status"] == SOUND)
    return table.assign(
        status=table["status"].mask(sound, EXTRAPOLATED),
        reason=np.where(sound, reason, table.get("reason", "")),
    )


def _table(
    analysis: Analysis, estimands: Sequence[Estimand], estimates: Estimates, keys: dict[str, Any]
) -> pd.DataFrame:
    errors, freedom = standard_errors(analysis.estimator.rule, estimates)
    table = effect_table(
        [estimand.term for estimand in estimands],
        np.where(np.isin(estimates.status, WITHHELD), np.nan, estimates.values),
        np.where(np.isin(estimates.status, (WITHHELD, NO_INTERVAL)), np.nan, errors),
        level=analysis.level,
        dof=freedom,
        status=estimates.status,
        **keys,
    )
    if any(arm.logistic_alone for arm in estimates.arms.values()):
        follow_logistic_curves(table, estimates, freedom, analysis.level)
    reasons = [summary.reason(analysis.estimator, estimates, estimand) for estimand in estimands]
    return table.assign(reason=reasons) if any(reasons) else table
