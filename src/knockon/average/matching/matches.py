"""Filling in each unit's outcome under one arm from its nearest units in that arm.

Units with the same covariates form one cell, and matches are found between cells. Ties, however
many, therefore cost nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from knockon.arrays import Flags, Floats, Ints
from knockon.average.matching.nearest import nearest
from knockon.data.sample import Sample
from knockon.errors import FitError
from knockon.models.glm import fit_glm

# Squared distances closer than this are tied. Past this many rows it shrinks, since in one
# dimension a fixed tolerance would tie each unit with ever more of the others.
_TOLERANCE, _TOLERANCE_ROWS = 1e-5, 20_000


@dataclass(frozen=True, eq=False)
class Space:
    """The distinct points that units occupy."""

    points: Floats
    cells: Ints  # each unit's point
    n_jobs: int | None

    @classmethod
    def of(cls, coordinates: Floats, n_jobs: int | None) -> "Space":
        cells = np.zeros(len(coordinates), dtype=np.int64)
        for values in coordinates.T:
            cells, distinct = pd.factorize(cells * len(cells) + pd.factorize(values)[0])
            if len(distinct) == len(cells):
                break
        points = np.zeros((cells.max() + 1, max(coordinates.shape[1], 1)))
        points[cells, : coordinates.shape[1]] = coordinates
        return cls(points, cells, n_jobs)

    def total(self, values: Floats) -> Floats:
        return np.bincount(self.cells, values, minlength=len(self.points))

    def match(self, seekers: Flags, donors: Flags, wanted: int) -> "Matches":
        asking, counts = np.flatnonzero(self.total(seekers)), self.total(donors).astype(np.int64)
        offering = np.flatnonzero(counts)
        links = sparse.csr_array((len(counts), len(counts)))
        if len(asking):
            tolerance = _TOLERANCE * min(1.0, _TOLERANCE_ROWS / len(self.cells)) ** 2
            queries, points = self.points[asking], self.points[offering]
            pairs = nearest(
                queries, points, counts[offering], wanted, tolerance, self.n_jobs
            ).tocoo()
            entries = pairs.data, (asking[pairs.row], offering[pairs.col])
            links = sparse.csr_array(entries, shape=links.shape)
        return Matches(self, links)


@dataclass(frozen=True, eq=False)
class Matches:
    space: Space
    links: sparse.csr_array

    def gather(self, values: Floats) -> Floats:
        """For each unit, the sum of the values in the cells that it is matched to."""
        return (self.links @ self.space.total(values))[self.space.cells]

    def scatter(self, values: Floats) -> Floats:
        """For each unit, the sum of the values of those matched to its cell."""
        return (self.links.T @ self.space.total(values))[self.space.cells]


@dataclass(frozen=True, eq=False)
class Imputation:
    """The mean outcome of the target population, had it all been in one arm."""

    sample: Sample
    space: Space
    target: Floats  # sums to 1
    donors: Flags  # the arm's units that have an outcome
    neighbours: int
    design: Floats | None  # for the regression adjustment, if there is one

    @cached_property
    def outcome(self) -> Floats:
        return np.where(self.donors, self.sample.outcome, 0.0)

    @cached_property
    def need(self) -> Floats:
        return self.target * ~self.donors

    @cached_property
    def matches(self) -> Matches:
        return self.space.match(self.need > 0, self.donors, self.neighbours)

    @cached_property
    def mass(self) -> Floats:
        return self.sample.weights * self.donors

    @cached_property
    def share(self) -> Floats:
        """What a donor's mass is multiplied by to give its share of each unit's matches."""
        matched = self.matches.gather(self.mass)
        return (self.need > 0) / np.where(matched > 0, matched, 1.0)

    @cached_property
    def usage(self) -> Floats:
        """Each donor's weight as a match for others."""
        return self.mass * self.matches.scatter(self.need * self.share)

    @cached_property
    def adjustment(self) -> tuple[Floats, Floats]:
        """The regression's predictions, and what it adds to the outcome weights."""
        if self.design is None or not self.usage.any():
            return np.zeros(len(self.target)), np.zeros(len(self.target))
        glm = fit_glm(self.design, self.outcome, logistic=False, weights=self.usage)
        if glm.rank >= np.count_nonzero(self.usage):
            raise FitError(
                f"Only {np.count_nonzero(self.usage):,} units of one arm serve as matches, too few "
                "to adjust by regression. Use more `neighbours` or fewer covariates."
            )
        gap = (self.need - self.usage) @ self.design
        return glm.predict(self.design), self.usage * glm.sensitivity(self.design, gap)

    def weights(self) -> Floats:
        return self.target * self.donors + self.usage + self.adjustment[1]

    def filled(self) -> Floats:
        fitted = self.adjustment[0]
        return np.where(self.donors, self.outcome, fitted + self._mean(self.outcome - fitted))

    def reuse(self) -> Floats:
        """The part of each donor's squared weight that comes from serving more than one unit."""
        singly = self.mass**2 * self.matches.scatter((self.need * self.share) ** 2)
        return self.usage * (self.usage + 2 * self.target) - singly

    def spread_of_matches(self) -> Floats:
        residual = self.outcome - self.adjustment[0]
        residual = residual - residual[self.donors].mean()
        return self._mean(residual**2) - self._mean(residual) ** 2

    def noise(self) -> Floats:
        """The variance of each reused donor's outcome, among it and its nearest in the same arm."""
        fellows = self.space.match(self.usage > 0, self.donors, self.neighbours + 1)
        centred = self.donors * (self.outcome - self.outcome[self.donors].mean())
        count = np.maximum(fellows.gather(self.donors), 2)
        return (fellows.gather(centred**2) - fellows.gather(centred) ** 2 / count) / (count - 1)

    def _mean(self, values: Floats) -> Floats:
        return self.share * self.matches.gather(self.mass * values)
