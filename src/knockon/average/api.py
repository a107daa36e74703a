"""AIPW, its two halves, partialling out and matching."""

from collections.abc import Iterable, Sequence
from typing import Any

from knockon.average.matching.scorer import MOST_NEIGHBOURS, MatchingScorer
from knockon.average.methods import AIPW, IPW, PARTIAL, REGRESSION, Method
from knockon.average.nuisances import Nuisances, instrumented
from knockon.average.result import AdjustedEffects, ModelledEffects
from knockon.average.scorer import AverageScorer
from knockon.data.columns import Table
from knockon.data.places import Conley
from knockon.data.sample import ROLES, Sample, Subset
from knockon.errors import OptionError, require_choice, require_count
from knockon.inference.rules import variance_rule
from knockon.models.choice import Model, parse_models
from knockon.models.learners.linear import Linear
from knockon.results.calls import picked, recorded, takes_arguments_of
from knockon.results.outcomes import for_each_outcome


@recorded
@for_each_outcome
def aipw(
    data: Table,
    *,
    outcome: str | Sequence[str],
    treatment: str,
    covariates: str | Iterable[str],
    estimand: str = "ate",
    outcome_model: Any = None,
    treatment_model: Any = None,
    folds: int | str = 5,
    repeats: int = 1,
    normalize: bool = True,
    clip: float = 0.01,
    sandwich: bool | None = None,
    instrument: str | None = None,
    cluster: str | None = None,
    variance: Conley | None = None,
    network: Any = None,
    unit: str | Iterable[str] | None = None,
    drop_unknown: bool = False,
    weights: str | None = None,
    subset: Subset | None = None,
    negative_controls: str | Iterable[str] | None = None,
    by: str | None = None,
    treated: object = None,
    trees: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
) -> ModelledEffects:
    """The doubly robust average effect: right if either of its models is.

    Args:
        data: A table with one row for each unit.
        outcome: The outcome's column, or a list of them. Missing values are taken to be missing at
            random, given the arm and the covariates.
        treatment: The treatment's column.
        covariates: The columns to adjust for, measured before treatment.
        estimand: "ate", "att", "atc" or "overlap".
        outcome_model: "auto" (the default), "linear", "forest", a list of columns for a forest, a
            formula or a scikit-learn estimator.
        treatment_model: The same, or a known design such as `ko.Bernoulli(0.5)`.
        folds: The number of folds for cross-fitting, 1 for none, or a column of fold labels.
        repeats: How many times to draw the folds. The estimates are averaged.
        normalize: Whether each arm's inverse probability weights are scaled to sum to one.
        clip: The closest that an estimated propensity may come to 0 or 1.
        sandwich: Whether standard errors count the fitting of linear models. By default they
            do, except on a column of fold labels.
        instrument: A yes/no column that moves the treatment. The effect is then on compliers.
        cluster: A column of groups whose members may be dependent.
        variance: `ko.Conley(...)`, if units that are near on a map may be dependent.
        network: Ties along which units may be dependent. Needs `unit`, the column of ids.
        drop_unknown: Leave out ties to ids that are not in the table.
        weights: A column of observation weights.
        subset: The rows to average over. Models still learn from every row.
        negative_controls: Outcomes that treatment cannot have changed, to report as a check.
        by: A column of subgroups, each of which gets a row after that of everyone.
        treated: The value of the treatment that means treated, if that is not obvious.
        trees: The size of each forest: by default 500, falling to 100 for large tables.
        level: The level of the interval.
        seed: The same seed gives the same answer for any `n_jobs`.
        n_jobs: The number of threads; by default every core.

    Returns:
        The effect with its interval, and the fitted models for further questions.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.aipw(sim.units, **sim.roles, estimand="att")
        >>> estimate, error = fit.estimate, fit.std_error
    """
    return _estimate(AIPW, locals())


@recorded
@for_each_outcome
@takes_arguments_of(aipw)
def ipw(given: dict[str, Any]) -> ModelledEffects:
    """The average effect by inverse probability weighting alone. It takes what `aipw` does.

    Returns:
        The effect. It has an interval if the treatment model is a regression or a design.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.ipw(sim.units, **sim.roles, treatment_model="linear")
    """
    return _estimate(IPW, given)


@recorded
@for_each_outcome
@takes_arguments_of(aipw)
def regression_adjustment(given: dict[str, Any]) -> ModelledEffects:
    """The average effect from outcome models alone. It takes what `aipw` does.

    Returns:
        The effect. It has an interval if the outcome model is a regression.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.regression_adjustment(sim.units, **sim.roles, outcome_model="linear")
    """
    return _estimate(REGRESSION, given)


