"""Which forecast a series gets: the structural model's, the synthetic one, or a blend."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from knockon.arrays import Floats
from knockon.impact.calibration import DonorPool, published_forecast
from knockon.impact.holdout import forecast_error, held_out, structural_error
from knockon.impact.posterior import Posterior, fit_series
from knockon.impact.series import MANY_CONTROLS, Series
from knockon.impact.structure import Specification

# The synthetic forecast gives way as its held-out error, over the structural one's, crosses these.
GIVES_WAY = (2.0, 4.0)
# Over these lengths of the pre-period, the structural estimate earns from no weight up to half.
SHORT, LONG = 20, 90
_BANDS = "prediction", "running_total"


def forecast(series: Series, spec: Specification, n_jobs: int | None = 1) -> Posterior:
    if spec.model == "synthetic":
        return published_forecast(series, spec, n_jobs)
    share = _synthetic_share(series, spec)
    synthetic = DonorPool(series).forecast(spec) if share else None
    in_estimate = min(share, float(np.interp(series.fitted.sum(), (SHORT, LONG), (1, 0.5))))
    if synthetic is None:
        found = fit_series(series, spec, n_jobs)
    elif in_estimate == 1:
        found = synthetic
    else:
        found = _blend(fit_series(series, spec, n_jobs), synthetic, in_estimate, share)
    if spec.model == "robust" and series.has_small_counts:
        floored = {name: getattr(found, name).clip(min=0) for name in (*_BANDS, "totals")}
        return replace(found, **floored)
    return found


def planned_totals(series: Series, spec: Specification, n_jobs: int | None) -> tuple[Floats, float]:
    """Draws of the post-period's total from the pre-period alone, and the synthetic share in them.

    The structural model takes the controls to repeat their latest values. Placebos need a real
    future, so the end of the pre-period serves: if h rows stand for H, errors grow by (H / h)^1.5.
    """
    cycle = round(min((season.period for season in spec.seasons), default=1))
    planned = series.replayed(cycle)
    share = 1.0 if spec.model == "synthetic" else _synthetic_share(planned, spec)
    rows, seen = int(series.counted.sum()), np.flatnonzero(series.fitted)
    stand_ins = min(rows, len(seen) // 2)
    trial = series.pretend(seen[-stand_ins], series.before)
    if spec.model == "synthetic":
        past: Posterior | None = published_forecast(trial, spec, n_jobs)
    else:
        past = DonorPool(trial).forecast(spec) if share and not trial.shortcoming() else None
    if past is None:
        return fit_series(planned, spec, n_jobs).totals, 0.0
    centre, ratio = past.totals.mean(), rows / stand_ins
    totals = ratio * centre + ratio**1.5 * (past.totals - centre)
    if share < 1:
        totals = _blend_draws(fit_series(planned, spec, n_jobs).totals, totals, share)
    return totals, share


def _synthetic_share(series: Series, spec: Specification) -> float:
    if spec.model != "robust" or spec.dynamic or series.donors.sum() < MANY_CONTROLS:
        return 0.0
    if _unrelated(series):
        return 0.0
    trial = held_out(series)
    if trial is None or not trial.donors.any():
        return 1.0
    synthetic = forecast_error(trial, DonorPool(trial).fit().path[trial.counted])
    structural, (least, most) = structural_error(trial, spec), GIVES_WAY
    if synthetic <= least * structural:
        return 1.0
    return max(0.0, math.log(most * structural / synthetic) / math.log(most / least))


def _unrelated(series: Series) -> bool:
    """Whether a long past shows that the controls' changes have a mean correlation near zero.

    Such controls are an assortment of predictors, and not a panel of series like the outcome.
    """
    steps = np.diff(series.controls[series.fitted][:, series.donors], axis=0)
    scores, count = (steps - steps.mean(axis=0)) / steps.std(axis=0).clip(1e-100), steps.shape[1]
    return len(steps) > 2 * SHORT and (count * scores.mean(axis=1).var() - 1) / (count - 1) < 0.05


def _blend(
    structural: Posterior, synthetic: Posterior, in_estimate: float, in_spread: float
) -> Posterior:
    """Average the two quantile by quantile, which allows for their errors being the same.

    The synthetic forecast has one weight in the estimates, and another in the spread around them.
    """

    def mixed(name: str, share: float) -> Any:
        return (1 - share) * getattr(structural, name) + share * getattr(synthetic, name)

    shifts = {name: (mixed(name, in_estimate) - mixed(name, in_spread))[:, :1] for name in _BANDS}
    totals = _blend_draws(structural.totals, synthetic.totals, in_spread)
    return replace(
        structural,
        **{name: mixed(name, in_spread) + shift for name, shift in shifts.items()},
        totals=totals + shifts["running_total"][-1],
        std_error=mixed("std_error", in_spread),
        inclusion=mixed("inclusion", in_estimate),
        coefficients=mixed("coefficients", in_estimate),
        synthetic_share=in_estimate,
    )


def _blend_draws(draws: Floats, ordered: Floats, share: float) -> Floats:
    ranks = draws.argsort().argsort() * len(ordered) // len(draws)
    return (1 - share) * draws + share * ordered[ranks]
