"""Synthetic forecasts, with intervals from the errors that they make on the controls."""

import math

import numpy as np
from scipy.special import stdtrit

from knockon.arrays import Floats, Ints
from knockon.errors import DataError
from knockon.impact.posterior import Posterior, tail_draws
from knockon.impact.series import Series
from knockon.impact.structure import Specification
from knockon.impact.synthetic import Synthetic, exact_weights, published_weights, synthetic_path
from knockon.parallel import map_chunks

MOST_DONORS, MOST_PLACEBOS = 100, 59  # for the default model
PUBLISHED_PLACEBOS = 200
LIGHT_PENALTY = 0.3  # times the published one


def published_forecast(series: Series, spec: Specification, n_jobs: int | None) -> Posterior:
    """The estimator and the placebo standard error of the paper, for the sum of `members` series.

    That error assumes the outcome to be as noisy as a control. If it fits worse, the error grows.
    """
    controls, members, fitted = series.controls[:, series.donors], series.members, series.fitted
    count = controls.shape[1]
    if count < members + 2:
        raise DataError(
            f"The synthetic model needs at least {members + 2} varying controls for its placebos, "
            f"and there are {count}. Add untreated series, or use the default model."
        )

    def predict(total: Floats, donors: Floats) -> Synthetic:
        periods = fitted, series.counted
        fit = synthetic_path(total / members, donors, *periods, members**0.5, published_weights)
        return Synthetic(members * fit.path, members * fit.weights)

    def placebo(run: int, _: int) -> Floats:
        total = controls[:, groups[run]].sum(axis=1)
        return total - predict(total, np.delete(controls, groups[run], axis=1)).path

    random = np.random.default_rng(spec.seed)
    groups = random.permutation(count)[:PUBLISHED_PLACEBOS, None]
    if members > 1:
        groups = np.array([random.permutation(count)[:members] for _ in range(PUBLISHED_PLACEBOS)])
    errors = np.array(map_chunks(placebo, len(groups), 1, n_jobs, "Placebos"))
    fit = predict(series.outcome, controls)
    own, theirs = (series.outcome - fit.path)[fitted].var(), errors[:, fitted].var(axis=1).mean()
    errors *= math.sqrt(own / theirs) if own > theirs > 0 else 1
    weights = np.zeros(len(series.control_names))
    weights[series.donors] = fit.weights
    fit = fit._replace(weights=weights)
    return _calibrated(series, spec, fit, errors, min(len(errors), count - 1))


class DonorPool:
    """The default model's synthetic forecast, from the controls nearest to the outcome in size."""

    def __init__(self, series: Series) -> None:
        self.series, self.fitted, self.counted = series, series.fitted, series.counted
        values = np.column_stack([series.outcome / series.members, series.controls])
        past = values[self.fitted]
        self.positive = bool((past >= 0).all())
        recent = past[-max(1, len(past) // 4) :].mean(axis=0)
        # A series that has lately been zero still needs a size to be divided by.
        sizes = np.maximum(recent, past.mean(axis=0) / 2) if self.positive else past.std(axis=0)
        donors = 1 + np.flatnonzero(series.donors)
        nearest = np.abs(np.log(sizes[donors] / sizes[0])).argsort(kind="stable")[:MOST_DONORS]
        self.columns: Ints = np.append(0, donors[nearest])
        self.values, self.sizes = values[:, self.columns], sizes[self.columns]

    def fit(self) -> Synthetic:
        fit = self._predict(0)
        weights = np.zeros(len(self.series.control_names))
        weights[self.columns[1:] - 1] = fit.weights
        return Synthetic(self.series.members * fit.path, self.series.members * weights)

    def forecast(self, spec: Specification) -> Posterior:
        """Each placebo's errors are put on the outcome's scale. A series' scale is the geometric
        mean of its size, the sd of its fitted errors and the sd of their steps.
        """
        columns = range(min(len(self.columns), MOST_PLACEBOS + 1))
        errors = np.array([self.values[:, at] - self._predict(at).path for at in columns])
        past, sizes = errors[:, self.fitted], self.sizes[: len(errors)]
        spread, steps = (part.std(axis=1) + 1e-9 * sizes for part in (past, np.diff(past)))
        scales = np.cbrt(sizes * spread * steps) if self.positive else np.sqrt(spread * steps)
        errors = errors[1:] * (self.series.members * scales[0] / scales[1:, None])
        return _calibrated(self.series, spec, self.fit(), errors, len(errors) - 1)

    def _predict(self, column: int) -> Synthetic:
        """The mean of a fit in the series' own units and one in units of their sizes, each weighted
        by the inverse variance of its fitted errors. The outcome is never a donor.
        """
        outcome, size = self.values[:, column], self.sizes[column]
        donors = np.delete(np.arange(len(self.sizes)), [0, column])
        fits, precisions = [], []
        for ratio in (1, size / self.sizes[donors]):
            scaled, periods = self.values[:, donors] * ratio, (self.fitted, self.counted)
            fit = synthetic_path(outcome, scaled, *periods, LIGHT_PENALTY, exact_weights)
            fits.append(Synthetic(fit.path, fit.weights * ratio))
            precisions.append(1 / ((outcome - fit.path)[self.fitted].var() + (1e-9 * size) ** 2))
        shares = np.array(precisions) / sum(precisions)
        return Synthetic(*(shares @ np.array(parts) for parts in zip(*fits, strict=True)))


def _calibrated(
    series: Series, spec: Specification, fit: Synthetic, errors: Floats, dof: int
) -> Posterior:
    """Bands of a multiple of the placebos' root mean square error. `errors` has a row for each.

    The multiple is Student's, or if larger the one that reaches the k-th smallest of the n absolute
    totals, where k is nearest to level (n + 1): a conformal bound, which needs no normal errors.
    """
    counted, fitted = series.counted, series.fitted
    sums = errors[:, counted].cumsum(axis=1)
    running_sd, sd = _root_mean_square(sums), _root_mean_square(errors)
    sd[fitted] = _root_mean_square((series.outcome - fit.path)[fitted])
    rank = min(len(errors), max(1, round(spec.level * (len(errors) + 1))))
    conformal = np.sort(np.abs(sums[:, -1]))[rank - 1] / (running_sd[-1] or 1)
    quantiles = stdtrit(dof, np.arange(1, spec.draws + 1) / (spec.draws + 1))
    student = quantiles[-tail_draws(spec.draws, spec.level)]
    multiple = max(student, conformal)
    ends, running = np.array([0, -multiple, multiple]), fit.path[counted].cumsum()
    return Posterior(
        prediction=fit.path[:, None] + np.outer(sd, ends),
        running_total=running[:, None] + np.outer(running_sd, ends),
        totals=running[-1] + running_sd[-1] * multiple / student * quantiles,
        std_error=float(running_sd[-1]),
        used=series.donors,
        inclusion=(fit.weights > 0).astype(float),
        coefficients=fit.weights,
        synthetic_share=1.0,
    )


def _root_mean_square(values: Floats) -> Floats:
    return np.sqrt(np.mean(values**2, axis=0))
