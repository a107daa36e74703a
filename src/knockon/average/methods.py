"""Each estimator on one draw of folds: its estimate, its influence and its outcome weights."""

from dataclasses import dataclass, replace

import numpy as np

from knockon.arguments import checked_class
from knockon.arrays import Floats
from knockon.average.nuisances import Nuisances
from knockon.errors import FitError, OptionError, require_choice, require_clip
from knockon.inference.scores import ESTIMANDS, Scores, doubly_robust, propensity_limits
from knockon.inference.support import no_overlap
from knockon.models.crossfit import CrossFit
from knockon.models.learners.base import Role

AIPW, IPW, REGRESSION, PARTIAL = "aipw", "ipw", "regression_adjustment", "partial_linear"
LABELS = {AIPW: "AIPW", IPW: "IPW", REGRESSION: "Regression", PARTIAL: "Partialling out"}


@dataclass(frozen=True, eq=False)
class Functional:
    """A number that is linear in the outcomes and in the predictions of outcome models."""

    value: float
    influence: Floats
    on_outcome: Floats
    on_predictions: tuple[tuple[CrossFit, Floats], ...]
    first_stage: "Functional | None" = None

    def outcome_weights(self) -> Floats:
        return self.on_outcome + sum(fit.transposed(vector) for fit, vector in self.on_predictions)

    def over(self, divisor: "Functional") -> "Functional":
        """The ratio to the instrument's effect on the treatment, or its like."""
        if abs(divisor.value) <= 1e-10 * np.abs(divisor.influence).sum() or divisor.value == 0:
            raise FitError(
                "The instrument does not move the treatment, so it identifies no effect."
            )
        scale, ratio = 1 / divisor.value, self.value / divisor.value
        return Functional(
            ratio,
            (self.influence - ratio * divisor.influence) * scale,
            self.on_outcome * scale,
            tuple((fit, vector * scale) for fit, vector in self.on_predictions),
            divisor,
        )


