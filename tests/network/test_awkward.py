"""Small, dense and spatial networks, and units that could not be treated."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import knockon as ko

ROLES = {"outcome": "y", "treatment": "z", "covariates": [], "unit": "id", "n_jobs": 1}


def on_map(size, degree):
    graph = nx.random_geometric_graph(size, np.sqrt(degree / np.pi / size), seed=0)
    return graph, np.array([graph.nodes[node]["pos"] for node in graph])


def share_treated(graph, treated):
    ties = nx.adjacency_matrix(graph)
    return ties @ (1.0 * treated) / np.maximum(ties.sum(axis=1), 1)


def test_a_small_experiment_is_calibrated_by_redrawing():
    (graph, places), rng = on_map(40, 5), np.random.default_rng(0)
    table = pd.DataFrame({"id": range(40), "y": np.sin(5 * places).sum(axis=1)})
    options = ROLES | {"treatment_model": ko.Bernoulli(0.5), "policy": 0.6, "baseline": 0.4}
    tables = [table.assign(z=rng.random(40) < 0.5) for _ in range(120)]
    plain = [ko.aaipw(each, graph, **options, variance="network").tidy() for each in tables]
    rows = pd.concat(plain).query("term == 'overall' and status == 'sound'")
    errors = rows.estimate.abs() / (rows.conf_high - rows.estimate)
    assert (errors < 1).mean() < 0.8

    fits = [ko.aaipw(each, graph, **options) for each in tables[:4]]
    factors = pd.DataFrame(
        f.tidy().std_error / p.std_error for f, p in zip(fits, plain, strict=False)
    )
    assert 0.92 < (errors < factors[4].mean()).mean() < 1
    assert (factors[0] == 1).all()
    assert "redrawing" in fits[0].facts["variance"]


@pytest.mark.parametrize("uptake_varies", [False, True])
def test_far_shocks_are_not_sound_where_they_matter(uptake_varies):
    (graph, places), rng = on_map(2000, 8), np.random.default_rng(0)
    east, north = np.cos(4 * places.T)
    table = pd.DataFrame({"id": range(2000), "y": east + rng.normal(size=2000)})
    table["z"] = rng.random(2000) < expit(north * uptake_varies)
    status = ko.aaipw(table, graph, **ROLES).tidy().set_index("term").status
    assert status["mean"] == "extrapolated"
    assert status["spillover"] == ("extrapolated" if uptake_varies else "sound")


def test_a_dense_graph_gets_a_baseline_within_reach():
    graph, rng = nx.random_regular_graph(50, 1000, seed=0), np.random.default_rng(0)
    table = pd.DataFrame({"id": list(graph), "z": rng.random(1000) < 0.5})
    table["y"] = 4 * share_treated(graph, table.z) + rng.normal(size=1000)
    fit = ko.aaipw(table, graph, **ROLES)
    (policy,), (baseline,) = fit.policies.values()
    assert policy - baseline == pytest.approx(np.sqrt(0.25 / 50), abs=0.005)
    row = fit.tidy().set_index("term").loc["spillover"]
    assert row.status == "sound" and 0 < row.conf_low < 4 * (policy - baseline) < row.conf_high


@pytest.mark.parametrize("design", [None, ko.Bernoulli("chance")])
def test_the_ineligible_get_their_spillover(design):
    graph, rng = nx.random_regular_graph(4, 2000, seed=0), np.random.default_rng(0)
    table = pd.DataFrame({"id": list(graph), "rich": rng.random(2000) < 0.5})
    table["chance"] = 0.6 * ~table.rich
    table["z"] = rng.random(2000) < table.chance
    table["y"] = table.z + (1 + table.rich) * share_treated(graph, table.z) + rng.normal(size=2000)
    options = {"covariates": "rich", "subset": "rich", "policy": 0.4, "baseline": 0.2}
    fit = ko.aaipw(table, graph, **ROLES | options, treatment_model=design)
    rows = fit.tidy().set_index("term")
    assert rows.status.tolist() == ["withheld", "withheld", "sound", "withheld", "withheld"]
    assert 0.2 < rows.conf_low["spillover"] < 0.4 < rows.conf_high["spillover"]


def test_far_shocks_spare_every_contrast_whatever_the_policy():
    graph, places = on_map(2000, 8)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(2000), "y": np.cos(4 * places[:, 0]) + rng.normal(size=2000)})
    fit = ko.aaipw(table.assign(z=rng.random(2000) < 0.5), graph, **ROLES)
    rows = fit.at(np.linspace(0.4, 0.6, 9).tolist(), 0.45).tidy()
    assert ((rows.status == "sound") == (rows.term != "mean")).all()


def test_an_outcome_model_answers_for_villages_treated_whole():
    graph, rng = nx.caveman_graph(30, 10), np.random.default_rng(0)
    table = pd.DataFrame({"id": range(300)}).eval("z = id // 10 % 2")
    table["y"] = table.z + rng.normal(size=300)
    fit = ko.auto_g(table, graph, **ROLES, policy=1, baseline=0, contagion=False)
    rows = fit.tidy().set_index("term")
    assert rows.status["overall"] == "sound" and rows.status["direct"] == "extrapolated"
    assert rows.estimate["overall"] == pytest.approx(
        table.groupby("z").y.mean().diff()[1], abs=0.01
    )


def test_fifty_units_get_a_baseline_that_they_support():
    graph, rng = nx.random_regular_graph(4, 50, seed=0), np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": list(graph), "y": rng.normal(size=50), "z": rng.permutation(50) % 2}
    )
    fit = ko.aaipw(table, graph, **ROLES, variance="network")
    assert 0.35 < fit.policies["baseline"][0] < 0.4 and set(fit.tidy().status) == {"sound"}
