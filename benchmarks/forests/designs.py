"""Designs of Wager and Athey (2018) and of Nie and Wager (2021), under grf's names for them.

The mean outcome, the effect and the noise each have standard deviation 1 (or 0, if constant).
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

DESIGNS = ("aw1", "aw2", "aw3", "nw1")


class Draw(NamedTuple):
    table: pd.DataFrame
    effects: np.ndarray
    average: float  # in the population, with continuous covariates


def draw(design: str, rows: int, seed: int, columns: int = 10, discrete: bool = False):
    """A table with covariates x0, x1, ..., treatment w and outcome y, and the truth."""
    rng = np.random.default_rng([DESIGNS.index(design), seed])
    x = rng.random((rows, columns))
    if discrete:
        levels = np.resize([10, 5, 2, 2, 2, 3], columns - 1)
        x[:, :-1] = np.floor(x[:, :-1] * levels) / levels
    baseline, effect, propensity = _surfaces(design, x.T)
    mean = baseline + propensity * effect
    scale = effect.std() or 1
    effect = effect / scale
    treated = rng.random(rows) < propensity
    table = pd.DataFrame(x, columns=[f"x{j}" for j in range(columns)])
    table["w"] = treated.astype(float)
    table["y"] = mean / mean.std() + (treated - propensity) * effect + rng.normal(size=rows)
    return Draw(table, effect, _population_effect(design) / scale)


def roles(table: pd.DataFrame) -> dict:
    return {"outcome": "y", "treatment": "w", "covariates": list(table.columns[:-2])}


@cache
def _population_effect(design: str) -> float:
    """Effects depend on the first two covariates alone, so a grid over those will do."""
    first, second = (np.mgrid[:200, :200].reshape(2, -1) + 0.5) / 200
    return _surfaces(design, np.array([first, second, first, first, first]))[1].mean()


def _surfaces(design: str, x: np.ndarray):
    """The untreated mean, the effect and the propensity."""
    if design == "nw1":
        wave = np.sin(np.pi * x[0] * x[1])
        baseline = wave + 2 * (x[2] - 0.5) ** 2 + x[3] + x[4] / 2
        return baseline, (x[0] + x[1]) / 2, wave.clip(0.1, 0.9)
    steps = np.prod(1 + 1 / (1 + np.exp(20 / 3 - 20 * x[:2])), axis=0)
    if design == "aw2":
        return 0 * steps, steps, 0.5
    propensity = 0.25 + 5 * x[0] * (1 - x[0]) ** 3
    return 2 * x[0] - 1, steps * (design == "aw3"), propensity
