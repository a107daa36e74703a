import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import knockon as ko

ROLES = {"outcome": "y", "treatment": "a", "covariates": [], "unit": "id"}
FORMULA = "~ a + treated_count"


def test_binary_equilibrium_equals_enumeration():
    """On copies of a triangle with a tail, where a unit's own treatment echoes back strongly."""
    motif = nx.Graph([(0, 1), (1, 2), (0, 2), (2, 3)])
    ties, vectors = nx.to_numpy_array(motif), np.arange(16)[:, None] >> np.arange(4) & 1
    energy = 0.9 * ((vectors @ ties) * vectors).sum(axis=1) / 2
    means = np.array(
        [softmax(vectors @ (-2 + a + 0.8 * ties @ a) + energy) @ vectors for a in vectors]
    )

    def arm(own, chance):
        coins = np.where(vectors, chance, 1 - chance)
        others = [
            np.delete(coins, i, axis=1).prod(axis=1) * (vectors[:, i] == own) for i in range(4)
        ]
        return np.mean([others[i] @ means[:, i] for i in range(4)])

    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.integers(2, size=(8000, 2)), columns=["y", "a"]).rename_axis(
        "id"
    )
    known = {"Intercept": -2, "a": 1, "treated_count": 0.8, "contagion": 0.9}
    options = {"outcome_model": FORMULA, "contagion": "sum", "policy": 0.4, "baseline": 0}
    graph = nx.disjoint_union_all([motif] * 2000)
    fit = ko.auto_g(table, graph, **ROLES, **options, coefficients=known).tidy()
    expected = [arm(1, 0.4) - arm(0, 0.4), arm(0, 0.4) - arm(0, 0)]
    np.testing.assert_allclose(fit["estimate"][1:3], expected, atol=0.004)


@pytest.fixture(scope="module")
def linear():
    simulation = ko.simulate(n=600, process="scaled", outcome="continuous", contagion=0.5)
    table = simulation.units.rename(columns={"outcome": "y", "treated": "a"})
    return table, simulation.network


def test_linear_effects_and_errors_equal_dense_algebra(linear):
    table, network = linear
    ties, y, a = network.adjacency.toarray(), table["y"].to_numpy(), table["a"].to_numpy()
    scaled = ties / np.sqrt(np.outer(network.degree, network.degree))
    design = np.column_stack([np.ones(600), a, ties @ a, scaled @ (y - y.mean())])
    beta, hat = np.linalg.lstsq(design, y)[0], design @ np.linalg.inv(design.T @ design)

    def effects(beta):
        response = np.linalg.solve(
            np.eye(600) - beta[3] * scaled, beta[1] * np.eye(600) + beta[2] * ties
        )
        direct = np.trace(response) / 600
        return np.array([direct, 0.4 * (response.sum() / 600 - direct)])

    gradient = np.array([(effects(beta + 1e-6 * e) - effects(beta)) / 1e-6 for e in np.eye(4)])
    residual = (y - design @ beta) / np.sqrt(1 - (hat * design).sum(axis=1))
    errors = np.linalg.norm(hat @ gradient * residual[:, None], axis=0)
    options = {"outcome_model": FORMULA, "policy": 0.7, "baseline": 0.3, "variance": "independent"}
    fit = ko.auto_g(table, network, **ROLES, **options, penalty=0).tidy()[1:3]
    np.testing.assert_allclose(fit["estimate"], effects(beta), rtol=0.01)
    np.testing.assert_allclose(fit["std_error"], errors, rtol=0.1)


def test_contagion_recovers_the_whole_network_effect():
    simulation = ko.simulate(n=30_000, process="scaled", outcome="continuous", contagion=0.5)
    arguments, options = (simulation.units, simulation.network), {"policy": 0.7, "baseline": 0.3}
    fit = ko.aaipw(*arguments, **simulation.roles, **options, contagion=True)
    for whole in (fit, ko.auto_g(*arguments, **simulation.roles, **options)):
        table = whole.tidy()
        assert (
            np.abs(table["estimate"] - simulation.truth.to_numpy()) < 3 * table["std_error"]
        ).all()
    assert fit.within_radius.tidy()["conf_high"][4] < simulation.truth["overall"]
    assert "Monte Carlo error" in fit.facts


def test_runaway_contagion_is_an_error(linear):
    with pytest.raises(ko.FitError, match="no one stable law"):
        ko.auto_g(*linear, **ROLES, contagion="sum", coefficients={"contagion": 1})


def test_a_coding_set_has_no_ties_and_cannot_grow(linear):
    from knockon.network.fitting import coding_set

    setting = ko.auto_g(*linear, **ROLES, coding=True)._scorer.analysis.estimator.exposure.setting
    chosen = coding_set(setting, True)
    assert ((setting.ties @ chosen > 0) == ~chosen).all()
    with pytest.raises(ko.DataError, match="are tied"):
        ko.auto_g(*linear, **ROLES, coding="x1")


@pytest.mark.parametrize("density", ["low", "mid", "high"])
def test_the_authors_stored_results(shared_data, density):
    folder = shared_data(f"network/sim_autog_800_{density}")
    stored = json.loads((folder / "reference.json").read_text())
    data = pd.read_csv(folder / "units.csv"), pd.read_csv(folder / "edges.csv")
    covariates = [term for k in "123" for term in (f"L{k}", f"neighbour_mean(L{k})")]
    names = ["Intercept", "A", "treated_share", *covariates, "contagion"]
    options = {"outcome": "Y", "treatment": "A", "covariates": [], "unit": "id", "penalty": 0}
    options |= {
        "outcome_model": " + ".join(names[1:-1]),
        "contagion": "mean",
        "policy": 0.7,
        "baseline": 0,
    }
    for name, coding in (("pseudolikelihood_beta", False), ("coding_beta", "in_coding_set")):
        fitted = ko.auto_g(*data, **options, coding=coding).coefficients()[names]
        np.testing.assert_allclose(fitted, stored["computed_here_on_units_csv"][name], atol=1e-6)
    true = dict(zip(names, stored["beta"], strict=True))
    for covariate_model in (False, True)[: 1 + (density == "low")]:
        fit = ko.auto_g(*data, **options, coefficients=true, covariate_model=covariate_model)
        found = fit.tidy().set_index("term")["estimate"]
        assert found[list(stored["effects"])].to_dict() == pytest.approx(
            stored["effects"], abs=0.005
        )
