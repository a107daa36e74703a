"""Estimates and errors beside R's did, fixest, `ko.did`, and a slow second implementation."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import knockon as ko
from tests.panel import slow_rollout


def figures(result):
    return result.tidy()[["estimate", "std_error"]].to_numpy()


@pytest.mark.parametrize(
    ("name", "control", "covariates"),
    [
        ("never_no_covariates", "never", []),
        ("never_dr_lpop", "never", ["lpop"]),
        ("notyet_dr_lpop", "not_yet", ["lpop"]),
    ],
)
def test_the_minimum_wage_as_in_r(shared_data, study, name, control, covariates):
    folder = shared_data("panels/minimum_wage")
    theirs = json.loads((folder / "reference.json").read_text())["reproduced"][name]
    roles = {"outcome": "lemp", "start": "first_treat", "unit": "county", "control": control}
    ours = study(pd.read_csv(folder / "panel.csv"), **roles, covariates=covariates)
    for result, rows, overall in [
        (ours.cells(), theirs["att_gt"], theirs["simple"]),
        (ours.by_cohort(), theirs["group"]["by"], theirs["group"]),
        (ours.by_event_time(), theirs["dynamic"]["by"], theirs["dynamic"]),
    ]:
        assert_allclose(figures(result), pd.DataFrame(rows)[["estimate", "se"]], atol=1e-8)
        expected = overall["estimate"], overall["se"]
        assert_allclose((result.estimate, result.std_error), expected, atol=1e-8)


@pytest.mark.parametrize("outcome", ["ln_agriculture", "ln_manufacturing"])
def test_the_tennessee_valley_as_in_fixest(shared_data, study, outcome):
    folder = shared_data("places/tva")
    theirs = json.loads((folder / "reference.json").read_text())["computed_here"][outcome]
    panel = pd.read_csv(folder / "panel.csv").eval("start = 1950 * tva")
    cells = study(panel, outcome=outcome, unit="county", covariates=[]).cells().tidy()
    ours, size = cells.set_index("time").loc[1960], panel.county.nunique()
    assert ours.estimate == pytest.approx(theirs["plain"][0]["estimate"], abs=1e-8)
    with_factor = ours.std_error * np.sqrt(size / (size - 2))
    assert with_factor == pytest.approx(theirs["plain"][0]["se"], abs=1e-8)


@pytest.mark.parametrize(
    "options",
    [{}, {"covariates": []}, {"cluster": "block", "weights": "size", "outcome_model": "~ I(x**2)"}],
)
def test_did_is_the_case_of_two_periods(make_rollout, options):
    table = make_rollout().query("year in [1, 4]")
    table = table.assign(block=table.id // 10, size=1 + table.id % 3)
    roles = {"outcome": "y", "treatment": "on", "covariates": "x", "unit": "id", "time": "year"}
    one, many = (fit(table, **roles | options) for fit in (ko.did, ko.event_study))
    assert_frame_equal(many.tidy(), one.tidy(), rtol=1e-6)
    assert_allclose(many.outcome_weights, one.outcome_weights, atol=1e-12)


def assert_follows(ours, slow, weights):
    """Influences are derivatives in the log weights, so their sum along any direction is too."""
    timed = ours.by_event_time()
    later = np.flatnonzero(timed.tidy().event_time >= 0)
    influence = np.hstack([ours._estimates.influence, timed._estimates.influence[:, later]])
    assert_allclose([*ours.tidy().estimate, *timed.tidy().estimate[later]], slow(weights))
    step = 1e-5 * np.random.default_rng(0).normal(size=len(weights))
    slope = (slow(weights * (1 + step)) - slow(weights * (1 - step))) / 2
    assert_allclose(step @ influence, slope, rtol=1e-4)
    return influence


@pytest.mark.parametrize(
    ("anticipation", "control"), [(0, "not_yet"), (1, "not_yet"), (1, "never")]
)
def test_gaps_weights_and_changing_covariates(make_rollout, study, anticipation, control):
    table, random = make_rollout(), np.random.default_rng(1)
    table = table.assign(x=table.x + 0.3 * random.normal(size=1600), size=1.0 + table.id % 4)
    table = table.assign(y=table.y.mask(random.random(1600) < 0.05)).sample(
        frac=0.9, random_state=0
    )
    ours = study(table, weights="size", anticipation=anticipation, control=control)
    y, x = (table.pivot(index="id", columns="year", values=name).to_numpy() for name in "yx")
    units = table.groupby("id").first()
    start = np.where(units.start > 0, units.start - 1, np.inf)
    options = {"anticipation": anticipation, "never": control == "never"}
    slow = partial(slow_rollout.panel_study, y, x, start, **options)
    influence = assert_follows(ours, slow, units["size"].to_numpy())
    assert ours.std_error == pytest.approx(np.linalg.norm(influence[:, 0]))
    assert ours.outcome_weights @ table.y.fillna(0) == pytest.approx(ours.estimate)


def test_repeated_cross_sections(make_rollout, study):
    table = make_rollout(1200).sample(1200, random_state=0)
    start = np.where(table.start > 0, table.start - 1, np.inf)
    known = table.y.to_numpy(), table.x.to_numpy(), start, table.year.to_numpy() - 1
    ours = study(table, unit=None)
    influence = assert_follows(
        ours, partial(slow_rollout.cross_section_study, *known), np.ones(1200)
    )
    assert ours.std_error == pytest.approx(np.linalg.norm(influence[:, 0]))
    assert ours.outcome_weights @ table.y == pytest.approx(ours.estimate)


def test_on_a_network(study):
    sim = ko.simulate_rollout(n=2000, periods=3)
    ours = study(sim.panel, **sim.roles, start=None, network=sim.network)
    y, on = (sim.panel[name].to_numpy().reshape(-1, 3) for name in ("outcome", "treated"))
    start, ties = np.where(on[:, -1], on.argmax(axis=1), np.inf), sim.network.adjacency
    slow = partial(
        slow_rollout.network_study, y, sim.panel.x[::3].to_numpy(), start, ties.toarray()
    )
    influence = assert_follows(ours, slow, np.ones(2000))[:, :3]
    near = (ties + ties @ ties).toarray() > 0
    variance = np.maximum(np.diag(influence.T @ near @ influence), (influence**2).sum(axis=0))
    factor = ours.tidy().std_error / np.sqrt(variance)  # the network rule's, for a small sample
    assert factor.between(1, 1.02).all()
