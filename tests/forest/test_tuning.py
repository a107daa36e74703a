"""Leaves and trend, which the forest chooses; and groups of predicted effect."""

import numpy as np
import pandas as pd
import pytest

import knockon as ko

ROLES = {"outcome": "y", "treatment": "z", "covariates": ["a", "b", "c"]}


def trial(effect, seed, rows, **options):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["a", "b", "c"])
    table["z"], table["effect"] = rng.integers(2, size=rows), effect(table)
    table["y"] = table.effect * table.z + rng.normal(size=rows)
    options = {"treatment_model": ko.Bernoulli(0.5), "trees": 200, "n_jobs": 1} | options
    return table, ko.causal_forest(table, **ROLES, **options)


def error(table, fit):
    return np.sqrt(np.mean((fit.predict().estimate - table.effect) ** 2))


def test_weak_effects_get_large_leaves():
    chosen, small = (trial(lambda t: 0.1 * t.a, 0, 6000, leaf_size=size) for size in (None, 5))
    assert error(*chosen) < 0.6 * error(*small)


def test_a_slope_is_not_flattened():
    def slope(table):
        return 2 * table.a + table.b

    table, fit = trial(slope, 0, 3000, trees=400)
    assert error(table, fit) < 0.75 * error(*trial(slope, 0, 3000, outcome_model="forest"))
    effects = fit.predict()
    assert ((effects.conf_low < table.effect) & (table.effect < effects.conf_high)).mean() > 0.9

    assert fit.outcome_weights @ table.y == pytest.approx(fit.estimate, rel=1e-9)
    point = fit.at({"a": 0.9, "b": -0.5, "c": 0})
    assert point.outcome_weights @ table.y == pytest.approx(point.estimate, rel=1e-9)
    edge, beyond = fit.predict(pd.DataFrame({"a": [1, 50], "b": 0, "c": 0})).estimate
    assert beyond == edge


@pytest.fixture(scope="module")
def constant_effects():
    return [trial(lambda t: 0.3, seed, 500, trees=48) for seed in range(60)]


def test_groups_of_predicted_effect_differ_by_chance_alone(constant_effects):
    differences = [fit.by_effect(2).differences() for _, fit in constant_effects]
    scores = np.array([each.estimate / each.std_error for each in differences])
    assert abs(scores.mean()) < 0.4
    assert 0.75 < scores.std() < 1.25


def test_groups_of_predicted_effect_find_real_differences():
    table, fit = trial(lambda t: t.a, 0, 4000)
    groups = fit.by_effect(4).tidy()
    assert groups.group.tolist() == [1, 2, 3, 4]
    assert groups.estimate.to_numpy() == pytest.approx([-0.75, -0.25, 0.25, 0.75], abs=0.2)
    assert not any("picked anew" in note for note in fit.average(subset=table.a > 0).notes)


def test_groups_cut_from_the_predictions_are_cut_again(constant_effects):
    fit = constant_effects[0][1]
    effects, expected = fit.predict().estimate, fit.by_effect(5).tidy().estimate.to_numpy()
    top = fit.average(subset=effects > effects.quantile(0.8))
    assert top.estimate == pytest.approx(expected[-1])
    assert any("picked anew" in note for note in top.notes)
    for split in (fit.by(effects, bins=5), fit.by(pd.qcut(effects, 5))):
        assert split.tidy().estimate.to_numpy() == pytest.approx(expected, abs=0.05)  # ties


def test_a_covariates_own_groups_are_left_alone():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(1000, 4)), columns=["a", "b", "c", "z"])
    table["both"] = table.a & table.b
    table["y"] = 3 * table.both * table.z + rng.normal(size=1000)
    fit = ko.causal_forest(table, **ROLES, trees=100)
    assert fit.average(subset=table.both == 1).estimate == fit.average(subset="both").estimate
