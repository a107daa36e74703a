import io

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import knockon as ko
from knockon.data.sample import Sample
from knockon.experiment.planning.blocks import stratify_clusters
from knockon.experiment.planning.noise import StatedNoise


def test_spillover_and_spread_imply_xi(town):
    known = ko.causal_clustering(town.network, spillover=-0.5, outcome_sd=0.5)
    assert known.xi == 4
    assert known.labels.equals(ko.causal_clustering(town.network, xi=4).labels)


def test_verdict_flips_where_it_says(town):
    def verdict(spillover, **options):
        return ko.causal_clustering(town.network, spillover=spillover, outcome_sd=1, **options)

    for options in ({}, {"clusters": town.streets}):
        flip = verdict(0.001, **options).flip_spillover
        assert verdict(0.98 * flip, **options).verdict == "individual"
        assert verdict(1.02 * flip, **options).verdict == "cluster"


def test_earlier_outcomes_ask_for_larger_clusters_than_the_worst_case(town, design):
    worst = ko.causal_clustering(town.network, spillover=0.5, outcome_sd=town.earlier.std())
    scores = design.score(worst.labels, "worst case").set_index("design")
    assert design.n_clusters < worst.n_clusters
    assert scores["rmse"].idxmin() == "chosen"


def test_a_floor_on_clusters_is_kept(town):
    options = {"spillover": 50, "outcome_sd": 1}
    for floor in (None, 30):
        design = ko.causal_clustering(town.network, min_clusters=floor, **options)
        assert design.tidy()["effective_clusters"][0] >= (floor or 5)


def test_values_are_matched_by_id(town, design):
    table = pd.DataFrame({"id": town.network.nodes.astype(str), "before": town.earlier.to_numpy()})
    table = table.assign(street=town.streets.to_numpy()).sample(frac=1, random_state=0)
    options = {"unit": "id", "pre_outcome": "before", "compare": "street"}
    again = ko.causal_clustering(town.network, spillover=0.5, data=pl.from_pandas(table), **options)
    assert (again.labels.to_numpy() == design.labels.to_numpy()).all()
    pd.testing.assert_frame_equal(again.tidy(), design.score(town.streets[::-1], "street"))


def test_a_unit_with_an_earlier_outcome_and_no_tie_is_assigned(town):
    earlier = pd.concat([town.earlier.iloc[3:], pd.Series({999: 0.5})])
    design = ko.causal_clustering(town.network, spillover=0.5, pre_outcome=earlier)
    assert set(design.assign()["unit"]) == {*town.network.nodes, 999}
    assert any("3 units have no earlier outcome" in note for note in design.notes)


@given(
    st.integers(2, 40), st.floats(0.05, 0.95), st.sampled_from(["size", None]), st.integers(0, 99)
)
def test_every_stratum_fills_both_arms(count, share, stratify, seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(count), rng.integers(1, 9, count))
    if count * min(share, 1 - share) < 1 - 1e-9:
        with pytest.raises(ko.OptionError, match="an arm could be empty"):
            stratify_clusters(labels, StatedNoise(1), share, stratify, seed)
        return
    blocks = stratify_clusters(labels, StatedNoise(1), share, stratify, seed)
    treated = blocks.draw(rng)
    assert abs(treated.sum() - count * share) <= 1
    assert pd.Series(treated).groupby(blocks.strata).nunique().eq(2).all()


def test_each_cluster_has_the_stated_chance():
    blocks = stratify_clusters(
        np.repeat(np.arange(11), np.arange(1, 12)), StatedNoise(1), 0.3, "size", 0
    )
    rng = np.random.default_rng(0)
    chances = np.mean([blocks.draw(rng) for _ in range(6000)], axis=0)
    assert chances == pytest.approx(0.3, abs=0.02)


def test_assignment_is_seeded_and_strata_balance_it(town, design):
    assert design.assign(3).equals(design.assign(3))
    assert not design.assign(3).equals(design.assign(4))

    def imbalance(stratify, values):
        arms = (design.assign(seed, stratify=stratify)["treatment"] for seed in range(40))
        return np.std([(2 * arm.to_numpy() - 1) @ values for arm in arms])

    ones, earlier = np.ones(town.size), town.earlier.to_numpy()
    assert imbalance("size", ones) < 0.6 * imbalance(None, ones)
    assert imbalance("pre_outcome", earlier) < 0.6 * imbalance(None, earlier)


