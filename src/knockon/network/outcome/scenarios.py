"""The exposures that a policy could give each unit, with their probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.ties import products_by_rows
from knockon.network.counts import CountLaw
from knockon.network.exposure import Exposure, SaturationExposure, count_grid
from knockon.network.policies import Policy
from knockon.network.setting import Stream
from knockon.parallel import map_chunks

R = TypeVar("R")

_ROWS_AT_ONCE = 60_000
_MOST_ROWS, _FEWEST_QUANTILES = 200_000, 4  # for groups, whose counts may run to thousands
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Scenarios:
    """For a run of units, several rows each."""

    starts: Ints  # of each unit's rows
    units: Ints
    treated: Floats  # a column for each ring
    probability: Floats

    def average(self, values: Floats) -> Floats:
        """Each unit's expectation of a vector, or of each row of a matrix."""
        return np.add.reduceat(values * self.probability, self.starts, axis=-1)


def draw_count(size: int) -> int:
    """Simulation error falls with the number of units as fast as sampling error does, so few
    draws do for a large network. A small one can afford more."""
    return int(np.clip(200_000 // size, 64, 512)) // 16 * 16


def map_scenarios(
    work: Callable[[Scenarios], R], exposure: Exposure, policy: Policy, negligible: float
) -> list[R]:
    """Call `work` on runs of units in order. Sums are exact where the count is all that matters."""
    rows_each, scenarios = _scenarios(exposure, policy, negligible)
    return map_chunks(
        lambda start, stop: work(scenarios(start, stop)),
        len(exposure.setting),
        max(1, _ROWS_AT_ONCE // rows_each),
        exposure.setting.n_jobs,
        "Averaging over the policy",
    )


def _scenarios(
    exposure: Exposure, policy: Policy, negligible: float
) -> tuple[int, Callable[[int, int], Scenarios]]:
    """About how many rows each unit gets, and a function that makes them for a run of units."""
    setting = exposure.setting
    size, plain = len(setting), not setting.network.weighted and len(setting.rings) == 1
    if isinstance(exposure, SaturationExposure):
        return 1, lambda a, b: _equally_likely(a, b, np.full((b - a, 1), policy.label))
    if policy.by_unit is None and (plain or exposure.levels is not None):
        law, count = CountLaw.of(exposure, policy), 1 + setting.reach.nnz // size
        if setting.groups is None or count * size <= _MOST_ROWS:
            return count, lambda a, b: _every_count(law, setting.reach_size[a:b], a, negligible)
        count = max(_MOST_ROWS // size, _FEWEST_QUANTILES)
        return count, lambda a, b: _equally_likely(a, b, _spaced_counts(law, a, b, count))
    draws = policy.draws(size, draw_count(size), setting.generator(Stream.POLICY_DRAWS))
    rings = [products_by_rows(ring, draws) for ring in exposure.rings]

    def drawn(start: int, stop: int) -> Scenarios:
        totals = [ring(slice(start, stop)).ravel() for ring in rings]
        return _equally_likely(start, stop, np.column_stack(totals))

    return draws.shape[1], drawn


def _every_count(law: CountLaw, sizes: Ints, start: int, negligible: float) -> Scenarios:
    starts, owner, counts = count_grid(sizes)
    log_mass = law.log_mass[law.starts[owner + start] + counts]
    mass = np.exp(log_mass - np.maximum.reduceat(log_mass, starts)[owner])
    kept = np.flatnonzero(mass > negligible)
    starts, owner, mass = np.searchsorted(kept, starts), owner[kept], mass[kept]
    probability = mass / np.add.reduceat(mass, starts)[owner]
    return Scenarios(starts, owner + start, counts[kept, None].astype(float), probability)


def _spaced_counts(law: CountLaw, start: int, stop: int, rows_each: int) -> Floats:
    """Evenly spaced quantiles, shifted from unit to unit so that together they fill the law."""
    units = np.arange(start, stop)
    shifts = (0.5 + units[:, None] * _GOLDEN_RATIO) % 1
    fractions = ((np.arange(rows_each) + shifts) / rows_each).clip(1e-9, 1 - 1e-9)
    return law.quantiles(units[:, None], fractions).reshape(-1, 1).astype(float)


def _equally_likely(start: int, stop: int, treated: Floats) -> Scenarios:
    rows_each = len(treated) // (stop - start)
    units, starts = (
        np.repeat(np.arange(start, stop), rows_each),
        np.arange(0, len(treated), rows_each),
    )
    return Scenarios(starts, units, treated, np.full(len(units), 1 / rows_each))
