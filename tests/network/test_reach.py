"""The effect of one more treated unit in each ring."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit

import knockon as ko

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x"], "unit": "id", "n_jobs": 1}
PLACES = np.random.default_rng(0).random((600, 2))
TABLE = pd.DataFrame({"id": range(600), "east": PLACES[:, 0], "north": PLACES[:, 1]})
TABLE["pupils"] = 100.0 + 100 * (TABLE.id % 4)
DISTANCES = cdist(PLACES, PLACES) + np.diag(np.full(600, np.inf))
RINGS = [1.0 * (DISTANCES <= 0.05), 1.0 * ((DISTANCES > 0.05) & (DISTANCES <= 0.09))]
MAP = {"x": "east", "y": "north", "within": [0.05, 0.09]}
NEAR = ko.Network.from_points(TABLE, "id", **MAP)


def sample(seed=0, shocks=0.0, rings=RINGS):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, 600))
    treated = 1.0 * (rng.random(600) < expit(0.6 * x))
    field = np.cos(PLACES @ rng.normal(0, 6, (2, 9)) + rng.uniform(0, 7, 9)).sum(axis=1)
    spillover = (0.3 * rings[0] + 0.1 * rings[1]) @ treated
    outcome = x + 0.2 * RINGS[0] @ x + treated + spillover + shocks * field + noise
    return TABLE.assign(x=x, a=treated, y=outcome, chance=expit(0.6 * x))


def test_it_equals_the_formula_with_dense_matrices():
    table = sample()
    fit = ko.reach(
        table, NEAR, **ROLES, outcome_model="~ x", treatment_model=ko.Bernoulli("chance")
    )
    design = np.column_stack([np.ones(600), table.x, table.a, *(ring @ table.a for ring in RINGS)])
    slopes = np.linalg.lstsq(design, table.y)[0]
    residual, scores = (
        table.y - design @ slopes,
        (table.a - table.chance) / table.chance / (1 - table.chance),
    )
    terms = np.array([scores * (ring.T @ residual) / ring.sum() for ring in (np.eye(600), *RINGS)])
    rows = pd.concat([fit.direct.tidy(), fit.tidy()])
    assert list(rows.estimate) == pytest.approx(slopes[2:] + terms.sum(axis=1), rel=1e-9)
    assert list(rows.std_error) == pytest.approx(np.linalg.norm(terms, axis=1), rel=0.2)


@pytest.mark.parametrize(
    ("shocks", "models"), [(0.0, ("linear", "~ 1")), (0.0, ("~ 1", "~ x")), (0.5, ("~ 1", "~ x"))]
)
def test_intervals_cover_with_either_model_wrong_and_under_shocks(shocks, models):
    options = dict(zip(("outcome_model", "treatment_model"), models, strict=True))
    rows = pd.concat(
        ko.reach(sample(seed, shocks), NEAR, **ROLES, **options).tidy() for seed in range(100)
    )
    truth = rows.ring.map({1: 0.3, 2: 0.1})
    assert 0.9 <= ((rows.conf_low < truth) & (truth < rows.conf_high)).mean() < 0.99


def test_weighted_neighbours_give_the_effect_for_each_unit_of_weight():
    table = sample(rings=[ring * TABLE.pupils.to_numpy() / 100 for ring in RINGS])
    rows = ko.reach(
        table, ko.Network.from_points(table, "id", **MAP, weight="pupils"), **ROLES
    ).tidy()
    assert (np.abs(rows.estimate - [0.003, 0.001]) < 3 * rows.std_error).all()
    assert (rows.std_error < 0.0003).all()


def test_steps_on_a_directed_graph():
    graph = nx.gnm_random_graph(600, 1500, seed=0, directed=True)
    steps = nx.floyd_warshall_numpy(graph)
    table = sample(rings=[1.0 * (steps == 1), 1.0 * (steps == 2)])
    rows = ko.reach(table, graph, **ROLES, radius=3).tidy()
    assert (np.abs(rows.estimate - [0.3, 0.1, 0]) < 3 * rows.std_error).all()
    assert set(rows.status) == {"sound"} and rows.p_value[0] < 1e-4


def test_groups_are_one_ring():
    table = sample().eval("home = id // 4")
    homes = ko.Network.from_groups(table, "id", "home")
    fit = ko.reach(
        table.assign(y=table.x + 0.3 * (homes.adjacency @ table.a.to_numpy()) + np.cos(table.id)),
        homes,
        **ROLES,
    )
    assert fit.estimate == pytest.approx(0.3, abs=3 * fit.std_error) and fit.std_error < 0.05


def test_the_ineligible_receive_but_do_not_send():
    table = sample().eval("rich = id % 3 == 0")
    table = table.assign(a=table.a * ~table.rich, chance=table.chance * ~table.rich)
    table["y"] = table.x + 0.5 * RINGS[0] @ table.a + np.cos(table.id)
    fit = ko.reach(table, NEAR, **ROLES, treatment_model=ko.Bernoulli("chance"), subset="rich")
    assert fit.estimate == pytest.approx(0.5, abs=3 * fit.std_error) and fit.std_error < 0.1


def test_an_empty_ring_is_withheld():
    grid = sample().eval("east = id % 30").eval("north = id // 30")
    network = ko.Network.from_points(grid, "id", x="east", y="north", within=[0.5, 1])
    fit = ko.reach(grid, network, **ROLES)
    assert list(fit.tidy().status) == ["withheld", "sound"]
    assert list(fit.figures()) == ["Estimates", "Units, treatment and exposure"]


def test_a_design_of_clusters_is_refused():
    table = sample().eval("village = id // 10").eval("a = village % 2")
    with pytest.raises(ko.OptionError, match="given the others' treatments"):
        ko.reach(table, NEAR, **ROLES, treatment_model=ko.ClusterRandomization("village"))
