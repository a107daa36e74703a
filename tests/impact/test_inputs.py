"""Data as users bring it: untidy, incomplete, wrong, or many series at once."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

import knockon as ko


def test_the_form_of_the_table_does_not_matter(sales, fit_sales):
    untouched, expected = sales.copy(), fit_sales(sales).tidy()
    written = sales.assign(day=sales.day.dt.strftime("%d/%m/%Y"))
    for fit in [
        fit_sales(sales.sample(frac=1, random_state=0)),
        fit_sales(pl.from_pandas(sales), time=None),
        fit_sales(sales.set_index("day").to_period(), time=None),
        fit_sales(sales.assign(day=sales.day.dt.tz_localize("Europe/Paris"))),
        fit_sales(written, start="01/04/2024"),
        fit_sales(sales, n_jobs=2),
    ]:
        assert_frame_equal(fit.tidy(), expected)
    assert_frame_equal(fit_sales(sales.assign(visits=sales.visits * 1e6)).tidy(), expected)
    assert_frame_equal(sales, untouched)
    assert not fit_sales(sales, seed=1).tidy().equals(expected)


def test_threads_do_not_change_a_long_series():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 2)), columns=["y", "x"])
    one, two = (
        ko.causal_impact(data, outcome="y", start=1400, draws=100, n_jobs=n) for n in (1, 2)
    )
    assert_frame_equal(one.pointwise(), two.pointwise(), check_exact=True)


def test_a_missing_date_is_a_missing_outcome(sales, fit_sales):
    gone = [5, 6, 50, 100]
    dropped = fit_sales(sales.drop(index=gone))
    emptied = fit_sales(sales.assign(units=sales.units.mask(sales.index.isin(gone))))
    assert_frame_equal(dropped.tidy(), emptied.tidy(), rtol=1e-4)
    assert "no row: 4" in dropped.notes[-1]
    assert "4 in all, 1 in the post-period" in emptied.notes[-1]
    assert dropped.tidy().estimate[1] == pytest.approx(28 * dropped.tidy().estimate[0])


def test_rows_in_the_gap_and_after_the_end_are_ignored(sales, fit_sales):
    options = {"pre_end": "2024-03-20", "end": "2024-04-10"}
    outside = sales.day.between("2024-03-21", "2024-03-31") | (sales.day > "2024-04-10")
    fit = fit_sales(sales, **options)
    spoilt = fit_sales(sales.assign(units=sales.units.mask(outside, 1e6)), **options)
    assert_frame_equal(fit.tidy(), spoilt.tidy())
    assert fit.pointwise().period.value_counts().to_dict() == {"pre": 80, "gap": 11, "post": 10}


def test_an_end_covers_the_whole_day_or_month_that_it_names(sales, fit_sales):
    assert len(fit_sales(sales, start="2024-03-10", end="2024-03").pointwise()) == 91
    hourly = sales.assign(day=pd.date_range("2024-03-29", periods=120, freq="h"))
    assert len(fit_sales(hourly, end="2024-04-01", model="classic").pointwise()) == 96


def test_a_month_that_the_start_cuts_is_in_neither_period(sales, fit_sales):
    monthly = sales.assign(day=pd.date_range("2016-01-01", periods=120, freq="MS"))
    points = fit_sales(monthly, start="2024-04-15", model="classic").pointwise()
    assert points.time[points.period == "gap"].tolist() == [pd.Timestamp("2024-04-01")]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: pd.concat([d, d[3:4]]), {}, "'2024-01-04' more than once"),
        (None, {"start": "2025-01-01"}, "run from 2024-01-01 to 2024-04-29"),
        (None, {"start": "2024-01-01"}, "rows before it"),
        (None, {"start": "2024-01-03"}, "2 values before the start"),
        (None, {"start": "01/04/2024"}, "date_order"),
        (None, {"start": None}, "is empty"),
        (None, {"end": "2024-03-01"}, "leaves no rows"),
        (None, {"pre_end": "2024-04-02"}, "before the start"),
        (None, {"controls": ["units"]}, "both the outcome and a control"),
        (None, {"controls": ["vists"]}, "Did you mean 'visits'"),
        (None, {"model": "clasic"}, "Did you mean 'classic'"),
        (None, {"seasons": 365}, "longer than the pre-period"),
        (None, {"seasons": "weekly"}, "number of time steps"),
        (None, {"level": 0.9999}, "too few"),
        (lambda d: d[d.day.dt.day_of_week < 5], {"seasons": 7}, "no weekends"),
        (lambda d: d.assign(units=1), {}, "is 1 throughout"),
        (lambda d: d.assign(units=d.units[:91]), {}, "empty throughout"),
        (lambda d: d.assign(units=d.weather), {"log": True}, "needs positive"),
        (lambda d: d.assign(visits=d.visits[1:]), {}, "'visits' is empty at '2024-01-01'"),
        (lambda d: d.assign(day=d.index), {}, "numbers 0 to 119"),
    ],
)
def test_bad_input_gets_a_clear_error(sales, fit_sales, change, options, message):
    with pytest.raises(ko.KnockonError, match=message):
        fit_sales(change(sales) if change else sales, **options)


def test_doubtful_controls_are_pointed_out(sales, fit_sales):
    def notes(data, **options):
        return " ".join(fit_sales(data, **options).notes)

    assert notes(sales.assign(counter=sales.index)) == ""
    after = sales.day >= "2024-04-01"
    assert "themselves: 'weather'." in notes(sales.assign(weather=sales.weather + 3 * after))
    assert "no better" in notes(sales, controls="weather")
    assert "constant in the pre-period: 'on'" in notes(sales.assign(on=after))
    assert "as text: 'weather'" in notes(sales.assign(weather=["?", *sales.weather[1:]]))


def test_the_treated_control_of_the_seat_belt_data_is_named(shared_data):
    data = pd.read_csv(shared_data("series/seatbelts/seatbelts.csv"))
    fit = ko.causal_impact(data, outcome="DriversKilled", time="date", start="Feb 1983", draws=400)
    assert "themselves: 'drivers'." in " ".join(fit.notes)


def test_placebos_are_plain_fits_of_untreated_data(sales, fit_sales):
    fit = fit_sales(sales)
    across, in_time = fit.placebo_across_controls(), fit.placebo_in_time(4)
    direct = fit_sales(sales.drop(columns="units"), outcome="visits")
    assert across.tidy().group.tolist() == ["visits", "weather"]
    assert across.tidy().estimate[0] == direct.tidy().estimate[0]
    latest = in_time.tidy().iloc[-1]
    direct = fit_sales(sales, start=latest.group, end="2024-03-31")
    assert latest.estimate == direct.tidy().estimate[0]
    assert (in_time.false_alarms, in_time.rank_p_value) == (0, 1 / 5)


def test_power_can_be_found_before_the_intervention(sales, fit_sales):
    plan = ko.impact_power(sales[:91], outcome="units", periods=20, draws=400)
    assert plan.minimum_effect == fit_sales(sales[:111]).power().minimum_effect


def test_many_series_match_their_single_fits_in_wide_and_long_tables(sales, fit_sales):
    starts = {"units": "2024-04-01", "weather": "2024-03-15"}
    wide = fit_sales(sales, outcome=list(starts), start=starts)
    alone = fit_sales(sales, outcome="weather", start="2024-03-15", controls="visits")
    assert_frame_equal(wide["weather"].tidy(), alone.tidy())
    long = sales.melt("day", var_name="shop", value_name="sold").sample(frac=1, random_state=0)
    long["launch"] = long.shop.map(starts)
    for start in (starts, "launch"):
        assert_frame_equal(
            fit_sales(long, outcome="sold", by="shop", start=start).tidy(), wide.tidy()
        )
    assert wide.pointwise().groupby("group").size().tolist() == [120, 120]
    with pytest.raises(ko.OptionError, match="Did you mean 'units'"):
        fit_sales(long, outcome="sold", by="shop", start={"unit": "2024-04-01"})
    with pytest.raises(ko.OptionError, match="In series 'units'"):
        fit_sales(long, outcome="sold", by="shop", start={"units": "2030-01-01"})


def test_every_result_prints_plots_and_pickles(sales, fit_sales):
    data = sales.rename(columns={"units": "$_$"})
    fit = fit_sales(data, outcome="$_$", pre_end="2024-03-20")
    many = fit_sales(data, outcome=["$_$", "weather"])
    for result, panels in [(fit, 3), (fit.power(), 1), (fit.placebo_in_time(2), 1), (many, 1)]:
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        figure = result.plot()
        figure.savefig(io.BytesIO())
        assert len(figure.axes) == panels


def test_the_command_gives_what_the_function_does(sales, fit_sales, run_cli, tmp_path):
    path, points = tmp_path / "sales.csv", tmp_path / "points.csv"
    sales.to_csv(path, index=False, date_format="%d %b %Y")
    command = ["impact", path, "--outcome", "units", "--time", "day", "--draws", 400]
    code, out, _ = run_cli(*command, "--start", "2024-04-01", "--format", "csv", "--output", points)
    assert code == 0
    assert_frame_equal(pd.read_csv(io.StringIO(out)), fit_sales(sales).tidy())
    assert len(pd.read_csv(points)) == 120
    _, out, _ = run_cli(*command, "--start", "1 Apr 2024", "--placebo", "controls", "--power")
    assert "Placebos across controls" in out
    assert "would be detected 80%" in " ".join(out.split())
    assert "Over 14 rows" in run_cli(*command, "--periods", 14, "--seasons", "")[1]
    code, out, message = run_cli(*command, "--start", "01/04/2024")
    assert (code, out) == (2, "")
    assert "--date-order" in message
