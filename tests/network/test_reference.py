"""Estimates and standard errors against a dense implementation with numerical derivatives."""

import networkx as nx
import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

import knockon as ko
from knockon.models.glm import MILD_PENALTY
from tests.network.brute_force import count, log_propensity, setting_on

POLICY, BASELINE, SIZE = 0.6, 0.35, 300


def ridge_logistic(design, target):
    """Coefficients, each row's influence on them, and its leverage."""
    ridge, beta = np.diag([0] + [MILD_PENALTY] * (design.shape[1] - 1)), np.zeros(design.shape[1])
    for _ in range(50):
        p = expit(design @ beta)
        inverse = np.linalg.inv(design.T @ (design * (p * (1 - p))[:, None]) + ridge)
        beta = beta + inverse @ (design.T @ (target - p) - ridge @ beta)
    leverage = p * (1 - p) * ((design @ inverse) * design).sum(axis=1)
    return beta, design @ inverse * (target - p)[:, None], leverage


def jacobian(function, point):
    return np.array(
        [
            (function(point + 1e-5 * e) - function(point - 1e-5 * e)) / 2e-5
            for e in np.eye(len(point))
        ]
    )


def test_estimates_and_errors():
    simulation = ko.simulate(n=SIZE, process="scaled", seed=3)
    units, ties = simulation.units, simulation.network.adjacency.toarray()
    a, y, d = units["treated"].to_numpy(float), units["outcome"].to_numpy(float), ties.sum(axis=1)
    x = units[["x1", "x3"]].to_numpy(float)
    x = x - x.mean(axis=0)
    fixed = np.column_stack([np.ones(SIZE), d, np.log1p(d), x, ties @ x, ties @ x / d[:, None]])
    k, setting = ties @ a, setting_on(nx.from_numpy_array(ties), a)

    def outcome_design(own, treated):
        own, treated = own + 0 * d, treated + 0 * d
        return np.column_stack([fixed, own, treated, treated / d, own * treated / d])

    gamma, gamma_influence, _ = ridge_logistic(np.column_stack([fixed, k]), a)
    beta, beta_influence, leverage = ridge_logistic(outcome_design(a, k), y)

    def propensities(gamma):
        return np.exp(
            [log_propensity(setting, i, fixed @ gamma[:-1], gamma[-1], count) for i in range(SIZE)]
        )

    def arms(beta, pi):
        residual = y - expit(outcome_design(a, k) @ beta)
        for chance in (POLICY, BASELINE):
            for own in (0, 1):
                g = sum(
                    binom.pmf(j, d, chance) * expit(outcome_design(own, j) @ beta) for j in range(6)
                )
                w = np.minimum(
                    (a == own) * binom.pmf(k, d, chance) / pi, np.sqrt(SIZE) * np.log(SIZE) / 5
                )
                yield g, w / w.sum(), residual

    def values(beta, pi):
        return np.array([g.mean() + w @ r for g, w, r in arms(beta, pi)])

    mean, reference = np.array([1 - POLICY, POLICY, 0, 0]), np.array([0, 0, 1 - BASELINE, BASELINE])
    terms = np.array([mean, [-1, 1, 0, 0], [1, 0, -1, 0], [0, 1, -1, 0], mean - reference]).T
    pi, nearby = propensities(gamma), ties @ d / d
    graph = np.column_stack([np.ones(SIZE), d, np.log1p(d), nearby, np.log1p(nearby)])
    influence = np.column_stack(
        [
            (g - graph @ np.linalg.lstsq(graph, g)[0]) / SIZE + w * (r - w @ r) / np.sqrt(1 - w)
            for g, w, r in arms(beta, pi)
        ]
    )
    influence += (
        beta_influence / np.sqrt(1 - leverage[:, None]) @ jacobian(lambda b: values(b, pi), beta)
    )
    influence += gamma_influence @ jacobian(lambda c: values(beta, propensities(c)), gamma)

    roles = simulation.roles | {"covariates": ["x1", "x3"], "policy": POLICY, "baseline": BASELINE}
    fit = ko.aaipw(
        units, simulation.network, **roles, propensity_feature=False, variance="independent"
    )
    table = fit.tidy()
    np.testing.assert_allclose(table["estimate"], values(beta, pi) @ terms, atol=1e-8)
    expected = np.sqrt(((influence @ terms) ** 2).sum(axis=0))
    # The package splits a count between neighbours approximately, and adds a small-sample factor.
    np.testing.assert_allclose(table["std_error"], expected, rtol=0.05)
    assert table["std_error"][0] >= 0.99 * expected[0]


@pytest.mark.parametrize("estimator", [ko.aaipw, ko.auto_g])
def test_a_continuous_outcome_s_units_change_nothing(estimator):
    simulation = ko.simulate(process="scaled", outcome="continuous", contagion=0.3, max_degree=8)
    units = simulation.units
    plain, moved = (
        estimator(table, simulation.network, **simulation.roles, contagion=True).tidy()
        for table in (units, units.assign(outcome=units["outcome"] * 1000 + 1e6))
    )
    np.testing.assert_allclose(moved["estimate"][1:], 1000 * plain["estimate"][1:], rtol=1e-6)
    np.testing.assert_allclose(moved["std_error"], 1000 * plain["std_error"], rtol=1e-6)
