"""A quick look at every product of a known term and a column, for the few worth a close one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, ratio
from knockon.models.search.terms import Piece, Product, Shape, evaluate, times

_BINS = 32
_PAIRS = 24


@dataclass(frozen=True, eq=False)
class Screen:
    """Each column cut into bins, so that one sparse product sums a residual over all of them."""

    columns: Floats
    edges: list[Floats]
    membership: sparse.csc_array  # a row for each bin of each column, and a column for each unit

    @classmethod
    def of(cls, columns: Floats) -> "Screen":
        size, width = columns.shape
        edges = [_edges(column) for column in np.sort(columns, axis=0).T]
        bins = np.empty((size, width), dtype=np.int32)
        for position, cuts in enumerate(edges):
            bins[:, position] = position * _BINS + np.searchsorted(cuts, columns[:, position])
        starts = np.arange(size + 1, dtype=np.int32) * width
        entries = np.ones(bins.size, dtype=np.float32), bins.ravel(), starts
        return cls(columns, edges, sparse.csc_array(entries, (width * _BINS, size)))

    def promising(
        self, parents: Sequence[Product], residual: Floats, weights: Floats, least: float
    ) -> list[Product]:
        """Shapes of the columns along which a parent's slope on the residual most plainly shifts.

        `residual` is scaled so that its variance is `weights`, and `least` is a chi-square.
        """
        values = evaluate(parents, self.columns)
        scores, squares = values * residual[:, None], values * values * weights[:, None]
        sums, mass = self._running(scores), self._running(squares)
        gains = _gains(sums, mass, sums[:, -1:], mass[:, -1:])
        best, cuts = gains.max(axis=1), gains.round(2).argmax(axis=1)
        for place, parent in enumerate(parents):
            best[[piece.column for piece in parent], place] = 0
        order = np.argsort(-best.round(2), axis=None, kind="stable")[:_PAIRS]
        found: list[Product] = []
        for column, place in zip(*np.unravel_index(order, best.shape), strict=True):
            if best[column, place] > least:
                knot = self._knot(column, cuts[column, place], scores[:, place], squares[:, place])
                shapes = self.shapes(int(column), knot, alone=not parents[place])
                found += [times(parents[place], piece) for piece in shapes]
        return found

    def _knot(self, column: int, cut: int, scores: Floats, squares: Floats) -> float:
        """The best value near an edge. A step left on the grid would bias a large sample."""
        edges, values = self.edges[column], self.columns[:, column]
        cut = min(cut, len(edges) - 1)
        if not 0 < cut < len(edges) - 1:
            return float(edges[cut])
        below = values <= edges[cut - 1]
        near = np.flatnonzero(~below & (values < edges[cut + 1]))
        knots, which = np.unique(values[near], return_inverse=True)
        sums, mass = (v @ below + np.bincount(which, v[near]).cumsum() for v in (scores, squares))
        return float(knots[_gains(sums, mass, scores.sum(), squares.sum()).round(2).argmax()])

    def shapes(self, column: int, knot: float, alone: bool) -> Iterator[Piece]:
        edges = self.edges[column]
        yield Piece(column, Shape.STEP_UP, knot)
        if not alone:
            yield Piece(column, Shape.STEP_DOWN, knot)
        yield from self.smooth_shapes(column)
        if len(edges) > 2:
            spaced = edges[len(edges) // 8 :: max(1, len(edges) // 4)] if alone else ()
            for bend in dict.fromkeys([knot, *map(float, spaced)]):
                yield Piece(column, Shape.RISE, bend)
                yield Piece(column, Shape.FALL, bend)

    def smooth_shapes(self, column: int) -> Iterator[Piece]:
        edges = self.edges[column]
        yield Piece(column)
        if len(edges) > 1:
            yield Piece(column, Shape.SQUARE)
        if len(edges) > 2:
            yield Piece(column, Shape.CUBE)
            # A long right tail suggests a log. Its zero is guessed, so that units do not matter.
            values = self.columns[:, column]
            if values.max() - edges[-1] > edges[len(edges) // 2] - (least := values.min()):
                gap = edges[edges > least][0] - least
                yield from (Piece(column, Shape.LOG, float(least - k * gap)) for k in (0.3, 1.5))

    def _running(self, values: Floats) -> Floats:
        sums = self.membership @ np.ascontiguousarray(values, dtype=np.float32)
        return sums.reshape(len(self.edges), _BINS, -1).cumsum(axis=1, dtype=float)


def _gains(sums: Floats, mass: Floats, total: Floats, whole: Floats) -> Floats:
    """The chi-square of each cut, from the score and the mass that lie below it."""
    share = ratio(mass, whole)
    return ratio((sums - share * total) ** 2, mass * (1 - share)) * (np.abs(share - 0.5) < 0.499)


def _edges(ordered: Floats) -> Floats:
    """The upper ends of all bins but the last."""
    distinct = ordered[np.flatnonzero(np.diff(ordered))]
    if len(distinct) < _BINS:
        return distinct
    cuts = np.unique(ordered[np.arange(1, _BINS) * len(ordered) // _BINS])
    return cuts[cuts < ordered[-1]]
