"""Gibbs sweeps of an auto-model, for several chains at once."""

import numpy as np
from numba import njit
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.errors import FitError

MAX_SWEEPS = 300


def sweep(
    coupling: sparse.csr_array, fields: Floats, noise: Floats, state: Floats, *, binary: bool
) -> None:
    """Update each unit in turn, in place. Arrays have a column for each chain.

    A unit becomes its field plus its neighbours' weighted sum plus noise, or if binary, whether
    that is positive. Logistic noise gives the auto-logistic model; none gives a linear one's mean.
    """
    fields = np.require(fields, np.float64, ["C", "W"])
    _sweep(coupling.indptr, coupling.indices, coupling.data, fields, noise, state, binary)


def draw_noise(generator: np.random.Generator, shape: tuple[int, ...], *, binary: bool) -> Floats:
    """Logistic noise for a binary auto-model, and none for the mean of a linear one."""
    if not binary:
        return np.zeros(shape, dtype=np.float32)
    uniform = np.maximum(generator.random(shape, dtype=np.float32), np.float32(1e-9))
    return np.log(uniform / (1 - uniform))


def sweeps_to_forget(
    coupling: sparse.csr_array, fields: Floats, generator: np.random.Generator, *, binary: bool
) -> int:
    """How many sweeps bring together chains that share their noise but start at 0 and at 1."""
    low, high = np.zeros(fields.shape), np.ones(fields.shape)
    for sweeps in range(1, MAX_SWEEPS + 1):
        noise = draw_noise(generator, fields.shape, binary=binary)
        # The gap between linear chains does not depend on the fields, which would only round it.
        for state in (low, high):
            sweep(coupling, fields * binary, noise, state, binary=binary)
        gap = np.abs(high - low).mean()
        if gap < (1e-3 if binary else 1e-7):
            return sweeps
        if gap > 1e6:
            break
    raise FitError(
        "The fitted dependence between neighbours runs away: chains that start from different "
        "values never meet, so the model has no one stable law. Use contagion=True rather than "
        "'sum', or leave `contagion` out. Shocks shared by neighbours can also cause this."
    )


@njit(cache=True, nogil=True)
def _sweep(
    indptr: Ints,
    indices: Ints,
    strengths: Floats,
    fields: Floats,
    noise: Floats,
    state: Floats,
    binary: bool,
) -> None:
    chains = state.shape[1]
    total = np.empty(chains)
    for unit in range(len(state)):
        for chain in range(chains):
            total[chain] = fields[unit, chain] + noise[unit, chain]
        for tie in range(indptr[unit], indptr[unit + 1]):
            other, strength = indices[tie], strengths[tie]
            for chain in range(chains):
                total[chain] += strength * state[other, chain]
        for chain in range(chains):
            state[unit, chain] = (1.0 if total[chain] > 0 else 0.0) if binary else total[chain]
