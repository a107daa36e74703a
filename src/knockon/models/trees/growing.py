"""Grow honest trees, a few at a time."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knockon.arrays import Flags, Floats, Ints
from knockon.errors import DataError, require_count
from knockon.models.trees.categories import place_levels
from knockon.models.trees.coding import RankCoding, as_features
from knockon.models.trees.pruning import prune
from knockon.models.trees.routing import carry, descend
from knockon.models.trees.sampling import SamplingUnits, flip_bits
from knockon.models.trees.splitting import SEED_LIMIT, choose_splits

MOST_TREES = 100_000


@dataclass(frozen=True)
class Training:
    """Rows made ready for growing. Forests for several targets can share them."""

    coding: RankCoding
    codes: Ints
    weights: Floats
    units: SamplingUnits

    @classmethod
    def prepare(
        cls,
        features: Floats,
        targets: list[Floats],
        weights: Floats | None = None,
        clusters: Ints | None = None,
        categorical: Flags | None = None,
    ) -> "Training":
        features = as_features(features)
        rows, width = features.shape
        weights = np.ones(rows) if weights is None else np.asarray(weights, dtype=np.float64)
        clusters = None if clusters is None else np.asarray(clusters)
        if any(c is not None and c.shape != (rows,) for c in [*targets, weights, clusters]):
            raise DataError(
                f"Targets, weights and clusters need one value for each of {rows} rows."
            )
        if not all(np.isfinite(column).all() for column in [*targets, weights]):
            raise DataError("A forest's target and weights cannot be missing or infinite.")
        if (weights < 0).any() or not weights.any():
            raise DataError("A forest's weights cannot be negative, or all zero.")
        flags = np.asarray([] if categorical is None else categorical, dtype=bool)
        flags = flags if flags.size else np.zeros(width, bool)
        if flags.shape != (width,):
            raise DataError(f"categorical needs a flag for each of {width} columns.")
        coding = RankCoding.learn(features, flags)
        codes = coding.encode(features)
        units = SamplingUnits.arrange(codes, weights, clusters, targets)
        return cls(coding, codes, weights / weights.mean(), units)

    @cached_property
    def varies(self) -> bool:
        """Whether any feature does."""
        return bool((self.codes != self.codes[0]).any())


@dataclass(frozen=True)
class Settings:
    trees: int
    leaf_size: int = 5
    candidates: int | None = None  # the mean number of columns tried at a node
    seed: int = 0
    stream: int = 0  # keeps apart the draws of forests that share a seed

    def __post_init__(self) -> None:
        require_count("trees", self.trees, least=2, most=MOST_TREES)
        require_count("leaf_size", self.leaf_size, most=1 << 28)
        require_count("seed", self.seed, least=0)
        if self.candidates is not None:
            require_count("candidates", self.candidates)


class Grove(NamedTuple):
    """A few trees, with their splits and leaves laid end to end."""

    splits: Ints
    roots: Ints
    places: Ints  # for each tree, the rank of every categorical level
    means: Floats  # for each leaf, the mean moments of its honest rows
    honest: Ints  # for each tree, a bit for every training row that fills its leaves
    unseen: Ints  # for each tree, a bit for every training row that is out of bag


def grow_grove(
    training: Training,
    values: Floats,
    moments: Floats,
    causal: bool,
    settings: Settings,
    trees: range,
) -> Grove:
    """Grow trees that split on `values` (weight, outcome, treatment) and average `moments`."""
    rng = np.random.default_rng([settings.seed, settings.stream, trees.start])
    codes, coding = training.codes, training.coding
    categorical = coding.categorical_columns
    candidate_counts = _candidate_counts(codes.shape[1], settings.candidates, rng)
    honest = np.zeros((len(trees), (len(codes) + 7) // 8), np.uint8)
    unseen = np.full_like(honest, 255)
    all_splits, roots, all_places, means = [], [], [], []
    leaf_count = 0
    seeds = rng.integers(1, SEED_LIMIT, size=len(trees))
    hands = training.units.deal(len(trees), 2 if causal else 1, rng)
    for tree, (choosers, fillers) in enumerate(hands):
        own_codes, own_values = codes.take(choosers, axis=0), values.take(choosers, axis=0)
        places = place_levels(own_codes, own_values, causal, coding.level_starts, rng)
        if categorical:
            own_codes[:, :categorical] = places[own_codes[:, :categorical]]
        splits = choose_splits(
            own_codes, own_values, causal, int(settings.leaf_size), candidate_counts, seeds[tree]
        )
        leaves = np.empty(len(fillers), np.int32)
        descend(splits, 0 if len(splits) else ~0, places, categorical, codes, fillers, leaves)
        # A tree has one more leaf than splits, which says how many splits came before.
        splits, root, sizes = prune(splits, leaves, leaf_count - tree, leaf_count)
        sums = np.zeros((len(sizes), moments.shape[1]))
        carry(moments, fillers, sums, leaves.view(np.uint32))
        flip_bits(honest[tree], fillers)
        flip_bits(unseen[tree], choosers)
        flip_bits(unseen[tree], fillers)
        leaf_count += len(sizes)
        all_splits.append(splits)
        roots.append(root)
        all_places.append(places)
        means.append(sums / sizes[:, None])
    return Grove(
        np.concatenate(all_splits),
        np.array(roots, np.int32),
        np.array(all_places),
        np.concatenate(means),
        honest,
        unseen,
    )


def _candidate_counts(width: int, mean: int | None, rng: np.random.Generator) -> Ints:
    mean = mean or math.ceil(math.sqrt(width) + 20)
    return rng.poisson(min(mean, width), 512).clip(1, width)
