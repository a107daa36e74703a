"""The variance to expect at each coarsening level, given what earlier outcomes showed.

A few clusters can show a low variance by chance, and a search would seize on it. But the true
variance grows smoothly with cluster size, so each estimate is drawn towards what the finer
clusterings imply, as far as its degrees of freedom warrant.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from knockon.arrays import Floats, Ints
from knockon.experiment.planning.objective import size_term

# The slope of log variance on log S is 0 for independent outcomes, and 1 if a cluster moves as
# one. The data weigh these typical sizes of it. It is forgotten as log S grows by about `MEMORY`.
SLOPES, MEMORY = np.geomspace(0.1, 0.64, 5), 5.0
# Levels are not quite nested, so this share of one's sampling error is not shared by the next.
UNSHARED_ERROR = 0.1
LEAST_RATIO = 1e-3


def expected_variances(levels: Sequence[Ints], shown: Floats) -> tuple[Floats, Floats]:
    """Each variance's posterior mean, and the variance of its logarithm. Individuals come first."""
    ratios = np.maximum(shown / shown[0], LEAST_RATIO)
    halves = np.array([freedom(*level) for level in zip(levels, ratios, strict=True)]) / 2
    # The mean and variance of the logarithm of a chi-square over its degrees of freedom.
    shortfall, scatter = special.digamma(halves) - np.log(halves), special.polygamma(1, halves)
    observed = np.log(ratios) - (shortfall - shortfall[0])
    added = np.maximum(scatter - scatter[0], 0)
    noise = np.minimum.outer(added, added) + np.diag(UNSHARED_ERROR * added + 1e-9)

    growth = np.log([max(size_term(labels) * len(labels), 1) for labels in levels])
    # Coarser levels are left out, or they would round off the corner at a village's size.
    ends = range(1, len(levels) + 1)
    curve, uncertainty = np.transpose(
        [curve_end(growth[:r], observed[:r], noise[:r, :r]) for r in ends]
    )
    # Merging neighbours is never expected to lower the variance.
    expected = shown[0] * np.exp(np.maximum.accumulate(curve + uncertainty / 2))
    return expected, uncertainty + scatter[0]


def curve_end(growth: Floats, observed: Floats, noise: Floats) -> tuple[float, float]:
    """The last point's posterior mean and variance, on a curve with an Ornstein-Uhlenbeck slope."""

    def reach(distance: Floats) -> Floats:
        return -MEMORY * np.expm1(-np.abs(distance) / MEMORY)

    rise, apart = reach(growth), reach(growth[:, None] - growth)
    shape = MEMORY * (2 * np.minimum.outer(growth, growth) - np.add.outer(rise, rise) + apart)
    means, uncertainties, evidence = [], [], []
    for slope in SLOPES:
        prior, surprise = slope**2 * shape, observed - slope * rise
        precision = np.linalg.inv(prior + noise)
        gain = prior[-1] @ precision
        means.append(slope * rise[-1] + gain @ surprise)
        uncertainties.append(gain @ noise[-1])
        evidence.append((np.linalg.slogdet(precision)[1] - surprise @ precision @ surprise) / 2)
    weights = special.softmax(evidence)
    mean = weights @ means
    return mean, max(weights @ (uncertainties + np.square(means - mean)), 0)


def freedom(labels: Ints, ratio: float) -> float:
    """Satterthwaite's degrees of freedom for a variance `ratio` times that of individuals."""
    sizes = np.bincount(labels).astype(float)
    growth = np.log(sizes @ sizes / len(labels))
    slope = np.clip(np.log(ratio) / growth, 0, 1) if growth else 0
    # Centring the outcomes takes most from the totals of the largest clusters.
    parts = sizes ** (1 + slope) * (1 - sizes / len(labels))
    return max(float(parts.sum() ** 2 / (parts @ parts)) - 1, 1.0)
