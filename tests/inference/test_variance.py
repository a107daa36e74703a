"""The cluster variance, against the regression's exact one and by coverage."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import knockon as ko

ROLES = {"outcome": "y", "treatment": "treatment", "covariates": [], "cluster": "cluster"}


def villages(seed, count, treated):
    random = np.random.default_rng(seed)
    labels = np.repeat(
        np.arange(count), np.maximum(3, 20 * random.lognormal(size=count)).astype(int)
    )
    noise = 0.4 * random.normal(size=count)[labels] + random.normal(size=len(labels))
    return pd.DataFrame({"cluster": labels, "treatment": labels < treated, "y": noise})


@given(st.integers(0, 1000), st.integers(3, 12))
def test_a_difference_in_means_gets_the_regressions_cr2(seed, treated):
    table = villages(seed, 24, treated)
    exact, shared = ko.cluster_effect(table, **ROLES), ko.aipw(table, **ROLES)
    assert (shared.estimate, shared.std_error) == pytest.approx((exact.estimate, exact.std_error))
    # The two estimate the correlation within clusters with different weights.
    assert shared._estimates.dof[0] == pytest.approx(exact.degrees_of_freedom, rel=0.6)


def test_equal_clusters_get_the_degrees_of_freedom_of_the_t_test():
    table = pd.DataFrame({"cluster": np.arange(80) // 8, "y": np.sin(np.arange(80) ** 2)})
    table["treatment"] = table.cluster % 2
    expected = ko.cluster_effect(table, **ROLES).tidy().drop(columns="term")
    pd.testing.assert_frame_equal(ko.aipw(table, **ROLES).tidy().drop(columns="term"), expected)


@pytest.mark.parametrize(("count", "treated"), [(24, 12), (30, 4)])
def test_few_and_unequal_clusters_cover(count, treated):
    p_values = [ko.aipw(villages(s, count, treated), **ROLES).tidy().p_value[0] for s in range(400)]
    assert 0.925 <= np.mean(np.array(p_values) > 0.05) <= 0.985


def test_regression_alone_gets_the_same_cluster_variance():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"village": np.arange(400) // 40, "x": rng.normal(size=400)})
    table = table.assign(z=table.village % 2, y=rng.normal(size=10)[table.village] + table.x)
    roles = {"outcome": "y", "treatment": "z", "covariates": "x", "cluster": "village"}
    fit = ko.regression_adjustment(table, **roles, outcome_model="linear")
    assert fit.std_error == pytest.approx(ko.cluster_effect(table, **roles).std_error, rel=0.03)
