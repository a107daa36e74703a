import numpy as np
import pandas as pd
import polars as pl
import pytest

import knockon as ko
from benchmarks.forests.designs import draw, roles

DOSED = {"outcome": "response", "treatment": "dose"}


def first(result):
    return result.tidy().iloc[0]


@pytest.mark.parametrize("options", [{}, DOSED], ids=["binary", "continuous"])
def test_effects_are_recovered(grow, people, options):
    fit = grow(trees=400, **options)
    effects, truth = fit.predict(), 2 * people.age
    assert list(effects) == ["estimate", "std_error", "conf_low", "conf_high"]
    assert np.sqrt(np.mean((effects.estimate - truth) ** 2)) < 0.27
    assert truth.between(effects.conf_low, effects.conf_high).mean() > 0.85
    assert effects.std_error.median() < 0.3
    assert first(fit).conf_low < 1 < first(fit).conf_high


@pytest.mark.parametrize("estimand", ["ate", "att", "atc"])
def test_averages_agree_with_plain_formulas(fit, people, estimand):
    fitted, chance, took = fit._scorer.model.fitted, fit.propensity, people.took.to_numpy()
    residual = people.score.to_numpy() - fitted.baseline - took * fitted.effect
    tilt, member = {"ate": (1, 1 + 0 * took), "att": (chance, took), "atc": (1 - chance, 1 - took)}[
        estimand
    ]
    parts = [
        (1, fitted.effect, member),
        (1, residual, took * tilt / chance),
        (-1, residual, (1 - took) * tilt / (1 - chance)),
    ]
    estimate = sum(sign * np.average(v, weights=w) for sign, v, w in parts)
    influence = sum(sign * w * (v - np.average(v, weights=w)) / w.sum() for sign, v, w in parts)
    row = first(fit.average(estimand))
    assert (row.term, row.status) == (estimand, "sound")
    assert (row.estimate, row.std_error) == pytest.approx((estimate, np.linalg.norm(influence)))


def test_the_ate_interval_covers():
    errors = []
    for seed in range(150):
        table, _, truth = draw("aw2", 500, seed, columns=3)
        row = first(ko.causal_forest(table, **roles(table), trees=40, seed=seed, n_jobs=1))
        errors.append((row.estimate - truth) / row.std_error)
    assert 0.9 <= np.mean(np.abs(errors) < 1.96) <= 0.99
    assert 0.85 < np.std(errors) < 1.15


def test_a_large_effect_is_not_shrunk_by_noisy_propensities():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(20_000), "w": rng.integers(2, size=20_000)})
    table["y"] = 10 * table.w + rng.normal(size=20_000)
    row = first(ko.causal_forest(table, outcome="y", treatment="w", covariates="x", trees=100))
    assert abs(row.estimate - 10) < 3 * row.std_error < 0.06


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimand": "att", "weights": "weight", "cluster": "school"},
        {"estimand": "atc", "subset": "older"},
        {"estimand": "overlap", "treatment_model": ko.Bernoulli(0.5)},
        {"covariates": []},
        DOSED,
        DOSED | {"estimand": "overlap", "weights": "weight"},
    ],
)
def test_outcome_weights_reproduce_the_estimates(grow, people, options):
    fit = grow(trees=20, **options)
    outcome = people[fit.outcome_name]
    for result in fit, fit.at(people.iloc[[3]]):
        assert result.outcome_weights @ outcome == pytest.approx(first(result).estimate, abs=1e-9)
        assert result.outcome_weights.sum() == pytest.approx(0, abs=1e-9)


def test_balance_reads_the_weights(fit):
    table = ko.balance(fit, covariates="age").tidy().set_index("method").std_difference
    assert abs(table["Causal forest"]) < 0.05 < 0.3 < table["Unadjusted"]
    point = fit.at({"age": 0.9, "income": 0, "town": "east"})
    assert len(ko.balance(point).tidy())


