"""Nearest-neighbour matching with regression adjustment (Abadie and Imbens 2006, 2011)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.average import results
from knockon.average.counts import (
    category_notes,
    require_shared_ranges,
    require_two_in_each_arm,
    size_notes,
)
from knockon.average.learning import linear_design
from knockon.average.matching.matches import Imputation, Space
from knockon.average.overlap import Overlap
from knockon.data.columns import Table
from knockon.data.sample import Sample, Subset
from knockon.errors import OptionError, require_choice, require_count, require_level
from knockon.inference.scores import MEANINGS
from knockon.inference.variance import variance_rule
from knockon.models.glm import fit_glm, with_intercept
from knockon.models.learners import LINEAR, Model
from knockon.results.base import format_number
from knockon.results.calls import recorded
from knockon.results.effects import EXTRAPOLATED, SOUND, effect_table

MOST_NEIGHBOURS = 100


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MatchedEffects(results.AdjustedEffects):
    _matched_weights: Floats

    def _find_weights(self) -> Floats:
        return self._matched_weights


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
    outcome_model: str | list[str] = LINEAR,
    distance: str = "scaled",
    variance: str = "heteroskedastic",
    cluster: str | None = None,
    weights: str | None = None,
    subset: "Subset | None" = None,
    treated: object = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> MatchedEffects:
    """Match each unit to its nearest in the other arm, with replacement and with ties shared.

    Args:
        estimand: "ate", "att" or "atc".
        neighbours: The number of matches for each unit.
        adjust: Whether a regression corrects for what difference remains between matches.
        outcome_model: That regression: "linear" in the covariates, a list of columns or a formula.
        distance: "scaled", which divides each covariate by its standard deviation, or
            "mahalanobis".
        variance: "heteroskedastic" or "homoskedastic".

    The other arguments are those of `aipw`.
    """
    require_level(level)
    require_choice("estimand", estimand, ("ate", "att", "atc"))
    require_choice("distance", distance, ("scaled", "mahalanobis"))
    require_choice("variance", variance, ("heteroskedastic", "homoskedastic"))
    require_count("neighbours", neighbours, most=MOST_NEIGHBOURS)
    if cluster is not None and variance == "homoskedastic":
        raise OptionError("Clustered errors are never homoskedastic. Leave out `variance`.")
    model = Model.parse(outcome_model, "outcome_model", LINEAR)
    if not model.is_linear:
        raise OptionError("Matching adjusts by least squares. Give `outcome_model` a formula.")
    sample = Sample.from_table(
        data,
        outcome=outcome,
        treatment=treatment,
        covariates=covariates,
        treated=treated,
        cluster=cluster,
        weights=weights,
        subset=subset,
    )
    arm = sample.treatment
    require_two_in_each_arm(sample, arm, treatment)
    require_shared_ranges(sample, arm, treatment)
    design = with_intercept(sample.covariates.expand().values)
    overlap = Overlap.screen(sample, design, arm, treatment, estimand)
    overlap.check()

    target = overlap.target / overlap.target.sum()
    space = Space.of(_coordinates(design[:, 1:], distance), n_jobs)
    if model != Model(LINEAR):
        design = linear_design(model, sample)
    usable = sample.observed & (sample.weights > 0)
    control, exposed = (
        Imputation(
            sample, space, target, usable & (arm == a), neighbours, design if adjust else None
        )
        for a in (0, 1)
    )
    effects = exposed.filled() - control.filled()
    estimate = target @ effects
    rule = variance_rule(sample.clusters)
    if sample.clusters is None:
        squared_error = _abadie_imbens(control, exposed, effects - estimate, variance)
    else:
        influence = _influence(exposed, design) - _influence(control, design)
        squared_error = float(rule.variance(influence))
    outcome_weights = exposed.weights() - control.weights()

    notes = overlap.notes() + category_notes(sample, arm, estimand)
    notes += size_notes(sample, arm, outcome_weights)
    error = float(np.sqrt(squared_error))
    shift = _curvature(control, exposed, design) if adjust else 0.0
    if abs(shift) <= error / 2:
        shift = 0.0
    else:
        notes.append(
            f"Adjusting for squares too would move the estimate by {format_number(shift)}, so the "
            "interval is stretched that far. Give `outcome_model` a formula with curved terms."
        )
    if not adjust:
        notes.append(
            "Without `adjust`, inexact matches leave a bias that the interval does not allow for."
        )
    status = EXTRAPOLATED if overlap.extrapolated else SOUND
    return MatchedEffects(
        title="Matching" + " with regression adjustment" * bool(adjust),
        facts=sample.facts()
        | {
            "matches": f"nearest {neighbours} by {distance} distance, with replacement and ties",
            "used as matches": sample.by_arm(exposed.usage + control.usage > 0),
            "standard error": f"Abadie-Imbens, {variance}" if cluster is None else "clustered",
            "propensity": overlap.describe(),
        },
        meanings={estimand: MEANINGS[estimand]},
        notes=(*notes, *results.missing_notes(sample)),
        assumptions=(results.UNCONFOUNDED, results.POSITIVITY, results.NO_INTERFERENCE),
        _table=_stretched(
            estimand, estimate, error, shift, level=level, dof=rule.dof, status=status
        ),
        level=level,
        outcome_name=outcome,
        sample=sample,
        method="Matching",
        estimand=estimand,
        _overlap=overlap,
        _matched_weights=outcome_weights,
    )


def _coordinates(features: Floats, distance: str) -> Floats:
    varying = features[:, np.ptp(features, axis=0) > 0]
    scaled = (varying - varying.mean(axis=0)) / varying.std(axis=0, ddof=1)
    if distance == "scaled" or scaled.shape[1] < 2:
        return scaled
    spreads, axes = np.linalg.eigh(scaled.T @ scaled / (len(scaled) - 1))
    kept = spreads > 1e-10
    return scaled @ (axes[:, kept] / np.sqrt(spreads[kept]))


def _abadie_imbens(
    control: Imputation, exposed: Imputation, deviations: Floats, variance: str
) -> float:
    """The spread of the units' own effects, plus the noise of outcomes that are used again."""
    arms, target = (control, exposed), control.target
    if variance == "homoskedastic":
        noise = target @ (deviations**2 + sum(arm.spread_of_matches() for arm in arms)) / 2
        reused = noise * sum(arm.reuse().sum() for arm in arms)
    else:
        reused = sum(arm.reuse() @ arm.noise() for arm in arms)
    return float(target**2 @ deviations**2 + reused)


