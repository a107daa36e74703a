import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import knockon as ko
from knockon.experiment.analysis.contact import Contact


def by_the_book(outcome, regressors, labels):
    """CR2 and Imbens and Kolesár's degrees of freedom for the first regressor, the slow way."""
    solver = np.linalg.pinv(regressors)
    annihilator = np.eye(len(outcome)) - regressors @ solver
    residuals, together = annihilator @ outcome, labels[:, None] == labels
    adjusted = np.zeros((len(outcome), labels.max() + 1))
    for k in range(labels.max() + 1):
        rows = labels == k
        values, vectors = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        root = np.where(values > 1e-9, np.abs(values + 1e-300) ** -0.5, 0)
        adjusted[rows, k] = vectors @ (root * (vectors.T @ solver[0, rows]))
    pairs = np.outer(residuals, residuals)[together & ~np.eye(len(outcome), dtype=bool)]
    shared = np.clip(pairs.mean() / np.mean(residuals**2), 0, 0.999)
    working = (1 - shared) * np.eye(len(outcome)) + shared * together
    spectrum = np.linalg.eigvalsh(adjusted.T @ annihilator @ working @ annihilator @ adjusted)
    freedom = spectrum.sum() ** 2 / np.sum(spectrum**2)
    return solver[0] @ outcome, np.linalg.norm(residuals @ adjusted), freedom


def villages(seed, count=10):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(count), 1 + rng.geometric(0.15, count))
    table = pd.DataFrame({"cluster": labels, "treatment": rng.permutation(count)[labels] % 2})
    table["x"], table["z"] = rng.normal(size=len(table)), rng.normal(size=count)[labels]
    table["y"] = table["x"] + rng.normal(size=count)[labels] + rng.normal(size=len(table))
    return table


def first_row(table, **options):
    return ko.cluster_effect(table, outcome="y", **options).tidy().iloc[0]


@given(st.integers(0, 10_000), st.sampled_from([[], ["x"], ["x", "z", "twice", "first"]]))
def test_agrees_with_full_matrices(seed, covariates):
    table = villages(seed)
    table["twice"], table["first"] = 2 * table["x"], 1.0 * (table["cluster"] == 0)
    regressors = table.assign(one=1.0)[["treatment", "one", *covariates]].to_numpy(float)
    expected = by_the_book(table["y"].to_numpy(), regressors, table["cluster"].to_numpy())
    fit = ko.cluster_effect(table, outcome="y", covariates=covariates)
    row = fit.tidy().iloc[0]
    assert (row.estimate, row.std_error, fit.degrees_of_freedom) == pytest.approx(expected)


def test_equal_clusters_give_the_t_test_on_their_means():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"cluster": np.arange(60) // 5, "y": rng.normal(size=60)})
    table["treatment"] = table["cluster"] % 2
    means = table.groupby("cluster")["y"].mean()
    expected, row = stats.ttest_ind(means[1::2], means[::2]), first_row(table)
    assert row.p_value == pytest.approx(expected.pvalue)
    assert (row.conf_low, row.conf_high) == pytest.approx(tuple(expected.confidence_interval()))


def test_covers_with_ten_unequal_clusters():
    covered = [first_row(villages(seed), covariates="x").p_value > 0.05 for seed in range(1500)]
    assert 0.93 <= np.mean(covered) <= 0.975


def test_ratio_is_of_sums_and_its_standard_error_is_right():
    rows = []
    for seed in range(300):
        table, rng = villages(seed, 30), np.random.default_rng([seed, 1])
        table["visits"] = rng.poisson(3 * np.exp(table["x"] / 2))
        table["y"] = rng.binomial(table["visits"], stats.norm.cdf(table["z"] / 3))
        rows.append(first_row(table, denominator="visits"))
    sums = table.groupby("treatment")[["y", "visits"]].sum()
    assert rows[-1].estimate == pytest.approx((sums["y"] / sums["visits"]).diff()[1])
    found = pd.DataFrame(rows)
    assert found["std_error"].mean() == pytest.approx(found["estimate"].std(), rel=0.12)
    assert 0.92 <= np.mean(found["p_value"] > 0.05) <= 0.98


def test_weights_and_subset_choose_the_average():
    table = villages(0).assign(w=lambda t: np.exp(t["x"]), keep=lambda t: t["x"] > -1)
    kept = table[table["keep"]]
    means = [np.average(arm["y"], weights=arm["w"]) for _, arm in kept.groupby("treatment")]
    assert first_row(table, weights="w", subset="keep").estimate == pytest.approx(np.diff(means)[0])


def test_earlier_outcomes_narrow_the_interval(town):
    design = ko.causal_clustering(town.network, xi=1, clusters=town.streets)
    table = design.assign().assign(before=town.earlier.to_numpy())
    table["y"] = table["before"] + np.random.default_rng(0).normal(0, 0.3, town.size)
    assert first_row(table, pre_outcome="before").std_error < 0.3 * first_row(table).std_error


def test_a_stated_spillover_widens_by_the_ties_between_arms(town, finished):
    treatment = finished["treatment"].to_numpy()
    to_treated, to_rest = town.shares @ treatment, town.shares @ (1 - treatment)
    bias = 0.5 * (to_rest[treatment == 1].mean() + to_treated[treatment == 0].mean())
    fit = ko.cluster_effect(finished, outcome="y", network=town.network, spillover=0.5)
    for row in (fit.tidy().iloc[0], first_row(finished)):
        assert (row.conf_low + bias, row.conf_high - bias) == pytest.approx(fit.unwidened)


