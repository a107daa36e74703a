import numpy as np
import pytest

from knockon.models.trees.levels import LevelledForest
from knockon.models.trees.regression import Forest


def grown(strength, clustered=False):
    generator = np.random.default_rng(0)
    features = np.column_stack(
        [generator.integers(40, size=(1500, 2)), generator.random((1500, 3))]
    )
    truth = strength * (features[:, 0] % 2 + features[:, 1] % 2) + 2 * features[:, 2]
    target = truth + generator.normal(size=1500)
    forest = Forest.grow(
        features,
        target,
        weights=generator.integers(4, size=1500),
        clusters=np.arange(1500) // 5 if clustered else None,
        categorical=np.arange(5) < 2,
        trees=60,
    )
    return LevelledForest.around(forest, target), features, target, truth


@pytest.mark.parametrize("clustered", [False, True])
def test_it_is_still_linear_in_the_target(clustered):
    forest, features, target, _ = grown(1, clustered)
    vector = np.random.default_rng(1).normal(size=1500)
    new = features[:200] + np.array([3, 0, 0.1, 0, 0])  # with levels that it never saw
    assert len(forest.stages) == 2
    assert forest.smooth_transposed(vector) @ target == pytest.approx(vector @ forest.out_of_bag())
    found = forest.smooth_transposed(vector[:200], new) @ target
    assert found == pytest.approx(vector[:200] @ forest.predict(new))


def test_a_row_s_own_outcome_stays_out_of_its_prediction():
    forest = grown(1, clustered=True)[0]
    weights = forest.stages[0][0].transposed(np.eye(1, 1500, 7)[0], None)
    assert not weights[5:10].any() and weights.any()


def test_it_restores_the_levels_that_the_forest_shrank():
    forest, features, _, truth = grown(1)
    odd = features[:, 0] % 2 == 1

    def lost(predictions):
        return (truth - predictions)[odd].mean() - (truth - predictions)[~odd].mean()

    assert abs(lost(forest.out_of_bag())) < lost(forest.forest.out_of_bag()) / 2


def test_categories_that_do_not_matter_are_mostly_left_alone():
    forest, generator = grown(0)[0].forest, np.random.default_rng(2)
    stages = [LevelledForest.around(forest, generator.normal(size=1500)).stages for _ in range(50)]
    assert sum(map(len, stages)) <= 10  # of 100 columns
