"""`auto_g`: effects from the outcome auto-model alone."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from knockon.arrays import Flags
from knockon.data.columns import Table, column, indicator
from knockon.data.network import with_values
from knockon.data.sample import Sample, Subset
from knockon.errors import DataError, OptionError, listing, require_level
from knockon.inference.hac import NetworkHAC
from knockon.models.learners import LINEAR, Model
from knockon.models.regression import PENALTY
from knockon.network.analysis import Analysis
from knockon.network.dependence import choose_rule
from knockon.network.exposure import Exposure
from knockon.network.outcome.contagion import ContagiousOutcome
from knockon.network.outcome.covariate_model import CovariateAveraged
from knockon.network.outcome.model import LinearOutcome, Outcome
from knockon.network.policies import PolicyChoice, choose_policies
from knockon.network.result import NetworkEffects, network_effects
from knockon.network.roles import refuse_codes_as_numbers
from knockon.network.scores import Estimator
from knockon.network.setting import Setting
from knockon.network.terms.formula import model_terms
from knockon.results.calls import recorded


@recorded
def auto_g(
    data: Table,
    network: Any,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    unit: str,
    policy: PolicyChoice = None,
    baseline: PolicyChoice = None,
    radius: int = 1,
    spillover_from: str | None = None,
    contagion: bool | Literal["sum", "mean"] = True,
    outcome_model: Any = LINEAR,
    coding: bool | str = False,
    covariate_model: bool = False,
    coefficients: Mapping[str, float] | None = None,
    penalty: float = PENALTY,
    variance: NetworkHAC | Literal["network", "cluster", "independent"] | None = None,
    cluster: str | None = None,
    subset: "Subset | None" = None,
    weights: str | None = None,
    treated: object = None,
    drop_unknown: bool = False,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
) -> NetworkEffects:
    """Estimate whole-network effects by simulating a fitted outcome model under each policy.

    It is more precise than `aaipw`, and right only if that model is. Arguments that the two share
    mean the same.

    Args:
        contagion: How neighbours' outcomes enter: True divides each by the root of both degrees;
            "sum" and "mean" are plain; False leaves them out.
        outcome_model: "linear", a list of columns or a formula.
        coding: Fit on units that are not tied to each other: True, or a yes/no column of them.
        covariate_model: Average over an auto-model of the covariates, not the observed values.
        coefficients: Values to use in place of the fitted ones, named as in `.coefficients()`.
        penalty: The ridge penalty on scaled coefficients; 0 turns it off.
    """
    require_level(level)
    model = Model.parse(outcome_model, "outcome_model", LINEAR)
    if not model.is_linear:
        raise OptionError("auto_g needs a linear outcome model. For a learner, use ko.aaipw.")
    if not penalty >= 0:
        raise OptionError(f"`penalty` must be zero or more, not {penalty}.")
    sample = Sample.from_table(
        data,
        outcome=outcome,
        treatment=treatment,
        covariates=covariates,
        treated=treated,
        unit=unit,
        cluster=cluster,
        weights=weights,
        subset=subset,
    )
    refuse_codes_as_numbers(sample, unit, cluster)
    setting = Setting.build(
        sample,
        network,
        radius=radius,
        spillover_from=spillover_from,
        drop_unknown=drop_unknown,
        seed=seed,
        n_jobs=n_jobs,
    )
    sample = setting.sample
    policies, baselines = choose_policies(setting, policy, baseline)
    exposure = Exposure.choose(setting, "count", policies + baselines)
    terms = model_terms(exposure, model, for_outcome=True)
    rows = sample.weights * sample.observed * (_coding_set(setting, coding) if coding else 1)

    fitted: LinearOutcome | ContagiousOutcome
    if contagion:
        fitted = ContagiousOutcome.fit(exposure, terms, contagion, penalty, rows)
    else:
        fitted = LinearOutcome.fit(exposure, terms, penalty, rows)
    notes: tuple[str, ...] = ()
    if coefficients is not None:
        fitted = fitted.with_coefficients(coefficients)
        notes = ("Coefficients were given, so the intervals leave out their estimation.",)
    averaged: Outcome = CovariateAveraged(fitted, contagion or True) if covariate_model else fitted
    rule, widening = choose_rule(setting, variance, fitted.regression.fitted, sample.clusters)
    estimator = Estimator(exposure, averaged, None, rule, sample.weights * sample.subset)
    analysis = Analysis.describe(
        "Auto-g-computation", estimator, level, [terms.covariates], notes + widening
    )
    method = f"coding, on {np.count_nonzero(rows):,} units" if coding else "pseudo-likelihood"
    analysis = replace(analysis, facts={**analysis.facts, "fit": method})
    return network_effects(analysis, policies, baselines)


def _coding_set(setting: Setting, coding: bool | str) -> Flags:
    ties = setting.ties
    if isinstance(coding, str):
        chosen = indicator(column(setting.sample.frame, coding, "coding"), "coding") == 1
        tied = setting.network.nodes[chosen & (ties @ chosen.astype(float) > 0)]
        if len(tied):
            raise DataError(f"Units of column {coding!r} (coding) are tied: {listing(tied)}.")
        return chosen
    # In rounds, take each unit that outranks its undecided neighbours. Low degrees rank first.
    rank = 1 / (1 + np.diff(ties.indptr) + setting.generator(9).random(len(setting)))
    chosen, undecided = np.zeros(len(setting), dtype=bool), setting.sample.observed
    while undecided.any():
        rivals = with_values(ties, (rank * undecided)[ties.indices]).max(axis=1).toarray().ravel()
        chosen |= undecided & (rank >= rivals)
        undecided = undecided & ~chosen & (ties @ chosen.astype(float) == 0)
    return chosen
