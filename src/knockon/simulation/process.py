"""Processes that generate covariates, treatment and outcome on a graph.

Arrays have a row for each unit and a column for each independent draw.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit

from knockon.arrays import Floats, ratio
from knockon.data.ties import with_values
from knockon.network.outcome.contagion import contagion_ties
from knockon.network.outcome.gibbs import draw_noise, sweep, sweeps_to_forget

_COVARIATE_BASE = (-1.0, 0.5, -0.5)
_COVARIATE_LINKS = np.array([[0, 0.1, 0.2], [0.1, 0, 0.1], [0.2, 0.1, 0]])


@dataclass(frozen=True, eq=False)
class Process:
    """The paper's process, or one `scaled` by degree so that it suits hubs."""

    ties: sparse.csr_array
    scaled: bool
    binary: bool
    contagion: float
    shared_shock: float

    @cached_property
    def degree(self) -> Floats:
        return self.ties.sum(axis=1)[:, None]

    def covariates(self, draws: int, generator: np.random.Generator) -> Floats:
        shape = len(self.degree), draws
        state = np.zeros((3, *shape))
        for _ in range(self._burn_in):
            for k, base in enumerate(_COVARIATE_BASE):
                field = base + _COVARIATE_LINKS[k, k - 1] * state[k - 1]
                field += _COVARIATE_LINKS[k, k - 2] * state[k - 2]
                noise = draw_noise(generator, shape, binary=True)
                if k == 0:
                    sweep(self._coupling, field, noise, state[0], binary=True)
                    induced = self._coupling @ state[0]
                else:
                    state[k] = field + induced + noise > 0
        return state

    def treatment(self, covariates: Floats, generator: np.random.Generator) -> Floats:
        first, second, third = covariates
        around = self.ties @ covariates.sum(axis=0)
        if self.scaled:
            field = 0.8 * (first - second + third) + 0.5 * ratio(around, self.degree)
            field -= 0.7 + self._coupling.sum(axis=1)[:, None] / 2
        else:
            field = -1 + 2 * (first - second + third) + 0.1 * around
        return _run(self._coupling, field, self._burn_in, generator, binary=True)

    def outcome_field(self, covariates: Floats, own: Floats | float, sent: Floats) -> Floats:
        first, second, third = covariates
        around, treated = self.ties @ covariates.sum(axis=0), self.ties @ sent
        if self.scaled:
            share, nearby = ratio(treated, self.degree), ratio(around, self.degree)
            effects = 0.8 * own + share - 0.4 * own * share
            return -2 + effects + first - 0.5 * second + third + 0.5 * nearby
        m = max(1, round(self.degree.mean() / 2))
        return -m - 2 * m * own + 2 * treated + 2 * first - second + 2 * third + 0.1 * around

    def shock(self, draws: int, generator: np.random.Generator) -> Floats | float:
        """Noise that a unit shares with those within two steps."""
        if not self.shared_shock:
            return 0.0
        source = generator.standard_normal((len(self.degree), draws))
        return self.shared_shock * (source + self.ties @ source) / np.sqrt(1 + self.degree)

    def outcome(self, field: Floats, generator: np.random.Generator, *, noisy: bool) -> Floats:
        """A draw, or if not `noisy` something less variable with the same mean."""
        coupling, sweeps = self._spread, 1
        if self.contagion:
            sweeps = 2 * sweeps_to_forget(coupling, field[:, :1], generator, binary=self.binary)
        state = _run(coupling, field, sweeps, generator, binary=self.binary, noisy=noisy)
        return expit(field + coupling @ state) if self.binary and not noisy else state

    @cached_property
    def _spread(self) -> sparse.csr_array:
        ties = contagion_ties(self.ties, True)
        return with_values(ties, ties.data * self.contagion)

    @cached_property
    def _coupling(self) -> sparse.csr_array:
        """Of a unit's covariates and treatment to its neighbours'."""
        crowding = np.sum(self.degree**2) / np.sum(self.degree)
        return with_values(self.ties, self.ties.data * min(0.1, 1 / crowding if self.scaled else 1))

    @cached_property
    def _burn_in(self) -> int:
        return 12 if self.scaled or self.degree.max() <= 12 else 60


def _run(
    coupling: sparse.csr_array,
    field: Floats,
    sweeps: int,
    generator: np.random.Generator,
    *,
    binary: bool,
    noisy: bool = True,
) -> Floats:
    state = np.zeros(field.shape)
    for _ in range(sweeps):
        noise = draw_noise(generator, field.shape, binary=binary)
        if noisy and not binary:
            noise = generator.standard_normal(field.shape, dtype=np.float32)
        sweep(coupling, field, noise, state, binary=binary)
    return state
