"""The two models, as two sets of priors. Every column is standardised on the pre-period."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knockon.arrays import Floats

MODELS = ("robust", "classic")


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
    """Each sd may be anything from too small to see in `rows` rows to far above the noise.

    How far a range reaches below what can be seen sets the prior chance that the part is absent.
    """
    return Priors(
        autocorrelation=Sd(0.0, 0.0, -0.5, 0.9),
        noise=exactly(1),
        level=Component(exactly(1e4), between(0.005 / rows, 100)),
        slope=Component(between(1e-12 / rows**1.5, 100), between(1 / rows, 3)),
        season=Component(between(0.01 / rows**0.5, 1000), between(0.01 / rows, 1)),
        coefficient=Component(between(0.1, 1000), between(0.1 / rows, 10)),
        scale=Sd(1e-3, 1.0, -math.inf, math.inf),
    )


def classic_slab(x: Floats) -> Floats:
    """The coefficients' prior precision, for noise of sd one: a hundredth of a row's worth."""
    products = x.T @ x
    products[np.diag_indices_from(products)] *= 2
    products *= 0.01 / (2 * len(x))
    return products
