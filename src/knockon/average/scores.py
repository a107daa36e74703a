"""Each estimator on one draw of folds: its estimate, its influence and its outcome weights."""

from dataclasses import dataclass, replace

import numpy as np

from knockon.arrays import Floats
from knockon.average.nuisances import Analysis
from knockon.errors import FitError, OptionError, OverlapError, require_choice
from knockon.inference.scores import ESTIMANDS, doubly_robust, propensity_limits
from knockon.models.crossfit import CrossFit

AIPW, IPW, REGRESSION, PARTIAL = "aipw", "ipw", "regression_adjustment", "partial_linear"
LABELS = {AIPW: "AIPW", IPW: "IPW", REGRESSION: "Regression", PARTIAL: "Partialling out"}


@dataclass(frozen=True)
class Method:
    name: str
    estimand: str = "ate"
    normalize: bool = True
    clip: float = 0.01
    sandwich: bool | None = None

    def __post_init__(self) -> None:
        require_choice("method", self.name, LABELS)
        require_choice("estimand", self.estimand, (*ESTIMANDS, "late"))
        if self.clip is None or not 0 <= self.clip < 0.5:
            raise OptionError(f"clip must be 0 or more and under 0.5, not {self.clip!r}.")
        if self.name == REGRESSION and self.estimand == "overlap":
            raise OptionError("The overlap estimand needs a propensity. Use aipw or ipw for it.")
        if self.sandwich is False and self.name in (IPW, REGRESSION):
            raise OptionError(f"{self.name} has no valid interval with `sandwich` turned off.")

    def suited_to(self, analysis: Analysis) -> "Method":
        """Check the estimand against the instrument, and settle the kind of standard error."""
        if analysis.instrument is None and self.estimand == "late":
            raise OptionError("The effect on compliers needs an `instrument`.")
        if analysis.instrument is not None and self.estimand not in ("ate", "late"):
            raise OptionError(
                f"An instrument gives the effect on compliers, so `estimand` cannot be "
                f"{self.estimand!r}. Leave one of them out."
            )
        # Folds of one's own are how results are compared with other double machine learning code.
        comparing = isinstance(analysis.folds, str) and self.name in (AIPW, PARTIAL)
        sandwich = not comparing if self.sandwich is None else self.sandwich
        estimand = "ate" if self.estimand == "late" else self.estimand
        return replace(self, estimand=estimand, sandwich=sandwich)

    def estimate(self, analysis: Analysis, repeat: int, weights: Floats) -> "Estimate":
        if self.name == PARTIAL:
            return _partial_out(analysis, self, repeat, weights)
        effect = _contrast(analysis, self, repeat, weights, "outcome")
        if analysis.instrument is None:
            return effect
        return effect.over(_contrast(analysis, self, repeat, weights, "treatment"))


@dataclass(frozen=True, eq=False)
class Estimate:
    """A number that is linear in the outcomes and in the predictions of outcome models."""

    value: float
    influence: Floats
    on_outcome: Floats
    on_predictions: tuple[tuple[CrossFit, Floats], ...]
    first_stage: "Estimate | None" = None

    def outcome_weights(self) -> Floats:
        return self.on_outcome + sum(fit.transposed(vector) for fit, vector in self.on_predictions)

    def over(self, divisor: "Estimate") -> "Estimate":
        """The ratio to the instrument's effect on the treatment, or its like."""
        if abs(divisor.value) <= 1e-10 * np.abs(divisor.influence).sum() or divisor.value == 0:
            raise FitError(
                "The instrument does not move the treatment, so it identifies no effect."
            )
        scale, ratio = 1 / divisor.value, self.value / divisor.value
        return Estimate(
            ratio,
            (self.influence - ratio * divisor.influence) * scale,
            self.on_outcome * scale,
            tuple((fit, vector * scale) for fit, vector in self.on_predictions),
            divisor,
        )


def raw_propensity(analysis: Analysis, repeat: int) -> Floats:
    if analysis.treatment_model.is_design:
        return analysis.known_propensity
    return analysis.fit("arm", repeat).predictions


def used_propensity(analysis: Analysis, method: Method, repeat: int) -> Floats:
    """Estimated propensities are clipped. Those of a design are facts, and are left alone."""
    raw = raw_propensity(analysis, repeat)
    if analysis.treatment_model.is_design:
        return raw
    return np.clip(raw, *propensity_limits(method.clip, analysis.arm.mean(), method.estimand))


