"""A forest as a weighting of its training rows.

At a point x, training row j has weight proportional to

    a_j(x) = w_j * (sum over trees of 1[j fills x's leaf] / rows that fill that leaf).

`sums` applies these weights to the moments stored in the leaves, and `spread` applies their
transpose. Neither builds the matrix of weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.models.trees.growing import Grove, Settings, Training, grow_grove
from knockon.models.trees.routing import carry, visit
from knockon.parallel import map_chunks, map_tasks, worker_count

EVERY_ROW = np.zeros((0, 0), np.uint8)
MOST_ROWS_AT_ONCE = 1 << 17
FEWEST_ROWS_AT_ONCE = 512
CELLS_IN_WAITING = 1 << 20

# Takes a grove, rows, the leaf of each, and where each tree's rows start.
Visitor = Callable[[Grove, Ints, Ints, Ints], None]


@dataclass(frozen=True)
class Ensemble:
    """Where a method takes `codes`, None means the training rows, each out of bag."""

    training: Training
    groves: tuple[Grove, ...]
    n_jobs: int | None = None

    @classmethod
    def grow(
        cls,
        training: Training,
        outcome: Floats,
        treatment: Floats | None,
        settings: Settings,
        n_jobs: int | None = None,
        known: Floats | float = 0.0,
    ) -> "Ensemble":
        """Regression trees hold the weighted moments 1, Y; causal trees add W, YW and WW.

        The splits follow the whole outcome, and the leaves hold it less its `known` part.
        """
        weights = training.weights
        dose = np.zeros(len(outcome)) if treatment is None else treatment
        values = np.column_stack([weights, outcome, dose])
        outcome = outcome - known
        terms = [np.ones(len(outcome)), outcome]
        if treatment is not None:
            terms += [dose, outcome * dose, dose * dose]
        moments = np.column_stack(terms) * weights[:, None]
        # A multiple of four keeps a bag with its complement; big trees come in small groves.
        size = 4 * int(np.clip(200_000 // len(outcome), 1, 4))
        trees = range(settings.trees)
        tasks = [trees[first : first + size] for first in trees[::size]]
        work = partial(grow_grove, training, values, moments, treatment is not None, settings)
        return cls(training, tuple(map_tasks(work, tasks, n_jobs, "Growing trees")), n_jobs)

    def encode(self, features: Floats | None) -> Ints | None:
        return None if features is None else self.training.coding.encode(features)

    def row_count(self, codes: Ints | None) -> int:
        return len(self.training.codes if codes is None else codes)

    def sums(self, codes: Ints | None) -> Floats:
        """For each row, the moments of its leaves summed over trees. Column 0 is sum_j a_j(x)."""
        totals = np.zeros((self.row_count(codes), self.groves[0].means.shape[1]))
        self.tour(codes, lambda grove, rows, leaves, _: carry(grove.means, leaves, totals, rows))
        return totals

    def tour(self, codes: Ints | None, visitor: Visitor) -> None:
        """Show the visitor every row with its leaves. Each row meets the groves in order."""
        count = self.row_count(codes)
        share = -(-count // worker_count(self.n_jobs))
        chunk = int(np.clip(share, FEWEST_ROWS_AT_ONCE, MOST_ROWS_AT_ONCE))
        # Taking a batch of groves at a time keeps each step short enough for Ctrl-C.
        batch = max(1, 2 * MOST_ROWS_AT_ONCE // chunk)

        def work(groves: tuple[Grove, ...], start: int, stop: int) -> None:
            for grove in groves:
                visitor(grove, *self._visit_queries(grove, codes, start, stop))

        for first in range(0, len(self.groves), batch):
            map_chunks(partial(work, self.groves[first : first + batch]), count, chunk, self.n_jobs)

    def spread(self, vectors: Floats, codes: Ints | None) -> Floats:
        """For each training row j and column v of `vectors`, sum_x v(x) a_j(x)."""
        vectors = np.ascontiguousarray(vectors, dtype=np.float64)
        total = np.zeros((self.row_count(None), vectors.shape[1]))

        def work(first: int, offset: int, _: int) -> Floats:
            grove = self.groves[first + offset]
            rows, leaves, _starts = self._visit_queries(grove, codes, 0, len(vectors))
            mass = np.zeros((len(grove.means), vectors.shape[1]))
            carry(vectors, rows, mass, leaves)
            rows, leaves, sizes = self._fillers(grove)
            received = np.zeros(total.shape)
            carry(mass / sizes[:, None], leaves, received, rows)
            return received

        # Groves are added up in order, a batch at a time so that few wait in memory.
        batch = max(worker_count(self.n_jobs), CELLS_IN_WAITING // total.size)
        for first in range(0, len(self.groves), batch):
            count = min(batch, len(self.groves) - first)
            for received in map_chunks(partial(work, first), count, 1, self.n_jobs):
                total += received
        return total * self.training.weights[:, None]

    def matrix(self, codes: Ints) -> sparse.csr_array:
        """The weights themselves, with a row for each point, scaled to sum to one."""
        total = sparse.csr_array((len(codes), self.row_count(None)))
        for grove in self.groves:
            points, leaves, _ = self._visit_queries(grove, codes, 0, len(codes))
            shape = len(codes), len(grove.means)
            reached = sparse.csr_array((np.ones(len(points)), (points, leaves)), shape)
            rows, leaves, sizes = self._fillers(grove)
            shares = self.training.weights[rows] / sizes[leaves]
            total += reached @ sparse.csr_array(
                (shares, (leaves, rows)), (shape[1], total.shape[1])
            )
        return sparse.diags_array(1 / total.sum(axis=1)) @ total

    def _fillers(self, grove: Grove) -> tuple[Ints, Ints, Ints]:
        """The honest rows of every tree, their leaves, and the size of each leaf."""
        codes = self.training.codes
        rows, leaves, _ = self._visit(grove, codes, grove.honest, 0, len(codes))
        return rows, leaves, np.bincount(leaves, minlength=len(grove.means))

    def _visit_queries(
        self, grove: Grove, codes: Ints | None, start: int, stop: int
    ) -> tuple[Ints, Ints, Ints]:
        if codes is None:
            return self._visit(grove, self.training.codes, grove.unseen, start, stop)
        return self._visit(grove, codes, EVERY_ROW, start, stop)

    def _visit(
        self, grove: Grove, codes: Ints, chosen: Ints, start: int, stop: int
    ) -> tuple[Ints, Ints, Ints]:
        categorical = self.training.coding.categorical_columns
        rows, leaves, starts = visit(
            grove.splits, grove.roots, grove.places, categorical, codes, chosen, start, stop
        )
        return rows, leaves.view(np.uint32), starts
