"""Sensitivity of an estimate to confounders that were not measured."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.data.columns import as_names
from knockon.errors import OptionError, require_choice
from knockon.inference.bounds import BiasBound
from knockon.results import plots
from knockon.results.base import Result
from knockon.results.calls import recorded
from knockon.results.findings import row_labels
from knockon.results.weighted import WeightedEffects
from knockon.rounding import format_number

_MOST_SHARE = 0.999  # all of the treatment would leave no bound
_NOTHING_LEFT = "The models predict the outcome exactly, so nothing is left to confound."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sensitivity(Result):
    """Bounds on an effect under confounders of several strengths."""

    _biases: dict[str, BiasBound]  # by term
    robustness_value: float  # the share of both that would bring the first term to `null`
    interval_robustness_value: float  # and that would bring `null` into the interval
    rho: float
    null: float
    level: float

    @property
    def finding(self) -> str:
        sentences = []
        for row in self._table.drop_duplicates("term").itertuples():
            interval = "that value is inside the interval already"
            if row.interval_robustness_value:
                interval = f"{row.interval_robustness_value:.1%} would put it inside the interval"
            effect = f"{row.term} effect" if len(self._biases) > 1 else "effect"
            sentences.append(
                f"Unmeasured confounders would have to explain {row.robustness_value:.1%} of what "
                f"is left in both the outcome and the treatment to bring the {effect} to "
                f"{self.null:g}; {interval}."
            )
        return " ".join(sentences)

    def tables(self) -> dict[str, pd.DataFrame]:
        table, error = self._table, min(np.sqrt(b.spread[0, 0]) for b in self._biases.values())
        text = table.select_dtypes("number").map(format_number, precision=error)
        shown = {
            **({"term": table["term"]} if len(self._biases) > 1 else {}),
            "confounder": table["confounder"],
            "outcome R2": table["outcome_r2"].map("{:.1%}".format),
            "treatment R2": table["treatment_r2"].map("{:.1%}".format),
            "bounds": text["lower"] + " to " + text["upper"],
            f"{self.level * 100:g}% interval": text["conf_low"] + " to " + text["conf_high"],
        }
        return {"Bounds": pd.DataFrame(shown)}

    def figures(self) -> dict[str, "plots.Figure"]:
        if len(self._biases) == 1:
            return super().figures()
        return {f"The {term} effect": self.plot(term) for term in self._biases}

    def plot(self, term: str | None = None) -> "plots.Figure":
        """Contours of the bound that lies towards the null, for one term: by default the first.

        Returns:
            A matplotlib figure.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> fit = ko.aipw(sim.units, **sim.roles)
            >>> figure = ko.sensitivity(fit).plot()
        """
        require_choice(
            "term", term := next(iter(self._biases)) if term is None else term, self._biases
        )
        bias, marks = self._biases[term], self._table[self._table["term"] == term].iloc[1:]
        value = marks["robustness_value"].iloc[0]
        largest = max(value, *marks["outcome_r2"], *marks["treatment_r2"], 0.01)
        shares = np.linspace(0, min(1.6 * largest, 0.99), 120)
        side = 1 if self.null > bias.estimate else -1
        bounds = bias.bound(side * _strength(shares[:, None], shares, self.rho))
        return plots.confounding.plot_bounds(shares, bounds, self.null, value, marks)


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
    """Bound an effect, or a network's direct and spillover effects, under unmeasured confounders.

    Args:
        fit: From `aipw`, `partial_linear`, `aaipw`, `did` or `event_study`.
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
    _check(outcome_r2, treatment_r2, rho)
    level = fit.level if level is None else level
    scorer, whole = fit._scorer, (fit._whole or fit).tidy()
    terms = [k for k in scorer.sensitive if whole["std_error"][k] > 0]
    if not terms:
        raise OptionError(
            _NOTHING_LEFT
            if fit.std_error == 0
            else f"This fit has no interval to widen. {''.join(fit.notes[:1])}"
        )
    every_label = row_labels(whole)
    labels = [every_label[k] for k in terms]
    biases = dict(zip(labels, scorer.bias_bounds(terms, level), strict=True))
    shorter = {name: scorer.bias_bounds(terms, level, without=name) for name in as_names(benchmark)}
    tables = []
    for place, (label, bias) in enumerate(biases.items()):
        cases = [("none", 0.0, 0.0), ("as stated", outcome_r2, treatment_r2)]
        cases += [
            (f"as strong as {name}", *_gains(bias, short[place])) for name, short in shorter.items()
        ]
        tables.append(_bounds(label, bias, cases, rho, null))
    table = pd.concat(tables, ignore_index=True)
    return Sensitivity(
        title=f"Sensitivity of the effect on {fit.outcome_name} to unmeasured confounding",
        meanings={
            "outcome R2": "the confounders' share of the outcome's residual variance",
            "treatment R2": "their share of the variation in the weights that treatment implies",
        },
        facts={"estimator": f"{fit.method}, {', '.join(labels)}", "rho": f"{rho:g}"},
        assumptions=(
            "Both the outcome and treatment models are right for the measured covariates.",
        ),
        _table=table,
        _biases=biases,
        robustness_value=table["robustness_value"][0],
        interval_robustness_value=table["interval_robustness_value"][0],
        rho=rho,
        null=null,
        level=level,
    )


def _gains(bias: BiasBound, short: BiasBound) -> tuple[float, float]:
    """What a covariate adds to the fit that lacks it, in the outcome and in the weights."""
    outcome, treatment = short.sigma2 / bias.sigma2 - 1, bias.nu2 / short.nu2 - 1
    return min(max(outcome, 0), 1), min(max(treatment, 0), _MOST_SHARE)


def _bounds(
    term: str, bias: BiasBound, cases: list[tuple[str, float, float]], rho: float, null: float
) -> pd.DataFrame:
    table = pd.DataFrame(cases, columns=["confounder", "outcome_r2", "treatment_r2"])
    strengths = _strength(table["outcome_r2"].to_numpy(), table["treatment_r2"].to_numpy(), rho)
    value, interval_value = bias.robustness(null, rho)
    table.insert(0, "term", term)
    return table.assign(
        estimate=bias.estimate,
        lower=bias.bound(-strengths),
        upper=bias.bound(strengths),
        conf_low=[bias.limit(strength, -1) for strength in strengths],
        conf_high=[bias.limit(strength, 1) for strength in strengths],
        robustness_value=value,
        interval_robustness_value=interval_value,
    )


def _check(outcome_r2: float, treatment_r2: float, rho: float) -> None:
    if not (0 <= outcome_r2 <= 1 and 0 <= treatment_r2 < 1):
        raise OptionError("`outcome_r2` and `treatment_r2` are shares: from 0 to under 1.")
    if not 0 < abs(rho) <= 1:
        raise OptionError(f"rho must lie between -1 and 1, and not be 0. It is {rho!r}.")


def _strength(outcome_r2: Floats, treatment_r2: Floats, rho: float) -> Floats:
    return abs(rho) * np.sqrt(outcome_r2 * treatment_r2 / (1 - treatment_r2))