@recorded
@for_each_outcome
@takes_arguments_of(aipw)
def partial_linear(given: dict[str, Any]) -> ModelledEffects:
    """The effect of a yes/no or continuous treatment, with the covariates partialled out.

    It takes what `aipw` does.

    Returns:
        The term `effect`, for one more unit of treatment.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.partial_linear(sim.units, **sim.roles)
    """
    return _estimate(PARTIAL, given)


def _estimate(name: str, given: dict[str, Any]) -> ModelledEffects:
    """The four estimators take the same arguments, so that one can stand in for another."""
    method = Method(name, **picked(given, "estimand normalize clip sandwich"))
    if name == PARTIAL and method.estimand != "ate":
        raise OptionError(f"Partialling out has one effect. Use aipw for the {method.estimand!r}.")
    models = parse_models(**picked(given, "outcome_model treatment_model trees"), listed="forest")
    sample = Sample.from_table(**picked(given, ROLES), allow_continuous=name == PARTIAL)
    ties = instrument = None
    if given["network"] is not None:
        network = sample.network(given["network"], given["drop_unknown"])
        sample, ties = sample.within(network), network.undirected()
    if given["instrument"] is not None:
        instrument = instrumented(sample, given["instrument"], continuous=name == PARTIAL)
    fitting = picked(given, "folds repeats seed n_jobs")
    by_cluster = sample.clusters is not None and not isinstance(given["folds"], str)
    if name == REGRESSION and by_cluster and type(models[0].learner) is Linear:
        # A held-out cluster's prediction would cancel part of its residual in the variance.
        fitting |= {"folds": 1, "repeats": 1}
    nuisances = Nuisances.plan(sample, models, **fitting, instrument=instrument, ties=ties)
    rule = variance_rule(nuisances.sample, ties=ties, n_jobs=given["n_jobs"])
    scorer = AverageScorer.of(nuisances, method, rule, given["level"])
    return ModelledEffects._describe(scorer)._with_groups(given["by"])


@recorded
def matching(
    data: Table,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    estimand: str = "ate",
    neighbours: int = 1,
    adjust: bool = True,
    outcome_model: str | list[str] = "linear",
    distance: str = "scaled",
    variance: str | Conley = "heteroskedastic",
    cluster: str | None = None,
    unit: str | Iterable[str] | None = None,
    weights: str | None = None,
    subset: Subset | None = None,
    treated: object = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> AdjustedEffects:
    """Match each unit to its nearest in the other arm, with replacement and with ties shared.

    Args:
        estimand: "ate", "att" or "atc".
        neighbours: The number of matches for each unit.
        adjust: Whether a regression corrects for what difference remains between matches.
        outcome_model: That regression: "linear" in the covariates, a list of columns or a formula.
        distance: "scaled", which divides each covariate by its standard deviation, or
            "mahalanobis".
        variance: "heteroskedastic", "homoskedastic", or `ko.Conley(...)`.

    The other arguments are those of `aipw`.

    Returns:
        The effect with its interval and outcome weights.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.matching(sim.units, **sim.roles, estimand="att", neighbours=2)
    """
    require_choice("estimand", estimand, ("ate", "att", "atc"))
    require_choice("distance", distance, ("scaled", "mahalanobis"))
    if isinstance(variance, str):
        require_choice("variance", variance, ("heteroskedastic", "homoskedastic"))
    require_count("neighbours", neighbours, most=MOST_NEIGHBOURS)
    if cluster is not None and variance == "homoskedastic":
        raise OptionError("Clustered errors are never homoskedastic. Leave out `variance`.")
    model = Model.parse(outcome_model, "outcome_model", "linear")
    if type(model.learner) is not Linear:
        raise OptionError("Matching adjusts by least squares. Give `outcome_model` a formula.")
    sample = Sample.from_table(**picked(locals(), ROLES))
    options = {"neighbours": neighbours, "adjust": adjust, "variance": variance}
    scorer = MatchingScorer.of(sample, model, estimand, distance, level, n_jobs, **options)
    errors = f"Abadie-Imbens, {variance}" if cluster is None else "clustered"
    errors = errors if sample.vicinity is None else "from each unit's part in the estimate"
    matches = f"nearest {neighbours} by {distance} distance, with replacement and ties"
    title = "Matching with regression adjustment" if adjust else "Matching"
    return AdjustedEffects._of(scorer, title, facts={"matches": matches, "standard error": errors})