def test_clusters_stop_copied_rows_from_counting_twice(grow, people):
    copied = grow(pd.concat([people] * 3), cluster="id")
    assert first(copied).std_error == pytest.approx(first(grow()).std_error, rel=0.1)


def test_weights_move_the_target(grow, people):
    row = first(grow(people.assign(weight=people.age**2), weights="weight"))
    assert row.conf_low < 1.5 < row.conf_high
    assert row.conf_low > 1.1


def test_a_known_design_sets_the_propensity(grow):
    assert (grow(treatment_model=ko.Bernoulli(0.5), trees=8).propensity == 0.5).all()


def test_threads_give_identical_bits(grow):
    one, two = (grow(n_jobs=n_jobs, cluster="school") for n_jobs in (1, 2))
    assert one.tidy().equals(two.tidy())
    assert one.predict().equals(two.predict())
    assert np.array_equal(one.outcome_weights, two.outcome_weights)
    assert one.rank_effects().tidy().equals(two.rank_effects().tidy())
    assert not one.tidy().equals(grow(cluster="school", seed=1).tidy())


def test_row_order_units_and_library_do_not_matter(grow, people):
    expected = grow(unit="id").predict()
    moved = people.sample(frac=1, random_state=0).assign(income=lambda t: 1000 * t.income + 5)
    result = grow(pl.from_pandas(moved), unit="id").predict()
    pd.testing.assert_frame_equal(result.loc[expected.index], expected, rtol=1e-9)


def test_prediction_matches_columns_by_name(fit, people):
    table = people.iloc[10:15]
    expected = fit.predict(table)
    assert list(expected.index) == [10, 11, 12, 13, 14]
    assert fit.predict(table[["town", "income", "age"]]).equals(expected)
    assert first(fit.at(table.iloc[0])).estimate == expected.estimate.iloc[0]
    unseen = fit.predict(table.assign(town="west"))
    assert unseen.estimate.to_numpy() == pytest.approx(expected.estimate, abs=0.4)
    assert (fit.predict(table, level=0.5).conf_low > expected.conf_low).all()
    with pytest.raises(ko.DataError, match="'income'"):
        fit.predict(table.drop(columns="income"))


def test_a_rule_that_the_forest_blurs_is_still_marked(grow, people):
    table = people.assign(took=people.age + people.weight > 1.75)
    covariates = ["age", "weight", "income"]
    assert first(grow(table, covariates=covariates, treatment_model="forest")).status != "sound"
    with pytest.raises(ko.OverlapError):
        grow(table, covariates=covariates)


def test_one_dominant_cluster_is_noted(grow, people):
    fit = grow(people.assign(school=people.school * people.older), cluster="school", trees=8)
    assert "only 4 of equal size" in fit.notes[-1]


def test_poor_overlap_is_marked(grow, people):
    table = people.assign(took=people.took * (people.age > 0.4))
    fit = grow(table, covariates="age", trees=400)
    assert first(fit).status == "extrapolated"
    assert "no counterparts" in fit.notes[0]
    assert set(fit.best_linear_projection().tidy().status) == {"extrapolated"}
    assert first(fit.average("att")).status == "sound"


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"took": lambda t: t.index < 3}, {}, "fewer than 5 treated"),
        ({"took": lambda t: t.town == "east"}, {}, "all but decide 'took'"),
        ({"took": lambda t: t.school == 1}, {"cluster": "school"}, "only one cluster"),
        ({}, {"cluster": "town"}, "4 or more clusters"),
        ({}, DOSED | {"estimand": "att"}, "no treated group"),
        ({}, DOSED | {"treatment_model": ko.Bernoulli(0.5)}, "two arms"),
        ({}, {"treatment_model": "linear"}, "known design"),
        ({}, {"trees": 4}, "8 or more"),
        ({}, {"trees": 10**9}, "limit"),
        ({}, {"clip": 0.7}, "clip"),
    ],
)
def test_bad_input(grow, people, change, options, message):
    with pytest.raises(ko.KnockonError, match=message):
        grow(people.assign(**change), **options)
