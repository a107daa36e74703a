"""How well a model forecasts the end of the pre-period from its beginning."""

import numpy as np

from knockon.arrays import Floats
from knockon.impact.problem import pose
from knockon.impact.sampler import quick_forecast
from knockon.impact.series import LEAST_BEFORE, Series
from knockon.impact.structure import Specification

HELD_OUT = 0.25  # of the pre-period
USEFUL = 0.9  # controls must bring the held-out error down to this share of what it was


def held_out(series: Series) -> Series | None:
    """The pre-period with a false start, or None if it is too short to split."""
    trial = series.pretend(series.before - max(2, round(HELD_OUT * series.before)), series.before)
    return None if trial.fitted.sum() < LEAST_BEFORE or trial.shortcoming() else trial


def structural_error(series: Series, spec: Specification) -> float:
    problem = pose(series, spec)
    forecast = quick_forecast(problem.structure, problem.outcome, spec.seed)
    places = series.positions[series.counted] - len(problem.outcome)
    return forecast_error(series, problem.restore(forecast[places]))


def forecast_error(series: Series, predicted: Floats) -> float:
    """The root mean squared error of predictions for the counted rows."""
    return float(np.sqrt(np.mean((series.outcome[series.counted] - predicted) ** 2)))
