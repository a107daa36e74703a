"""How many of its neighbours a policy would treat, for a unit of each degree."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from knockon.arrays import Floats, Ints
from knockon.network.exposure import Exposure, count_grid, log_choose
from knockon.network.policies import Policy


@dataclass(frozen=True, eq=False)
class CountLaw:
    """A table from 0 to each distinct degree, end to end."""

    starts: Ints  # of each unit's part
    log_mass: Floats

    @classmethod
    def of(cls, exposure: Exposure, policy: Policy) -> "CountLaw":
        """Binomial, or beta-binomial if the policy is smoothed; within its level, if it has one."""
        degrees, which = exposure.setting.degrees
        (starts, owner, counts), chance = count_grid(degrees), float(policy.probability)
        rest = degrees[owner] - counts
        log_mass = log_choose(degrees[owner], counts)
        if exposure.smoothing and 0 < chance < 1:
            first, second = np.array([chance, 1 - chance]) * (1 / exposure.smoothing - 1)
            log_mass += betaln(counts + first, rest + second) - betaln(first, second)
        else:
            log_mass += xlogy(counts, chance) + xlog1py(rest, -chance)
        if exposure.levels is not None and policy.level is not None:
            inside = exposure.levels.table == policy.level
            # A unit that cannot reach the level keeps its whole law; it is never averaged over.
            log_mass[~inside & np.logical_or.reduceat(inside, starts)[owner]] = -np.inf
            log_mass -= np.logaddexp.reduceat(log_mass, starts)[owner]
        return cls(starts[which], log_mass)

    def quantiles(self, units: Ints, fractions: Floats) -> Ints:
        """Each part's masses sum to one, so one running total serves them all."""
        reached = np.append(0, np.cumsum(np.exp(self.log_mass)))
        starts = self.starts[units]
        return np.searchsorted(reached, reached[starts] + fractions) - 1 - starts
