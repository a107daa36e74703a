"""Places and Conley's variance, against dense matrices of distances."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from sklearn.metrics.pairwise import haversine_distances

import knockon as ko
from knockon.data.places import EARTH_RADIUS, Points, Vicinity
from knockon.inference.conley import ConleyRule
from tests.contract.cases import CASES, MAP, OUTCOME, make_units

SPREADING = ("aaipw contagion", "auto_g")  # they would take strong shocks for runaway contagion
GLOBE = {"latitude": "lat", "longitude": "lon"}


def around_the_globe(seed, size):
    """Half near a pole, and half on both sides of the date line."""
    rng = np.random.default_rng(seed)
    polar = rng.random(size) < 0.5
    lat = np.where(polar, rng.uniform(80, 90, size), rng.normal(0, 5, size)).round(1)
    lon = np.where(polar, rng.uniform(-180, 180, size), (rng.normal(0, 5, size) + 360) % 360 - 180)
    table = pd.DataFrame({"id": range(size), "lat": lat, "lon": lon, "w": rng.integers(0, 3, size)})
    return table, EARTH_RADIUS * haversine_distances(np.radians(table[["lat", "lon"]]))


@given(
    st.integers(0, 99),
    st.integers(2, 300),
    st.sampled_from([50, 900, 30_000]),
    st.booleans(),
    st.booleans(),
)
def test_sums_equal_the_dense_kernels(seed, size, reach, tapered, clustered):
    table, distances = around_the_globe(seed, size)
    kernel = (distances <= reach) * (1 - tapered * distances / reach)
    clusters = np.arange(size) % 7 if clustered else None
    if clustered:
        kernel[clusters[:, None] == clusters] = 1
    asked = ko.Conley(reach, **GLOBE, kernel="bartlett" if tapered else "uniform")
    rule = ConleyRule(Vicinity(asked, Points(table[["lon", "lat"]].to_numpy(), True)), clusters)
    values = np.random.default_rng(seed).normal(size=(size, 2))
    assert rule.pair_products(values) == pytest.approx(values.T @ kernel @ values, abs=1e-6)


@given(st.integers(0, 99))
def test_rings_equal_the_dense_distances(seed):
    table, distances = around_the_globe(seed, 80)
    shuffled = table.sample(frac=1, random_state=seed)
    network = ko.Network.from_points(shuffled, "id", **GLOBE, within=[300, 700], weight="w")
    np.fill_diagonal(distances, np.inf)
    for ring, low, high in zip(network.places.rings, (-1, 300), (300, 700), strict=True):
        expected = ((distances > low) & (distances <= high)) * table.w.to_numpy()
        np.testing.assert_array_equal(ring.toarray(), expected)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.takes("variance")])
def test_every_estimator_allows_for_effects_that_vary_over_the_map(name):
    units = make_units(2000)
    treated = units[CASES[name].options["treatment"]]
    patches = np.random.default_rng(0).normal(size=20)[units.up // 5]
    units[OUTCOME] += (
        (0.7 if name in SPREADING else 4)
        * patches
        * (treated.rolling(3, center=True, min_periods=1).sum() + treated)
    )
    near, far = (CASES[name].on(units, variance=ko.Conley(d, **MAP)) for d in (0.5, 8))
    assert far.estimate == pytest.approx(near.estimate)
    assert far.std_error > (1 if "reach" in name else 1.15) * near.std_error
    assert "Conley" in far.facts["variance"]


def test_intervals_cover_where_treatment_and_outcome_both_vary_over_the_map():
    rng, covered = np.random.default_rng(0), []
    table = pd.DataFrame({"across": np.arange(1600) % 40, "up": np.arange(1600) // 40})
    patch = table.across // 3 * 14 + table.up // 3
    roles = {"outcome": "y", "treatment": "a", "covariates": [], "n_jobs": 1}
    for _ in range(200):
        keen, shock = rng.normal(size=(2, 200))[:, patch]
        drawn = table.assign(a=keen > rng.normal(size=1600), y=shock + rng.normal(size=1600))
        fits = (ko.aipw(drawn, **roles, variance=each) for each in (None, ko.Conley(3, **MAP)))
        covered.append([fit.tidy().p_value[0] > 0.05 for fit in fits])
    plain, conley = np.mean(covered, axis=0)
    assert plain < 0.85 and 0.92 < conley < 0.985


def test_a_saved_forest_keeps_its_variance(tmp_path):
    fit = CASES["causal_forest"].fit(variance=ko.Conley(4, **MAP))
    fit.save(tmp_path / "forest.npz")
    assert ko.load_forest(tmp_path / "forest.npz").std_error == fit.std_error


@pytest.mark.parametrize(
    ("north", "east", "options", "message"),
    [
        ([-110, -111], [35, 36], GLOBE, "swapped"),
        ([-86, -85], [32, 33], GLOBE, "swapped"),
        ([34, 35], [1, 2], {"latitude": "lon", "longitude": "lat"}, "swapped"),
        ([4e6, 4e6], [5e5, 6e5], GLOBE, "'lat' must hold degrees from -90 to 90"),
        ([40, 41], [-999, 12], GLOBE, "'lon' must hold degrees"),
        ([0, 41], [0, 12], GLOBE, "latitude 0 and longitude 0"),
        ([40, None], [11, 12], GLOBE, "is empty in 1 of 2 rows"),
        ([40, 41], [11, 12], {"x": "lon", "y": "lat"}, "seem to hold degrees"),
        ([40, 41], [11, 12], {"latitude": "lat", "x": "lon"}, "Name two columns"),
        ([40, 41], [11, 12], GLOBE, "No two units are within 5 km. The nearest is typically 140"),
        ([40, 41], [11, 12], GLOBE | {"within": [6, 3]}, "rising distances"),
    ],
)
def test_impossible_places_are_refused(north, east, options, message):
    table = pd.DataFrame({"id": [1, 2], "lat": north, "lon": east})
    with pytest.raises(ko.KnockonError, match=message):
        ko.Network.from_points(table, "id", **{"within": 5} | options)


def test_too_many_pairs_are_refused_before_they_are_listed():
    table = pd.DataFrame(np.random.default_rng(0).random((30_000, 2)), columns=["across", "up"])
    with pytest.raises(ko.LimitError, match="smaller `within`"):
        ko.Network.from_points(table.assign(id=table.index), "id", **MAP, within=2)
