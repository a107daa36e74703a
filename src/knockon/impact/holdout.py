"""Whether the controls are of any use in forecasting a stretch of the pre-period."""

from dataclasses import replace

import numpy as np

from knockon.impact.problem import pose
from knockon.impact.sampler import quick_forecast
from knockon.impact.series import Series
from knockon.impact.structure import Specification

HELD_OUT = 0.25  # of the pre-period
USEFUL = 0.9  # controls must bring the held-out error down to this share of what it was


def held_out_errors(series: Series, spec: Specification) -> tuple[float, float] | None:
    """The root mean squared error in forecasting the end of the pre-period from its beginning,
    with the controls and with none. None if the pre-period is too short to split.
    """
    trial = series.pretend(series.before - max(2, round(HELD_OUT * series.before)), series.before)
    if trial.shortcoming():
        return None
    alone = replace(trial, controls=trial.controls[:, :0], control_names=())
    return _forecast_error(trial, spec), _forecast_error(alone, spec)


def _forecast_error(series: Series, spec: Specification) -> float:
    problem, counted = pose(series, spec), series.counted
    forecast = quick_forecast(problem.structure, problem.outcome, spec.seed)
    errors = series.outcome[counted] - problem.restore(forecast[series.positions[counted]])
    return float(np.sqrt(np.mean(errors**2)))
