"""`aaipw`: doubly robust direct and spillover effects."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from knockon.arrays import Floats
from knockon.data.columns import Table
from knockon.data.covariates import Covariates, Features
from knockon.data.sample import Sample, Subset
from knockon.errors import OptionError, OverlapError, require_choice, require_count, require_level
from knockon.inference.hac import NetworkHAC
from knockon.models.learners import LINEAR, Model
from knockon.models.regression import PENALTY, Regression
from knockon.network.analysis import Analysis
from knockon.network.dependence import choose_rule
from knockon.network.exposure import Exposure, Mapper
from knockon.network.outcome.contagion import ContagiousOutcome
from knockon.network.outcome.model import (
    NoOutcome,
    Outcome,
    Prediction,
    fit_outcome,
    observed_varying,
)
from knockon.network.policies import PolicyChoice, choose_policies
from knockon.network.propensity.model import (
    FittedFactor,
    Propensity,
    fitted_propensity,
    known_propensity,
)
from knockon.network.propensity.weights import Weighting
from knockon.network.result import NetworkEffects, network_effects
from knockon.network.roles import refuse_codes_as_numbers
from knockon.network.scores import Estimator, Unsupported
from knockon.network.setting import Setting
from knockon.network.terms.default import Terms, side_by_side
from knockon.network.terms.formula import model_terms
from knockon.results.calls import recorded

TITLES = {
    "aaipw": "Doubly robust effects on a network",
    "weighting": "Effects on a network, by weighting alone",
    "regression": "Effects on a network, by the outcome model alone",
}


@recorded
def aaipw(
    data: Table,
    network: Any,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    unit: str,
    policy: PolicyChoice = None,
    baseline: PolicyChoice = None,
    exposure: Literal["count", "full", "any"] | Mapper = "count",
    radius: int = 1,
    spillover_from: str | None = None,
    contagion: bool | Literal["sum", "mean"] = False,
    outcome_model: Any = LINEAR,
    treatment_model: Any = LINEAR,
    folds: int | str = 5,
    draws: int = 5000,
    propensity_feature: bool = True,
    estimator: Literal["aaipw", "weighting", "regression"] = "aaipw",
    normalize: bool = True,
    cap: bool = True,
    extrapolate: bool = False,
    withhold: bool = True,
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
    """Estimate mean, direct, spillover, total and overall effects, right if either model is.

    Args:
        data: A table with a row for each unit.
        network: A `Network`, a networkx graph, a sparse matrix or a table of source and target.
        outcome, treatment, covariates, unit: Column names. `unit` holds the network's ids.
        policy: The chance of treatment to evaluate: a number, a column, or a list of those. By
            default the observed share, or 1 under a cluster design.
        baseline: What to compare it with. By default half the policy, or 0 under a cluster design.
        exposure: "count", "full", "any", a `Threshold`, or a function from arrays of treated
            neighbours and degree to a level.
        radius: How many steps a treatment can reach.
        spillover_from: A column for the treatment that reaches others, if not the unit's own.
        contagion: Let outcomes spread between neighbours, and estimate whole-network effects.
        outcome_model, treatment_model: "linear", "forest", a list of columns, a formula or a
            scikit-learn estimator. The treatment model may also be a known design.
        folds: For cross-fitting a learner: a number, or a column of labels.
        draws: How often to redraw a known design whose probabilities have no closed form.
        propensity_feature: Give the outcome model the treatment model's log odds.
        estimator: Use both models, or one alone.
        normalize, cap: Scale each arm's weights to mean 1; cap them at sqrt(n) ln(n) / 5.
        extrapolate: Report unsupported terms from the outcome model, marked as such.
        withhold: If False, use the weights however little support they have.
        variance: A `NetworkHAC`, "cluster" or "independent". By default a uniform kernel out to
            twice the radius, widened while residuals stay correlated.
        cluster: A column of groups that share shocks, such as villages.
        subset, weights: The units to average over, and their weights in that average.
        treated: The value that means treated, where it is not obvious.
        drop_unknown: Leave out ties to ids that are not in the table.
    """
    require_level(level)
    require_choice("estimator", estimator, TITLES)
    require_count("draws", draws, least=100, most=1_000_000)
    for_outcome = Model.parse(outcome_model, "outcome_model", LINEAR)
    for_treatment = Model.parse(treatment_model, "treatment_model", LINEAR)
    if contagion and not (for_outcome.is_linear and exposure in ("count", "full")):
        raise OptionError("`contagion` needs a linear outcome model, and count or full exposure.")
    if contagion and estimator == "weighting":
        raise OptionError(
            "`contagion` rests on the outcome model, so weighting alone cannot give it."
        )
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
    sample, design = setting.sample, for_treatment.learner
    assigned = design.clusters(sample) if for_treatment.is_design else None
    policies, baselines = choose_policies(
        setting, policy, baseline, by_cluster=assigned is not None
    )
    exposed = Exposure.choose(setting, exposure, policies + baselines)

    terms = model_terms(exposed, for_outcome, for_outcome=True)
    propensity, used = _propensity(exposed, for_treatment, for_outcome, terms, folds, draws)
    population = sample.weights * (sample.subset & ~propensity.no_overlap)
    if not population.any():
        raise OverlapError("No unit of the subset could have had either treatment.")
    extra = _propensity_columns(setting, propensity) if propensity_feature else None
    model: Outcome = NoOutcome(Prediction(np.zeros(len(setting))))
    if estimator != "weighting":
        model = fit_outcome(exposed, terms, for_outcome, folds, extra)
    weighting = None
    if estimator != "regression":
        weighting = Weighting(exposed, *_with_response(exposed, propensity, terms), cap, normalize)

    clusters = assigned if sample.clusters is None else sample.clusters
    rule, notes = choose_rule(setting, variance, model.observed.mean, clusters)
    unsupported: Unsupported = (
        "extrapolate" if extrapolate else "withhold" if withhold else "ignore"
    )
    fitted = Estimator(exposed, model, weighting, rule, population, unsupported)
    analysis = Analysis.describe(TITLES[estimator], fitted, level, used, notes, propensity)
    if contagion:
        rows = sample.weights * sample.observed
        fitted = replace(
            fitted, outcome=ContagiousOutcome.fit(exposed, terms, contagion, PENALTY, rows, extra)
        )
        analysis = Analysis.describe(
            analysis.title, fitted, level, used, notes, propensity, analysis
        )
    return network_effects(analysis, policies, baselines)


def _propensity(
    exposure: Exposure,
    model: Model,
    outcome: Model,
    outcome_terms: Terms,
    folds: int | str,
    draws: int,
) -> tuple[Propensity, list[Covariates]]:
    """The propensity, and the covariates that the two models use."""
    terms = outcome_terms
    if model.is_design:
        return known_propensity(exposure, model.learner, draws), [terms.covariates]
    if outcome.formula or model.formula or outcome.columns != model.columns:
        terms = model_terms(exposure, model, for_outcome=False)
    used = [outcome_terms.covariates, terms.covariates]
    return fitted_propensity(exposure, terms, model, folds), used


def _propensity_columns(setting: Setting, propensity: Propensity) -> Features | None:
    """Free if the outcome model is right, and they remove much of the bias if it is wrong."""
    if propensity.fields is None:
        return None
    fields = propensity.fields - propensity.fields.mean()
    columns = {
        "treatment log odds": fields,
        "neighbour_sum(treatment log odds)": setting.rings[0] @ fields,
    }
    return Features.stack(columns, len(setting))


def _with_response(
    exposure: Exposure, propensity: Propensity, terms: Terms
) -> tuple[Floats, tuple[FittedFactor, ...]]:
    """Join the chance of having an outcome to that of the exposure."""
    observed, factors = exposure.setting.sample.observed, tuple(propensity.factors.values())
    if observed.all():
        return propensity.log_probability, factors
    design = side_by_side(terms.fixed, observed_varying(exposure, terms))
    response = Regression.fit(design, observed.astype(float), logistic=True, penalty=PENALTY)
    log_response = np.log(response.fitted, out=np.full(len(observed), np.inf), where=observed)
    return propensity.log_probability + log_response, (
        *factors,
        FittedFactor(response, response.residual),
    )
