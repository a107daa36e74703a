"""The treatment model, and from it the propensity of each unit's exposure."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, logit

from knockon.arrays import Floats, ratio
from knockon.data.covariates import Covariates, Features
from knockon.data.ties import with_values
from knockon.errors import OptionError
from knockon.inference.support import EXTRAPOLATE_ABOVE, Support
from knockon.models.assignment import (
    Bernoulli,
    CustomDesign,
    Design,
    discordant_pairs,
    require_resemblance,
)
from knockon.models.learners.base import Learner, Role
from knockon.models.random_intercepts import RandomIntercepts
from knockon.models.regression import Regression, Scaling
from knockon.network.exposure import Exposure
from knockon.network.learning import Learning
from knockon.network.propensity.groups import GroupFactor, arrangements
from knockon.network.propensity.probabilities import (
    Law,
    approximation_error,
    auto_logistic_law,
    log_coin,
    log_design_probability,
)
from knockon.network.terms.default import INTERCEPT, Terms, learner_columns, side_by_side
from knockon.reuse import once

_STRUCTURE = (INTERCEPT, "degree", "log1p(degree)", "degree == 0")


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
    factors: dict[str, FittedFactor | GroupFactor] = field(default_factory=dict)
    fields: Floats | None = None  # the covariates' part of the log odds of treatment
    coefficients: dict[str, dict[str, float]] = field(default_factory=dict)
    dependence: float = 0.0  # the log odds for each treated neighbour, or the intercepts' spread
    design: Design | None = None


def known_propensity(
    exposure: Exposure, design: Design, draws: int, read: Covariates
) -> Propensity:
    setting = exposure.setting
    if setting.separate_spillover:
        raise OptionError(
            "A design gives the law of one column, and `spillover_from` names a second. Leave the "
            "treatment model to be fitted: with no covariates, it is a coin for each."
        )
    description = "known, with exact probabilities"
    if (run := setting.by_saturation) is not None:
        log_probability, description = run.log_probability(setting.sent), str(run)
    elif isinstance(design, Bernoulli):
        log_probability = _by_coins(exposure, np.clip(logit(setting.sample.chance), -100, 100))
    else:
        draw = design.sampler(setting.sample)
        if isinstance(design, CustomDesign):
            what = "the number of neighbours that differ"
            require_resemblance(draw, setting.sent, what, discordant_pairs(setting.reach))
        log_probability = once(
            lambda: log_design_probability(exposure, draw, draws), "draws", setting.sent
        )
        description = f"known, with probabilities from {draws:,} draws"
    support = Support.randomised(setting.sample, read)
    return Propensity(
        log_probability, f"{type(design).__name__}: {description}", support, design=design
    )


def fitted_propensity(
    exposure: Exposure, terms: Terms, learner: Learner, learning: Learning, read: Covariates
) -> Propensity:
    """A joint law of the treatments that spill over. A learner supplies its covariate part."""
    setting, sample = exposure.setting, exposure.setting.sample

    fixed_for = partial(treatment_columns, terms, learner, learning)
    own = None
    name = "logistic" if learner.parametric else f"logistic on a cross-fitted {learner.name}"
    if setting.separate_spillover:
        own = Regression.fit(fixed_for(sample.treatment), sample.treatment, logistic=True)

    def support_at(chances: Floats) -> Support:
        return Support.estimated(
            sample, read, chances if own is None else own.fitted, flexible=False
        )

    fit = _auto_logistic if setting.groups is None else _random_intercepts
    found = fit(exposure, fixed_for(setting.sent), terms.scaling, support_at, name)
    found = replace(found, description=found.description + terms.summary)
    if own is None:
        return found
    return replace(
        found,
        log_probability=found.log_probability + log_coin(sample.treatment, own.fitted),
        factors=found.factors | {"own treatment": FittedFactor(own, sample.treatment - own.fitted)},
        coefficients=found.coefficients | {"own treatment": own.coefficients(terms.scaling)},
    )


def _auto_logistic(
    exposure: Exposure,
    fixed: Features,
    scaling: Scaling,
    support_at: Callable[[Floats], Support],
    name: str,
) -> Propensity:
    """For ties, by pseudo-likelihood."""
    setting = exposure.setting
    load = Features(
        (f"neighbour_sum({setting.sent_name})",), (setting.ties @ setting.sent)[:, None]
    )
    key = "auto-logistic", fixed.values, setting.sent
    joint = once(
        lambda: Regression.fit(side_by_side(fixed, load), setting.sent, logistic=True), *key
    )
    fields, eta = fixed.values @ joint.glm.coefficients[:-1], joint.glm.coefficients[-1]
    support = support_at(joint.fitted)
    # Neighbours may decide the treatment where covariates do not, as when villages are assigned.
    if support.lacking.any(axis=0).mean() > EXTRAPOLATE_ABOVE:
        support = support_at(Regression.fit(fixed, setting.sent, logistic=True).fitted)
    support.require_some()
    with_own = not setting.separate_spillover
    law = once(lambda: auto_logistic_law(exposure, fields, eta, with_own=with_own), "law", fields)
    member_slope = with_values(setting.reach, law.member_slope)
    return Propensity(
        law.log_probability,
        f"auto-{name}; {_describe(exposure, law, fields, eta)}",
        support,
        {"treatment": FittedFactor(joint, law.own_slope, member_slope, law.eta_slope)},
        fields,
        {"treatment": joint.coefficients(scaling)},
        eta,
    )


def _random_intercepts(
    exposure: Exposure,
    fixed: Features,
    scaling: Scaling,
    support_at: Callable[[Floats], Support],
    name: str,
) -> Propensity:
    """For groups (Tchetgen Tchetgen and VanderWeele 2012)."""
    setting, groups = exposure.setting, exposure.setting.reach
    pooled = Regression.fit(fixed, setting.sent, logistic=True)
    support = support_at(pooled.fitted)
    support.require_some()
    asked = fixed.values, setting.sent, groups.codes
    model = once(lambda: RandomIntercepts.fit(*asked, pooled.glm), "random intercepts", *asked)
    log_probability, inclusion = model.posterior.log_likelihood[groups.codes], setting.sent
    if not exposure.whole_vector:
        log_ratio, inclusion = once(
            lambda: arrangements(groups, model.fields, setting.sent), "arrangements", model.fields
        )
        log_probability = log_probability + log_ratio
    if setting.separate_spillover:  # what a unit itself sends is then no part of its exposure
        log_probability = log_probability - log_coin(setting.sent, pooled.fitted)
    named = replace(pooled, glm=replace(pooled.glm, coefficients=model.parameters[:-1]))
    return Propensity(
        log_probability,
        f"{name}; the groups' random intercepts have sd {model.sigma:.2f}",
        support,
        {"treatment": GroupFactor(model, groups, inclusion)},
        model.fields,
        {"treatment": named.coefficients(scaling) | {"sd(group)": model.sigma}},
        model.sigma,
    )


def log_group_probability(exposure: Exposure) -> Floats:
    """By the design, or else by a random intercept and no covariates."""
    setting = exposure.setting
    if (run := setting.by_saturation) is not None:
        return run.log_probability(setting.sent)
    support = Support.randomised(setting.sample, setting.sample.covariates)
    constant = Features((INTERCEPT,), np.ones((len(setting), 1)))
    found = _random_intercepts(exposure, constant, lambda _: (0, 1), lambda _: support, "")
    own = setting.sample.treatment
    return found.log_probability + setting.separate_spillover * log_coin(own, own.mean())


def _by_coins(exposure: Exposure, fields: Floats) -> Floats:
    groups, sent = exposure.setting.groups, exposure.setting.sent
    if groups is None:
        return auto_logistic_law(exposure, fields, 0, with_own=True).log_probability
    log_own = log_expit((2 * sent - 1) * fields)
    of_vector = log_own + groups @ log_own
    return of_vector + (
        0 if exposure.whole_vector else arrangements(groups, fields, sent).log_ratio
    )


def _describe(exposure: Exposure, law: Law, fields: Floats, eta: float) -> str:
    text = f"each treated neighbour adds {eta:z.3f} to the log odds"
    if not law.approximate.any():
        return text
    error = max(approximation_error(exposure, law, fields, eta), 1e-4)
    count = law.approximate.sum()
    return f"{text}; {count:,} dense neighbourhoods approximated, typically within {error:.2%}"


def treatment_columns(
    terms: Terms, learner: Learner, learning: Learning, target: Floats
) -> Features:
    """The terms, or a learner's log odds and its guess at the neighbours' treatment."""
    if learner.parametric:
        return terms.fixed
    setting, (features, categorical) = learning.setting, learner_columns(terms, learner)
    fit = learning.fit(learner, Role.ARM, features, categorical, target, np.ones(len(setting)))
    log_odds = logit(np.clip(fit.predictions, 1e-3, 1 - 1e-3))
    expected = setting.ties @ expit(log_odds)
    columns = {name: v for name, v in terms.fixed.columns().items() if name in _STRUCTURE}
    columns |= {
        learner.name: log_odds,
        f"neighbour_sum({learner.name})": expected,
        f"neighbour_mean({learner.name})": ratio(expected, setting.ties.sum(axis=1)),
    }
    return Features.stack(columns, len(setting))
