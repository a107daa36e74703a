"""`reach`: how far a treatment's effect travels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from knockon.data.columns import Table, as_names
from knockon.data.places import Conley
from knockon.data.sample import Subset
from knockon.inference.rules import variance_rule
from knockon.inference.status import judge_learners
from knockon.inference.support import Term
from knockon.models.choice import parse_models
from knockon.models.folds import Folds
from knockon.models.learners.linear import Linear
from knockon.models.response import Response
from knockon.network.api import TREES, setting_of
from knockon.network.exposure import Exposure
from knockon.network.learning import DEFAULT_FOLDS, Learning, describe_crossing
from knockon.network.reach.models import Sources, fit_slopes
from knockon.network.reach.noise import Noise
from knockon.network.reach.result import ReachEffects, ring_names
from knockon.network.reach.scorer import ReachScorer
from knockon.network.terms.choice import both_terms
from knockon.results.calls import recorded
from knockon.results.wording import AS_DESIGNED

_UNCONFOUNDED = (
    "Given the covariates and all other treatments, a unit's treatment is as good as random, and "
    "the treatment model or the outcome model is right."
)
_FIXED_TIES = "The network is complete, and treatment did not change it."


@recorded
def reach(
    data: Table,
    network: Any,
    *,
    outcome: str,
    treatment: str,
    covariates: str | Iterable[str],
    unit: str | Iterable[str],
    radius: int = 1,
    outcome_model: Any = "auto",
    treatment_model: Any = "auto",
    folds: int | str = DEFAULT_FOLDS,
    trees: int | None = None,
    variance: Conley | None = None,
    cluster: str | None = None,
    subset: Subset | None = None,
    weights: str | None = None,
    treated: object = None,
    drop_unknown: bool = False,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
) -> ReachEffects:
    """Estimate what one more treated unit in each ring does to a unit's outcome.

    All other treatments stay as they fell. So it needs no policy and no exposure mapping, and it
    answers on dense graphs and far away. Arguments that it shares with `aaipw` mean the same.

    Args:
        network: Places, whose rings are those of `within`; or ties or groups.
        radius: On a graph, the number of rings: one for each step.
        treatment_model: Of known designs, `Bernoulli` and `CompleteRandomization`.
        variance, cluster: For units whose treatments are dependent beyond what the model holds.
            Outcomes may be dependent in any way without them.

    Returns:
        The term `per_neighbour` for each `ring` from 1, and a unit's own effect as `.direct`.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.reach(sim.units, sim.network, **sim.roles, radius=3)
        >>> fit.tidy()["ring"].tolist()
        [1, 2, 3]
    """
    given = locals() | {"spillover_from": None}
    models = parse_models(outcome_model, treatment_model, "linear", trees, usual_trees=TREES)
    (for_outcome, for_treatment), learners = models, [model.learner for model in models]
    setting = setting_of(given, design := for_treatment.design)
    sample, learning = setting.sample, Learning.draw(setting, learners, folds, 1)[0]
    terms, others = both_terms(Exposure.of_counts(setting), *models)
    names = as_names([*terms.covariates.names, *others.covariates.names])
    read = sample.covariates_named(names, as_amounts=False)
    if design is None:
        sources = Sources.fit(others, for_treatment.learner, learning, read)
    else:
        sources = Sources.known(setting, design, read)
    regression, response = fit_slopes(terms, for_outcome.learner, learning), np.ones(len(sample))
    if not sample.observed.all():
        model = Response.fit(sample, Linear(), regression.design.values, Folds.none(len(sample)))
        response = sample.observed / model.chance
    numbers = range(1, len(setting.rings) + 1)
    # Those whom a design could not treat still feel their neighbours' treatment.
    arms = () if design else tuple(np.unique(sample.treatment[sample.subset]).astype(int).tolist())
    scorer = ReachScorer(
        sample=sample,
        support=sources.support,
        rule=variance_rule(sample, n_jobs=n_jobs),
        terms=[Term("per_neighbour", arms=arms, keys={"ring": number}) for number in numbers],
        level=level,
        label="Reach",
        setting=setting,
        regression=regression,
        noise=Noise(setting, regression),
        sources=sources,
        response=response,
        numbers=numbers,
        shared=judge_learners(learners, learning.folds, doubly_robust=True),
    )
    sizes = setting.ring_sizes.mean(axis=0) * setting.ring_scales
    amount = "unit of weight treated" if setting.network.weighted else "treated unit"
    rings = zip(numbers, ring_names(scorer), sizes, strict=True)
    facts = {
        "network": setting.network.describe(),
        **{f"ring {k}": f"{name}, of size {size:,.3g} on average" for k, name, size in rings},
        "treatment model": for_treatment.describe(sample) + others.summary * (design is None),
        "outcome model": f"{for_outcome.learner.name}, with a slope for each ring{terms.summary}",
        "standard error": "summed by the unit whose treatment is the source",
    }
    crossing, notes = describe_crossing(models, [learning], folds, repeats=1)
    return ReachEffects._of(
        scorer,
        "How far the treatment reaches",
        facts=facts | crossing,
        meanings={
            "per_neighbour": f"The change in a unit's outcome for one more {amount} in that ring, "
            "with all other treatments as they were."
        },
        notes=notes,
        assumptions=(_UNCONFOUNDED if design is None else AS_DESIGNED, _FIXED_TIES),
    )
