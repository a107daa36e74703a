"""Direct and spillover effects on a network: doubly robust, or from the outcome model alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from knockon.arrays import Ints
from knockon.data.columns import Table, as_names, indicator
from knockon.data.network import with_listed_ties
from knockon.data.places import Conley
from knockon.data.roles import require_separate_roles
from knockon.data.sample import ROLES, Sample, Subset
from knockon.errors import OptionError, require_choice, require_count
from knockon.inference.hac import NetworkHAC
from knockon.models.assignment import Design
from knockon.models.choice import Model, parse_models
from knockon.models.glm import MILD_PENALTY
from knockon.models.learners.auto import Auto
from knockon.models.learners.linear import Linear
from knockon.models.saturation import TwoStage
from knockon.network.estimands import OWN
from knockon.network.exposure import Exposure, Mapper
from knockon.network.fitting import TITLES, BothModels, fit_outcome_alone
from knockon.network.learning import DEFAULT_FOLDS
from knockon.network.policies import PolicyChoice, choose_policies
from knockon.network.result import NetworkEffects
from knockon.network.setting import Setting
from knockon.results.calls import picked, recorded
from knockon.results.outcomes import for_each_outcome

TREES = 200


@recorded
@for_each_outcome
def aaipw(
    data: Table,
    network: Any,
    *,
    outcome: str | Sequence[str],
    treatment: str,
    covariates: str | Iterable[str],
    unit: str | Iterable[str],
    policy: PolicyChoice = None,
    baseline: PolicyChoice = None,
    exposure: Literal["count", "full", "any"] | Mapper = "count",
    spillover_on: Literal["untreated", "treated"] = "untreated",
    radius: int = 1,
    spillover_from: str | None = None,
    instrument: str | None = None,
    contagion: bool | Literal["sum", "mean"] = False,
    outcome_model: Any = "auto",
    treatment_model: Any = "auto",
    folds: int | str = DEFAULT_FOLDS,
    repeats: int = 1,
    trees: int | None = None,
    draws: int = 5000,
    propensity_feature: bool = True,
    estimator: Literal["aaipw", "weighting", "regression"] = "aaipw",
    normalize: bool = True,
    cap: bool = True,
    extrapolate: bool = False,
    withhold: bool = True,
    variance: NetworkHAC | Conley | Literal["network", "cluster", "independent"] | None = None,
    cluster: str | None = None,
    subset: Subset | None = None,
    negative_controls: str | Iterable[str] | None = None,
    weights: str | None = None,
    average: Literal["units", "groups"] = "units",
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
            For groups and places, see `Network.from_groups` and `Network.from_points`.
        outcome, treatment, covariates, unit: Column names. `unit` holds the network's ids.
            `outcome` may be a list, and `negative_controls` names outcomes that should not move.
        policy: The chance of treatment to evaluate: a number, a column, or a list of those. By
            default the observed share, 1 under a cluster design, or the highest saturation.
        baseline: What to compare it with. By default half the policy, or nearer where that is out
            of reach; 0 under a cluster design; or the lowest saturation.
        exposure: "count", "full", "any", a `Threshold`, or a function from arrays of treated
            neighbours and degree to a level.
        spillover_on: Whose spillover to estimate.
        radius: How many steps a treatment can reach.
        spillover_from: A column for the treatment that reaches others, if not the unit's own.
        instrument: A column of what was assigned, where `treatment` is what was taken. Effects are
            then those on compliers.
        contagion: Let outcomes spread between neighbours, and estimate whole-network effects.
        outcome_model, treatment_model: "auto", "linear", "forest", a list of columns, a formula or
            a scikit-learn estimator. The treatment model may also be a known design.
        folds: For cross-fitting a learner: a number, or a column of labels.
        repeats: How many times to draw the folds. The estimates are averaged.
        trees: The size of each forest, by default 200.
        draws: How often to redraw a known design whose probabilities have no closed form.
        propensity_feature: Give the outcome model the treatment model's log odds.
        estimator: Use both models, or one alone.
        normalize, cap: Scale each arm's weights to mean 1; cap them at sqrt(n) ln(n) / 5.
        extrapolate: Report unsupported terms from the outcome model, marked as such.
        withhold: If False, use the weights however little support they have, and mark the term.
        variance: A `NetworkHAC`, a `Conley`, "cluster" or "independent". By default a uniform
            kernel out to twice the radius, widened while residuals stay correlated; or by group.
        cluster: A column of groups that share shocks, such as villages.
        subset, weights: The units to average over, and their weights in that average.
        average: Whether each unit counts equally, or each group (or `cluster`).
        treated: The value that means treated, where it is not obvious.
        drop_unknown: Leave out ties to ids that are not in the table.

    Returns:
        The five terms with their intervals, and the fitted models for further questions.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.aaipw(sim.units, sim.network, **sim.roles, policy=0.6, baseline=0.3)
        >>> fit.tidy()["term"].tolist()
        ['mean', 'direct', 'spillover', 'total', 'overall']
    """
    given = locals()
    require_choice("estimator", estimator, TITLES)
    require_count("draws", draws, least=100, most=1_000_000)
    for_outcome, for_treatment = parse_models(
        outcome_model, treatment_model, "linear", trees, usual_trees=TREES
    )
    if contagion and not (for_outcome.learner.parametric and exposure in ("count", "full")):
        raise OptionError("`contagion` needs a linear outcome model, and count or full exposure.")
    if contagion and estimator == "weighting":
        raise OptionError("`contagion` rests on the outcome model, which weighting alone lacks.")
    if instrument is not None and (contagion or spillover_from):
        raise OptionError("`instrument` cannot be joined with `contagion` or `spillover_from`.")
    design = for_treatment.design
    setting = setting_of(given | ({} if instrument is None else _as_assigned(given)), design)
    by_cluster = design is not None and design.clusters(setting.sample) is not None
    policies, baselines = choose_policies(
        setting, policy, baseline, by_cluster=by_cluster, by_level=exposure not in ("count", "full")
    )
    models = BothModels(
        Exposure.choose(setting, exposure, policies + baselines),
        for_outcome,
        for_treatment,
        "extrapolate" if extrapolate else "withhold" if withhold else "ignore",
        **picked(given, "estimator contagion folds repeats draws propensity_feature"),
        **picked(given, "normalize cap variance level"),
    )
    analysis = replace(models.fit(), averaged_groups=_averaged(setting, average))
    if instrument is not None:
        taken = indicator(setting.sample.column(treatment, "treatment"), "treatment", treated)
        analysis = models.with_uptake(analysis, treatment, taken)
    return NetworkEffects._describe(analysis, policies, baselines, OWN.index(spillover_on))


