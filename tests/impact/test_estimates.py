"""That the numbers are right: against R, by coverage, and against known effects."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import knockon as ko
from benchmarks.studies.impact import null_series

WITH_R = (
    "basque comparison google prop99 rfix_basic rfix_covariates rfix_seasonal seatbelts vignette"
)


def average(fit):
    return fit.tidy().iloc[0]


@pytest.mark.parametrize("name", WITH_R.split())
def test_classic_agrees_with_r(shared_data, name):
    folder = shared_data(f"series/{name}")
    reference = json.loads((folder / "reference.json").read_text())
    data = pd.read_csv(folder / f"{name}.csv")
    fit = ko.causal_impact(
        data,
        outcome=reference["response"],
        time=data.columns[0],
        start=reference["post_period"][0],
        seasons=reference["model_args"].get("nseasons"),
        model="classic",
        draws=8000,
    )
    ours, (effect, low, high) = average(fit), reference["r_published"]["average_derived"]
    assert abs(ours.estimate - effect) < 0.3 * ours.std_error
    assert ours.conf_high - ours.conf_low == pytest.approx(high - low, rel=0.2)


@pytest.mark.parametrize(
    ("kind", "model", "least", "most"),
    [
        ("independent", "classic", 0.1, 0.27),
        ("walk 0.3 + independent", "robust", 0.1, 0.3),
        ("walk 0.3 + AR 0.8", "robust", 0.12, 0.28),
        ("walk 0.3 + AR 0.8", "classic", 0.6, 1),
    ],
)
def test_how_often_an_80_percent_interval_misses(kind, model, least, most):
    options = {"outcome": "y", "start": "2024-03-11", "seasons": [], "draws": 200}
    fits = (ko.causal_impact(null_series(kind, run), model=model, **options) for run in range(200))
    assert least < np.mean([average(fit).p_value < 0.2 for fit in fits]) < most


@pytest.mark.parametrize("model", ["robust", "classic"])
@pytest.mark.parametrize("options", [{}, {"log": True}, {"trend": True}, {"dynamic": True}])
def test_a_known_effect_is_found(sales, fit_sales, model, options):
    row = average(fit_sales(sales, model=model, **options))
    assert 0 < row.conf_low < 10 < row.conf_high < 25


def test_the_three_effects_and_the_pointwise_table_agree(sales, fit_sales):
    fit = fit_sales(sales)
    table, points = fit.tidy().set_index("term"), fit.pointwise()
    post, ends = points[points.period == "post"], ["estimate", "conf_low", "conf_high"]
    assert table.estimate["average"] == pytest.approx(post.effect.mean())
    assert table.estimate["relative"] == pytest.approx(post.effect.sum() / post.predicted.sum())
    last = post.iloc[-1][["cumulative", "cumulative_low", "cumulative_high"]]
    assert table.loc["cumulative", ends].tolist() == pytest.approx(last.tolist())
    assert (table.loc["average", ends] * 29).tolist() == pytest.approx(last.tolist())
    pre = points[points.period == "pre"]
    assert pre.observed.between(pre.predicted_low, pre.predicted_high).mean() > 0.9


@given(st.floats(-1, 1), st.sampled_from([0.8, 0.9, 0.95]), st.sampled_from([0, -1000]))
def test_words_p_value_and_intervals_never_disagree(lift, level, offset):
    data = null_series("independent", 0)
    data["y"] += offset + lift * (data.index >= "2024-03-11")
    options = {"model": "classic", "draws": 100, "level": level}
    fit = ko.causal_impact(data, outcome="y", start="2024-03-11", **options)
    table = fit.tidy()
    assert set(table.conf_low > 0) == {"a rise" in fit.finding}
    assert set(table.conf_high < 0) == {"a fall" in fit.finding}
    assert set(table.p_value >= 1 - level) == {"includes zero" in fit.finding}


def test_a_relative_effect_near_zero_is_withheld(fit_sales, sales):
    fit = fit_sales(sales.assign(units=sales.weather), controls=[])
    assert fit.tidy().status.tolist() == ["sound", "sound", "withheld"]
    assert "could be zero" in fit.notes[-1]


@pytest.mark.parametrize("model", ["robust", "classic"])
def test_the_true_controls_are_found_among_more_than_there_are_rows(model):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(60, 200))).add_prefix("x")
    data["y"] = 3 * data.x7 - 2 * data.x150 + 0.3 * random.normal(size=60)
    table = ko.causal_impact(data, outcome="y", start=45, model=model, draws=400).inclusion()
    assert table.control[table.probability > 0.5].tolist() == ["x7", "x150"]
    assert table.coefficient[:2].tolist() == pytest.approx([3, -2], abs=0.2)


def test_dynamic_regression_follows_a_drifting_coefficient():
    random = np.random.default_rng(0)
    x = random.normal(size=200)
    data = pd.DataFrame({"x": x, "y": np.linspace(0, 4, 200) * x + 0.2 * random.normal(size=200)})
    fits = [ko.causal_impact(data, outcome="y", start=180, dynamic=d, draws=200) for d in (1, 0)]
    moving, fixed = (fit.pointwise().effect[180:].std() for fit in fits)
    assert moving < fixed / 3


def test_weekly_and_yearly_seasons_are_taken_from_the_dates():
    day = pd.date_range("2021-01-01", periods=900)
    y = 5 * (day.day_of_week > 4) + 10 * np.sin(2 * np.pi * day.day_of_year / 365)
    data = pd.DataFrame({"y": y + np.random.default_rng(0).normal(size=900)}, day)
    fit = ko.causal_impact(data, outcome="y", start=day[800], draws=200)
    assert "season of 7, season of 365.24" in fit.facts["Model"]
    assert fit.pointwise().effect[800:].abs().mean() < 1
    classic = ko.causal_impact(data, outcome="y", start=day[800], model="classic", draws=100)
    assert "season" not in classic.facts["Model"]


def test_an_exact_copy_among_the_controls_does_no_harm(sales, fit_sales):
    data = sales.assign(units=sales.visits + 5 * (sales.index > 90), twin=sales.visits)
    assert average(fit_sales(data)).estimate == pytest.approx(5, abs=0.05)


def test_power_matches_the_rate_at_which_the_minimum_effect_is_found():
    found = []
    for run in range(150):
        options = {"outcome": "y", "start": "2024-03-11", "model": "classic", "draws": 300}
        fit = ko.causal_impact(null_series("independent", run), **options)
        found.append(average(fit).conf_low + fit.power().minimum_effect > 0)
    assert 0.72 < np.mean(found) < 0.92
    curve = ko.causal_impact(null_series("independent", 0), **options | {"draws": 2000}).power()
    assert curve.tidy().power[[0, 4]].tolist() == pytest.approx((0.05, 0.8), abs=0.01)


def test_a_strong_season_does_not_leave_the_chains_mistaking_it_for_drift():
    def typical_error(kind, seasons):
        options = {"outcome": "y", "start": "2024-03-11", "seasons": seasons, "draws": 400}
        fits = (ko.causal_impact(null_series(kind, run), **options) for run in range(20))
        return np.median([average(fit).std_error for fit in fits])

    seasonal = typical_error("weekly season + walk 0.1 + AR 0.5", 7)
    assert seasonal < 1.4 * typical_error("walk 0.1 + AR 0.5", [])


def test_a_skewed_interval_does_not_round_the_estimate_away():
    other, rate = np.exp(3 + 0.15 * np.random.default_rng(2).normal(size=(2, 400)).cumsum(axis=1))
    data = pd.DataFrame({"rate": rate, "other": other})
    fit = ko.causal_impact(data, outcome="rate", start=100, log=True, draws=400)
    printed = fit.tables()["Estimates"].estimate[0]
    assert float(printed) == pytest.approx(fit.estimate, rel=0.05)
    assert f"The average effect is {printed} " in fit.finding
