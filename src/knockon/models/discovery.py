"""Settling what `"auto"` means for a table: the terms that its two regressions need.

Each model gets what either search found. A term that is plain in the treatment and faint in the
outcome still confounds (Belloni, Chernozhukov and Hansen 2014).
"""

from dataclasses import replace
from functools import partial

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.columns import is_binary
from knockon.data.sample import Sample
from knockon.models.choice import Model
from knockon.models.clusters import confounding_means
from knockon.models.learners.auto import Auto
from knockon.models.learners.forest import ForestLearner
from knockon.models.search.found import Found, describe_terms, without
from knockon.models.search.index import Index
from knockon.models.search.rounds import ROWS_PER_SLOPE, find_terms, run_searches
from knockon.reuse import once, once_when_called

MOST_COLUMNS = 1_000  # past this, mostly levels of categories, a forest is far quicker
_EVENTS_PER_SLOPE = 10
_ROWS_FOR_OWN_SLOPES = 25  # in the smaller arm, for each column


def discover(
    sample: Sample,
    compared: Sample,
    models: tuple[Model, Model],
    order: Ints | None,
    n_jobs: int | None,
) -> tuple[Model, Model]:
    """The outcome and treatment models, with any that is `"auto"` made ready to fit.

    `compared` has the instrument as its treatment, if there is one. `order` is that of the rows.
    """
    automatic = [isinstance(model.learner, Auto) for model in models]
    if not any(automatic):
        return models
    covariates = models[automatic.index(True)].covariates(sample)
    if covariates.width > MOST_COLUMNS:
        first, second = (
            replace(model, learner=ForestLearner()) if auto else model
            for model, auto in zip(models, automatic, strict=True)
        )
        return first, second
    plain, arm = covariates.expand(), compared.treatment
    order = np.arange(len(sample)) if order is None else order
    rows, width = order[sample.weights[order] > 0], len(plain.names)
    index = (
        once(lambda: Index.fit(plain.values, arm, rows), "index", plain.values, arm)
        if compared.chance is None
        else Index()
    )
    plain = index.named(plain)
    last = len(plain.names)
    answered, names = rows[sample.observed[rows]], (*plain.names, compared.treatment_name)

    targets = [] if compared.chance is not None else [arm]
    targets += [] if compared is sample else [sample.treatment]
    means = confounding_means(compared, plain.values)
    search = partial(find_terms, clusters=sample.clusters)
    for_outcome = partial(
        search,
        np.column_stack([plain.values, (arm - arm.mean()) / arm.std()]),
        sample.outcome,
        answered,
        logistic=False,
        others=[] if means is None else [means],
        focus=[last],
    )
    others = [
        once_when_called(
            partial(search, plain.values, each, rows, logistic=is_binary(each)),
            "search",
            plain.values,
            each,
        )
        for each in targets
    ]
    of_outcome, *found = run_searches([for_outcome, *others], n_jobs)
    of_treatment = [product for products in found for product in products]
    shared = Found.of(
        [*of_treatment, *(without(each, [last]) for each in of_outcome)], plain, index
    )

    outcome_model, treatment_model = models
    if automatic[0]:
        summary = describe_terms(of_outcome, names)
        with_arm = [product for product in of_outcome if product[-1].column == last]
        learner = Auto(
            shared,
            summary if means is None else f"{summary}; compares within clusters",
            penalised=ROWS_PER_SLOPE * width > len(answered),
            extra=means,
            modifiers=Found.of((without(each, [last]) for each in with_arm), plain, index),
            own_slopes=_ROWS_FOR_OWN_SLOPES * width <= _smaller_arm(arm[answered]),
        )
        outcome_model = replace(outcome_model, learner=learner)
    if automatic[1]:
        events = _smaller_arm(arm[rows]) if compared.binary_treatment else 2 * len(rows)
        summary, penalised = describe_terms(of_treatment, names), _EVENTS_PER_SLOPE * width > events
        treatment_model = replace(treatment_model, learner=Auto(shared, summary, penalised))
    return outcome_model, treatment_model


def _smaller_arm(arm: Floats) -> float:
    return float(min(arm.sum(), len(arm) - arm.sum()))
