"""Two regressions after the fit: the best linear projection, and the test of calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.data.covariates import Covariates
from knockon.data.roles import require_separate_roles
from knockon.errors import FitError, listing
from knockon.forest.scorer import ForestScorer
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import t_tail
from knockon.inference.rules import variance_rule
from knockon.inference.status import NO_INTERVAL, Verdict, worst
from knockon.models.glm import independent_columns, invert
from knockon.results.effects import Effects
from knockon.results.findings import status_notes
from knockon.results.tabulation import effect_table
from knockon.rounding import format_number

_TINY = 1e-9


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Coefficients(Effects):
    """A table whose rows are not themselves effects, so it states its own finding."""

    _finding: str

    @property
    def finding(self) -> str:
        return self._finding


def project(scorer: ForestScorer, names: Sequence[str], verdict: Verdict) -> Coefficients:
    """Regress the doubly robust scores on some columns (Semenova and Chernozhukov 2021)."""
    sample, rows, level = scorer.sample, scorer.population, scorer.level
    require_separate_roles(sample.outcome_name, sample.treatment_name, names)
    columns = {name: sample.column(name, "covariate").array[rows] for name in names}
    chosen = Covariates.from_frame(pd.DataFrame(columns, range(len(rows))), names)
    features, average = chosen.expand(scaled=False), scorer.average(rows, normalize=False)
    # Centred, so that a column such as a date is not mistaken for the intercept.
    centres = average.target @ features.values
    design = np.column_stack([np.ones(len(rows)), features.values - centres])
    uncentre = np.eye(design.shape[1])
    uncentre[0, 1:] = -centres
    terms, sums = ["intercept", *features.names], (average.target, average.contributions)
    found = _regress(scorer, terms, design, *sums, average.on_outcome, uncentre)
    table = _table(terms, found, level, verdict)
    clear = table["term"][1:][table["p_value"][1:] < 1 - level]
    trend = f"changes with {listing(clear)}" if len(clear) else "shows no clear linear trend"
    several = ["Each p-value is for its own term. See simultaneous()."] if len(terms) > 2 else []
    return Coefficients(
        title="Best linear projection of the effects",
        _table=table,
        _given=found,
        level=level,
        outcome_name=sample.outcome_name,
        _finding=f"The effect on {sample.outcome_name} {trend}, at the {1 - level:.3g} level.",
        meanings={"each term": "the change in the effect for one more unit, the others held fixed"},
        notes=(*status_notes(table), *several),
    )


def calibrate(scorer: ForestScorer) -> Coefficients:
    """Regress the centred outcome on the forest's mean effect and on its departures from it."""
    model, rows, level = scorer.model, scorer.population, scorer.level
    weights, effects = (
        (model.sample.weights * model.response_weights)[rows],
        model.fitted.effect[rows],
    )
    if np.ptp(effects) == 0:
        raise FitError("The forest gives every unit the same effect, so there is none to test.")
    mean, terms = np.average(effects, weights=weights), ["average", "differential"]
    design = np.column_stack([np.full(len(rows), mean), effects - mean])
    design *= model.treatment_residual[rows, None]
    totals = weights * model.outcome_residual[rows]
    found = _regress(scorer, terms, design, weights, totals, weights, np.eye(2))
    # Where effects do not vary, out-of-bag predictions tend to a negative coefficient, so only a
    # positive one is evidence.
    p_values = t_tail(found.dof, found.values / found.std_errors)
    verdict = "found real" if p_values[1] < 1 - level else "found no clear"
    return Coefficients(
        title="Calibration of the forest",
        _table=_table(terms, found, level, Verdict()).assign(p_value=p_values),
        _given=found,
        level=level,
        outcome_name=model.sample.outcome_name,
        _finding=(
            f"The forest has {verdict} differences in the effect on {model.sample.outcome_name} "
            f"(differential coefficient {format_number(found.values[1])})."
        ),
        meanings={
            "average": "1 if the forest's average effect is right",
            "differential": "1 if its differences between units are right, 0 if they are noise",
        },
        notes=("The p-values are one-sided: they test for a coefficient above 0.",),
    )


def _regress(
    scorer: ForestScorer,
    terms: list[str],
    design: Floats,
    mass: Floats,
    totals: Floats,
    on_outcome: Floats,
    transform: Floats,
) -> Estimates:
    """Solve sum x (total - mass x'b) = 0 and give `transform @ b`, with HC3 errors."""
    gram = design.T @ (design * mass[:, None])
    if len(kept := independent_columns(gram)) < len(terms):
        raise FitError(
            f"Cannot project on {listing(np.delete(terms, kept).tolist())}: each is constant, or "
            "follows from the other terms. Name the covariates to project on, without it."
        )
    inverse = invert(gram, kept)
    coefficients, loadings = inverse @ (design.T @ totals), design @ inverse
    room = 1 - mass * np.einsum("ij,ij->i", loadings, design)
    residuals = (totals - mass * (design @ coefficients)) / np.maximum(room, _TINY)
    loadings = loadings @ transform.T
    # A coefficient that one row fits exactly has no residual to show its error.
    sizes = np.abs(loadings)
    unknown = (sizes[room < _TINY] > 1e-6 * sizes.max(axis=0)).any(axis=0)
    residuals[room < _TINY] = 0
    influence, loading = (loadings * by_row[:, None] for by_row in (residuals, on_outcome))
    rule = variance_rule(scorer.sample, scorer.population)
    found = Estimates.from_influence(transform @ coefficients, influence, loading, rule)
    return replace(found, std_errors=np.where(unknown, np.nan, found.std_errors))


def _table(terms: list[str], found: Estimates, level: float, verdict: Verdict) -> pd.DataFrame:
    exact = Verdict(NO_INTERVAL, "one row alone fits it")
    verdicts = [worst([verdict, exact]) if np.isnan(e) else verdict for e in found.std_errors]
    return effect_table(terms, found, level, verdicts)