def test_power_is_the_textbook_figure_for_equal_clusters():
    villages = nx.disjoint_union_all([nx.complete_graph(10)] * 16)
    design = ko.causal_clustering(
        villages, spillover=0.2, outcome_sd=2, correlation=0.1, clusters=np.arange(160) // 10
    )
    shift, critical = 1 / np.sqrt(4 * 4 * 1.9 / 160), stats.t.ppf(0.975, 14)
    assert design.power(1) == pytest.approx(stats.nct.sf(critical, 14, shift), abs=0.01)
    assert design.power(0) == pytest.approx(0.05, abs=0.005)
    assert design.power(design.minimum_detectable_effect(0.9)) == pytest.approx(0.9, abs=0.005)
    assert design.power(0.5, explained=0.75) == pytest.approx(design.power(1))


@pytest.mark.parametrize("allowance", ["estimated", "stated", "none"])
def test_power_matches_simulation_with_unequal_clusters_and_bias(town, allowance):
    labels = np.where(town.streets < 12, town.streets // 3, town.streets)
    design = ko.causal_clustering(
        town.network, spillover=0.5, outcome_sd=1, correlation=0.2, clusters=labels
    )
    options = {"estimated": {"network": town.network, "draws": 0}, "none": {"spillover": 0}}
    rng, found = np.random.default_rng(0), []
    for seed in range(300):
        table = design.assign(seed)
        treatment = table["treatment"].to_numpy()
        noise = 0.2**0.5 * rng.normal(size=41)[labels] + 0.8**0.5 * rng.normal(size=town.size)
        table["y"] = noise + 0.05 * treatment + 0.5 * (town.shares @ treatment)
        fit = ko.cluster_effect(table, outcome="y", **options.get(allowance, {}))
        found.append(fit.tidy()["p_value"][0] < 0.05)
    assert design.power(0.55, allowance=allowance) == pytest.approx(np.mean(found), abs=0.07)


@pytest.mark.parametrize("options", [{}, {"share": 0.3, "stratify": "pre_outcome"}])
def test_serves_as_a_known_treatment_model(town, design, options):
    table = town.run(design.assign(**options), np.random.default_rng(0)).sample(
        frac=1, random_state=0
    )
    roles = {"outcome": "y", "treatment": "treatment", "covariates": [], "unit": "unit"}
    sample, rng = Sample.from_table(table, **roles), np.random.default_rng(0)
    draw = design.sampler(sample)
    draws = np.array([draw(rng) for _ in range(1500)])
    assert pd.DataFrame(draws[:20].T).groupby(design.clusters(sample)).nunique().eq(1).all().all()
    assert draws.mean(axis=0) == pytest.approx(design.probabilities(sample), abs=0.06)
    if options:
        with pytest.raises(ko.DataError, match="never draws"):
            design.sampler(Sample.from_table(table.drop(columns="stratum"), **roles))


def test_prints_and_plots(town):
    design = ko.causal_clustering(town.network, xi=2, compare={"$a_{$": town.streets})
    assert f"Randomise {design.n_clusters} clusters" in str(design)
    frontier = design.frontier()
    assert frontier["clusters"][0] == town.size and frontier["bias"].is_monotonic_decreasing
    for figure in design.figures().values():
        figure.savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "or else `xi` alone"),
        ({"xi": 1, "spillover": 1}, "or else `xi` alone"),
        ({"xi": 0}, "`xi` must be a finite number above 0"),
        ({"xi": (1, 2, 3)}, "ends of a range"),
        ({"spillover": np.nan, "outcome_sd": 1}, "`spillover` must be a finite number"),
        ({"spillover": 1, "outcome_sd": 1, "correlation": 2}, "at most 1"),
        ({"spillover": 1, "pre_outcome": "before"}, "give data and unit"),
        ({"spillover": 1, "pre_outcome": [1, 2]}, "Series or dict by unit id"),
        ({"spillover": 1, "pre_outcome": {"a": 1, "b": 2}}, "Check the ids"),
        ({"xi": 1, "compare": {"mine": {0: "a"}}}, "401 units have no mine"),
        ({"xi": 1, "network_weights": [1, 2]}, "needs 1 numbers"),
        ({"xi": 1, "radius": 3}, "radius cannot be 3"),
    ],
)
def test_bad_input_is_named(town, options, message):
    with pytest.raises(ko.KnockonError, match=message):
        ko.causal_clustering(town.network, **options)
