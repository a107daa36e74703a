"""Dealing rows into folds for cross-fitting."""

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.data.columns import column, group_codes
from knockon.data.sample import Sample
from knockon.errors import DataError, OptionError, require_count

MOST_FOLDS = 1_000
MOST_REPEATS = 1_000


def random_folds(
    strata: Floats, order: Ints, clusters: Ints | None, count: int, generator: np.random.Generator
) -> Ints:
    """Folds of equal size, alike in `strata`, that keep each cluster whole.

    Rows are drawn in `order`, so that the way the table was sorted does not matter.
    """
    if clusters is not None:
        means = np.bincount(clusters, strata) / np.bincount(clusters)
        first_seen = np.unique(clusters[order], return_index=True)[1]
        return random_folds(means, np.argsort(first_seen), None, count, generator)[clusters]
    shuffled = generator.permutation(order)
    dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
    folds = np.empty(len(order), dtype=np.int16)
    folds[dealt] = np.arange(len(order)) % count
    return folds


def given_folds(sample: Sample, name: str) -> Ints:
    folds, labels = group_codes(column(sample.frame, name, "folds"), "folds")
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


def check_folds(folds: int | str, repeats: int) -> None:
    if not isinstance(folds, str):
        require_count("folds", folds, most=MOST_FOLDS)
    require_count("repeats", repeats, most=MOST_REPEATS)
    if repeats > 1 and (isinstance(folds, str) or folds == 1):
        raise OptionError("`repeats` draws the folds again, so `folds` must be a number above 1.")
