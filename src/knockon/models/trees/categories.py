"""Put the levels of categorical columns in an order, so that a tree can cut them like numbers.

Ordering levels by their mean score would let a column of many levels fit noise, and win every
split. So each tree shrinks the means under a random-effects model, and adds noise that fades as a
mean becomes reliable. The order is then random where levels do not differ, and follows the means
where they do. A level with no rows is all noise, so across trees it behaves as a typical level.
"""

from itertools import pairwise

import numpy as np

from knockon.arrays import Floats, Ints

# How fast the noise fades. At 1/2 the result is a draw from the posterior, which leaves about
# twice as much confounding by a category unadjusted, and guards no better against noise.
FADING = 4


def place_levels(
    codes: Ints, values: Floats, causal: bool, level_starts: Ints, rng: np.random.Generator
) -> Ints:
    """Each level's rank within its column, from the rows that choose one tree's splits."""
    places = np.zeros(max(level_starts[-1], 1), np.uint16)
    if len(level_starts) == 1 or len(codes) == 0:
        return places
    scores = _root_scores(values, causal)
    for column, (start, stop) in enumerate(pairwise(level_starts)):
        means = _noisy_means(codes[:, column] - start, stop - start, scores, rng)
        places[start + np.argsort(means)] = np.arange(stop - start)
    return places


def _root_scores(values: Floats, causal: bool) -> Floats:
    """The scores that the root splits on, scaled to unit variance."""
    weights, outcome, treatment = values.T
    scores = weights * (outcome - weights @ outcome / weights.sum())
    if causal:
        dose = treatment - weights @ treatment / weights.sum()
        information = weights * dose * dose
        scores = dose * scores - information * (dose @ scores / (information.sum() or 1.0))
    return scores / (np.sqrt(scores @ scores / len(scores)) or 1.0)


def _noisy_means(levels: Ints, count: int, scores: Floats, rng: np.random.Generator) -> Floats:
    sizes = np.bincount(levels, minlength=count)
    sums = np.bincount(levels, scores, minlength=count)
    within, between = variance_components(sizes, sums)
    shrinkage = within / (within + sizes * between)
    shrunk = sums * shrinkage * between / within
    return shrunk + np.sqrt(between) * shrinkage**FADING * rng.standard_normal(count)


def variance_components(sizes: Ints, sums: Floats) -> tuple[float, float]:
    """The variance within and between levels, by moments, of centred scores of unit variance."""
    rows, present = int(sizes.sum()), int(np.count_nonzero(sizes))
    explained = float(sums @ (sums / np.maximum(sizes, 1)))
    within = max((rows - explained) / (rows - present), 1e-6) if rows > present else 1.0
    between = (explained - (present - 1) * within) / max(rows - int(sizes @ sizes) / rows, 1.0)
    return within, max(between, 1e-9)
