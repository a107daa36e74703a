import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist

import knockon as ko
from knockon.average.matching.nearest import nearest


@given(st.integers(0, 1000), st.sampled_from([1, 3, 30]), st.integers(1, 4), st.integers(1, 400))
def test_search_finds_every_tied_neighbour(seed, columns, wanted, size):
    rng = np.random.default_rng(seed)
    queries, points = (rng.integers(6, size=(rows, columns)) / 3 for rows in (90, size))
    counts = rng.integers(1, 3, size)
    distances = cdist(queries, points, "sqeuclidean")
    reach = np.sort(distances.repeat(counts, axis=1))[:, :wanted].max(axis=1, keepdims=True)
    found = nearest(queries, points, counts, wanted, 1e-5, 1).toarray()
    np.testing.assert_array_equal(found, distances <= reach + 1e-5)


def slow_matching(table, target, neighbours, metric):
    """The estimate and its Abadie-Imbens error, from full matrices."""
    x, y = table[["x1", "bend"]].to_numpy(), table.y.fillna(0).to_numpy()
    distances = cdist(x, x, metric) ** 2
    design, target = np.column_stack([np.ones(len(x)), x]), target / target.sum()
    effects, reused = 0, 0

    def near(donors, count):
        masked = np.where(donors, distances, np.inf)
        return masked <= np.sort(masked)[:, [count - 1]] + 1e-5

    for arm, sign in ((1, 1), (0, -1)):
        donors = (table.d.eq(arm) & table.y.notna()).to_numpy()
        shares = near(donors, neighbours) * table.w.to_numpy()
        shares = np.where(donors[:, None], np.eye(len(x)), shares / shares.sum(1, keepdims=True))
        root = np.sqrt(target * ~donors @ shares)
        fitted = design @ np.linalg.lstsq(design * root[:, None], y * root)[0]
        effects += sign * (fitted + shares @ (y - fitted))
        noise = [y[fellows].var(ddof=1) for fellows in near(donors, neighbours + 1)]
        reused += ((target @ shares) ** 2 - target**2 @ shares**2) @ noise
    estimate = target @ effects
    return estimate, np.sqrt(target**2 @ (effects - estimate) ** 2 + reused)


@pytest.mark.parametrize(
    ("estimand", "neighbours", "distance"),
    [("ate", 1, "scaled"), ("att", 3, "scaled"), ("atc", 2, "mahalanobis")],
)
def test_against_full_matrices_with_ties_weights_and_gaps(
    table, roles, estimand, neighbours, distance
):
    table = table.round({"x1": 1, "bend": 0}).assign(y=table.y.where(table.index % 9 > 0))
    options = {"estimand": estimand, "neighbours": neighbours, "distance": distance}
    fit = ko.matching(table, **roles, **options, weights="w")
    target = table.w * {"ate": 1, "att": table.d, "atc": 1 - table.d}[estimand]
    metric = "seuclidean" if distance == "scaled" else distance
    expected = slow_matching(table, target.to_numpy(), neighbours, metric)
    assert (fit.estimate, fit.std_error) == pytest.approx(expected, rel=1e-9)
    assert fit.outcome_weights @ table.y.fillna(0) == pytest.approx(fit.estimate, rel=1e-9)


def test_a_mass_of_ties_is_stratification(draw, roles):
    table = draw(100_000)
    means = table.groupby(["region", "d"]).y.mean().unstack()
    expected = (means[1] - means[0]) @ table.region.value_counts(normalize=True)
    assert ko.matching(table, **roles | {"covariates": "region"}).estimate == pytest.approx(
        expected
    )


def test_no_covariates_is_the_difference_in_means(table, roles):
    fit = ko.matching(table, **roles | {"covariates": []})
    assert fit.estimate == pytest.approx(table.groupby("d").y.mean().diff()[1])


def test_a_curved_outcome_is_flagged_and_a_formula_mends_it(draw, roles):
    table = draw(1500).eval("y = y + 10 * bend")
    options = roles | {"covariates": ["x1", "x2", "w"]}
    straight = ko.matching(table, **options)
    curved = ko.matching(table, **options, outcome_model="x1 + bend")
    assert "squares" in straight.notes[-1]
    assert straight.tidy().conf_low[0] < 1 < straight.estimate - 2 * straight.std_error
    assert curved.notes == ()
    assert abs(curved.estimate - 1) < 2 * curved.std_error < straight.estimate - 1
    assert curved.outcome_weights @ table.y == pytest.approx(curved.estimate, rel=1e-9)
