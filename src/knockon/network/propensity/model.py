"""The treatment model, and from it the propensity of each unit's exposure."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from knockon.arrays import Flags, Floats
from knockon.data.covariates import Features
from knockon.data.network import with_values
from knockon.data.sample import Sample
from knockon.errors import OptionError, listing
from knockon.models.assignment import Bernoulli, Design
from knockon.models.learners import Model
from knockon.models.regression import PENALTY, Regression
from knockon.network import overlap
from knockon.network.crossfit import cross_fit
from knockon.network.exposure import Exposure
from knockon.network.propensity.probabilities import (
    approximation_error,
    auto_logistic_law,
    log_coin,
    log_design_probability,
)
from knockon.network.setting import Setting, per_neighbour
from knockon.network.terms.default import Terms, side_by_side

_STRUCTURE_COLUMNS = 4  # of the default terms: the intercept, and three of degree


@dataclass(frozen=True, eq=False)
class FittedFactor:
    """A factor of the propensity that was estimated, and so adds to the variance."""

    regression: Regression
    own_slope: Floats  # of each log propensity, in the unit's own linear index
    member_slope: sparse.csr_array | None = None  # in its neighbours' fields
    eta_slope: Floats | None = None  # in the last coefficient

    def influence(self, leverage: Floats) -> Floats:
        """On estimates that move by `leverage` for a unit of each log weight."""
        by_field = self.own_slope[:, None] * leverage
        if self.member_slope is not None:
            by_field += self.member_slope.T @ leverage
        gradient = self.regression.design.values.T @ by_field
        if self.eta_slope is not None:
            gradient[-1] = self.eta_slope @ leverage
        return self.regression.influence(-gradient)


@dataclass(frozen=True, eq=False)
class Propensity:
    log_probability: Floats  # of each unit's observed treatment and exposure
    description: str
    no_overlap: Flags
    factors: dict[str, FittedFactor] = field(default_factory=dict)
    fields: Floats | None = None  # the covariates' part of the log odds of treatment
    notes: tuple[str, ...] = ()
    coefficients: dict[str, dict[str, float]] = field(default_factory=dict)
    decided: Flags | bool = False  # units whose covariates all but settle their own treatment


def known_propensity(exposure: Exposure, design: Design, draws: int) -> Propensity:
    setting = exposure.setting
    if setting.separate_spillover:
        raise OptionError(
            "A design gives the law of one column, and `spillover_from` names a second. Leave the "
            "treatment model to be fitted: with no covariates, it is a coin for each."
        )
    chance = design.probabilities(setting.sample)
    if isinstance(design, Bernoulli):
        fields = np.clip(logit(chance), -100, 100)
        log_probability = auto_logistic_law(exposure, fields, 0, with_own=True).log_probability
        description = "known, with exact probabilities"
    else:
        log_probability = log_design_probability(exposure, design.sampler(setting.sample), draws)
        description = f"known, with probabilities from {draws:,} draws"
    stuck = (chance == 0) | (chance == 1)
    overlap.refuse_without_overlap(setting.sample, stuck, ["the design"])
    notes = _leaving_note(setting, stuck, "The design gives them only one treatment")
    return Propensity(
        log_probability, f"{type(design).__name__}: {description}", stuck, notes=notes
    )


def fitted_propensity(
    exposure: Exposure, terms: Terms, model: Model, folds: int | str
) -> Propensity:
    """The auto-logistic model, by pseudo-likelihood. A learner supplies its covariate part."""
    setting, sample = exposure.setting, exposure.setting.sample
    groups = overlap.one_armed_groups(sample, terms.covariates)
    stuck = np.any([np.zeros(len(setting), dtype=bool), *groups.values()], axis=0)
    overlap.refuse_without_overlap(sample, stuck, list(groups))
    notes = _leaving_note(setting, stuck, f"Next to all with {listing(groups)} are in one arm")

    def fixed_for(target: Floats) -> Features:
        return terms.fixed if model.is_linear else _learnt(setting, terms, model, folds, target)

    fixed = fixed_for(setting.sent)
    load = Features(
        (f"neighbour_sum({setting.sent_name})",), (setting.ties @ setting.sent)[:, None]
    )
    joint = Regression.fit(side_by_side(fixed, load), setting.sent, logistic=True, penalty=PENALTY)
    fields, eta = fixed.values @ joint.glm.coefficients[:-1], joint.glm.coefficients[-1]
    own = joint
    # Neighbours may decide the treatment where covariates do not, as when villages are assigned.
    if setting.separate_spillover or overlap.nearly_certain(sample, joint.fitted).mean() > 0.25:
        own_fixed = fixed_for(sample.treatment) if setting.separate_spillover else fixed
        own = Regression.fit(own_fixed, sample.treatment, logistic=True, penalty=PENALTY)
    decided = overlap.nearly_certain(sample, own.fitted) & ~stuck
    notes += _check_overlap(sample, own, decided, stuck)

    law = auto_logistic_law(exposure, fields, eta, with_own=not setting.separate_spillover)
    member_slope = with_values(setting.reach, law.member_slope)
    factors = {"treatment": FittedFactor(joint, law.own_slope, member_slope, law.eta_slope)}
    log_probability = law.log_probability
    if setting.separate_spillover:
        log_probability = log_probability + log_coin(sample.treatment, own.fitted)
        factors["own treatment"] = FittedFactor(own, sample.treatment - own.fitted)
    description = "auto-logistic" + f" on a cross-fitted {model.name}" * (not model.is_linear)
    description += f"; each treated neighbour adds {eta:z.3f} to the log odds"
    if law.approximate.any():
        error = approximation_error(exposure, law, fields, eta)
        description += (
            f"; {law.approximate.sum():,} dense neighbourhoods approximated, typically within "
            f"{max(error, 1e-4):.2%}"
        )
    coefficients = {name: f.regression.coefficients(terms.scaling) for name, f in factors.items()}
    return Propensity(
        log_probability, description, stuck, factors, fields, notes, coefficients, decided
    )


def _check_overlap(
    sample: Sample, own: Regression, decided: Flags, stuck: Flags
) -> tuple[str, ...]:
    if decided[sample.subset].mean() <= 0.05:
        return ()
    causes = own.strongest()
    overlap.refuse_without_overlap(sample, decided | stuck, causes)
    return (
        f"Poor overlap: covariates, above all {causes[0]!r}, all but decide the treatment of "
        f"{sample.by_arm(decided & sample.subset)} units. Their outcomes under the other "
        "treatment come from the outcome model alone; `subset` can leave them out.",
    )


def _learnt(
    setting: Setting, terms: Terms, model: Model, folds: int | str, target: Floats
) -> Features:
    """The learner's log odds, and its guess at neighbours to set against their treatment."""
    features, everyone = terms.fixed.values[:, 1:], np.arange(len(setting))
    learner = cross_fit(setting, model, folds, features, target, np.ones(len(setting)))
    log_odds = logit(np.clip(learner.predict(everyone, features), 1e-3, 1 - 1e-3))
    expected = setting.ties @ expit(log_odds)
    columns = dict(list(terms.fixed.columns().items())[:_STRUCTURE_COLUMNS])
    columns |= {
        model.name: log_odds,
        f"neighbour_sum({model.name})": expected,
        f"neighbour_mean({model.name})": per_neighbour(expected, setting.ties.sum(axis=1)),
    }
    return Features.stack(columns, len(setting))


def _leaving_note(setting: Setting, stuck: Flags, cause: str) -> tuple[str, ...]:
    leaving = stuck & setting.sample.subset
    if not leaving.any():
        return ()
    return (
        f"{setting.sample.by_arm(leaving)} units have no overlap. {cause}, so they leave the "
        "average. They still count as neighbours.",
    )