def _contrast(
    analysis: Analysis, method: Method, repeat: int, weights: Floats, role: str
) -> Estimate:
    """The effect of the arm on the outcome, or on the treatment."""
    values = analysis.sample.outcome if role == "outcome" else analysis.sample.treatment
    complete = role != "outcome" or analysis.complete
    # The model of an arm that is itself the target cancels out.
    idle = {"att": 1, "atc": 0}.get(method.estimand) if complete else None
    arms = [] if method.name == IPW else [arm for arm in (0, 1) if arm != idle]
    means = {arm: analysis.fit(role, repeat, arm) for arm in arms}
    m0, m1 = (means[arm].predictions if arm in means else 0.0 for arm in (0, 1))
    propensity = None if method.name == REGRESSION else used_propensity(analysis, method, repeat)
    responders = []
    raw_response = response = None
    if propensity is not None and not complete:
        responders = [analysis.fit("response", repeat, arm) for arm in (0, 1)]
        raw_response = np.where(analysis.arm == 1, *(fit.predictions for fit in responders[::-1]))
        floor = propensity_limits(method.clip, analysis.sample.observed.mean(), "ate")[0]
        response = np.clip(raw_response, floor, 1)
    scores = doubly_robust(
        values,
        analysis.arm,
        propensity,
        m1,
        m0,
        estimand=method.estimand,
        weights=weights,
        normalize=method.normalize,
        response=response,
    )
    on_means = scores.on_control_mean, scores.on_treated_mean
    on_predictions = tuple((means[arm], on_means[arm]) for arm in arms)

    influence = scores.influence
    if method.sandwich:
        influence += sum(fit.influence(vector) for fit, vector in on_predictions)
        if propensity is not None and analysis.treatment_model.is_linear:
            arm_fit = analysis.fit("arm", repeat)
            slopes = scores.on_log_odds(analysis.arm, propensity, method.estimand)
            influence += arm_fit.influence(
                slopes * (propensity == arm_fit.predictions), on_log_odds=True
            )
        if response is not None:
            loosening = (1 - response) * (response == raw_response)
            influence += responders[0].influence(
                loosening * scores.control_influence, on_log_odds=True
            )
            influence -= responders[1].influence(
                loosening * scores.treated_influence, on_log_odds=True
            )
    elif analysis.folds != 1:
        # The textbook cross-fitted score, which treats the normalising constants as fixed.
        filled = np.nan_to_num(values)
        influence = scores.target * (m1 - m0 - scores.estimate)
        influence += scores.treated * (filled - m1) - scores.control * (filled - m0)
    return Estimate(scores.estimate, influence, scores.on_outcome, on_predictions)


def residuals(analysis: Analysis, role: str, repeat: int) -> tuple[Floats, CrossFit | None]:
    """A column less its prediction from the covariates, among the rows that have an outcome."""
    if role == "arm" and analysis.treatment_model.is_design and analysis.complete:
        return analysis.arm - analysis.known_propensity, None
    fit = analysis.fit(role, repeat, observed=True)
    return np.where(analysis.sample.observed, fit.task.target - fit.predictions, 0.0), fit


def _partial_out(analysis: Analysis, method: Method, repeat: int, weights: Floats) -> Estimate:
    """z'u / z'v, for the residuals u, v and z of outcome, treatment and instrument."""
    u, outcome_fit = residuals(analysis, "outcome", repeat)
    z, arm_fit = residuals(analysis, "arm", repeat)
    v, treatment_fit = z, arm_fit
    if analysis.instrument is not None:
        v, treatment_fit = residuals(analysis, "treatment", repeat)
    weights = weights * analysis.sample.observed
    if weights @ z**2 < 1e-8 * weights.sum() * analysis.arm.var():
        raise OverlapError(
            f"The covariates predict {analysis.arm_name!r} exactly, so no units are comparable. "
            "Leave out covariates that copy it or follow from it."
        )
    weights = weights / (weights @ z**2)

    def moment(residual: Floats, fit: CrossFit | None) -> Estimate:
        terms = weights * z * residual
        influence = terms - weights * z**2 * terms.sum()
        if method.sandwich and fit is not None:
            influence -= fit.influence(weights * z)
        if method.sandwich and arm_fit is not None:
            influence -= arm_fit.influence(weights * (residual - 2 * z * terms.sum()))
        through = () if fit is None else ((fit, -weights * z),)
        return Estimate(float(terms.sum()), influence, weights * z, through)

    effect = moment(u, outcome_fit)
    return effect if analysis.instrument is None else effect.over(moment(v, treatment_fit))
