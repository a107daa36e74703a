"""Units on a map: their coordinates, and the pairs of them within some distance."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from knockon.arguments import checked_class
from knockon.arrays import Floats, Ints
from knockon.data.columns import numbers, require_complete
from knockon.data.ties import MAX_REACH, compact
from knockon.errors import DataError, LimitError, OptionError, listing

EARTH_RADIUS = 6371.0088  # km
MAX_RINGS = 20
_UNINHABITED = -60  # the latitude of Antarctica
_POINTS_TRIED = 1000
_LATITUDE, _LONGITUDE = (
    re.compile(rf"(^|[\W_])({words})($|[\W_])", re.IGNORECASE)
    for words in ("lat|latitude", "lon|lng|long|longitude")
)


@dataclass(frozen=True, eq=False)
class Points:
    """Longitude and latitude in degrees, whose distances are in km; or x and y on a plane."""

    coordinates: Floats
    geographic: bool

    @classmethod
    def read(
        cls,
        column: Callable[[str, str], pd.Series],
        latitude: str | None,
        longitude: str | None,
        x: str | None,
        y: str | None,
    ) -> "Points":
        """`column(name, role)` gives a column of the table."""
        roles = coordinate_roles(latitude, longitude, x, y)
        columns = []
        for role, name in roles.items():
            require_complete(values := column(name, role), role)
            columns.append(numbers(values, role))
        (east, north), names = columns, [str(name) for name in roles.values()]
        if latitude is not None:
            _require_on_earth(east, north, *names)
        elif np.abs(columns).max() <= 360 and all(
            pattern.search(" ".join(names)) for pattern in (_LATITUDE, _LONGITUDE)
        ):
            raise OptionError(
                f"Columns {listing(names)} seem to hold degrees, which are not distances. Give "
                "them as `latitude` and `longitude`."
            )
        return cls(np.column_stack(columns), geographic=latitude is not None)

    def take(self, rows: Ints | slice) -> "Points":
        return replace(self, coordinates=self.coordinates[rows])

    @cached_property
    def in_space(self) -> Floats:
        """Three coordinates for each, so that a straight line between two is their chord."""
        if not self.geographic:
            return np.pad(self.coordinates - self.coordinates.mean(axis=0), ((0, 0), (0, 1)))
        east, north = np.radians(self.coordinates.T)
        axes = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
        return EARTH_RADIUS * np.column_stack(axes)

    def chord(self, distance: Any) -> Any:
        """A hair longer than it is, so that points at just this distance are within it."""
        if self.geographic:
            distance = 2 * EARTH_RADIUS * np.sin(np.minimum(distance / EARTH_RADIUS, np.pi) / 2)
        return distance * (1 + 1e-9)

    def length_text(self, *distances: float) -> str:
        return " to ".join(f"{each:g}" for each in distances) + (" km" if self.geographic else "")


@dataclass(frozen=True, eq=False)
class Places:
    """Points, and for each ring around them the weight of every neighbour in it."""

    points: Points
    within: tuple[float, ...]  # each ring's outer edge
    rings: tuple[sparse.csr_array, ...]

    @classmethod
    def around(cls, points: Points, within: Sequence[float], weights: Floats) -> "Places":
        from scipy.spatial import KDTree

        if not 0 < len(within) <= MAX_RINGS or (np.diff([0, *within]) <= 0).any():
            raise OptionError(
                f"`within` takes up to {MAX_RINGS} rising distances above 0, not {listing(within)}."
            )
        space, chords = points.in_space, points.chord(np.array(within))
        tree, size = KDTree(space), len(space)
        tried = space[tree.indices[:: 1 + size // _POINTS_TRIED]]
        pairs = size * (tree.query_ball_point(tried, chords[-1], return_length=True).mean() - 1)
        if pairs > MAX_REACH:
            raise LimitError(
                f"About {pairs:,.0f} pairs of units are within {points.length_text(within[-1])}, "
                f"and the limit is {MAX_REACH:,}. Use a smaller `within`."
            )
        first, second = tree.query_pairs(chords[-1], output_type="ndarray").astype(np.int32).T
        if not len(first):
            nearest = np.median(tree.query(tried, 2)[0][:, 1])
            raise DataError(
                f"No two units are within {points.length_text(within[-1])}. The nearest is "
                f"typically {points.length_text(float(f'{nearest:.3g}'))} away: check `within`."
            )
        ring_of = np.searchsorted(
            chords[:-1] ** 2, sum((a[first] - a[second]) ** 2 for a in space.T)
        )

        def ring(number: int) -> sparse.csr_array:
            ends = first[ring_of == number], second[ring_of == number]
            rows, columns = np.concatenate(ends), np.concatenate(ends[::-1])
            matrix = sparse.csr_array((weights[columns], (rows, columns)), shape=(size, size))
            matrix.eliminate_zeros()
            return compact(matrix)

        return cls(points, tuple(within), tuple(map(ring, range(len(within)))))

    def take(self, rows: Ints) -> "Places":
        rings = tuple(compact(ring[rows][:, rows]) for ring in self.rings)
        return Places(self.points.take(rows), self.within, rings)


@checked_class
@dataclass(frozen=True)
class Conley:
    """A variance that lets units within `distance` of each other be dependent (Conley 1999).

    Name the table's columns of `latitude` and `longitude`, and the distance is in km; or of `x` and
    `y`. The "bartlett" kernel tapers to zero at that distance. With `adjust=False` the variance is
    the plain sum over pairs, which is too small where few such neighbourhoods carry the estimate.

    Example:
        >>> sim = ko.simulate(n=400, outcome="continuous")
        >>> units = sim.units.eval("east = id % 20").eval("north = id // 20")
        >>> fit = ko.aipw(units, **sim.roles, variance=ko.Conley(2, x="east", y="north"))
    """

    distance: float
    _: KW_ONLY
    latitude: str | None = None
    longitude: str | None = None
    x: str | None = None
    y: str | None = None
    kernel: Literal["uniform", "bartlett"] = "uniform"
    adjust: bool = True

    def __post_init__(self) -> None:
        if not self.distance > 0:
            raise OptionError(f"Conley's `distance` must be above 0, not {self.distance}.")
        coordinate_roles(self.latitude, self.longitude, self.x, self.y)

    @property
    def columns(self) -> list[str]:
        return list(coordinate_roles(self.latitude, self.longitude, self.x, self.y).values())


@dataclass(frozen=True, eq=False)
class Vicinity:
    """Conley's variance, with a sample's coordinates."""

    asked: Conley
    points: Points

    @classmethod
    def read(cls, asked: Conley, column: Callable[[str, str], pd.Series]) -> "Vicinity":
        return cls(asked, Points.read(column, asked.latitude, asked.longitude, asked.x, asked.y))

    def take(self, rows: Ints | slice) -> "Vicinity":
        return Vicinity(self.asked, self.points.take(rows))

    def __str__(self) -> str:
        reach = self.points.length_text(self.asked.distance)
        return f"Conley, with a {self.asked.kernel} kernel out to {reach}"


def coordinate_roles(
    latitude: str | None, longitude: str | None, x: str | None, y: str | None
) -> dict[str, str]:
    """The two columns that were named, east first."""
    given = {"longitude": longitude, "latitude": latitude, "x": x, "y": y}
    roles = {role: name for role, name in given.items() if name is not None}
    if list(roles) not in (["longitude", "latitude"], ["x", "y"]) or len({*roles.values()}) < 2:
        raise OptionError("Name two columns: as `latitude` and `longitude`, or as `x` and `y`.")
    return roles


def _require_on_earth(east: Floats, north: Floats, longitude: str, latitude: str) -> None:
    impossible = np.abs(north).max() > 90
    misnamed = _LONGITUDE.search(latitude) and _LATITUDE.search(longitude)
    polar = np.median(north) < _UNINHABITED
    if misnamed or (np.abs(east).max() <= 90 and (polar or np.mean(np.abs(north) > 90) > 0.05)):
        raise DataError(
            f"Columns {latitude!r} (latitude) and {longitude!r} (longitude) seem to be swapped: "
            f"the latitudes run from {north.min():g} to {north.max():g}."
        )
    if impossible or east.min() < -180 or east.max() > 360:
        name, limits = (latitude, "-90 to 90") if impossible else (longitude, "-180 to 360")
        wrong = north[np.abs(north) > 90] if impossible else east[(east < -180) | (east > 360)]
        raise DataError(
            f"Column {name!r} must hold degrees from {limits}, but has {listing(wrong)}. Give "
            "projected coordinates as `x` and `y`."
        )
    origin = (east == 0) & (north == 0)
    if origin.any() and np.hypot(east, north)[~origin].min(initial=np.inf) > 2:
        raise DataError(
            f"{origin.sum():,} units are at latitude 0 and longitude 0, in the ocean, which "
            f"usually means unknown (data rows {listing(np.flatnonzero(origin) + 1)}). Fill in "
            "or remove those rows."
        )
