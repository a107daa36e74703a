"""Bias and coverage, by simulation."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom

import knockon as ko

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x"], "unit": "id"}


def confounded(size, seed=0):
    """An outcome that is not linear in the count, and whose confounder is also the neighbours'."""
    network, generator = ko.preferential_attachment(size, 2, 5), np.random.default_rng(seed)
    ties, x = network.adjacency, generator.choice([-1.0, 1.0], size)
    a = (generator.random(size) < expit(0.6 * x)).astype(float)
    y = a + 2 * (ties @ a >= 2) + x + ties @ x + generator.normal(size=size)
    table = pd.DataFrame({"id": network.nodes, "y": y, "a": a, "x": x})
    tails = [binom.sf(1, network.degree, chance).mean() for chance in (0.6, 0.3)]
    return table, network, np.array([1, 2 * (tails[0] - tails[1])])


def errors(size, **options):
    table, network, truth = confounded(size)
    settings = {"policy": 0.6, "baseline": 0.3, "propensity_feature": False}
    fit = ko.aaipw(table, network, **ROLES, **settings, **options).tidy()
    return np.abs(fit["estimate"][1:3].to_numpy() - truth), fit["std_error"][1:3].to_numpy()


RIGHT_OUTCOME = "~ a + I(treated_count >= 2) + x + neighbour_sum(x)"


@pytest.mark.parametrize(
    "models", [{"outcome_model": []}, {"outcome_model": RIGHT_OUTCOME, "treatment_model": []}]
)
def test_with_either_model_wrong_the_error_vanishes(models):
    for size, bound in ((2000, 0.4), (60_000, 0.05)):
        error, std_error = errors(size, **models)
        assert (error < np.minimum(bound, 3.5 * std_error)).all()


@pytest.mark.parametrize("broken", [{"treatment_model": []}, {"estimator": "regression"}])
def test_a_wrong_outcome_model_without_right_weights_stays_biased(broken):
    assert (errors(60_000, outcome_model=[], **broken)[0] > 0.3).all()


def test_a_learner_finds_what_a_linear_model_misses():
    from sklearn.ensemble import HistGradientBoostingClassifier as Boosting

    table, network, _ = confounded(5000)
    generator = np.random.default_rng(1)
    x = generator.uniform(-2, 2, 5000)
    a = generator.random(5000) < expit(1.2 * np.cos(2 * x))
    table = table.assign(x=x, a=a, y=a + 2 * np.cos(2 * x) + generator.normal(size=5000))

    def direct(**models):
        return ko.aaipw(table, network, **ROLES, **models).tidy()["estimate"][1]

    assert direct(outcome_model="linear", treatment_model="linear") > 2
    assert direct() == pytest.approx(1, abs=0.1)
    learners = {"outcome_model": "forest", "treatment_model": Boosting(max_iter=30, max_depth=3)}
    assert direct(**learners) == pytest.approx(1, abs=0.15)


def test_outcomes_missing_at_random_are_weighted_back():
    table, network, truth = confounded(40_000)
    lost = np.random.default_rng(2).random(40_000) < expit(-1.5 + table["x"] + table["a"])
    table = table.assign(y=table["y"].mask(lost))
    fit = ko.aaipw(table, network, **ROLES, policy=0.6, baseline=0.3, estimator="weighting")
    rows = fit.tidy()[1:3]
    assert (np.abs(rows["estimate"] - truth) < 3 * rows["std_error"]).all()
    counted = f"missing for {lost.sum():,} ({table['a'][lost].sum():,.0f} treated"
    assert counted in " ".join(fit.notes)


@pytest.mark.parametrize("shock", [0, 2])
def test_intervals_cover_and_are_not_too_wide(shock):
    simulation = ko.simulate(process="scaled", outcome="continuous", shared_shock=shock, policy=0.6)

    def fit(draw):
        return ko.aaipw(draw.units, draw.network, **draw.roles, policy=0.6, baseline=0.3)

    scores = ko.study(simulation, {"default": fit}, replications=200, n_jobs=1)
    assert scores["coverage"].between(0.91, 0.99).all()
    assert (scores["std_error"] / scores["sd"]).between(0.88, 1.25).all()
    assert (scores["bias"].abs() < 0.25 * scores["sd"]).all()


def test_village_shocks_widen_the_variance():
    graph = nx.disjoint_union_all(nx.random_regular_graph(3, 20, seed=s) for s in range(150))
    generator, village = np.random.default_rng(0), np.arange(3000) // 20
    y = generator.normal(size=150)[village] + generator.normal(size=3000)
    table = pd.DataFrame(
        {"id": range(3000), "y": y, "a": generator.random(3000) < 0.5, "v": village}
    )
    roles = ROLES | {"covariates": []}
    by_village = table.groupby("v")["y"].mean().sem()
    default, clustered, narrow = (
        ko.aaipw(table, graph, **roles, **options).tidy()["std_error"][0] / by_village
        for options in ({}, {"cluster": "v"}, {"variance": ko.NetworkHAC(bandwidth=2)})
    )
    assert narrow < 0.8
    assert (default, clustered) == pytest.approx((1, 1), abs=0.05)
