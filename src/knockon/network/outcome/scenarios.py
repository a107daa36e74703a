"""The exposures that a policy could give each unit, with their probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.special import xlog1py, xlogy

from knockon.arrays import Floats, Ints
from knockon.network.exposure import Exposure, count_grid, log_choose
from knockon.network.policies import Policy
from knockon.network.setting import Stream
from knockon.parallel import map_chunks

R = TypeVar("R")

_ROWS_AT_ONCE = 60_000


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
    setting = exposure.setting
    size, plain = len(setting), not setting.network.weighted and len(setting.rings) == 1
    if policy.by_unit is None and (plain or exposure.levels is not None):
        rows_each = 1 + setting.reach.nnz // size

        def scenarios(start: int, stop: int) -> Scenarios:
            return _binomial(exposure, policy, start, stop, negligible)
    else:
        rows_each = draw_count(size)
        draws = policy.draws(size, rows_each, setting.generator(Stream.POLICY_DRAWS))

        def scenarios(start: int, stop: int) -> Scenarios:
            totals = [(ring[start:stop] @ draws).ravel() for ring in exposure.rings]
            units = np.repeat(np.arange(start, stop), rows_each)
            starts = np.arange(0, len(units), rows_each)
            equal = np.full(len(units), 1 / rows_each)
            return Scenarios(starts, units, np.column_stack(totals), equal)

    return map_chunks(
        lambda start, stop: work(scenarios(start, stop)),
        size,
        max(1, _ROWS_AT_ONCE // rows_each),
        setting.n_jobs,
        "Averaging over the policy",
    )


def _binomial(
    exposure: Exposure, policy: Policy, start: int, stop: int, negligible: float
) -> Scenarios:
    sizes, chance = exposure.setting.reach_size[start:stop], policy.probability
    starts, owner, counts = count_grid(sizes)
    possible = np.arange(sizes.max() + 1)
    log_mass = log_choose(sizes[owner], counts) + xlogy(possible, chance)[counts]
    log_mass += xlog1py(possible, -chance)[sizes[owner] - counts]
    if exposure.levels is not None and policy.level is not None:
        # A unit that cannot reach the level keeps its whole law; it is never averaged over.
        log_mass -= 1e9 * (exposure.levels.of(owner + start, counts) != policy.level)
    mass = np.exp(log_mass - np.maximum.reduceat(log_mass, starts)[owner])
    kept = np.flatnonzero(mass > negligible)
    starts, owner, mass = np.searchsorted(kept, starts), owner[kept], mass[kept]
    probability = mass / np.add.reduceat(mass, starts)[owner]
    return Scenarios(starts, owner + start, counts[kept, None].astype(float), probability)
