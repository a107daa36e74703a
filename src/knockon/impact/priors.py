"""The two models, as two sets of priors. Every column is standardised on the pre-period."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knockon.arrays import Floats

MODELS = ("robust", "classic", "synthetic")


class Sd(NamedTuple):
    """1 / sd^2 ~ Gamma(weight / 2, rate weight guess^2 / 2), cut to a range of log sd.

    With no weight, that is uniform over the range.
    """

    guess: float
    weight: float
    lower: float
    upper: float


def near(guess: float, weight: float, most: float) -> Sd:
    # The density under the lower bound is too small to matter.
    least = guess * min(math.sqrt(weight), 1) / 8
    return Sd(guess, weight, math.log(least), math.log(most))


def between(least: float, most: float) -> Sd:
    return Sd(0.0, 0.0, math.log(least), math.log(most))


def _or_absent(least: float, most: float, chance: float) -> Sd:
    """That range, extended downwards until the sd has this chance of lying below it."""
    return between(least * (least / most) ** (chance / (1 - chance)), most)


def exactly(sd: float) -> Sd:
    return between(sd, sd)


class Component(NamedTuple):
    """The priors on the sd of a state's first value, and on that of its steps."""

    start: Sd
    step: Sd


@dataclass(frozen=True)
class Priors:
    autocorrelation: Sd  # its range is of the coefficient itself
    noise: Sd
    level: Component
    slope: Component  # its step is a multiple of the level's: a series that drifts may also bend
    season: Component
    coefficient: Component
    # Where given, every sd above is a multiple of one scale, with this prior.
    scale: Sd | None
    least_drift: float = 0.0  # the level's steps are zero on the part of their range below this


def classic_priors(controls: int, dynamic: bool) -> Priors:
    """Those of R's CausalImpact. It has no trend, so the slope's priors are our own."""
    if not controls:
        noise = near(1, 0.01, 1.2)
    else:
        noise = near(0.01, 32, 0.1) if dynamic else near(math.sqrt(0.2), 50, 1.2)
    return Priors(
        autocorrelation=Sd(0.0, 0.0, 0.0, 0.0),
        noise=noise,
        level=Component(exactly(1), near(0.01, 32, 1)),
        slope=Component(exactly(1), near(0.01, 1, 10)),
        season=Component(exactly(1), near(0.01, 0.01, 1)),
        coefficient=Component(exactly(1), near(0.01, 1, 100)),
        scale=None,
    )


def robust_priors(rows: int) -> Priors:
    """Each part may be absent, or anything from just visible in `rows` rows to far above the noise.

    The level drifts clearly or not at all. Slight drift would widen every interval, and would
    make too little of the drift that a short series half hides.
    """
    least_drift = min(8 / rows, 0.3)
    return Priors(
        autocorrelation=Sd(0.0, 0.0, -0.5, 0.9),
        noise=exactly(1),
        level=Component(exactly(1e4), _or_absent(least_drift, 12, 0.53)),
        slope=Component(_or_absent(2 / rows**1.5, 100, 0.8), _or_absent(1 / rows, 3, 0.6)),
        season=Component(between(0.01 / rows**0.5, 1000), between(0.01 / rows, 1)),
        coefficient=Component(between(0.1, 1000), between(0.1 / rows, 10)),
        scale=Sd(1e-2, 0.01, -math.inf, math.inf),
        least_drift=least_drift,
    )


def classic_slab(x: Floats) -> Floats:
    """The coefficients' prior precision, for noise of sd one: a hundredth of a row's worth."""
    products = x.T @ x
    products[np.diag_indices_from(products)] *= 2
    products *= 0.01 / (2 * len(x))
    return products
