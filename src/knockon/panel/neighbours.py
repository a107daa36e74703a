"""What a network adds to a rollout: when each unit is exposed, and more to adjust for."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knockon.arrays import Floats, Ints, ratio
from knockon.data.covariates import Covariates, require_room
from knockon.data.periods import NEVER
from knockon.network.exposure import Threshold
from knockon.network.setting import Setting
from knockon.network.terms.default import MAX_LEVELS_SHARED, ring_suffix, rounded


@dataclass(frozen=True, eq=False)
class RolloutExposure:
    setting: Setting
    treated: Floats  # periods by rings by units: the treated total
    threshold: Threshold | None  # by default one treated neighbour exposes a unit

    @classmethod
    def of(
        cls, setting: Setting, start: Ints, periods: int, threshold: Threshold | None
    ) -> "RolloutExposure":
        require_room(len(start), periods * len(setting.rings))
        on = (start[:, None] <= np.arange(periods)).astype(float)
        return cls(setting, np.stack([(ring @ on).T for ring in setting.rings], axis=1), threshold)

    @property
    def sizes(self) -> Floats:
        """Rings by units."""
        return self.setting.ring_sizes.T

    @cached_property
    def first_exposed(self) -> Ints:
        exposed = self.treated.sum(axis=1) > 0
        if self.threshold is not None:
            scales = np.array(self.setting.ring_scales)  # so that ties count by their own weights
            share = ratio(np.tensordot(scales, self.treated, (0, 1)), scales @ self.sizes)
            exposed = rounded(share) >= self.threshold.share
        return np.where(exposed[-1], exposed.argmax(axis=0), NEVER)

    @cached_property
    def nearest(self) -> Ints:
        """Periods by units: the nearest ring that holds a treated unit, counted from 1."""
        return ((self.treated > 0).argmax(axis=1) + 1).astype(np.int16)

    def degrees(self, taken: Collection[str]) -> dict[str, Floats]:
        """Well-connected units are exposed sooner. `taken` are names that the table has."""
        columns = {f"degree{ring_suffix(ring)}": sizes for ring, sizes in enumerate(self.sizes)}
        columns["log1p(degree)"] = np.log1p(self.sizes.sum(axis=0))
        return {f"network_{n}" if n in taken else n: rounded(v) for n, v in columns.items()}

    def means(self, covariate: Covariates) -> dict[str, Floats]:
        """Of one covariate's columns, over all rings together."""
        if covariate.width > MAX_LEVELS_SHARED:
            return {}
        own = covariate.expand()
        values = np.ascontiguousarray(own.values)
        sums = np.sum([ring @ values for ring in self.setting.rings], axis=0)
        means = ratio(sums.T, self.sizes.sum(axis=0))
        return {f"neighbour_mean({n})": rounded(m) for n, m in zip(own.names, means, strict=True)}

    def history(self, units: Ints, base: int, time: int, until: int) -> Covariates:
        """When these units were first exposed, if by `until`, and how their exposure grew."""
        first = np.minimum(self.first_exposed[units], until + 1)
        earlier = np.flatnonzero(np.bincount(first))[:-1]
        columns = {f"exposed from period {place + 1}": 1.0 * (first == place) for place in earlier}
        for ring, sizes in enumerate(self.sizes):
            before, after = self.treated[base, ring, units], self.treated[time, ring, units]
            columns[f"newly treated count{ring_suffix(ring)}"] = rounded(after - before)
            columns[f"newly treated share{ring_suffix(ring)}"] = rounded(
                ratio(after - before, sizes[units])
            )
            if len(self.setting.rings) > 1:
                columns[f"newly reached{ring_suffix(ring)}"] = 1.0 * (after > 0) - (before > 0)
        return Covariates.of_amounts(columns, len(units))
