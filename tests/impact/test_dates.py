from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import knockon as ko
from knockon import DataError
from knockon.data.dates import parse_dates
from knockon.impact.timeline import read_timeline


def parsed(*values, order=None):
    return parse_dates(pd.Series(values), "day", order).tolist()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *[
            (text, "2024-03-21")
            for text in (
                *("2024/3/21", "2024.03.21", "21/03/2024", "3/21/24", "21.03.2024", "21. 3. 2024"),
                *("21-Mar-24", "March 21, 2024", "Thursday, 21st of March 2024", "21mar2024"),
                *(" 2024-03-21 ", "20240321", 20240321, 20240321.0, date(2024, 3, 21)),
            )
        ],
        *[(text, "2024-03-01") for text in ("2024-03", "Mar-24", "3/2024", "2024m3", "March 2024")],
        *[(text, "2024-04-01") for text in ("2024Q2", "Q2 2024", "2024-W14", pd.Period("2024Q2"))],
        ("3/21/2024 2:30 PM", "2024-03-21 14:30"),
        ("2024-03-21T14:30:00+02:00", "2024-03-21 14:30+02:00"),
        ("21 Oct 69", "1969-10-21"),
        (1989, "1989-01-01"),
    ],
)
def test_dates_as_people_write_them(written, meant):
    assert parsed(written) == [pd.Timestamp(meant)]


@pytest.mark.parametrize("text", ["soon", "2024-02-30", "31/31/2024", "21-Mar", "Mar 21", "12"])
def test_what_is_not_a_date_is_named(text):
    with pytest.raises(DataError, match=f"'{text}', which is not a date"):
        parsed("2024-01-01", text)


def test_an_ambiguous_date_is_refused_until_something_settles_it():
    with pytest.raises(DataError, match=r"'01/02/2024'.*1 February.*2 January.*date_order"):
        parsed("01/01/2024", "01/02/2024")
    with pytest.raises(DataError, match="ymd"):
        parsed("24-01-31")
    assert parsed("01/02/2024", order="mdy") == [pd.Timestamp("2024-01-02")]
    assert parsed("01/02/2024", "13/02/2024", None)[::2] == [pd.Timestamp("2024-02-01"), pd.NaT]
    with pytest.raises(DataError, match=r"both '13/02/2024' and '02/14/2024'"):
        parsed("01/02/2024", "13/02/2024", "02/14/2024")


@given(
    st.lists(st.dates(date(1950, 1, 1), date(2049, 12, 31)), min_size=1, max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y-%m-%d", "%d %b %Y"]),
)
def test_a_column_is_read_rightly_or_refused(days, pattern):
    try:
        assert [stamp.date() for stamp in parsed(*(day.strftime(pattern) for day in days))] == days
    except DataError as error:
        assert "date_order" in str(error)


def test_offsets_that_change_keep_the_local_day_and_every_hour():
    days = parsed("2024-03-31T00:00+01:00", "2024-04-01T00:00+02:00")
    assert days == list(pd.date_range("2024-03-31", periods=2))
    first, second = parsed("2024-10-27T02:00+02:00", "2024-10-27T02:00+01:00")
    assert second - first == pd.Timedelta(hours=1)


@pytest.mark.parametrize(
    ("frequency", "step", "cycles"),
    [
        ("h", "hour", [24, 168, 8765]),
        ("D", "day", [7, 365]),
        ("B", "weekday", [5, 260]),
        ("W", "week", [52]),
        ("28D", "4 weeks", [13]),
        ("MS", "month", [12]),
        ("BME", "month", [12]),
        ("QE", "quarter", [4]),
        ("YS", "year", []),
    ],
)
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_the_step_and_the_seasons_follow_from_the_dates(frequency, step, cycles, zone):
    kept = np.delete(np.arange(100), [3, 4, 40, *range(50, 80)])
    times = pd.date_range("2021-03-24", periods=100, freq=frequency, tz=zone)[kept]
    timeline = read_timeline(pd.Series(times[::-1]), None)
    assert (timeline.step, list(map(int, timeline.cycles))) == (step, cycles)
    assert timeline.elapsed.tolist() == kept.tolist()


@pytest.mark.parametrize(
    "times", [[202311, 202312, 202401], [202351, 202352, 202401], [0.1, 0.2, 0.3], ["8", "9", "10"]]
)
def test_numbered_periods_follow_one_another(times):
    assert read_timeline(pd.Series(times), None).positions.tolist() == [0, 1, 2]


def test_a_stray_time_is_named():
    times = pd.Series([*pd.date_range("2024-01-01", periods=30), pd.Timestamp("2204-01-31")])
    with pytest.raises(DataError, match="2024-01-30 and 2204-01-31"):
        read_timeline(times, None)


def test_six_digits_are_a_week_among_weeks_and_a_month_among_months():
    weeks, months = (read_timeline(pd.Series([last, 202401]), None) for last in (202352, 202312))
    assert weeks.moment(202310, "start") == pd.Timestamp("2023-03-06")
    assert months.moment(202310, "start") == pd.Timestamp("2023-10-01")
    with pytest.raises(DataError, match="may be months"):
        read_timeline(pd.Series([2023.11, 2023.12, 2024.01]), None)


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
@pytest.mark.parametrize(("change", "hours"), [("2024-03-10", 23), ("2024-11-03", 25)])
def test_seasons_and_the_end_follow_the_local_clock(change, hours, unit):
    first = pd.Timestamp(change) - pd.Timedelta(days=10)
    hour = pd.date_range(first, periods=13 * 24, freq="h", tz="America/Chicago").as_unit(unit)
    orders = 100 + 40 * (hour.hour >= 8) + np.random.default_rng(0).normal(size=len(hour))
    data = pd.DataFrame({"orders": orders}, hour)
    fit = ko.causal_impact(data, outcome="orders", start=change, end=change, draws=200)
    effects = fit.pointwise().query("period == 'post'").effect
    assert len(effects) == hours
    assert effects.abs().max() < 4
