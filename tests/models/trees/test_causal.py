"""The causal forest's sums against a second version that holds every weight."""

import numpy as np
import pytest
from scipy.stats import norm

from knockon.models.trees.causal import SlopeForest
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.growing import Settings, Training
from knockon.models.trees.splitting import COLUMN, CUT, LEFT

ROWS = 300
rng = np.random.default_rng(0)
FEATURES = np.column_stack([rng.random((ROWS, 2)), rng.integers(5, size=ROWS)])
DOSE, WEIGHTS = rng.normal(size=ROWS), rng.uniform(0.5, 2, ROWS)
OUTCOME = DOSE * (FEATURES[:, 0] + FEATURES[:, 2] % 2) + rng.normal(size=ROWS)


@pytest.fixture(scope="module")
def forest():
    training = Training.prepare(FEATURES, [OUTCOME], WEIGHTS, categorical=[False, False, True])
    return SlopeForest(Ensemble.grow(training, OUTCOME, DOSE, Settings(40)), DOSE)


def leaf_of(grove, tree, codes):
    codes, node = [grove.places[tree, codes[0]], *codes[1:]], grove.roots[tree]
    while node >= 0:
        split = grove.splits[node]
        node = split[LEFT + (codes[split[COLUMN]] > split[CUT])]
    return node


def tree_weights(ensemble, row, out_of_bag):
    for grove in ensemble.groves:
        for tree in range(len(grove.roots)):
            honest, unseen = (
                np.unpackbits(bits[tree], count=ROWS, bitorder="little")
                for bits in (grove.honest, grove.unseen)
            )
            if unseen[row] or not out_of_bag:
                leaves = np.array([leaf_of(grove, tree, c) for c in ensemble.training.codes])
                neighbours = honest * (leaves == leaves[row])
                yield WEIGHTS * neighbours / neighbours.sum()


@pytest.mark.parametrize("out_of_bag", [True, False])
@pytest.mark.parametrize("row", [0, 7, 299])
def test_slope_variance_and_weights(forest, row, out_of_bag):
    by_tree = np.array(list(tree_weights(forest.ensemble, row, out_of_bag)))
    by_tree /= by_tree.sum(axis=1).mean()
    weights = by_tree.mean(axis=0)
    slope, intercept = np.polyfit(DOSE, OUTCOME, 1, w=np.sqrt(weights))
    dose = DOSE - weights @ DOSE
    scores = by_tree @ (dose * (OUTCOME - intercept - slope * DOSE)) / (weights @ dose**2)
    bags = scores.reshape(-1, 2)
    between, noise = np.mean(bags.mean(axis=1) ** 2), bags.var(axis=1).mean()
    gap, error = between - noise, max(between, noise) * np.sqrt(2 / len(bags))
    variance = gap + error * norm.pdf(gap / error) / norm.cdf(gap / error)

    features = None if out_of_bag else FEATURES
    slopes, variances = forest.predict_with_variance(features)
    assert (slopes[row], variances[row]) == pytest.approx((slope, variance))
    transposed = forest.smooth_transposed(np.eye(ROWS)[row], features)
    assert transposed == pytest.approx(weights * dose / (weights @ dose**2))
    if not out_of_bag:
        matrix = forest.ensemble.matrix(forest.ensemble.encode(FEATURES[[row]]))
        assert matrix.toarray()[0] == pytest.approx(weights)
