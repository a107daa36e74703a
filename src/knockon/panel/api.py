"""Difference in differences for two periods, plain or doubly robust."""

from collections.abc import Iterable, Sequence
from typing import Any

from knockon.average.methods import AIPW, IPW, REGRESSION, Method
from knockon.average.nuisances import Nuisances
from knockon.average.scorer import AverageScorer
from knockon.data.columns import Table, as_frame
from knockon.data.places import Conley
from knockon.data.sample import PANEL_ROLES, Sample
from knockon.errors import require_choice
from knockon.inference.rules import variance_rule
from knockon.models.choice import parse_models
from knockon.models.learners.linear import Linear
from knockon.panel.result import DidEffects
from knockon.results.calls import picked, recorded


@recorded
def did(
    data: Table,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    unit: str | Iterable[str],
    time: str,
    periods: Sequence[object] | None = None,
    method: str = AIPW,
    outcome_model: Any = None,
    treatment_model: Any = None,
    folds: int | str | None = None,
    repeats: int = 1,
    normalize: bool = True,
    clip: float = 0.01,
    cluster: str | None = None,
    variance: Conley | None = None,
    weights: str | None = None,
    subset: str | None = None,
    by: str | None = None,
    treated: object = None,
    trees: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
) -> DidEffects:
    """The effect on the treated, from each unit's change between two periods.

    With covariates this is the doubly robust estimator of Sant'Anna and Zhao (2020).

    Args:
        data: A long table, with a row for each unit and period.
        treatment: Marks the treated group, in both periods or in the later one alone.
        covariates: Columns that trends may depend on, read in the earlier period. An empty list
            gives the plain difference in differences.
        unit: The column of ids.
        time: The column of periods.
        periods: The two to compare, the earlier first, if there are more or their order is unclear.
        method: "aipw", "ipw" or "regression_adjustment".
        outcome_model: As for `aipw`, but a list of columns is for a linear model.
        treatment_model: Likewise.
        folds: By default 1 if both models are linear, and otherwise 5.

    The other arguments are those of `aipw`.

    Returns:
        The term `att`, with the plain difference in differences as `.unadjusted`.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> before = sim.units.assign(year=2020, outcome=0.0)
        >>> long = pd.concat([before, sim.units.assign(year=2021)])
        >>> fit = ko.did(long, **sim.roles, time="year")
    """
    require_choice("method", method, (AIPW, IPW, REGRESSION))
    data, models = as_frame(data), parse_models(outcome_model, treatment_model, "linear", trees)
    read = [name for model in models for name in model.own_columns(data.columns)]
    sample = Sample.from_panel(**picked(locals(), PANEL_ROLES), keep=read)
    if folds is None:
        folds = 1 if all(type(model.learner) is Linear for model in models) else 5
    nuisances = Nuisances.plan(
        sample, models, folds=folds, repeats=repeats, seed=seed, n_jobs=n_jobs
    )
    rule = variance_rule(nuisances.sample, n_jobs=n_jobs)
    scorer = AverageScorer.of(nuisances, Method(method, "att", normalize, clip), rule, level)
    return DidEffects._describe(scorer)._with_groups(by)
