"""Rollouts on ties, in groups and on a map, from Python and from the command line."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import knockon as ko

SIZE = 1200
UNITS = pd.DataFrame({"id": range(SIZE), "village": np.sqrt(np.arange(SIZE) * 50).astype(int)})
UNITS[["east", "north"]] = np.random.default_rng(0).random((SIZE, 2)) * np.sqrt(SIZE)
PLANE = {"x": "east", "y": "north"}
VILLAGES = ko.Network.from_groups(UNITS, "id", "village")
MAP = ko.Network.from_points(UNITS, "id", **PLANE, within=[1, 1.4])


@pytest.fixture(scope="module")
def fit(study):
    def on(sim, panel=None, **options):
        panel = sim.panel.merge(UNITS) if panel is None else panel
        return study(panel, **sim.roles | {"start": None, "network": sim.network} | options)

    return on


def simulated(network):
    return ko.simulate_rollout(network, n=SIZE, periods=3)


def without_noise(sim):
    return sim.panel.eval("outcome = x * period + direct_effect + spillover_effect")


@pytest.mark.parametrize("network", [None, VILLAGES, MAP], ids=["graph", "villages", "map"])
def test_without_noise_each_term_is_exact_and_ignoring_spillover_is_not(fit, network):
    sim = simulated(network)
    panel = without_noise(sim)
    found = fit(sim, panel)
    rows = found.tidy().set_index("term")
    assert_allclose(rows.estimate, sim.truth, atol=0.02 if network is MAP else 1e-9)
    assert found.ignoring_spillover.estimate < sim.truth["total"] - 0.05
    treated, exposed = panel.treated == 1, panel.spillover_effect > 0
    counts = pd.DataFrame({"treated": treated, "exposed": exposed & ~treated})
    counts = counts.assign(controls=~treated & ~exposed).groupby(panel.period).sum()
    assert_allclose(found.controls().set_index("time"), counts)
    assert "Ignoring spillover" in repr(found) and "Clean controls left" in repr(found)
    assert found.outcome_weights @ panel.outcome == pytest.approx(found.estimate)
    balance = ko.balance(found).tidy().query("method != 'Unadjusted'")
    assert {"x", "degree", "neighbour_mean(x)"} <= set(balance.covariate)
    assert balance.std_difference.abs().max() < 1e-6


@pytest.mark.parametrize(("network", "radius"), [(MAP, 1), (None, 2)])
def test_rings(fit, network, radius):
    """On the map the outer ring has half the effect, and on the graph none."""
    sim = simulated(network)
    panel = without_noise(sim)
    others = panel.spillover_effect[(panel.treated == 0) & (panel.spillover_effect > 0)]
    expected = [*others.groupby(others < 0.4).mean(), 0][:2]
    assert_allclose(fit(sim, panel, radius=radius).by_ring().tidy().estimate, expected, atol=1e-9)


def test_groups_are_their_cliques_with_clusters(fit):
    sim, pairs = simulated(VILLAGES), UNITS.merge(UNITS, on="village")
    cliques = ko.Network.from_edges(pairs, "id_x", "id_y")
    listed, grouped = fit(sim, network=cliques, cluster="village"), fit(sim)
    assert_allclose(listed.tidy().estimate, grouped.tidy().estimate)
    assert_allclose(listed.tidy().std_error, grouped.tidy().std_error, rtol=0.02)


def test_conleys_variance_sums_the_pairs_within_reach(fit):
    found = fit(simulated(MAP), variance=ko.Conley(3, **PLANE, adjust=False))
    points, influence = UNITS.east + 1j * UNITS.north, found._estimates.influence
    near = np.abs(np.subtract.outer(points.to_numpy(), points.to_numpy())) <= 3
    assert_allclose(found.tidy().std_error ** 2, np.diag(influence.T @ near @ influence))


def test_without_clean_controls_a_threshold_is_suggested_and_helps(fit):
    sim = simulated(None)
    dense = partial(fit, sim, network=ko.Network.from_groups(UNITS.eval("g = id % 12"), "id", "g"))
    rows = dense().tidy().set_index("term")
    assert list(rows.status) == ["withheld", "sound", "withheld"]
    assert "a threshold as `exposure`" in rows.reason["total"]
    assert dense(exposure=ko.Threshold(0.12)).tidy().estimate.notna().all()


def test_groups_that_are_treated_whole_have_only_a_total(fit):
    sim = simulated(VILLAGES)
    panel = sim.panel.merge(UNITS)
    panel["treated"] = panel.groupby(["village", "period"]).treated.transform("max")
    rows = fit(sim, panel, covariates=[]).tidy()
    assert list(rows.status) == ["sound", "withheld", "withheld"]
    assert list(rows.reason[1:].str.contains("same history|no untreated unit is exposed")) == [1, 1]


def test_the_order_of_rows_and_the_spelling_of_ids_do_not_matter(fit):
    sim = simulated(None)
    panel = sim.panel.assign(id="u" + sim.panel.id.astype(str)).sample(frac=1, random_state=0)
    ties = "u" + sim.network.edges().astype(str)
    assert_frame_equal(fit(sim, panel, network=ties).cells().tidy(), fit(sim).cells().tidy())


def test_the_plot_draws_each_event_time(fit):
    found = fit(simulated(None))
    rows = found.by_event_time().tidy().groupby("term", sort=False)
    for panel, (_, own) in zip(found.plot().axes, rows, strict=True):
        assert_allclose(panel.collections[-1].get_offsets(), own[["event_time", "estimate"]])


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("--control never --cluster village", {"control": "never", "cluster": "village"}),
        ("--group village --exposure 0.1", {"network": VILLAGES, "exposure": ko.Threshold(0.1)}),
        (
            "--within 1,1.4 --x east --y north --conley 3",
            {"network": MAP, "variance": ko.Conley(3, **PLANE)},
        ),
    ],
)
def test_the_command(fit, run_cli, tmp_path, arguments, options):
    sim = simulated(MAP)
    ko.write_table(sim.panel.merge(UNITS), path := tmp_path / "panel.csv")
    usual = "--outcome outcome --treatment treated --covariates x --unit id --time period "
    usual += "--outcome-model linear --treatment-model linear --by-cohort --format csv "
    status, output, _ = run_cli("rollout", path, *(usual + arguments).split())
    expected = fit(sim, **{"network": None} | options)
    both = pd.concat([expected.tidy(), expected.by_cohort().tidy()])
    assert status == 0
    columns = ["estimate", "std_error"]
    assert_allclose(pd.read_csv(io.StringIO(output))[columns], both[columns])


def test_a_study_of_two_periods_has_the_bound_of_did():
    sim = ko.simulate_rollout(n=4000, periods=2)
    models = {"outcome_model": "linear", "treatment_model": "linear"}
    fits = (estimator(sim.panel, **sim.roles, **models) for estimator in (ko.event_study, ko.did))
    study, did = (ko.sensitivity(fit, benchmark="x").tidy() for fit in fits)
    for name in ("lower", "conf_low", "outcome_r2"):
        assert list(study[name]) == pytest.approx(list(did[name]), abs=0.03)


def test_each_term_on_a_network_has_its_bound():
    sim = ko.simulate_rollout(n=1500, periods=3)
    study = ko.event_study(sim.panel, **sim.roles, network=sim.network, outcome_model="linear")
    bounds = ko.sensitivity(study, benchmark="x").tidy().groupby("term", sort=False)
    assert list(bounds.conf_low.first()) == pytest.approx(list(study.tidy().conf_low))
    assert (bounds.conf_low.last() < bounds.conf_low.first()).all()
