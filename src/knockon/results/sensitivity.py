"""Sensitivity of an estimate to confounders that were not measured."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.average.bounds import Leverage, measure_leverage
from knockon.average.nuisances import Analysis
from knockon.average.result import ModelledEffects
from knockon.average.scores import AIPW, PARTIAL
from knockon.data.columns import as_names
from knockon.errors import OptionError, require_level, suggestion
from knockon.models.learners import Model
from knockon.results.base import Result, format_number
from knockon.results.calls import recorded

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sensitivity(Result):
    _table: pd.DataFrame
    _leverage: Leverage
    robustness_value: float  # the share of both that would bring the effect to `null`
    interval_robustness_value: float  # and that would bring `null` into the interval
    rho: float
    null: float
    level: float

    def tidy(self) -> pd.DataFrame:
        return self._table.copy()

    @property
    def finding(self) -> str:
        interval = (
            f"{self.interval_robustness_value:.1%} would put it inside the interval"
            if self.interval_robustness_value
            else "that value is inside the interval already"
        )
        return (
            f"Unmeasured confounders would have to explain {self.robustness_value:.1%} of what is "
            f"left in both the outcome and the treatment to bring the effect to {self.null:g}; "
            f"{interval}."
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        table, error = self._table, np.sqrt(self._leverage.spread[0, 0])
        text = table.select_dtypes("number").map(format_number, precision=error)
        shown = {
            "confounder": table["confounder"],
            "outcome R2": table["outcome_r2"].map("{:.1%}".format),
            "treatment R2": table["treatment_r2"].map("{:.1%}".format),
            "bounds": text["lower"] + " to " + text["upper"],
            f"{self.level * 100:g}% interval": text["conf_low"] + " to " + text["conf_high"],
        }
        return {"Bounds": pd.DataFrame(shown)}

    def plot(self) -> "Figure":
        """Contours of the bound that lies towards the null."""
        from knockon.results.plots.confounding import plot_bounds

        marks = self._table.iloc[1:]
        largest = max(self.robustness_value, *marks["outcome_r2"], *marks["treatment_r2"], 0.01)
        shares = np.linspace(0, min(1.6 * largest, 0.99), 120)
        side = 1 if self.null > self._leverage.estimate else -1
        bounds = self._leverage.bound(side * _strength(shares[:, None], shares, self.rho))
        return plot_bounds(shares, bounds, self.null, self.robustness_value, marks)


@recorded
def sensitivity(
    fit: ModelledEffects,
    *,
    outcome_r2: float = 0.03,
    treatment_r2: float = 0.03,
    rho: float = 1.0,
    benchmark: str | Iterable[str] | None = None,
    null: float = 0.0,
    level: float | None = None,
) -> Sensitivity:
    """Bound an effect from `aipw` or `partial_linear` under confounders that were not measured.

    Args:
        fit: The result to examine.
        outcome_r2: The share of the outcome's residual variance that the confounders explain.
        treatment_r2: The share of the mean squared weight that they account for. When
            partialling out, this is their share of the treatment's residual variance.
        rho: The correlation of the two errors that they cause. 1 is the worst case.
        benchmark: Covariates to compare with. Each adds a row for a confounder as strong as it
            is, at the cost of fitting the models again without it.
        null: The effect that the robustness value measures the distance to.
        level: The level of the intervals; by default the fit's own.
    """
    _check(fit, outcome_r2, treatment_r2, rho)
    level = fit.level if level is None else level
    require_level(level)
    inference = replace(fit._inference, level=level)
    method = fit._method.suited_to(inference.analysis)
    reduced = {name: _without(inference.analysis, name) for name in as_names(benchmark)}
    leverage = measure_leverage(inference, method)
    cases = [("none", 0.0, 0.0), ("as stated", outcome_r2, treatment_r2)]
    for name, analysis in reduced.items():
        short = measure_leverage(replace(inference, analysis=analysis), method)
        outcome_gain = min(max(short.sigma2 / leverage.sigma2 - 1, 0), 1)
        cases.append((f"as strong as {name}", outcome_gain, max(1 - short.nu2 / leverage.nu2, 0)))

    table = pd.DataFrame(cases, columns=["confounder", "outcome_r2", "treatment_r2"])
    strengths = _strength(table["outcome_r2"].to_numpy(), table["treatment_r2"].to_numpy(), rho)
    value, interval_value = leverage.robustness(null, rho)
    table = table.assign(
        estimate=leverage.estimate,
        lower=leverage.bound(-strengths),
        upper=leverage.bound(strengths),
        conf_low=[leverage.limit(strength, -1) for strength in strengths],
        conf_high=[leverage.limit(strength, 1) for strength in strengths],
        robustness_value=value,
        interval_robustness_value=interval_value,
    )
    table.insert(0, "term", fit.estimand)
    return Sensitivity(
        title=f"Sensitivity of the effect on {fit.outcome_name} to unmeasured confounding",
        meanings={
            "outcome R2": "the confounders' share of the outcome's residual variance",
            "treatment R2": "their share of the variation in the weights that treatment implies",
        },
        facts={"estimator": f"{fit.method}, {fit.estimand}", "rho": f"{rho:g}"},
        assumptions=(
            "Both the outcome and treatment models are right for the measured covariates.",
        ),
        _table=table,
        _leverage=leverage,
        robustness_value=value,
        interval_robustness_value=interval_value,
        rho=rho,
        null=null,
        level=level,
    )


def _check(fit: ModelledEffects, outcome_r2: float, treatment_r2: float, rho: float) -> None:
    if not isinstance(fit, ModelledEffects) or fit._method.name not in (AIPW, PARTIAL):
        raise OptionError("sensitivity takes the result of aipw, partial_linear or did.")
    if fit._inference.analysis.instrument is not None or fit.estimand == "overlap":
        raise OptionError("No bound is known here for an instrument, or for the overlap estimand.")
    if np.isnan(fit.std_error):
        raise OptionError(f"This fit has no interval to widen. {fit.notes[0]}")
    if fit.std_error == 0:
        raise OptionError("The models predict the outcome exactly, so nothing is left to confound.")
    if not (0 <= outcome_r2 <= 1 and 0 <= treatment_r2 < 1):
        raise OptionError("`outcome_r2` and `treatment_r2` are shares: from 0 to under 1.")
    if not 0 < abs(rho) <= 1:
        raise OptionError(f"rho must lie between -1 and 1, and not be 0. It is {rho!r}.")


def _strength(outcome_r2: Floats, treatment_r2: Floats, rho: float) -> Floats:
    return abs(rho) * np.sqrt(outcome_r2 * treatment_r2 / (1 - treatment_r2))


def _without(analysis: Analysis, name: str) -> Analysis:
    models = analysis.outcome_model, analysis.treatment_model
    if any(model.formula is not None for model in models):
        raise OptionError("`benchmark` cannot drop a column from a formula. Use lists of columns.")
    known = [column for model in models for column in model.covariates(analysis.sample).names]
    if name not in known:
        raise OptionError(f"benchmark {name!r} is not a covariate. {suggestion(name, known)}")

    def shorten(model: Model) -> Model:
        names = model.covariates(analysis.sample).names
        return replace(model, columns=tuple(column for column in names if column != name))

    return analysis.with_models(shorten(models[0]), shorten(models[1]))
