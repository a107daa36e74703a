"""Whether the chains agree, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from knockon.arrays import Floats

MOST_R_HAT = 1.05
LEAST_EFFECTIVE = 100


class Convergence(NamedTuple):
    r_hat: float
    effective_draws: float

    @property
    def converged(self) -> bool:
        return self.r_hat <= MOST_R_HAT and self.effective_draws >= LEAST_EFFECTIVE


def check_convergence(chains: Floats) -> Convergence:
    """The worse of the checks on the centre and on the spread. `chains` has a row for each."""
    halves = chains[:, : chains.shape[1] // 2 * 2].reshape(2 * len(chains), -1)
    quantiles = ndtri((np.arange(halves.size) + 0.5) / halves.size)
    checks = []
    for values in (halves, np.abs(halves - np.median(halves))):
        scores = np.empty(halves.size)
        scores[values.ravel().argsort()] = quantiles
        checks.append(_check(scores.reshape(halves.shape)))
    return Convergence(max(r_hat for r_hat, _ in checks), min(draws for _, draws in checks))


def _check(chains: Floats) -> tuple[float, float]:
    length, means = chains.shape[1], chains.mean(axis=1)
    spectrum = np.abs(np.fft.rfft(chains - means[:, None], 2 * length)) ** 2
    covariance = np.fft.irfft(spectrum.mean(axis=0))[:length] / length
    within = covariance[0] * length / (length - 1)
    pooled = covariance[0] + means.var(ddof=1)
    correlation = 1 - (within - covariance) / pooled
    # Geyer's rule: add neighbouring pairs of lags while they stay positive and fall.
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    memory = 2 * np.minimum.accumulate(pairs).clip(0).sum() - 1
    return float(np.sqrt(pooled / within)), float(chains.size / max(memory, 1))
