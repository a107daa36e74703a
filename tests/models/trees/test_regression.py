import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.utils.estimator_checks import parametrize_with_checks

import knockon as ko
from knockon.models.trees.regression import Forest


def problem(rows=300, seed=0):
    """Features, a target and options that use every kind of input."""
    rng = np.random.default_rng(seed)
    features = rng.random((rows, 4))
    features[:, 1] = rng.integers(7, size=rows)
    target = features[:, 0] + features[:, 1] % 2 + rng.normal(size=rows)
    features[rng.random(features.shape) < 0.1] = np.nan
    options = {
        "weights": rng.uniform(0.5, 2, rows),
        "clusters": np.arange(rows) // 3,
        "categorical": [False, True, False, False],
    }
    return features, target, options


@given(seed=st.integers(0, 1000), rows=st.integers(6, 200), trees=st.integers(2, 21))
def test_the_transposed_smoother_is_the_adjoint_of_prediction(seed, rows, trees):
    features, target, options = problem(rows, seed)
    forest = Forest.grow(features, target, **options, trees=trees, seed=seed, n_jobs=1)
    vector, points = np.random.default_rng(seed).normal(size=rows), problem(rows, seed + 1)[0]
    for at, predictions in ((None, forest.out_of_bag()), (points, forest.predict(points))):
        weights = forest.smooth_transposed(vector, at)
        assert weights @ target == pytest.approx(vector @ predictions, abs=1e-9)
        assert weights.sum() == pytest.approx(vector.sum(), abs=1e-9)


def test_out_of_bag_ignores_a_row_and_its_cluster():
    features, target, options = problem()
    forest = Forest.grow(features, target, **options, trees=20)
    smoother = forest.smooth_transposed(np.eye(len(target))).T
    assert smoother.min() == 0
    assert not smoother[options["clusters"][:, None] == options["clusters"]].any()
    changed = Forest.grow(features, target + 50 * (options["clusters"] == 4), **options, trees=20)
    own = options["clusters"] == 4
    assert np.array_equal(changed.out_of_bag()[own], forest.out_of_bag()[own])


def test_threads_and_processes_give_identical_bits():
    features, target, options = problem(1500)

    def results(n_jobs):
        forest = Forest.grow(features, target, **options, trees=50, n_jobs=n_jobs)
        return [forest.out_of_bag(), forest.predict(features), forest.smooth_transposed(target)]

    alone = results(1)
    assert np.array_equal(alone, results(2))
    with joblib.parallel_config(backend="loky"):
        assert np.array_equal(alone, results(2))


def test_row_order_and_units_do_not_matter():
    features, target, options = problem()
    expected = Forest.grow(features, target, **options, trees=20).out_of_bag()
    order = np.random.default_rng(1).permutation(len(target))
    options |= {"weights": 7 * options["weights"][order], "clusters": -options["clusters"][order]}
    moved = Forest.grow(features[order] * [1e6, 1, 3, 1], 100 * target[order], **options, trees=20)
    np.testing.assert_allclose(moved.out_of_bag(), 100 * expected[order], rtol=1e-9)


def test_a_step_is_found_exactly():
    features = np.random.default_rng(0).random((4000, 2))
    forest = Forest.grow(features, features[:, 0] > 0.37, trees=40)
    assert forest.predict([[0.36, 0.5], [0.38, 0.5]]) == pytest.approx([0, 1], abs=0.05)


@pytest.mark.parametrize("when_missing", [0, 1, 5])
def test_missing_values_go_wherever_they_belong(when_missing):
    values = np.random.default_rng(0).random(1000)
    values[:200] = np.nan
    target = np.where(np.isnan(values), when_missing, values > 0.5)
    forest = Forest.grow(values[:, None], target, trees=40)
    assert forest.predict([[np.nan], [0.2], [0.8]]) == pytest.approx([when_missing, 0, 1], abs=0.05)


def test_categories_have_no_order_and_a_new_one_is_typical():
    rng = np.random.default_rng(0)
    levels = rng.integers(60, size=3000)
    forest = Forest.grow(
        levels[:, None], levels % 2 + rng.normal(size=3000) / 2, categorical=[True]
    )
    predictions = forest.predict(np.arange(61)[:, None])
    assert np.abs(predictions[:60] - np.arange(60) % 2).mean() < 0.1
    assert predictions[60] == pytest.approx(0.5, abs=0.15)


def test_a_useless_category_of_many_levels_does_little_harm():
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.random((4000, 3)), rng.integers(1000, size=4000)])
    truth = np.sin(6 * features[:, 0])
    target = truth + rng.normal(size=4000)
    errors = [
        np.std(Forest.grow(features, target, categorical=flags, trees=100).out_of_bag() - truth)
        for flags in (None, [False, False, False, True])
    ]
    assert errors[1] < 1.15 * errors[0]


def test_weights_tilt_the_mean_and_zero_removes_a_row():
    target, weights = np.tile([0.0, 1, 1000], 400), np.tile([1, 3, 0], 400)
    forest = Forest.grow(np.empty((1200, 0)), target, weights=weights, trees=200)
    assert forest.predict(np.empty((1, 0))) == pytest.approx(0.75, abs=0.01)


def test_more_distinct_values_than_codes():
    values = np.random.default_rng(0).normal(size=(70_000, 1))
    forest = Forest.grow(values, values[:, 0], trees=2)
    assert forest.predict([[-1], [2]]) == pytest.approx([-1, 2], abs=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": -np.ones(300)}, "negative"),
        ({"weights": np.ones(3)}, "one value for each"),
        ({"clusters": np.zeros(300)}, "2 or more clusters"),
        ({"categorical": [True]}, "flag for each"),
        ({"trees": 1}, "trees"),
    ],
)
def test_bad_input(change, message):
    features, target, options = problem()
    with pytest.raises(ko.KnockonError, match=message):
        Forest.grow(features, target, **options | change)


def test_the_estimator_takes_names_and_labels():
    features, target, options = problem()
    table = pd.DataFrame(features, columns=list("abcd"))
    labels = [f"c{code}" for code in options["clusters"]]
    fitted = ko.RegressionForest(20, categorical=["b"]).fit(
        table, target, options["weights"], labels
    )
    direct = Forest.grow(features, target, **options, trees=20)
    assert np.array_equal(fitted.out_of_bag(), direct.out_of_bag())
    assert fitted.smooth_transposed([1], table[:1]) @ target == pytest.approx(
        fitted.predict(table[:1])[0]
    )
    with pytest.raises(ko.OptionError, match="'z'"):
        ko.RegressionForest(categorical=["z"]).fit(table, target)


# scikit-learn exempts its own forests from this one check, for the same reason.
UNMET = {"check_sample_weight_equivalence_on_dense_data": "repeating a row changes the subsamples"}


@parametrize_with_checks(
    [ko.RegressionForest(30, n_jobs=1)], expected_failed_checks=lambda _: UNMET
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
