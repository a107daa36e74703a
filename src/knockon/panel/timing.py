"""Who is compared with whom, and between which two periods.

G is a unit's first treated period, H the first in which it is exposed to others' treatment, and
O = min(G, H) its onset. A unit is clean until its onset.

    term       who                       change from   against
    att        treated at t              G - 1         not yet treated
    total      treated at t              O - 1         clean
    direct     treated at t              G - 1         not yet treated, with the same exposure
    spillover  exposed, untreated at t   H - 1         clean

Before the onset, each period is compared with the one before it. Anticipation makes every onset
that many periods earlier.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knockon.arrays import Flags, Ints
from knockon.data.periods import NEVER

ATT, TOTAL, DIRECT, SPILLOVER = "att", "total", "direct", "spillover"


class TwoByTwo(NamedTuple):
    """A comparison, for units that share these dates. Periods are given by their places."""

    term: str
    cohort: int  # G, or for a spillover H. Until it has come, the onset
    onset: int
    ring: int  # for a spillover, the nearest that holds a treated unit. Otherwise 0
    time: int
    base: int


class Dates(NamedTuple):
    """For one term and each unit."""

    cohort: Ints  # NEVER for units that the term is not about
    onset: Ints


@dataclass(frozen=True, eq=False)
class Timing:
    treated: Ints  # G
    periods: int
    anticipation: int
    never_only: bool  # whether controls must stay so to the end
    exposed: Ints | None = None  # H
    nearest: Ints | None = None  # periods by units: the nearest ring that holds a treated unit

    @property
    def spills(self) -> bool:
        return self.exposed is not None

    @cached_property
    def dates(self) -> dict[str, Dates]:
        own = Dates(self.treated, self.treated)
        if self.exposed is None:
            return {ATT: own}
        onset = np.minimum(self.treated, self.exposed)
        reached = np.where(self.exposed < self.treated - self.anticipation, self.exposed, NEVER)
        return {TOTAL: Dates(self.treated, onset), DIRECT: own, SPILLOVER: Dates(reached, onset)}

    def affected(self, term: str, time: int) -> Flags:
        """The units whose effect in this period is part of the term."""
        begun = self.dates[term].cohort <= time
        return begun & (self.treated - self.anticipation > time) if term == SPILLOVER else begun

    def has_base(self, term: str) -> Flags:
        return self.dates[term].onset > self.anticipation

    def controls(self, term: str, time: int) -> Flags:
        until = self.periods - 1 if self.never_only else time
        return self.dates[term].onset > until + self.anticipation

    def arms(self, comparison: TwoByTwo) -> tuple[Flags, Flags]:
        """The units that a comparison is about, and their controls."""
        term, time, dates = comparison.term, comparison.time, self.dates[comparison.term]
        alike = dates.onset == comparison.onset
        if time < comparison.onset:
            return alike & (dates.cohort < self.periods), self.controls(term, time) & ~alike
        target = alike & (dates.cohort == comparison.cohort) & self.affected(term, time)
        if comparison.ring and self.nearest is not None:
            target &= self.nearest[time] == comparison.ring
        return target, self.controls(term, time)

    def comparisons(self) -> Iterator[TwoByTwo]:
        for term, dates in self.dates.items():
            usable = self.has_base(term) & (dates.cohort < self.periods)
            pairs = dates.cohort * self.periods + dates.onset
            found = [divmod(pair, self.periods) for pair in _distinct(pairs[usable])]
            for onset in sorted({onset for _, onset in found}):
                last_clean = onset - self.anticipation - 1
                for time in range(1, onset):
                    yield TwoByTwo(term, onset, onset, 0, time, min(time - 1, last_clean))
            for cohort, onset in found:
                base, members = onset - self.anticipation - 1, dates.cohort == cohort
                for time in range(cohort, self.periods):
                    for ring in self._rings(term, members, time):
                        yield TwoByTwo(term, cohort, onset, ring, time, base)

    def _rings(self, term: str, members: Flags, time: int) -> list[int]:
        if term != SPILLOVER or self.nearest is None:
            return [0]
        return _distinct(self.nearest[time][members & self.affected(term, time)])


def _distinct(codes: Ints) -> list[int]:
    return np.flatnonzero(np.bincount(codes)).tolist()
