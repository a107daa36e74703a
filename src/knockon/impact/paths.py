"""From a chain's values to draws of the series: forecasts, and the signal behind the past."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from knockon.arrays import Floats
from knockon.impact.smoother import condition, simulate, whiten
from knockon.impact.statespace import Filtered, Layout

# Standard normal draws of a given shape. Zeros in their place give the mean of the states.
Normals: TypeAlias = Callable[[tuple[int, ...]], Floats]


class Origin(NamedTuple):
    """What a batch of forecasts needs: the states on the first row that is not fitted."""

    means: Floats  # states by draws
    covariance: Floats
    step_sd: Floats
    scale: float  # of the covariance's root and the sds
    autocorrelation: float


def draw_forecasts(
    layout: Layout, origins: Sequence[Origin], first: int, normals: Normals
) -> Floats:
    """The states' part of each row from `first`, for one batch after another."""
    means, covariance, step_sd, scale, autocorrelation = map(np.array, zip(*origins, strict=True))
    # A state with no shocks can make the covariance singular, which Cholesky's root would refuse.
    values, vectors = np.linalg.eigh(covariance)
    sds = scale[:, None] * np.sqrt(values.clip(min=0))
    root = (vectors * sds[:, None]) @ vectors.transpose(0, 2, 1)
    _, size, batch = means.shape
    states = (means + root @ normals(means.shape)).transpose(1, 0, 2).reshape(size, -1).copy()
    shocks = normals((len(layout.loading) - first, _shocks_to_a_row(layout), states.shape[1]))
    parameters = autocorrelation.repeat(batch), (step_sd.T * scale).repeat(batch, axis=1)
    signal, noise = simulate(layout, *parameters, states, shocks, first)
    return signal + noise


def draw_signal(
    layout: Layout, filtered: Filtered, autocorrelation: float, series: Floats, normals: Normals
) -> Floats:
    """A draw of the signal on the fitted rows, given each column of `series`."""
    (rows, width), root = series.shape, filtered.start_sd[:, None] * layout.start_root
    start, shocks = normals((len(root), width)), normals((rows, _shocks_to_a_row(layout), width))
    parameters = np.full(width, autocorrelation), filtered.step_sd[:, None].repeat(width, axis=1)
    free_signal, free_noise = simulate(layout, *parameters, root @ start, shocks, 0)
    errors, _ = whiten(layout, filtered, autocorrelation, series - free_signal - free_noise)
    condition(layout, filtered, autocorrelation, errors, start, shocks)
    return simulate(layout, *parameters, root @ start, shocks, 0)[0]


def _shocks_to_a_row(layout: Layout) -> int:
    return int(layout.rings[0]) + layout.renewed.shape[1]