def _curvature(control: Imputation, exposed: Imputation, design: Floats) -> float:
    """A straight adjustment leaves the bias of a curved outcome. See what squares would change."""
    wide = [j for j, values in enumerate(design.T) if len(np.unique(values[:1000])) > 2]
    curved, shift = np.column_stack([design, design[:, wide] ** 2]), 0.0
    for sign, arm in ((1, exposed), (-1, control)):
        if wide and np.count_nonzero(arm.usage) > 5 * curved.shape[1]:
            glm = fit_glm(curved, arm.outcome, logistic=False, weights=arm.usage)
            shift += sign * (arm.need - arm.usage) @ (glm.predict(curved) - arm.adjustment[0])
    return shift


def _stretched(
    term: str, estimate: float, error: float, shift: float, **options: Any
) -> pd.DataFrame:
    """The tidy row, with an interval that also holds the one around `estimate + shift`."""
    both = effect_table([term] * 2, [estimate, estimate + shift], [error] * 2, **options)
    p_value = both["p_value"].max() if estimate * (estimate + shift) > 0 else 1.0
    low, high = both["conf_low"].min(), both["conf_high"].max()
    return both.head(1).assign(conf_low=low, conf_high=high, p_value=p_value)


def _influence(arm: Imputation, design: Floats) -> Floats:
    """The linear form of Otsu and Rai (2017), whose terms can be summed by cluster."""
    fitted = fit_glm(design, arm.outcome, logistic=False, weights=arm.mass).predict(design)
    terms = arm.target * fitted + arm.weights() * (arm.outcome - fitted)
    return terms - arm.target * terms.sum()
