"""Outages, spikes and broken controls, against the same series without them."""

import numpy as np
import pandas as pd
import pytest

START = 91  # the row of 1 April


def spoilt(sales, column, rows, value):
    return sales.assign(**{column: sales[column].mask(sales.index.isin(rows), value)})


def average(fit):
    return fit.tidy().iloc[0]


@pytest.mark.parametrize(
    ("rows", "value"),
    [([40], 0), ([90], 0), ([40], 900), (range(40, 47), 0), (range(40, 45), 9), ([100], 0)],
)
def test_an_accident_in_the_outcome_is_a_missing_value_and_is_named(sales, fit_sales, rows, value):
    fit = fit_sales(spoilt(sales, "units", rows, value))
    pd.testing.assert_frame_equal(fit.tidy(), fit_sales(spoilt(sales, "units", rows, None)).tidy())
    assert fit.discounted().time.tolist() == sales.day[rows].tolist()
    assert (fit.pointwise().observed[rows] == value).all()
    assert str(sales.day[rows[0]].date()) in " ".join(fit.notes)


@pytest.mark.parametrize(("row", "value"), [(40, 0), (100, 0), (119, 0), (100, 500)])
def test_an_accident_in_a_control_is_replaced(sales, fit_sales, row, value):
    data = spoilt(sales, "visits", [row], value)
    fit = fit_sales(data)
    assert average(fit).estimate == pytest.approx(10, abs=1)
    (found,) = fit.discounted().itertuples(index=False)
    assert found[:3] == (sales.day[row], "visits", value)
    assert found.used == pytest.approx(sales.visits[row], abs=8)
    assert fit_sales(data, keep_outliers=True).discounted().empty


@pytest.mark.parametrize(
    ("rows", "value"), [([105], 900), ([START], 0), (range(100, 107), 0)], ids=str
)
def test_what_may_be_the_effect_is_in_the_estimate_and_the_interval_holds_both(
    sales, fit_sales, rows, value
):
    data = spoilt(sales, "units", rows, value)
    fit, as_effect = fit_sales(data), 10 + (data.units - sales.units)[START:].mean()
    row = average(fit)
    assert row.estimate == pytest.approx(as_effect, abs=1)
    assert row.conf_low < min(10, as_effect)
    assert row.conf_high > max(10, as_effect)
    assert "keep_outliers" in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("rows", "value"), [([START, START + 1], 900), (range(START, 120), 0), (range(96, 120), 0)]
)
def test_a_launch_or_a_closure_is_an_effect(sales, fit_sales, rows, value):
    data = spoilt(sales, "units", rows, value)
    pd.testing.assert_frame_equal(
        fit_sales(data).tidy(), fit_sales(data, keep_outliers=True).tidy()
    )


def test_shared_jumps_closed_days_and_small_counts_are_not_accidents(sales, fit_sales):
    holiday = 60 * sales.index.isin([30, 100])
    shared = sales.assign(units=sales.units + 2 * holiday, visits=sales.visits + holiday)
    closed = sales.assign(units=sales.units * (sales.day.dt.day_of_week < 6))
    counts = [sales.assign(units=np.random.default_rng(s).poisson(1, 120)) for s in range(15)]
    assert all(fit_sales(data).discounted().empty for data in [shared, closed, *counts])


def test_a_broken_control_is_named_and_changes_nothing(sales, fit_sales):
    twin = sales.units - 10 * (sales.index >= START) + sales.weather / 2
    far, new = twin * np.where(sales.index > 95, 3, 1), (sales.index - 85.0).to_numpy().clip(0)
    fit = fit_sales(sales.assign(far=far, new=new))
    pd.testing.assert_frame_equal(fit.tidy(), fit_sales(sales).tidy())
    assert "('far', 'new'), are not used" in " ".join(fit.notes)


def test_logs_are_fitted_where_the_spread_grows_with_the_level(sales, fit_sales):
    level = 40 + 4.0 * sales.index.to_numpy()
    fits = [
        fit_sales(sales.assign(units=level + noise, visits=level), controls="visits")
        for noise in (0.05 * level * sales.weather, 5 * sales.weather)
    ]
    assert ["logs" in fit.facts["Model"] for fit in fits] == [True, False]


def test_small_counts_have_no_negative_forecast_and_an_interval_that_holds(sales, fit_sales):
    draws = np.random.default_rng(1).poisson(0.7, (120, 120))
    fits = [fit_sales(sales.assign(units=units), controls=[], draws=200) for units in draws]
    assert fits[0].pointwise().predicted_low.min() == 0
    assert 0.07 < np.mean([average(fit).p_value < 0.2 for fit in fits]) < 0.3
