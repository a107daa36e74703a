"""Seasons: as moving effects that sum to zero, or, when long, as smooth waves."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.errors import OptionError, require_count

# The default model gives each part of a season its own effect up to this many parts.
MOST_PARTS = 31
HARMONICS = 12


class Season(NamedTuple):
    """A cycle of `parts` parts, each lasting `duration` time steps, counted from the first row."""

    parts: float
    duration: int = 1

    @property
    def period(self) -> float:
        return self.parts * self.duration

    def is_smooth(self, model: str) -> bool:
        long = model == "robust" and self.parts > MOST_PARTS
        return long or self.parts != int(self.parts)

    def __str__(self) -> str:
        return f"{self.parts:.5g}" + (f"x{self.duration}" if self.duration > 1 else "")


Seasons: TypeAlias = float | Season | Sequence[float | Season | tuple[float, int]]


def read_seasons(seasons: Seasons) -> tuple[Season, ...]:
    """A number, or a list of numbers and (parts, duration) pairs. 0, 1 and [] mean none."""
    several = isinstance(seasons, Iterable) and not isinstance(seasons, Season | str)
    items: Any = seasons if several else [seasons]
    found = []
    for item in items:
        parts, duration = item if isinstance(item, tuple) and len(item) == 2 else (item, 1)
        if parts in (0, 1) and parts is not True:
            continue
        if not isinstance(parts, Real) or not 2 <= float(parts) < np.inf:
            raise OptionError(
                f"A season is a number of time steps, 2 or more, such as 7, not {item!r}."
            )
        require_count("A season's duration", duration)
        found.append(Season(float(parts), int(duration)))
    return tuple(dict.fromkeys(found))


def waves(period: float, clock: Ints) -> Floats:
    """Sines and cosines of the period and its first harmonics, scaled to a variance near one."""
    harmonics = np.arange(1, min(HARMONICS, int(period / 2)) + 1)
    angles = 2 * np.pi / period * np.outer(clock, harmonics)
    # The sine of a wave two steps long is zero on every row.
    return np.sqrt(2) * np.hstack([np.sin(angles[:, 2 * harmonics < period]), np.cos(angles)])