@pytest.mark.parametrize("options", [{}, {"spillover": 0.5}, {"steps": 1}])
def test_p_value_is_where_the_interval_touches_zero(town, finished, options):
    options = {"network": town.network, **options}
    p_value = first_row(finished, **options).p_value
    assert first_row(finished, level=1 - p_value, **options).conf_low == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("spillover", [-3, 3])
def test_estimated_spillover_restores_coverage(town, spillover):
    design, rng = ko.causal_clustering(town.network, xi=30), np.random.default_rng(0)
    truth, covered, plain = 0.3 + spillover * town.tied.mean(), [], []
    for seed in range(200):
        table = town.run(design.assign(seed), rng, spillover=spillover)
        fit = ko.cluster_effect(table, outcome="y", network=town.network, draws=0)
        row = fit.tidy().iloc[0]
        covered.append(abs(fit.corrected[0] - truth) < 2 * fit.corrected[1])
        plain.append(fit.unwidened[0] < truth < fit.unwidened[1])
        assert row.conf_low <= fit.corrected[0] - 1.96 * fit.corrected[1]
        assert row.conf_high >= fit.corrected[0] + 1.96 * fit.corrected[1]
    assert 0.92 <= np.mean(covered) <= 0.99 and np.mean(plain) < 0.1


def test_a_spillover_far_beyond_the_design_is_noticed(town):
    design = ko.causal_clustering(town.network, spillover=0.2, outcome_sd=1)
    table = town.run(design.assign(), np.random.default_rng(0), spillover=8)
    fit = ko.cluster_effect(table, outcome="y", network=town.network)
    assert fit.tidy()["conf_high"][0] > 8.3 and "over 2 times" in fit.notes[0]


def test_cluster_scores_sum_to_the_error(town, finished):
    rng, treatment = np.random.default_rng(0), finished["treatment"].to_numpy(float)
    used, slopes = rng.random(town.size) < 0.8, np.array([0.4, -1.3])
    labels, scale = finished["cluster"].to_numpy(), rng.random(town.size)
    exposure = Contact(town.shares, treatment, labels, used, scale, steps=2)
    residuals = stats.zscore(rng.normal(size=used.sum()))
    error = (treatment[used] - exposure.gaps @ slopes) @ residuals
    assert exposure.cluster_scores(residuals, slopes).sum() == pytest.approx(error)


def test_spillover_test_has_its_size_and_has_power(town):
    design, rng = ko.causal_clustering(town.network, xi=60), np.random.default_rng(0)

    def p_values(spillover, count):
        tables = (town.run(design.assign(seed), rng, 2, spillover) for seed in range(count))
        options = {"outcome": "y", "network": town.network, "draws": 99, "n_jobs": 1}
        return np.array([ko.cluster_effect(t, **options).spillover_p_value for t in tables])

    assert stats.kstest(p_values(0, 200), "uniform").pvalue > 0.01
    assert np.mean(p_values(3, 20) <= 0.05) >= 0.8


def test_same_answer_for_any_table_order_or_threads(town, finished):
    options = {"outcome": "y", "network": town.network}
    fit = ko.cluster_effect(finished, n_jobs=1, **options)
    shuffled = finished.sample(frac=1, random_state=0)
    for table in (pl.from_pandas(shuffled), shuffled.set_index("unit")):
        again = ko.cluster_effect(table, n_jobs=2, **options)
        pd.testing.assert_frame_equal(again.tidy(), fit.tidy())
        assert again.spillover_p_value == fit.spillover_p_value


def test_missing_outcomes_are_counted_and_stay_as_neighbours(town, finished):
    finished.loc[::10, "y"] = np.nan
    fit = ko.cluster_effect(finished, outcome="y", network=town.network)
    means = finished.groupby("treatment")["y"].mean()
    assert fit.tidy()["estimate"][0] == pytest.approx(means[1] - means[0])
    assert "is missing for 41 " in " ".join(fit.notes)


def test_no_interval_where_spillover_cannot_be_told_from_treatment():
    table = pd.DataFrame({"unit": range(8), "cluster": range(8), "treatment": [0, 1] * 4})
    table["y"] = np.random.default_rng(0).normal(size=8)
    couples = pd.DataFrame({"source": [0, 2, 4, 6], "target": [1, 3, 5, 7]})
    row = first_row(table, network=couples)
    assert row.status == "no interval"
    assert row[["conf_low", "conf_high", "p_value"]].isna().all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"treatment": lambda t: t.index % 2}, {}, "varies within"),
        ({"treatment": lambda t: t["cluster"] == 0}, {}, "only one cluster"),
        ({"site": lambda t: t["cluster"].map("v{}".format)}, {"covariates": "site"}, "determine"),
        ({"n": -1}, {"denominator": "n"}, "zero or more"),
        ({"n": lambda t: t["treatment"]}, {"denominator": "n"}, "zero throughout one arm"),
        ({}, {"spillover": 0.2}, "needs the network"),
        ({}, {"network": pd.DataFrame({"source": [0], "target": [1]})}, "Name the column of ids"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ko.KnockonError, match=message):
        first_row(villages(0).assign(**change), **options)


def test_a_note_explains_an_interval_that_is_mostly_widening():
    ring = pd.DataFrame({"source": range(400), "target": np.roll(range(400), 1)})
    ring = pd.concat([ring, ring.assign(target=np.roll(range(400), 7))])
    table = pd.DataFrame({"unit": range(400), "cluster": np.arange(400) // 10})
    table["treatment"] = table["cluster"] % 2
    table["y"] = np.random.default_rng(0).normal(size=400)

    def notes(**options):
        return " ".join(ko.cluster_effect(table, outcome="y", network=ring, **options).notes)

    assert "times as wide" in notes() and "state the largest `spillover`" in notes()
    assert "the stated spillover could hide" in notes(spillover=5)
    assert not notes(spillover=0.1)
