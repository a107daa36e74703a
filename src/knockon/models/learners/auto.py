"""The default learner: a regression on the covariates, and on the terms that a search found."""

from dataclasses import dataclass, field

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.columns import is_binary
from knockon.data.covariates import Covariates
from knockon.models.glm import FIRM_PENALTY, fit_glm, suits_logistic, with_intercept
from knockon.models.learners.base import Role, Task
from knockon.models.learners.linear import Linear, LinearFit
from knockon.models.search.found import Found

_STEADYING = 0.1  # in rows: too little to move a term that the data pin down


@dataclass(frozen=True)
class Auto(Linear):
    """`models.discovery` fills it in. Its columns: the intercept, terms, covariates, any others."""

    found: Found = field(default_factory=Found)
    summary: str = ""
    penalised: bool = False  # there are too few rows to leave every covariate's slope free
    extra: Floats | None = field(default=None, compare=False)  # further columns, never shrunk
    modifiers: Found = field(default_factory=Found)  # the terms that the effect varies with
    own_slopes: bool = False  # each arm has rows enough for its own slope in every covariate

    name = "auto"

    def features(self, covariates: Covariates) -> Floats:
        plain = covariates.expand().values
        blocks = [self.found.features(plain).values, plain, self.extra]
        return with_intercept(np.hstack([block for block in blocks if block is not None]))

    def with_arm(self, features: Floats, arm: Floats | float) -> Floats:
        """The columns of one model for both arms, which a small arm could not fit alone."""
        plain = features[:, self._plain]
        varying = [self.modifiers.features(plain).values, *[plain] * self.own_slopes]
        return np.hstack([features, with_intercept(np.hstack(varying)) * np.reshape(arm, (-1, 1))])

    def better_in_sample(self, task: Task) -> bool:
        """Held out, one odd unit can get a propensity near 1, and outweigh all of its arm."""
        return task.role is Role.ARM and not self.penalised and is_binary(task.target)

    @property
    def _plain(self) -> slice:
        first = 1 + len(self.found.products)
        return slice(first, first + self.found.width)

    def _fit(self, task: Task, rows: Ints, seed: int, held_out: bool) -> LinearFit:
        design, target = task.rows(rows), task.target[rows]
        # Least squares keeps a yes/no outcome's predictions linear in it, for outcome weights.
        logistic = task.role is not Role.OUTCOME and suits_logistic(target)
        glm = fit_glm(
            design,
            target,
            logistic=logistic,
            weights=task.weights[rows],
            penalty=FIRM_PENALTY if logistic else 0.0,
            shrinkage=self._shrinkage(design, logistic),
        )
        return LinearFit(task, rows, glm)

    def _shrinkage(self, design: Floats, logistic: bool) -> Floats:
        plain, shrinkage = self._plain, np.zeros(design.shape[1])
        # Two terms may differ in only a held-out row, whose prediction would then run wild.
        first_modifier = plain.stop + (0 if self.extra is None else self.extra.shape[1]) + 1
        shrinkage[1 : plain.start] = _STEADYING
        shrinkage[first_modifier:][: len(self.modifiers.products)] = _STEADYING
        if self.penalised:  # by a prior under which the covariates together move the index by 2
            variances = design[:, plain].var(axis=0)
            shrinkage[plain] = variances.sum() / 2 if logistic else variances * len(variances) / 4
        return shrinkage
