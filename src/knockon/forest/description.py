"""What a fitted forest says of its data and its assumptions."""

from typing import Any

import numpy as np

from knockon.forest.linear import average_fields
from knockon.forest.model import Model
from knockon.inference.variance import effective_size
from knockon.results.base import format_number

FEW_CLUSTERS = 20


def forest_fields(model: Model, estimand: str, level: float) -> dict[str, Any]:
    """What a CausalForest needs, but for its title and assumptions."""
    fields = average_fields(model, estimand, model.sample.subset, level)
    notes = (*fields["notes"], *_notes(model))
    return fields | {"model": model, "facts": _facts(model), "notes": notes}


def _facts(model: Model) -> dict[str, str]:
    sample = model.sample
    facts = sample.facts()
    facts["forest"] = (
        f"{model.settings.trees:,} trees on {len(sample.covariates.names):,} covariates"
    )
    if model.binary:
        chance = model.fitted.treatment
        facts["propensity"] = f"{chance.min():.3f} to {chance.max():.3f}"
    low, high = map(format_number, np.quantile(model.fitted.effect[sample.subset], [0.1, 0.9]))
    facts["unit effects"] = f"{low} to {high} (10th to 90th percentile of the estimates)"
    return facts


def _notes(model: Model) -> list[str]:
    sample, notes = model.sample, []
    if sample.covariates.incomplete.any():
        notes.append(
            f"Units that lack a covariate: {sample.by_arm(sample.covariates.incomplete)}. They are "
            "kept, as the trees treat missing as a value."
        )
    if sample.clusters is not None:
        sizes = np.bincount(sample.clusters, sample.weights)
        if (effective := effective_size(sizes)) < FEW_CLUSTERS:
            notes.append(
                f"The clusters count for only {effective:.0f} of equal size, so the intervals "
                "may be too short."
            )
    return notes
