"""Two regressions after the fit: the best linear projection, and the test of calibration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr

from knockon.arrays import Floats, Ints
from knockon.data.covariates import Covariates
from knockon.data.sample import require_separate_roles
from knockon.errors import FitError, listing
from knockon.forest.scores import Scorer
from knockon.inference.variance import VarianceRule
from knockon.results.base import format_number
from knockon.results.effects import NO_INTERVAL, SOUND, Effects, effect_table

_TINY = 1e-9


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Coefficients(Effects):
    """A table whose rows are not themselves effects, so it states its own finding."""

    _finding: str

    @property
    def finding(self) -> str:
        return self._finding


def project(scorer: Scorer, rows: Ints, names: Sequence[str], level: float) -> Coefficients:
    """Regress the doubly robust scores on some columns (Semenova and Chernozhukov 2021)."""
    sample = scorer.model.sample
    require_separate_roles(sample.outcome_name, sample.treatment_name, names)
    features = Covariates.from_frame(sample.frame.iloc[rows], names).expand(scaled=False)
    average = scorer.average(rows, normalize=False)
    # Centred, so that a column such as a date is not mistaken for the intercept.
    centres = average.target @ features.values
    design = np.column_stack([np.ones(len(rows)), features.values - centres])
    uncentre = np.eye(design.shape[1])
    uncentre[0, 1:] = -centres
    terms = ["intercept", *features.names]
    rule = scorer.rule(rows)
    table = _regress(terms, design, average.target, average.contributions, rule, level, uncentre)
    clear = table["term"][1:][table["p_value"][1:] < 1 - level]
    trend = f"changes with {listing(clear)}" if len(clear) else "shows no clear linear trend"
    return Coefficients(
        title="Best linear projection of the effects",
        _table=table,
        level=level,
        outcome_name=sample.outcome_name,
        _finding=f"The effect on {sample.outcome_name} {trend}, at the {1 - level:.3g} level.",
        meanings={"each term": "the change in the effect for one more unit, the others held fixed"},
        notes=("The p-values make no allowance for testing several terms.",) * (len(terms) > 2),
    )


def calibrate(scorer: Scorer, rows: Ints, level: float) -> Coefficients:
    """Regress the centred outcome on the forest's mean effect and on its departures from it."""
    model = scorer.model
    weights, effects = model.sample.weights[rows], model.fitted.effect[rows]
    if np.ptp(effects) == 0:
        raise FitError("The forest gives every unit the same effect, so there is none to test.")
    mean = np.average(effects, weights=weights)
    design = np.column_stack([np.full(len(rows), mean), effects - mean])
    design *= model.treatment_residual[rows, None]
    totals, rule = weights * model.outcome_residual[rows], scorer.rule(rows)
    table = _regress(["average", "differential"], design, weights, totals, rule, level, np.eye(2))
    # Where effects do not vary, out-of-bag predictions tend to a negative coefficient, so only a
    # positive one is evidence.
    table["p_value"] = stdtr(min(rule.dof, 1e12), -table["estimate"] / table["std_error"])
    estimate, p_value = table.loc[1, ["estimate", "p_value"]]
    verdict = "found real" if p_value < 1 - level else "found no clear"
    return Coefficients(
        title="Calibration of the forest",
        _table=table,
        level=level,
        outcome_name=model.sample.outcome_name,
        _finding=(
            f"The forest has {verdict} differences in the effect on {model.sample.outcome_name} "
            f"(differential coefficient {format_number(estimate)})."
        ),
        meanings={
            "average": "1 if the forest's average effect is right",
            "differential": "1 if its differences between units are right, 0 if they are noise",
        },
        notes=("The p-values are one-sided: they test for a coefficient above 0.",),
    )


def _regress(
    terms: list[str],
    design: Floats,
    mass: Floats,
    totals: Floats,
    rule: VarianceRule,
    level: float,
    transform: Floats,
) -> pd.DataFrame:
    """Solve sum x (total - mass x'b) = 0 and report `transform @ b`, with HC3 errors."""
    inverse = _inverse(design.T @ (design * mass[:, None]), terms)
    coefficients = inverse @ (design.T @ totals)
    loadings = design @ inverse
    room = 1 - mass * np.einsum("ij,ij->i", loadings, design)
    residuals = (totals - mass * (design @ coefficients)) / np.maximum(room, _TINY)
    loadings = loadings @ transform.T
    # A coefficient that one row fits exactly has no residual to show its error.
    sizes = np.abs(loadings)
    unknown = (sizes[room < _TINY] > 1e-6 * sizes.max(axis=0)).any(axis=0)
    residuals[room < _TINY] = 0
    errors = np.where(unknown, np.nan, np.sqrt(rule.variance(loadings * residuals[:, None])))
    status = [NO_INTERVAL if flag else SOUND for flag in unknown]
    estimates = transform @ coefficients
    return effect_table(terms, estimates, errors, level=level, dof=rule.dof, status=status)


def _inverse(gram: Floats, terms: list[str]) -> Floats:
    scale = np.sqrt(np.diag(gram))
    scale[scale == 0] = 1
    strengths, directions = np.linalg.eigh(gram / np.outer(scale, scale))
    tangled = (np.abs(directions[:, strengths < _TINY]) > 1e-4).any(axis=1)
    if tangled.any():
        raise FitError(
            f"The terms {listing(np.array(terms)[tangled].tolist())} are constant, or determine "
            "one another. Name the covariates to project on, leaving one of these out."
        )
    return (directions / strengths) @ directions.T / np.outer(scale, scale)
