"""Two checks on the controls: that they were left alone, and that they are of any use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtr

from knockon.arrays import Floats
from knockon.impact.problem import modelled, pose
from knockon.impact.sampler import quick_forecast
from knockon.impact.seasons import waves
from knockon.impact.series import Series
from knockon.impact.structure import Specification

FALSE_FLAGS = 0.01  # the chance of naming any control when none has shifted
LEAST_HISTORY = 12
HELD_OUT = 0.25  # of the pre-period
USEFUL = 0.9  # controls must bring the held-out error down to this share of what it was


def shifted_controls(series: Series, spec: Specification, cycles: Sequence[float]) -> list[str]:
    """The controls whose level steps at the start, given their own past and these seasons."""
    if series.start < LEAST_HISTORY:
        return []
    stop = min(len(series.outcome), series.start + series.start // 4)
    positions = series.positions[:stop]
    calendar = [np.ones(stop), positions / positions[-1]]
    for cycle in cycles:
        if cycle <= series.start / 2:
            calendar.append(waves(cycle, positions[-1] + 1)[positions])
    controls = modelled(series, spec.log)[1][:stop]
    known = ~np.isnan(controls).any(axis=1)
    start, design = int(known[: series.start].sum()), np.column_stack(calendar)[known]
    threshold = FALSE_FLAGS / len(series.control_names)
    return [
        name
        for name, values in zip(series.control_names, controls[known].T, strict=True)
        if _shift_p_value(values, start, design) < threshold
    ]


def _shift_p_value(values: Floats, start: int, calendar: Floats) -> float:
    """Test for a step in an autoregression, fitted before the step (Tsay 1988)."""
    lags = 1 if start < 30 else 2
    fitted = start - lags
    freedom = fitted - lags - calendar.shape[1]
    if freedom < 3 or start == len(values) or not (sd := values[:start].std()):
        return 1.0
    values = (values - values[:start].mean()) / sd
    earlier = np.arange(lags, len(values))[:, None] - np.arange(1, lags + 1)
    design = np.hstack([values[earlier], calendar[lags:]])
    past, future = design[:fitted], design[fitted:]
    inverse = np.linalg.inv(past.T @ past + 1e-9 * fitted * np.eye(design.shape[1]))
    weights = inverse @ (past.T @ values[lags:start])
    errors = values[lags:] - design @ weights
    variance = errors[:fitted] @ errors[:fitted] / freedom
    if variance < 1e-10:  # a counter or a calendar column, which nothing can affect
        return 1.0
    # A series that wanders looks less persistent than it is, which would make drift seem a step.
    persistence = min(1.0, weights[:lags].sum() + 10 / start)
    weights[0] += persistence - weights[:lags].sum()
    step = 1 - (earlier[fitted:] >= start) @ weights[:lags]
    leverage = step @ future
    variance *= step @ step + leverage @ inverse @ leverage
    return 2 * stdtr(freedom, -abs(step @ errors[fitted:]) / np.sqrt(variance))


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
