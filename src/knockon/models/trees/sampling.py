"""Which rows each tree may use, and for what."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from knockon.arrays import Flags, Floats, Ints
from knockon.errors import DataError


@dataclass(frozen=True)
class SamplingUnits:
    """What is drawn whole: single rows, or clusters of them.

    Units are listed in an order set by their contents, so shuffling the table changes nothing.
    """

    members: Ints  # rows with positive weight, unit after unit
    starts: Ints
    row_count: int

    @classmethod
    def arrange(
        cls, codes: Ints, weights: Floats, clusters: Ints | None, tie_breakers: Sequence[Floats]
    ) -> "SamplingUnits":
        multipliers = np.random.default_rng(0).integers(1 << 63, size=codes.shape[1])
        fingerprints = np.einsum("ij,j->i", codes, multipliers)
        labels = [] if clusters is None else [clusters]
        members = np.lexsort([*labels, weights, *tie_breakers, fingerprints])
        members = members[weights[members] > 0]
        starts = np.arange(len(members) + 1)
        if clusters is not None:
            _, firsts, which = np.unique(clusters[members], return_index=True, return_inverse=True)
            members = members[np.argsort(firsts[which], kind="stable")]
            starts = np.append(0, np.cumsum(np.bincount(which)[np.argsort(firsts)]))
        if len(starts) < 3:
            kind = "rows" if clusters is None else "clusters"
            raise DataError(
                f"A forest needs 2 or more {kind} whose weight is not zero, "
                f"and there are {len(starts) - 1}."
            )
        return cls(members.astype(np.uint32), starts.astype(np.uint32), len(codes))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def to_rows(self, values: Floats) -> Floats:
        """Give each row its unit's value, or zero if it has no weight."""
        spread = np.zeros(self.row_count, values.dtype)
        spread[self.members] = np.repeat(values, np.diff(self.starts))
        return spread

    def select(self, chosen: Flags) -> "SamplingUnits":
        sizes = np.diff(self.starts)
        starts = np.append(0, np.cumsum(sizes[chosen])).astype(np.uint32)
        return SamplingUnits(self.members[np.repeat(chosen, sizes)], starts, self.row_count)

    def deal(
        self, trees: int, bag_size: int, rng: np.random.Generator
    ) -> Iterator[tuple[Ints, Ints]]:
        """For each tree, the rows that choose its splits and the rows that fill its leaves.

        The trees of a bag share half of the units. The next bag takes the other half, so every
        row is out of bag equally often.
        """
        units = np.arange(len(self), dtype=np.uint32)
        middle = len(units) // 2
        for tree in range(trees):
            if tree % (2 * bag_size) == 0:
                _shuffle_front(units, rng.random(middle))
            half = units[middle:] if tree // bag_size % 2 else units[:middle]
            quarter = len(half) // 2
            _shuffle_front(half, rng.random(quarter))
            yield self._rows(half[:quarter]), self._rows(half[quarter:])

    def _rows(self, units: Ints) -> Ints:
        return _members_of(units, self.members, self.starts)


@njit(cache=True, nogil=True)
def flip_bits(bits: Ints, rows: Ints) -> None:
    for i in range(len(rows)):
        bits[rows[i] >> 3] ^= 1 << (rows[i] & 7)


@njit(cache=True, nogil=True)
def _shuffle_front(units: Ints, uniforms: Floats) -> None:
    """Bring a simple random sample, of one unit for each uniform, to the front."""
    for i in range(len(uniforms)):
        other = np.uint64(i + int(uniforms[i] * (len(units) - i)))
        units[i], units[other] = units[other], units[i]


@njit(cache=True, nogil=True)
def _members_of(units: Ints, members: Ints, starts: Ints) -> Ints:
    rows = np.empty(len(members), np.uint32)
    if len(starts) > len(members):
        for i in range(len(units)):
            rows[i] = members[units[i]]
        return rows[: len(units)]
    count = 0
    for i in range(len(units)):
        for at in range(starts[units[i]], starts[units[i] + 1]):
            rows[count] = members[at]
            count += 1
    return rows[:count]
