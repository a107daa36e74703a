"""Averaging an outcome model over an auto-model of the covariates, not their observed values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.data.covariates import Covariates
from knockon.data.ties import with_values
from knockon.errors import DataError, listing
from knockon.models.glm import MILD_PENALTY, fit_glm, with_intercept
from knockon.models.regression import Regression
from knockon.network.outcome.contagion import ContagiousOutcome, contagion_ties
from knockon.network.outcome.gibbs import draw_noise, sweep, sweeps_to_forget
from knockon.network.outcome.model import LinearOutcome, Prediction
from knockon.network.policies import Policy
from knockon.network.setting import Setting, Stream

DRAWS = 40
_THINNING = 5


@dataclass(frozen=True, eq=False)
class AveragedPrediction(Prediction):
    source: Prediction

    def gradient(self, weights: Floats) -> Floats:
        return self.source.gradient(weights)


@dataclass(frozen=True, eq=False)
class CovariateAveraged:
    """Moves the predictions so that their average is the one over drawn covariates.

    Their spread between units is kept. The fitted auto-model smooths the observed covariates, so
    that spread bounds what its estimation adds to the variance.
    """

    outcome: LinearOutcome | ContagiousOutcome
    form: bool | str

    @property
    def description(self) -> str:
        return f"{self.outcome.description}; averaged over {DRAWS} draws of a covariate auto-model"

    @property
    def regression(self) -> Regression:
        return self.outcome.regression

    @property
    def observed(self) -> Prediction:
        return self.outcome.observed

    def under(self, policy: Policy) -> tuple[Prediction, Prediction]:
        outcome = self.outcome
        linear = outcome if isinstance(outcome, LinearOutcome) else outcome.model
        setting, terms = linear.exposure.setting, linear.terms
        totals = np.zeros((2, len(setting)))
        for draw, frame in enumerate(
            draw_covariates(setting, terms.covariates, self.form), start=1
        ):
            moved = terms.at(frame)
            model = (
                outcome.at(moved) if isinstance(outcome, LinearOutcome) else outcome.at(moved, draw)
            )
            totals += [arm.mean for arm in model.under(policy)]
        weights = setting.sample.weights * setting.sample.subset
        untreated, treated = (
            AveragedPrediction(
                arm.mean + np.average(total / DRAWS - arm.mean, weights=weights), arm
            )
            for arm, total in zip(outcome.under(policy), totals, strict=True)
        )
        return untreated, treated


def draw_covariates(
    setting: Setting, covariates: Covariates, form: bool | str
) -> Iterator[pd.DataFrame]:
    """Each covariate given the unit's others and its neighbours' own: logistic or normal."""
    awkward = [c.name for c in covariates.codings if c.levels is not None or c.has_missing]
    if awkward:
        raise DataError(
            f"A covariate auto-model needs complete numeric covariates, which {listing(awkward)} "
            "are not. Leave `covariate_model` out to average over the observed values."
        )
    ties, generator = contagion_ties(setting.ties, form), setting.generator(Stream.COVARIATE_DRAWS)
    low, high = covariates.values.min(axis=0), covariates.values.max(axis=0)
    binary = ((covariates.values == low) | (covariates.values == high)).all(axis=0)
    origin = np.where(binary, low, covariates.values.mean(axis=0))
    scale = np.array([coding.scale for coding in covariates.codings])
    state = (covariates.values - origin) / scale

    def others(position: int) -> Floats:
        return with_intercept(np.delete(state, position, axis=1))

    models, sweeps = [], _THINNING
    for position, is_binary in enumerate(map(bool, binary)):
        target = state[:, position]
        design = np.column_stack([others(position), ties @ target])
        glm = fit_glm(design, target, logistic=is_binary, penalty=MILD_PENALTY)
        coupling = with_values(ties, ties.data * glm.coefficients[-1])
        own = glm.coefficients[:-1]
        fields = (others(position) @ own)[:, None]
        sweeps = max(sweeps, sweeps_to_forget(coupling, fields, generator, binary=is_binary))
        models.append((is_binary, own, coupling, np.std(target - glm.predict(design))))

    for _ in range(DRAWS):
        for _ in range(sweeps):
            for position, (is_binary, own, coupling, spread) in enumerate(models):
                values = np.ascontiguousarray(state[:, [position]])
                noise = draw_noise(generator, values.shape, binary=is_binary)
                if not is_binary:
                    noise += generator.normal(0, spread, values.shape)
                sweep(coupling, (others(position) @ own)[:, None], noise, values, binary=is_binary)
                state[:, position] = values[:, 0]
        drawn = dict(zip(covariates.names, (state * scale + origin).T, strict=True))
        yield setting.sample.frame.assign(**drawn)
