"""Calibrating a small network's intervals, by running its assignment again.

With outcomes held fixed and treatment redrawn, every contrast is truly zero. How often the refitted
intervals then miss zero shows how much wider they must be, whatever the dependence among outcomes.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from knockon.arrays import Floats, ratio
from knockon.errors import KnockonError
from knockon.inference.estimates import Estimates
from knockon.inference.intervals import t_quantile, t_tail
from knockon.models.assignment import Design
from knockon.network.estimands import Estimand
from knockon.network.estimator import Estimator
from knockon.network.setting import Setting, Stream

REDRAWS = 99
_FEW_UNITS, _FEW_IN_EXPERIMENT = 100, 300
_SMALLEST_TAIL = 1e-9


def is_small(setting: Setting) -> bool:
    most = _FEW_UNITS if setting.sample.chance is None else _FEW_IN_EXPERIMENT
    return len(setting) < most and not setting.separate_spillover and setting.groups is None


@dataclass(frozen=True, eq=False)
class Redraws:
    estimators: Sequence[Estimator]

    @classmethod
    def of(
        cls,
        setting: Setting,
        design: Design | None,
        chances: Floats | None,
        refit: Callable[[Setting], Estimator],
    ) -> "Redraws":
        """From the design, or else by coins of these chances."""
        generator, estimators = setting.generator(Stream.REDRAWS), []
        coins = 0.5 if chances is None else chances
        draw = None if design is None else design.sampler(setting.sample)
        for _ in range(REDRAWS):
            sent = 1.0 * (draw(generator) if draw else generator.random(len(setting)) < coins)
            sample = replace(setting.sample, treatment=sent)
            # An assignment that would have been refused gives no interval to miss.
            with suppress(KnockonError):
                if np.ptp(sent):
                    estimators.append(refit(replace(setting, sample=sample, sent=sent, n_jobs=1)))
        return cls(estimators)

    def calibrated(
        self, found: Estimates, estimands: Sequence[Estimand], population: Floats, level: float
    ) -> Estimates:
        """Standard errors only ever grow, as so few redraws are too noisy to shrink them."""
        if not self.estimators:
            return found
        again = [each.estimate(estimands, population).estimates for each in self.estimators]
        tails = [t_tail(e.dof, np.abs(ratio(e.values, e.std_errors))) for e in again]
        needed = np.quantile(np.nan_to_num(tails, nan=0.5), 1 - level, axis=0, method="weibull")
        wider = t_quantile(found.dof, 1 - 2 * np.maximum(needed, _SMALLEST_TAIL))
        factors = np.fmax(wider / t_quantile(found.dof, level), 1)
        contrasts = [estimand.is_contrast for estimand in estimands]
        return replace(found, std_errors=found.std_errors * np.where(contrasts, factors, 1))
