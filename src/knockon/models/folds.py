"""Dealing units into folds for cross-fitting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from knockon.arrays import Flags, Floats, Ints
from knockon.data.columns import group_codes
from knockon.data.sample import Sample
from knockon.errors import DataError, OptionError, require_count
from knockon.models.learners.base import Learner
from knockon.reuse import once

MOST_FOLDS = 1_000
MOST_REPEATS = 1_000
_PATCHES_PER_FOLD = 4


@dataclass(frozen=True, eq=False)
class Folds:
    """Each unit's fold. A cluster is never split, and with one fold nothing is held out."""

    labels: Ints
    order: Ints | None = None  # of the rows, for learners that draw them at random
    ties: sparse.csr_array | None = None

    @classmethod
    def none(cls, size: int, order: Ints | None = None) -> "Folds":
        return cls(np.zeros(size, dtype=np.int16), order)

    @classmethod
    def draw(
        cls,
        sample: Sample,
        folds: int | str,
        repeats: int,
        generator: np.random.Generator,
        *,
        arm: Floats,
        ties: sparse.csr_array | None = None,
        tie_breakers: Sequence[Floats] = (),
    ) -> list["Folds"]:
        """One for each repeat: as given in a column, or else at random.

        Random folds take whole clusters, or else connected patches of a network, or else units.
        Clusters and units are dealt so that the folds are alike in `arm` and in missing outcomes.
        """
        order = once(
            lambda: sample.canonical_order(tie_breakers), "order", sample.treatment, *tie_breakers
        )
        if isinstance(folds, str):
            return [cls(_given(sample, folds), order, ties)]
        if folds == 1:
            return [cls.none(len(sample), order)]
        strata = (2 * (arm > arm.mean()) + sample.observed).astype(np.int8)

        def deal() -> Ints:
            if ties is not None and sample.clusters is None:
                return _by_patch(ties, folds, generator)
            return _stratified(strata, order, sample.clusters, folds, generator)

        return [cls(deal(), order, ties) for _ in range(repeats)]

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    def held_out(self, fold: int) -> Ints:
        if not self.labels.any():
            return np.arange(len(self.labels))
        return np.flatnonzero(self.labels == fold)

    def training(self, fold: int, usable: Flags, learner: Learner) -> Ints:
        """All but the fold and its neighbours, who stay only if they are most of what is left."""
        others = self.labels != fold
        if not others.any():
            others = ~others
        elif self.ties is not None:
            apart = others & (self.ties @ (~others).astype(float) == 0)
            others = apart if 2 * apart.sum() >= others.sum() else others
        chosen = others & usable
        if chosen.sum() < 2:
            raise DataError(
                "Leaving out one fold leaves fewer than two rows of an arm to learn from. Use "
                "folds that each hold both arms, or set `folds` to 1."
            )
        if learner.parametric or self.order is None:
            return np.flatnonzero(chosen)
        return self.order[chosen[self.order]]

    def overfitted(self, learners: Iterable[Learner]) -> list[Learner]:
        """The learners whose residuals would be too small, as they predict their own rows."""
        return [learner for learner in learners if learner.overfits and len(self) == 1]


def require_folds(folds: int | str, repeats: int) -> None:
    if not isinstance(folds, str):
        require_count("folds", folds, most=MOST_FOLDS)
    require_count("repeats", repeats, most=MOST_REPEATS)
    if repeats > 1 and (isinstance(folds, str) or folds == 1):
        raise OptionError("`repeats` draws the folds again, so `folds` must be a number above 1.")


def _stratified(
    strata: Floats, order: Ints, clusters: Ints | None, count: int, generator: np.random.Generator
) -> Ints:
    if clusters is not None:
        means = np.bincount(clusters, strata) / np.bincount(clusters)
        first_seen = np.unique(clusters[order], return_index=True)[1]
        return _stratified(means, np.argsort(first_seen), None, count, generator)[clusters]
    shuffled = generator.permutation(order)
    dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
    folds = np.empty(len(order), dtype=np.int16)
    folds[dealt] = np.arange(len(order)) % count
    return folds


def _by_patch(ties: sparse.csr_array, count: int, generator: np.random.Generator) -> Ints:
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size = ties.shape[0]
    patches, patch = min(count * _PATCHES_PER_FOLD, size), np.empty(size, dtype=np.int64)
    patch[reverse_cuthill_mckee(ties, symmetric_mode=True)] = np.arange(size) * patches // size
    return generator.permutation(patches)[patch] % count


def _given(sample: Sample, name: str) -> Ints:
    folds, labels = group_codes(sample.column(name, "folds"), "folds")
    if not 2 <= len(labels) <= MOST_FOLDS:
        raise DataError(
            f"Column {name!r} (folds) must have from 2 to {MOST_FOLDS:,} values, "
            f"not {len(labels):,}."
        )
    if sample.clusters is not None:
        pairs = np.unique(sample.clusters * len(labels) + folds)
        if len(pairs) > sample.clusters.max() + 1:
            raise DataError(
                f"Column {name!r} (folds) splits a cluster, so a model would be tested on rows "
                "that it has in effect seen. Give each cluster one fold, or make `folds` a number."
            )
    return folds
