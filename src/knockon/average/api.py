"""AIPW, its two halves, and partialling out."""

from collections.abc import Callable, Iterable
from typing import Any

from knockon.average.inference import Inference
from knockon.average.nuisances import Analysis, parse_models
from knockon.average.result import ModelledEffects, fit_effects
from knockon.average.scores import AIPW, IPW, PARTIAL, REGRESSION, Method
from knockon.data.columns import Table
from knockon.data.sample import Sample, Subset
from knockon.errors import OptionError, require_level
from knockon.inference.variance import VarianceRule, variance_rule
from knockon.models.learners import FOREST
from knockon.results.calls import recorded

_ARGUMENTS = """

    Args:
        data: A table with one row for each unit.
        outcome: The outcome's column. Missing values are taken to be missing at random, given
            the arm and the covariates.
        treatment: The treatment's column.
        covariates: The columns to adjust for, measured before treatment.
        estimand: "ate", "att", "atc" or "overlap".
        outcome_model: "forest" (the default), "linear", a list of columns, a formula or a
            scikit-learn estimator.
        treatment_model: The same, or a known design such as `ko.Bernoulli(0.5)`.
        folds: The number of folds for cross-fitting, 1 for none, or a column of fold labels.
        repeats: How many times to draw the folds. The estimates are averaged.
        normalize: Whether each arm's inverse probability weights are scaled to sum to one.
        clip: The closest that an estimated propensity may come to 0 or 1.
        sandwich: Whether standard errors count the fitting of linear models. By default they
            do, except on a column of fold labels.
        instrument: A yes/no column that moves the treatment. The effect is then on compliers.
        cluster: A column of groups whose members may be dependent.
        network: Ties along which units may be dependent. Needs `unit`, the column of ids.
        weights: A column of observation weights.
        subset: The rows to average over. Models still learn from every row.
        by: A column of subgroups, each of which gets a row of its own.
        treated: The value of the treatment that means treated, if that is not obvious.
        trees: The size of each forest: by default 500, falling to 100 for large tables.
        level: The level of the interval.
        seed: The same seed gives the same answer for any `n_jobs`.
        n_jobs: The number of threads; by default every core.
    """


def _estimator(name: str, summary: str) -> Callable[..., ModelledEffects]:
    """The four estimators take the same arguments, so that one can stand in for another."""

    def estimate(
        data: Table,
        *,
        outcome: str,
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
        network: Any = None,
        unit: str | None = None,
        weights: str | None = None,
        subset: "Subset | None" = None,
        by: str | None = None,
        treated: object = None,
        trees: int | None = None,
        level: float = 0.95,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> ModelledEffects:
        require_level(level)
        method = Method(name, estimand, normalize, clip, sandwich)
        if name == PARTIAL and estimand != "ate":
            raise OptionError(f"Partialling out has one effect. Use aipw for the {estimand!r}.")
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
            allow_continuous=name == PARTIAL,
        )
        analysis = Analysis.plan(
            sample,
            models=parse_models(outcome_model, treatment_model, FOREST),
            folds=folds,
            repeats=repeats,
            trees=trees,
            seed=seed,
            n_jobs=n_jobs,
            instrument=instrument,
            continuous_instrument=name == PARTIAL,
        )
        rule = _variance_rule(analysis.sample, network, n_jobs)
        return fit_effects(Inference(analysis, rule, level, by), method)

    estimate.__name__ = estimate.__qualname__ = name
    estimate.__doc__ = summary + _ARGUMENTS
    return recorded(estimate)


def _variance_rule(sample: Sample, network: Any, n_jobs: int | None) -> VarianceRule:
    if network is None:
        return variance_rule(sample.clusters)
    if sample.ids is None:
        raise OptionError("A network needs `unit`, the column that holds each row's node id.")

    from knockon.data.network import as_network
    from knockon.inference.hac import NetworkHAC

    ties = as_network(network).aligned(sample.ids).undirected()
    return NetworkHAC().on(ties, sample.clusters, n_jobs=n_jobs)


aipw = _estimator(AIPW, "The doubly robust average effect: right if either of its models is.")
ipw = _estimator(IPW, "The average effect by inverse probability weighting alone.")
regression_adjustment = _estimator(REGRESSION, "The average effect from outcome models alone.")
partial_linear = _estimator(
    PARTIAL, "The effect of a yes/no or continuous treatment, with the covariates partialled out."
)
