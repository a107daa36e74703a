"""Many controls: synthetic DiD, the default's use of it, and pools of treated series."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import knockon as ko
from knockon.impact.synthetic import exact_weights, published_weights

BEFORE = 24
OPTIONS = {"start": BEFORE, "draws": 200, "n_jobs": 1}


def markets(seed=0, count=14, rows=30):
    """Series that share two drifting factors."""
    random = np.random.default_rng(seed)
    shared = random.normal(size=(rows, 2)).cumsum(axis=0) @ random.uniform(0.3, 1, (2, count))
    return pd.DataFrame(50 + shared + random.normal(size=(rows, count))).add_prefix("m")


def simplex_weights(matrix, target, penalty):
    """With a free intercept, by a general optimiser."""
    count = matrix.shape[1]
    found = minimize(
        lambda w: len(target) * np.var(matrix @ w - target) + penalty * w @ w,
        np.full(count, 1 / count),
        bounds=[(0, 1)] * count,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    return found.x


def slow_estimate(outcome, controls):
    past, after = controls[:BEFORE], len(outcome) - BEFORE
    ridge = np.sqrt(after) * np.diff(past, axis=0).var(ddof=1) * BEFORE
    gap = outcome - controls @ simplex_weights(past, outcome[:BEFORE], ridge)
    times = simplex_weights(past.T, controls[BEFORE:].mean(axis=0), 0)
    return gap[BEFORE:].mean() - times @ gap[:BEFORE]


@pytest.mark.parametrize("solve", [exact_weights, published_weights])
def test_weights_agree_with_a_general_optimiser(solve):
    values = markets().to_numpy()
    values = values - values.mean(axis=0)
    expected = simplex_weights(values[:, 1:], values[:, 0], 20.0)
    np.testing.assert_allclose(solve(values[:, 1:], values[:, 0], 20.0, 1.0), expected, atol=2e-3)


def test_synthetic_agrees_with_the_papers_formulas():
    data = markets()
    data["m0"] = data.mean(axis=1) + 3 * (data.index >= BEFORE)  # it fits better than a control
    fit, values = ko.causal_impact(data, outcome="m0", model="synthetic", **OPTIONS), data.values
    placebos = [slow_estimate(values[:, j], np.delete(values, [0, j], 1)) for j in range(1, 14)]
    assert fit.estimate == pytest.approx(slow_estimate(values[:, 0], values[:, 1:]), abs=0.01)
    assert fit.std_error == pytest.approx(np.sqrt(np.mean(np.square(placebos))), rel=0.02)


def test_synthetic_gives_the_published_effect_of_proposition_99(shared_data):
    folder = shared_data("panels/prop99")
    reference = json.loads((folder / "reference.json").read_text())
    roles = {"outcome": "packs", "time": "year", "by": "state", "start": {"California": 1989}}
    fit = ko.causal_impact(pd.read_csv(folder / "panel.csv"), **roles, model="synthetic")
    assert fit["California"].estimate == pytest.approx(reference["reproduced"]["sdid"], abs=1e-4)
    assert fit["California"].std_error == pytest.approx(
        reference["published"]["placebo_se_two_runs"][0], rel=0.15
    )


def test_the_pooled_lift_is_near_geolifts(shared_data):
    folder = shared_data("panels/geolift")
    published = json.loads((folder / "reference.json").read_text())["published"]["default"]
    starts = dict.fromkeys(["chicago", "portland"], "2021-04-01")
    roles = {"outcome": "conversions", "time": "date", "by": "location", "start": starts}
    fit = ko.causal_impact(pd.read_csv(folder / "panel.csv"), **roles, draws=400).pooled()
    assert fit.tidy().estimate[2] == pytest.approx(published["lift"], abs=0.01)


def test_a_dummy_is_not_a_donor_and_too_few_donors_are_refused():
    data, options = markets(), OPTIONS | {"outcome": "m0", "model": "synthetic"}
    fit = ko.causal_impact(data.assign(on=data.index >= BEFORE), **options)
    assert fit.estimate == ko.causal_impact(data, **options).estimate
    assert "0/1 in the pre-period: 'on'" in " ".join(fit.notes)
    with pytest.raises(ko.KnockonError, match="at least 3 varying controls"):
        ko.causal_impact(data, controls=["m1", "m2"], **options)
    with pytest.raises(ko.KnockonError, match="has no `seasons`"):
        ko.causal_impact(data, log=True, **options)


@pytest.mark.parametrize(
    ("model", "drift", "least", "most"),
    [("synthetic", 0, 0.1, 0.3), ("robust", 0, 0.05, 0.25), ("robust", 0.5, 0.1, 0.35)],
)
def test_how_often_an_80_percent_interval_misses(model, drift, least, most):
    misses = []
    for seed in range(80):
        data = markets(seed, 11)
        data["m0"] += drift * np.random.default_rng([1, seed]).normal(size=30).cumsum()
        fit = ko.causal_impact(data, outcome="m0", model=model, level=0.8, **OPTIONS)
        misses.append(fit.tidy().p_value[0] < 0.2)
    assert least <= np.mean(misses) <= most


@pytest.mark.parametrize("model", ["robust", "synthetic"])
@pytest.mark.parametrize("before", [3, 12, 25])
def test_a_known_effect_is_found_from_any_length_of_past(model, before):
    data = markets(rows=before + 3)
    data.loc[before:, "m0"] += 20
    fit = ko.causal_impact(data, outcome="m0", model=model, **OPTIONS | {"start": before})
    row, last = fit.tidy().iloc[0], fit.pointwise().iloc[-1]
    assert 0 < row.conf_low < 20 < row.conf_high
    assert row.p_value < 0.05
    assert last.cumulative_low == pytest.approx(3 * row.conf_low)
    assert fit.power().minimum_effect > 0


def test_a_pool_is_the_fit_of_the_sum_from_a_wide_table_or_a_long_one():
    data = markets(count=6)
    summed = data.drop(columns="m1").assign(m0=data.m0 + data.m1)
    long = data.reset_index().melt("index", var_name="market")
    roles = {"outcome": "value", "time": "index", "by": "market"}
    expected = ko.causal_impact(summed, outcome="m0", **OPTIONS).tidy()
    for fits in [
        ko.causal_impact(data, outcome=["m0", "m1"], **OPTIONS),
        ko.causal_impact(long, **roles, **OPTIONS | {"start": {"m0": BEFORE, "m1": BEFORE}}),
    ]:
        pd.testing.assert_frame_equal(fits.pooled().tidy(), expected)


def test_a_pool_names_the_times_that_it_loses_and_starts_that_differ():
    data = markets()
    data.loc[27, "m1"] = None
    starts = {"start": {"m0": BEFORE, "m1": BEFORE + 2}}
    pool = ko.causal_impact(data, outcome=["m0", "m1"], **OPTIONS | starts).pooled()
    assert pool.facts["Post-period"] == "24 to 29: 5 rows summed"
    assert "The starts differ" in " ".join(pool.notes)
    assert "'27'" in " ".join(pool.notes)


@pytest.mark.parametrize("model", ["robust", "classic", "synthetic"])
def test_a_planned_pool_has_the_power_of_the_finished_test(model):
    long = markets().reset_index().melt("index", var_name="market")
    options = {"outcome": "value", "time": "index", "by": "market", "model": model, "draws": 200}
    fit = ko.causal_impact(long, start={"m0": BEFORE, "m1": BEFORE}, **options).pooled()
    plan = ko.impact_power(long[long["index"] < BEFORE], treated=["m0", "m1"], periods=6, **options)
    pd.testing.assert_frame_equal(plan.tidy(), fit.power().tidy())


def test_the_command_pools_plans_and_writes_what_it_discounted(run_cli, tmp_path):
    path, discounted = tmp_path / "long.csv", tmp_path / "discounted.csv"
    data = markets(count=5)
    data.loc[9, "m1"] = 0
    data.reset_index().melt("index", var_name="market").to_csv(path, index=False)
    command = ["impact", path, "--outcome", "value", "--time", "index", "--by", "market"]
    pooled = ["--start", "m0=24,m1=24", "--pooled", "--power", "--discounted", discounted]
    code, out, _ = run_cli(*command, *pooled, "--draws", 200)
    assert (code, out.splitlines()[0]) == (0, "Causal impact on m0 + m1")
    assert pd.read_csv(discounted)[["time", "series"]].values.tolist() == [[9, "m1"]]
    _, out, _ = run_cli(*command, "--periods", 6, "--treated", "m0,m1", "--model", "synthetic")
    assert out == ""  # three untreated series are too few for a pool of two
    _, out, _ = run_cli(*command, "--periods", 6, "--treated", "m0,m1", "--draws", 200)
    assert "Over 6 rows, an average rise in m0 + m1" in out
