"""Sensitivity of an estimate to confounders that were not measured."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.data.columns import as_names
from knockon.errors import OptionError
from knockon.inference.bounds import BiasBound
from knockon.results import plots
from knockon.results.base import Result
from knockon.results.calls import recorded
from knockon.results.weighted import WeightedEffects
from knockon.rounding import format_number

_MOST_SHARE = 0.999  # all of the treatment would leave no bound


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sensitivity(Result):
    """Bounds on an effect under confounders of several strengths."""

    _bias: BiasBound
    robustness_value: float  # the share of both that would bring the effect to `null`
    interval_robustness_value: float  # and that would bring `null` into the interval
    rho: float
    null: float
    level: float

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
        table, error = self._table, np.sqrt(self._bias.spread[0, 0])
        text = table.select_dtypes("number").map(format_number, precision=error)
        shown = {
            "confounder": table["confounder"],
            "outcome R2": table["outcome_r2"].map("{:.1%}".format),
            "treatment R2": table["treatment_r2"].map("{:.1%}".format),
            "bounds": text["lower"] + " to " + text["upper"],
            f"{self.level * 100:g}% interval": text["conf_low"] + " to " + text["conf_high"],
        }
        return {"Bounds": pd.DataFrame(shown)}

    def plot(self) -> "plots.Figure":
        """Contours of the bound that lies towards the null.

        Returns:
            A matplotlib figure.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aipw(sim.units, **sim.roles)
            >>> figure = ko.sensitivity(fit).plot()
        """
        marks = self._table.iloc[1:]
        largest = max(self.robustness_value, *marks["outcome_r2"], *marks["treatment_r2"], 0.01)
        shares = np.linspace(0, min(1.6 * largest, 0.99), 120)
        side = 1 if self.null > self._bias.estimate else -1
        bounds = self._bias.bound(side * _strength(shares[:, None], shares, self.rho))
        return plots.confounding.plot_bounds(
            shares, bounds, self.null, self.robustness_value, marks
        )


@recorded
def sensitivity(
    fit: WeightedEffects,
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

    Returns:
        Bounds on the effect, and how strong a confounder would have to be to undo it.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> fit = ko.aipw(sim.units, **sim.roles)
        >>> needed = ko.sensitivity(fit, benchmark="x1").robustness_value
    """
    _check(fit, outcome_r2, treatment_r2, rho)
    level = fit.level if level is None else level
    bias = fit._scorer.bias_bound(level)
    cases = [("none", 0.0, 0.0), ("as stated", outcome_r2, treatment_r2)]
    for name in as_names(benchmark):
        short = fit._scorer.bias_bound(level, without=name)
        outcome_gain = min(max(short.sigma2 / bias.sigma2 - 1, 0), 1)
        treatment_gain = min(max(bias.nu2 / short.nu2 - 1, 0), _MOST_SHARE)
        cases.append((f"as strong as {name}", outcome_gain, treatment_gain))

    table = pd.DataFrame(cases, columns=["confounder", "outcome_r2", "treatment_r2"])
    strengths = _strength(table["outcome_r2"].to_numpy(), table["treatment_r2"].to_numpy(), rho)
    value, interval_value = bias.robustness(null, rho)
    table = table.assign(
        estimate=bias.estimate,
        lower=bias.bound(-strengths),
        upper=bias.bound(strengths),
        conf_low=[bias.limit(strength, -1) for strength in strengths],
        conf_high=[bias.limit(strength, 1) for strength in strengths],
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
        _bias=bias,
        robustness_value=value,
        interval_robustness_value=interval_value,
        rho=rho,
        null=null,
        level=level,
    )


def _check(fit: WeightedEffects, outcome_r2: float, treatment_r2: float, rho: float) -> None:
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
