"""Randomisation tests: against enumeration, and by their size and power under each design."""

from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import knockon as ko
from knockon.inference import randomization
from knockon.models.assignment import Lots

ROLES = {"outcome": "y", "treatment": "a", "covariates": [], "unit": "id", "n_jobs": 1}
SMALL = sparse.csr_array(nx.to_numpy_array(nx.gnm_random_graph(10, 16, seed=1)))
TREATED = np.array([1, 0, 0, 1, 1, 0, 1, 0, 0, 1.0])
RESIDUALS = np.random.default_rng(0).normal(size=10) + SMALL @ TREATED
EVERY = np.array(list(product([0.0, 1.0], repeat=10)))
STRATA, CHANCES = np.arange(10) // 5, np.linspace(0.3, 0.7, 10)
LOTS = {
    "coins": (
        Lots(np.arange(10), TREATED, CHANCES),
        np.where(EVERY, CHANCES, 1 - CHANCES).prod(axis=1),
    ),
    "strata": (
        Lots.permuted(np.arange(10), TREATED, STRATA),
        1.0 * ((EVERY[:, :5].sum(axis=1) == 3) & (EVERY[:, 5:].sum(axis=1) == 2)),
    ),
}


def tail(statistic, chances):
    values = np.array([statistic(row) for row in EVERY])
    return chances @ (values >= statistic(TREATED) - 1e-9) / chances.sum()


@pytest.mark.parametrize("design", LOTS)
def test_no_effect_equals_enumeration(design):
    lots, chances = LOTS[design]
    scores = pd.DataFrame({"own": RESIDUALS, "others": SMALL.T @ RESIDUALS})
    scores -= scores.groupby(STRATA).transform("mean") * (design == "strata")

    def statistic(treated):
        terms = scores.mul(treated - lots.expected, axis=0)
        return (terms.sum().abs() / np.linalg.norm(terms, axis=0)).max()

    listed, drawn = (
        randomization.no_effect(lots, RESIDUALS, SMALL, most, 0, 1) for most in (2000, 99)
    )
    assert listed.p_value == pytest.approx(expected := tail(statistic, chances), rel=1e-9)
    assert drawn.chances is None and drawn.p_value == pytest.approx(expected, abs=0.12)


@pytest.mark.parametrize("design", LOTS)
def test_no_spillover_equals_enumeration(design):
    (lots, chances), focal = LOTS[design], np.isin(np.arange(10), [0, 1, 5, 6])
    chances = chances * (EVERY[:, focal] == TREATED[focal]).all(axis=1)
    middle = chances @ EVERY @ SMALL.T @ (RESIDUALS * focal) / chances.sum()
    expected = tail(lambda treated: abs((RESIDUALS * focal) @ (SMALL @ treated) - middle), chances)
    found = randomization.no_spillover(lots, focal, SMALL.T @ (RESIDUALS * focal), 100, 0, 1)
    assert found.p_value == pytest.approx(expected, rel=1e-9)


def test_permuted_sums_have_the_law_of_the_listed_ones():
    lots = LOTS["strata"][0]
    sums = randomization._summer(lots, RESIDUALS[:, None])(20_000, np.random.default_rng(0))
    listed = EVERY[LOTS["strata"][1] > 0] @ RESIDUALS
    assert np.unique(sums.round(9)) == pytest.approx(np.sort(listed))
    assert sums.std() == pytest.approx(listed.std(), rel=0.02)


GRAPH = ko.preferential_attachment(400, 2)
PEOPLE = pd.DataFrame({"id": range(400), "x": np.random.default_rng(1).normal(size=400)})
PEOPLE["village"] = PEOPLE.id // 10
VILLAGES = ko.Network.from_groups(PEOPLE, "id", "village")
PLAN = ko.saturation_design(PEOPLE, group="village", saturations=[0.2, 0.7])
CASES = {
    "coins": (GRAPH, ko.Bernoulli(0.5), lambda rng: rng.random(400) < 0.5),
    "coins in groups": (VILLAGES, ko.CompleteRandomization(), lambda rng: rng.permutation(400) % 2),
    "clusters": (
        GRAPH,
        ko.ClusterRandomization("village"),
        lambda rng: rng.permutation(40)[PEOPLE.village] % 2,
    ),
    "two-stage": (VILLAGES, ko.TwoStage("village", "saturation"), None),
    "fitted": (GRAPH, "linear", lambda rng: rng.random(400) < expit(PEOPLE.x)),
    "fitted groups": (
        VILLAGES,
        "linear",
        lambda rng: rng.random(400) < expit(PEOPLE.x + rng.normal(size=40)[PEOPLE.village]),
    ),
}


def p_values(case, null, direct, spillover, runs):
    network, design, draw = CASES[case]
    shocks = network.adjacency @ np.random.default_rng(2).normal(size=400) / network.degree**0.5
    for seed in range(runs):
        table = PLAN.assign(seed).rename(columns={"treatment": "a"})
        table["a"] = 1.0 * (table.a if draw is None else draw(np.random.default_rng(seed)))
        share = network.adjacency @ table.a.to_numpy() / network.degree
        table["y"] = (
            table.x + 0.5 * shocks + np.cos(table.id) + direct * table.a + spillover * share
        )
        options = {
            "covariates": "x",
            "outcome_model": "linear",
            "draws": 100,
            "estimator": "regression",
        }
        fit = ko.aaipw(table, network, **ROLES | options, treatment_model=design)
        yield fit.randomization_test(null, draws=99, seed=seed).p_value


@pytest.mark.parametrize("case", CASES)
def test_size_and_power(case):
    for null, direct in (("no spillover", 2), ("no effect", 0)):
        assert 0.33 < np.mean(list(p_values(case, null, direct, 0, 25))) < 0.67
        assert np.median(list(p_values(case, null, 0, 4, 3))) < 0.06


def test_a_custom_design_is_exact_only_for_no_effect(tmp_path):
    table = PEOPLE.assign(a=np.random.default_rng(0).random(400) < 0.5, y=np.cos(PEOPLE.id))
    design = ko.CustomDesign(lambda rows, random: random.random(len(rows)) < 0.5)
    fit = ko.aaipw(table, GRAPH, **ROLES, treatment_model=design, draws=100)
    tests = [fit.randomization_test(null, draws=99) for null in ("no effect", "no spillover")]
    assert [test.exact for test in tests] == [True, False]
    assert "approximate" in ko.report(*tests, path=tmp_path / "tests.html").read_text()


def test_villages_treated_whole_have_no_test_of_spillover():
    table = PEOPLE.assign(a=PEOPLE.village % 2, y=np.cos(PEOPLE.id))
    fit = ko.aaipw(
        table, VILLAGES, **ROLES, treatment_model=ko.ClusterRandomization("village"), draws=100
    )
    with pytest.raises(ko.OptionError, match="test"):
        fit.randomization_test()
