"""Which forecast a series gets: the structural model's, the synthetic one, or a blend."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from knockon.arrays import Floats
from knockon.impact.calibration import DonorPool, published_forecast
from knockon.impact.holdout import forecast_error, held_out, structural_error
from knockon.impact.posterior import Posterior, band, fit_series
from knockon.impact.series import MANY_CONTROLS, Series
from knockon.impact.structure import Specification

# The synthetic forecast gives way as its held-out error, over the structural one's, crosses these.
GIVES_WAY = (2.0, 4.0)
# Under this many fitted rows, the structural model is mostly its priors, and is left out.
LEAST_FOR_BLEND = 10
# Over these lengths of the pre-period, the synthetic estimate's weight falls from 3/4 to 1/2.
LENGTHS, WEIGHTS = (55, 90), (0.75, 0.5)
# Controls are an assortment if this many of their steps show a mean correlation under this.
LEAST_STEPS, LEAST_CORRELATION = 40, 0.05
_BANDS = "prediction", "running_total"


def forecast(series: Series, spec: Specification, n_jobs: int | None = 1) -> Posterior:
    if spec.model == "synthetic":
        return published_forecast(series, spec, n_jobs)
    share, rows = _synthetic_share(series, spec), series.fitted.sum()
    if not share:
        found = fit_series(series, spec, n_jobs)
    elif rows < LEAST_FOR_BLEND:
        found = DonorPool(series).forecast(spec)
    else:
        structural, synthetic = fit_series(series, spec, n_jobs), DonorPool(series).forecast(spec)
        in_estimate = min(share, float(np.interp(rows, LENGTHS, WEIGHTS)))
        in_spread = share if _is_wider(synthetic.totals, structural.totals, spec) else 0.0
        found = _blend(structural, synthetic, in_estimate, in_spread)
    if spec.model == "robust" and series.has_small_counts:
        floored = {name: getattr(found, name).clip(min=0) for name in (*_BANDS, "totals")}
        return replace(found, **floored)
    return found


def planned_totals(series: Series, spec: Specification, n_jobs: int | None) -> tuple[Floats, float]:
    """Draws of the post-period's total from the pre-period alone, and the synthetic share in them.

    The structural model takes the controls to repeat their latest values. Placebos need a real
    future, so the end of the pre-period serves: if h rows stand for H, errors grow by (H / h)^1.5,
    and by as much as a positive outcome grew over those h.
    """
    cycle = round(min((season.period for season in spec.seasons), default=1))
    planned = series.replayed(cycle, spec.log)
    rows, seen = int(series.counted.sum()), np.flatnonzero(series.fitted)
    stand_ins = min(rows, len(seen) // 2)
    trial = series.pretend(seen[-stand_ins], series.before)
    if spec.model == "synthetic":
        share, past = 1.0, published_forecast(trial, spec, n_jobs).totals
    elif (share := _synthetic_share(planned, spec)) and _has_placebos(trial):
        past = DonorPool(trial).forecast(spec).totals
    else:
        return fit_series(planned, spec, n_jobs).totals, 0.0
    earlier, latest = series.outcome[seen[-2 * stand_ins :]].reshape(2, -1)
    growth = max(1, latest.mean() / earlier.mean()) if earlier.min() > 0 else 1
    centre, ratio = past.mean(), rows / stand_ins
    totals = ratio * centre + growth * ratio**1.5 * (past - centre)
    if spec.model == "synthetic" or len(seen) < LEAST_FOR_BLEND:
        return totals, 1.0
    structural = fit_series(planned, spec, n_jobs).totals
    share = share if _is_wider(totals, structural, spec) else 0.0
    return _blend_draws(structural, totals, share), share


def _has_placebos(series: Series) -> bool:
    return not series.shortcoming() and series.donors.sum() > 2


def _is_wider(synthetic: Floats, structural: Floats, spec: Specification) -> bool:
    """Placebos miss a drift that the outcome alone has, and the structural model misses shocks
    that its past did not show. So the wider of their intervals is the one to believe.
    """
    ends = (band(totals[None].copy(), spec)[0, 1:] for totals in (synthetic, structural))
    return bool(np.greater(*map(np.ptp, ends)))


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
    correlation = (count * scores.mean(axis=1).var() - 1) / (count - 1)
    return len(steps) > LEAST_STEPS and correlation < LEAST_CORRELATION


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
