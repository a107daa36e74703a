"""The treatment model, and from it the propensity of each unit's exposure."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from knockon.arrays import Floats, ratio
from knockon.data.covariates import Covariates, Features
from knockon.data.network import with_values
from knockon.errors import OptionError
from knockon.inference.support import EXTRAPOLATE_ABOVE, Support
from knockon.models.assignment import Bernoulli, Design
from knockon.models.learners.base import Learner, Role
from knockon.models.regression import Regression
from knockon.network.exposure import Exposure
from knockon.network.learning import Learning
from knockon.network.propensity.probabilities import (
    Law,
    approximation_error,
    auto_logistic_law,
    log_coin,
    log_design_probability,
)
from knockon.network.terms.default import Terms, learner_columns, side_by_side

_STRUCTURE_COLUMNS = 4  # of the default terms: the intercept, and three of degree


@dataclass(frozen=True, eq=False)
class FittedFactor:
    """A factor of the propensity that was estimated, and so adds to the variance."""

    regression: Regression
    own_slope: Floats  # of each log propensity, in the unit's own linear index
    member_slope: sparse.csr_array | None = None  # in its neighbours' fields
    eta_slope: Floats | None = None  # in the last coefficient

    def influence(self, on_log_weight: Floats) -> Floats:
        """On estimates that move this far for a unit of each log weight."""
        by_field = self.own_slope[:, None] * on_log_weight
        if self.member_slope is not None:
            by_field += self.member_slope.T @ on_log_weight
        gradient = self.regression.design.values.T @ by_field
        if self.eta_slope is not None:
            gradient[-1] = self.eta_slope @ on_log_weight
        return self.regression.influence(-gradient)


@dataclass(frozen=True, eq=False)
class Propensity:
    log_probability: Floats  # of each unit's observed treatment and exposure
    description: str
    support: Support  # for the own treatment
    factors: dict[str, FittedFactor] = field(default_factory=dict)
    fields: Floats | None = None  # the covariates' part of the log odds of treatment
    coefficients: dict[str, dict[str, float]] = field(default_factory=dict)


def known_propensity(
    exposure: Exposure, design: Design, draws: int, read: Covariates
) -> Propensity:
    setting = exposure.setting
    if setting.separate_spillover:
        raise OptionError(
            "A design gives the law of one column, and `spillover_from` names a second. Leave the "
            "treatment model to be fitted: with no covariates, it is a coin for each."
        )
    if isinstance(design, Bernoulli):
        fields = np.clip(logit(setting.sample.chance), -100, 100)
        log_probability = auto_logistic_law(exposure, fields, 0, with_own=True).log_probability
        description = "known, with exact probabilities"
    else:
        log_probability = log_design_probability(exposure, design.sampler(setting.sample), draws)
        description = f"known, with probabilities from {draws:,} draws"
    support = Support.randomised(setting.sample, read)
    return Propensity(log_probability, f"{type(design).__name__}: {description}", support)


def fitted_propensity(
    exposure: Exposure, terms: Terms, learner: Learner, learning: Learning, read: Covariates
) -> Propensity:
    """The auto-logistic model, by pseudo-likelihood. A learner supplies its covariate part."""
    setting, sample = exposure.setting, exposure.setting.sample

    def fixed_for(target: Floats) -> Features:
        return terms.fixed if learner.parametric else _learnt(terms, learner, learning, target)

    fixed, name = fixed_for(setting.sent), f"neighbour_sum({setting.sent_name})"
    load = Features((name,), (setting.ties @ setting.sent)[:, None])
    own = joint = Regression.fit(side_by_side(fixed, load), setting.sent, logistic=True)
    fields, eta = fixed.values @ joint.glm.coefficients[:-1], joint.glm.coefficients[-1]
    if setting.separate_spillover:
        own = Regression.fit(fixed_for(sample.treatment), sample.treatment, logistic=True)
    support = Support.estimated(sample, read, own.fitted, flexible=False)
    # Neighbours may decide the treatment where covariates do not, as when villages are assigned.
    if own is joint and support.lacking.any(axis=0).mean() > EXTRAPOLATE_ABOVE:
        alone = Regression.fit(fixed, sample.treatment, logistic=True)
        support = Support.estimated(sample, read, alone.fitted, flexible=False)
    support.require_some()

    law = auto_logistic_law(exposure, fields, eta, with_own=own is joint)
    member_slope = with_values(setting.reach, law.member_slope)
    factors = {"treatment": FittedFactor(joint, law.own_slope, member_slope, law.eta_slope)}
    log_probability = law.log_probability
    if own is not joint:
        log_probability = log_probability + log_coin(sample.treatment, own.fitted)
        factors["own treatment"] = FittedFactor(own, sample.treatment - own.fitted)
    coefficients = {name: f.regression.coefficients(terms.scaling) for name, f in factors.items()}
    description = _describe(exposure, learner, law, fields, eta) + terms.summary
    return Propensity(log_probability, description, support, factors, fields, coefficients)


def _describe(exposure: Exposure, learner: Learner, law: Law, fields: Floats, eta: float) -> str:
    text = (
        "auto-logistic" if learner.parametric else f"auto-logistic on a cross-fitted {learner.name}"
    )
    text += f"; each treated neighbour adds {eta:z.3f} to the log odds"
    if not law.approximate.any():
        return text
    error = max(approximation_error(exposure, law, fields, eta), 1e-4)
    count = law.approximate.sum()
    return f"{text}; {count:,} dense neighbourhoods approximated, typically within {error:.2%}"


def _learnt(terms: Terms, learner: Learner, learning: Learning, target: Floats) -> Features:
    """The learner's log odds, and its guess at neighbours to set against their treatment."""
    setting, (features, categorical) = learning.setting, learner_columns(terms, learner)
    fit = learning.fit(learner, Role.ARM, features, categorical, target, np.ones(len(setting)))
    log_odds = logit(np.clip(fit.predictions, 1e-3, 1 - 1e-3))
    expected = setting.ties @ expit(log_odds)
    columns = dict(list(terms.fixed.columns().items())[:_STRUCTURE_COLUMNS])
    columns |= {
        learner.name: log_odds,
        f"neighbour_sum({learner.name})": expected,
        f"neighbour_mean({learner.name})": ratio(expected, setting.ties.sum(axis=1)),
    }
    return Features.stack(columns, len(setting))