@checked_class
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
        require_clip(self.clip)
        if self.name == REGRESSION and self.estimand == "overlap":
            raise OptionError("The overlap estimand needs a propensity. Use aipw or ipw for it.")
        if self.sandwich is False and self.name in (IPW, REGRESSION):
            raise OptionError(f"{self.name} has no valid interval with `sandwich` turned off.")

    def suited_to(self, nuisances: Nuisances) -> "Method":
        """Check the estimand against the instrument, and settle the kind of standard error."""
        if not nuisances.instrumented and self.estimand == "late":
            raise OptionError("The effect on compliers needs an `instrument`.")
        if nuisances.instrumented and self.estimand not in ("ate", "late"):
            raise OptionError(
                f"An instrument gives the effect on compliers, so `estimand` cannot be "
                f"{self.estimand!r}. Leave one of them out."
            )
        if self.name != PARTIAL and not nuisances.compared.binary_treatment:
            raise OptionError(f"{self.name} needs a treatment and an instrument of two values.")
        # Folds of one's own are how results are compared with other double machine learning code.
        comparing = nuisances.folds_column is not None and self.name in (AIPW, PARTIAL)
        sandwich = not comparing if self.sandwich is None else self.sandwich
        estimand = "ate" if self.estimand == "late" else self.estimand
        return replace(self, estimand=estimand, sandwich=sandwich)

    def estimate(self, nuisances: Nuisances, repeat: int, weights: Floats) -> Functional:
        if self.name == PARTIAL:
            return self._partial_out(nuisances, repeat, weights)
        effect = self._contrast(nuisances, repeat, weights, Role.OUTCOME)
        if not nuisances.instrumented:
            return effect
        return effect.over(self._contrast(nuisances, repeat, weights, Role.UPTAKE))

    def arm_mean(self, nuisances: Nuisances, repeat: int, weights: Floats, arm: int) -> Functional:
        """The effect, were the other arm's outcomes all zero."""
        found, sign = (
            self._contrast(nuisances, repeat, weights, Role.OUTCOME, only=arm),
            2 * arm - 1,
        )
        return Functional(sign * found.value, sign * found.influence, sign * found.on_outcome, ())

    def propensity(self, nuisances: Nuisances, repeat: int) -> Floats:
        """Estimated propensities are clipped. Those of a design are facts, and are left alone."""
        compared, chance = nuisances.compared, nuisances.propensity(repeat)
        limits = propensity_limits(self.clip, compared.treatment.mean(), self.estimand)
        return np.clip(chance, *limits) if compared.chance is None else chance

    def _contrast(
        self,
        nuisances: Nuisances,
        repeat: int,
        weights: Floats,
        role: Role,
        only: int | None = None,
    ) -> Functional:
        """The effect of the arm on the outcome, or on the treatment."""
        values = nuisances.sample.outcome if role is Role.OUTCOME else nuisances.sample.treatment
        complete = role is not Role.OUTCOME or nuisances.complete
        # The model of an arm that is itself the target cancels out.
        idle = {"att": 1, "atc": 0}.get(self.estimand) if complete else None
        arms = [] if self.name == IPW else [arm for arm in (0, 1) if arm != idle]
        if only is not None:
            values = values * (nuisances.compared.treatment == only)
            arms = [arm for arm in arms if arm == only]
        means = {arm: nuisances.fit(role, repeat, arm) for arm in arms}
        m0, m1 = (means[arm].predictions if arm in means else 0.0 for arm in (0, 1))
        propensity = None if self.name == REGRESSION else self.propensity(nuisances, repeat)
        response = None
        if propensity is not None and not complete:
            response = replace(nuisances.response(repeat), clip=self.clip)
        scores = doubly_robust(
            values,
            nuisances.compared.treatment,
            propensity,
            m1,
            m0,
            estimand=self.estimand,
            weights=weights,
            normalize=self.normalize,
            response=None if response is None else response.chance,
        )
        on_means = scores.on_control_mean, scores.on_treated_mean
        on_predictions = tuple((means[arm], on_means[arm]) for arm in arms)

        influence = scores.influence
        if self.sandwich:
            influence += sum(fit.influence(vector) for fit, vector in on_predictions)
            influence += self._through_propensity(nuisances, repeat, scores, propensity)
            if response is not None:
                influence += response.influence(scores.treated_influence - scores.control_influence)
        elif len(nuisances.folds[repeat]) > 1:
            influence = scores.textbook_influence(values, m1, m0)
        return Functional(scores.estimate, influence, scores.on_outcome, on_predictions)

    def _through_propensity(
        self, nuisances: Nuisances, repeat: int, scores: Scores, propensity: Floats | None
    ) -> Floats | float:
        """Each unit's influence through the treatment model. A clipped chance does not move."""
        if propensity is None or nuisances.compared.chance is not None:
            return 0.0
        fit = nuisances.fit(Role.ARM, repeat)
        slopes = scores.on_log_odds(nuisances.compared.treatment, propensity, self.estimand)
        return fit.influence(slopes * (propensity == fit.predictions), on_log_odds=True)

    def _partial_out(self, nuisances: Nuisances, repeat: int, weights: Floats) -> Functional:
        """z'u / z'v, for the residuals u, v and z of outcome, treatment and instrument."""
        z, arm_fit = nuisances.residuals(Role.ARM, repeat)
        weights = weights * nuisances.sample.observed
        if weights @ z**2 < 1e-8 * weights.sum() * nuisances.compared.treatment.var():
            raise no_overlap(nuisances.compared)
        weights = weights / (weights @ z**2)

        def moment(role: Role) -> Functional:
            residual, fit = nuisances.residuals(role, repeat)
            terms = weights * z * residual
            influence = terms - weights * z**2 * terms.sum()
            if self.sandwich and fit is not None:
                influence -= fit.influence(weights * z)
            if self.sandwich and arm_fit is not None:
                influence -= arm_fit.influence(weights * (residual - 2 * z * terms.sum()))
            through = () if fit is None else ((fit, -weights * z),)
            return Functional(float(terms.sum()), influence, weights * z, through)

        effect = moment(Role.OUTCOME)
        return effect.over(moment(Role.UPTAKE)) if nuisances.instrumented else effect