@recorded
def auto_g(
    data: Table,
    network: Any,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    unit: str | Iterable[str],
    policy: PolicyChoice = None,
    baseline: PolicyChoice = None,
    spillover_on: Literal["untreated", "treated"] = "untreated",
    radius: int = 1,
    spillover_from: str | None = None,
    contagion: bool | Literal["sum", "mean"] = True,
    outcome_model: Any = "auto",
    coding: bool | str = False,
    covariate_model: bool = False,
    coefficients: Mapping[str, float] | None = None,
    penalty: float = MILD_PENALTY,
    variance: NetworkHAC | Conley | Literal["network", "cluster", "independent"] | None = None,
    cluster: str | None = None,
    subset: Subset | None = None,
    weights: str | None = None,
    average: Literal["units", "groups"] = "units",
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
        outcome_model: "auto", "linear", a list of columns or a formula.
        coding: Fit on units that are not tied to each other: True, or a yes/no column of them.
        covariate_model: Average over an auto-model of the covariates, not the observed values.
        coefficients: Values to use in place of the fitted ones, named as in `.coefficients()`.
        penalty: The ridge penalty on scaled coefficients; 0 turns it off.

    Returns:
        The same terms as `aaipw`, for the whole network.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.auto_g(sim.units, sim.network, **sim.roles, policy=0.6, baseline=0.3)
    """
    given, model = locals(), Model.parse(outcome_model, "outcome_model", "linear")
    if coefficients is not None and isinstance(model.learner, Auto):
        model = Model(Linear())  # known coefficients leave nothing to search for
    if not model.learner.parametric:
        raise OptionError("auto_g needs a linear outcome model. For a learner, use ko.aaipw.")
    if not penalty >= 0:
        raise OptionError(f"`penalty` must be zero or more, not {penalty}.")
    setting = setting_of(given, None)
    policies, baselines = choose_policies(setting, policy, baseline)
    exposure = Exposure.choose(setting, "count", policies + baselines)
    options = picked(given, "contagion coding covariate_model coefficients penalty variance level")
    analysis = fit_outcome_alone(exposure, model, **options)
    analysis = replace(analysis, averaged_groups=_averaged(setting, average))
    return NetworkEffects._describe(analysis, policies, baselines, OWN.index(spillover_on))


def setting_of(given: dict[str, Any], design: Design | None) -> Setting:
    """From the arguments that the estimators on a network share."""
    sample = Sample.from_table(**picked(given, ROLES)).sorted_by_id()
    options = picked(given, "network radius spillover_from drop_unknown seed n_jobs")
    setting = Setting.build(sample if design is None else design.applied_to(sample), **options)
    for option in ("contagion", "coding", "covariate_model"):
        if given.get(option):
            with_listed_ties(setting.network, f"Unless it is turned off, `{option}`")
    if isinstance(design, TwoStage):
        return replace(setting, saturations=design.as_run(setting.sample))
    return setting


def _as_assigned(given: dict[str, Any]) -> dict[str, Any]:
    """The roles in which the instrument is the treatment."""
    covariates = as_names(given["covariates"])
    require_separate_roles(given["outcome"], given["treatment"], covariates, given["unit"])
    if given["instrument"] == given["treatment"]:
        raise OptionError("`instrument` is the treatment itself. Leave it out.")
    return {"treatment": given["instrument"], "treated": None, "covariates": covariates}


def _averaged(setting: Setting, average: str) -> Ints | None:
    groups = setting.sample.clusters if setting.groups is None else setting.groups.codes
    if average == "groups" and groups is None:
        raise OptionError("An average of groups needs a network of groups, or `cluster`.")
    return groups if average == "groups" else None
