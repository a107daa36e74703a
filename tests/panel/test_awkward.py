"""Odd tables get a right answer or a clear message, and nothing is dropped in silence."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import knockon as ko
from knockon.panel import cells

BY_ROW = {"start": None, "treatment": "on"}


@pytest.fixture(scope="module")
def table(make_rollout):
    return make_rollout()


def notes(result):
    return " ".join(result.notes)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(on=t.on * (t.year < 4)), BY_ROW, "switches off again"),
        (lambda t: t.assign(on=t.start > 0), BY_ROW, "treated from its first period"),
        (lambda t: t.assign(start=0), {}, "no unit is treated"),
        (lambda t: t[t.start == 3], {}, "no untreated units are left"),
        (lambda t: t[t.start > 0], {"control": "never"}, "set `control` to 'not_yet'"),
        (lambda t: t.assign(year=t.year - 1), {}, "0, which is a period"),
        (lambda t: t.assign(start=t.start * t.on), {}, "'start' has more than one value"),
        (lambda t: pd.concat([t, t[:1]]), {}, "several rows in one period"),
        (lambda t: t.assign(id=range(len(t))), {}, "repeated cross-sections, leave out `unit`"),
        (lambda t: t.assign(year=t.year.map("abcde".__getitem__)), {}, "order .* is not obvious"),
        (lambda t: t[t.year == 2], {}, "has one period"),
        (lambda t: t.assign(year=range(len(t))), {}, "limit is 1,000"),
        (pd.DataFrame, {"treatment": "on"}, "Give either `treatment`"),
        (pd.DataFrame, BY_ROW | {"unit": None}, "does not tell its cohort"),
        (pd.DataFrame, {"anticipation": 3}, "before its `anticipation` begins"),
        (pd.DataFrame, {"covariates": ["year"]}, "is the time"),
        (pd.DataFrame, {"treatment_model": ko.Bernoulli(0.5)}, "a rollout has many starts"),
        (pd.DataFrame, {"exposure": ko.Threshold(0.5)}, "need a `network`"),
    ],
)
def test_refusals(table, study, change, options, message):
    with pytest.raises(ko.KnockonError, match=message):
        study(change(table), **options)


def test_every_way_to_write_the_periods_and_starts(table, study):
    never, expected = table.start == 0, study(table).tidy()
    days, first = (pd.to_datetime((2000 + table[n]).astype(str)) for n in ("year", "start"))
    for year, start in [
        (table.year - 1, (table.start - 1).mask(never)),
        (table.year * 10, (table.start * 10 - 3).mask(never, 9999)),
        (table.year / 4, (table.start / 4).mask(never, np.inf)),
        (days, first.mask(never) - pd.Timedelta(days=9)),
        (days.astype(str), first.astype(str).mask(never)),
        (
            "wave " + table.year.astype(str),
            ("wave " + table.start.astype(str)).mask(never, "never"),
        ),
    ]:
        assert_frame_equal(study(table.assign(year=year, start=start)).tidy(), expected)
    assert_frame_equal(study(table, **BY_ROW).tidy(), expected)
    decades = study(table.assign(year=table.year * 10), **BY_ROW).by_event_time().tidy()
    assert list(decades.event_time) == [-20, -10, 0, 10, 20]


def test_cross_sections_take_their_cohorts_from_clusters(table, study):
    """The same units in every period are a panel, and get its estimate and nearly its error."""
    rows, panel = study(table, **BY_ROW, unit=None, cluster="id"), study(table)
    assert rows.estimate == pytest.approx(panel.estimate)
    assert rows.std_error == pytest.approx(panel.std_error, rel=0.02)


def test_units_treated_from_the_first_period_are_named_and_left_out(table, study):
    early = study(table.assign(start=table.start.mask(table.id < 3, 1)))
    assert_frame_equal(early.tidy(), study(table[table.id >= 3]).tidy())
    assert "3 units have no period before their onset, so 'att' leaves them out (0, 1" in notes(
        early
    )


def test_a_cohort_of_one_counts_but_has_no_interval_of_its_own(table, study):
    alone = table.id[table.start == 2].iloc[0]
    fit = study(table[(table.start != 2) | (table.id == alone)])
    assert list(fit.by_cohort().tidy().status) == ["no interval", "sound", "sound"]
    assert fit.tidy().status[0] == "sound"
    assert fit.unit_weights[fit.sample.ids == alone] == pytest.approx(
        3 / fit.controls().treated.sum()
    )


def test_cohorts_too_small_for_a_propensity_are_extrapolated(table, study):
    few = table.drop_duplicates("id").groupby("start").head(3).id
    fit = study(table[table.id.isin(few) | (table.start == 0)])
    assert fit.tidy().status[0] == "extrapolated"


def test_periods_without_controls_are_withheld_and_counted(table, study):
    fit = study(table := table[table.start > 0])
    assert_frame_equal(fit.tidy(), study(table[table.year < 4]).tidy())
    rows = fit.cells().tidy()
    assert list(rows.status[rows.time == 4]) == ["withheld"] * 3
    assert f"leaves out {table.id.nunique()} of its {table.on.sum()} unit-periods" in notes(fit)
    assert fit.controls().controls.iloc[-1] == 0


def test_rows_without_a_base_period_are_counted(table, study):
    lacking = table.index[(table.start == 2) & (table.year == 1)][:2]
    assert f"leaves out 6 of its {table.on.sum()} unit-periods" in notes(study(table.drop(lacking)))


def test_a_subgroup_that_lacks_controls_for_much_of_its_average_is_withheld(table, study):
    groups = study(table).by((table.start > 0) & (table.id % 2 == 0)).tidy()
    assert list(groups.status) == ["sound", "withheld"]
    assert "of its unit-periods, there are fewer than 2 untreated units" in groups.reason[1]


def test_a_square_that_both_models_miss_is_found(make_rollout, study):
    table = make_rollout(4000)
    table["start"] *= (table.x.abs() > 0.8) | (table.id % 3 == 0)
    table["y"] += (0.5 * table.x**2 * table.year) - table.on * (table.start == 0)
    assert "the square of x" in study(table).tidy().reason[0]
    found = study(table, outcome_model="auto", treatment_model="auto")
    assert found.tidy().status[0] == "sound"
    assert abs(found.estimate - 1) < 3 * found.std_error


def test_anticipation_is_no_evidence_against_parallel_trends(table, study):
    early = table.assign(y=table.y + 2 * (table.year == table.start - 1))
    assert study(early).trend_tests().p_value[0] < 1e-6
    allowed = study(early, anticipation=1)
    assert allowed.trend_tests().p_value[0] > 0.01
    assert allowed.by_event_time().tidy().estimate.round().tolist() == [0, 2, 1, 1]


def test_a_large_study_fits_its_models_again_for_the_same_answers(table, study, monkeypatch):
    kept = study(table, outcome_model="auto")
    monkeypatch.setattr(cells, "_ROWS_KEPT", 0)
    again = study(table, outcome_model="auto")
    assert_frame_equal(*(fit.by("x", bins=2).by_cohort().tidy() for fit in (kept, again)))
    assert_allclose(kept.outcome_weights, again.outcome_weights)


@settings(max_examples=15)
@given(st.lists(st.sampled_from([0, 1, 2, 3, 4]), min_size=1, max_size=12), st.integers(0, 99))
def test_the_estimate_is_the_mean_effect_whatever_the_units_and_periods_add(study, starts, seed):
    random, starts = np.random.default_rng(seed), np.array([0, 0, 3, *starts])
    since = np.where(starts[:, None] > 0, np.arange(1, 5) - starts[:, None], -1)
    effects = (since >= 0) * random.normal(size=since.shape)
    outcomes = effects + random.normal(size=(len(starts), 1)) + random.normal(size=4)
    ids, years = np.indices(since.shape).reshape(2, -1)
    table = pd.DataFrame(
        {"id": ids, "year": years + 1, "start": starts[ids], "y": outcomes.ravel()}
    )
    fit = study(table.sample(frac=1, random_state=seed), covariates=[])
    assert fit.estimate == pytest.approx(effects[(since >= 0) & (starts[:, None] > 1)].mean())


def test_intervals_and_the_test_of_trends_hold_their_level(make_rollout, study):
    """Of 100 runs, about 70 should fall inside 70% intervals, give or take 4.6."""
    fits = [study(make_rollout(200, seed), level=0.7) for seed in range(100)]
    rows = pd.concat([fit.tidy() for fit in fits])
    assert 60 <= ((rows.conf_low < 1) & (rows.conf_high > 1)).sum() <= 80
    assert 60 <= sum(fit.trend_tests().p_value[0] > 0.3 for fit in fits) <= 80
