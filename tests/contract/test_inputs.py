"""What every estimator promises, whatever its method, of its inputs and its result."""

import inspect
import threading
from dataclasses import FrozenInstanceError
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import knockon as ko
from knockon.experiment.planning import multilevel
from knockon.models.learners import linear
from tests.contract.cases import CASES, INCOME, OUTCOME, TIES, make_series, make_units, reference

LARGE = make_units(6000)


@pytest.fixture(params=CASES)
def name(request):
    return request.param


def assert_agrees(result, name, tolerance=1e-7):
    assert_frame_equal(result.tidy(), reference(name).tidy(), rtol=tolerance, atol=1e-10)


def test_every_estimator_has_a_case():
    functions = (name for name in ko.__all__ if inspect.isfunction(getattr(ko, name)))
    estimators = {
        name for name in functions if "data" in inspect.signature(getattr(ko, name)).parameters
    }
    assert estimators == {case.estimator for case in CASES.values()}


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_any_kind_of_table(name, convert):
    assert_agrees(CASES[name].fit(convert(CASES[name].data), convert(TIES)), name)


def test_shuffled_rows(name):
    data, ties = (
        table.sample(frac=1, random_state=0, ignore_index=True)
        for table in (CASES[name].data, TIES)
    )
    assert_agrees(CASES[name].fit(data, ties), name)


@pytest.mark.parametrize("kind", ["repeated", "reversed", "two levels"])
def test_any_index(name, kind):
    data = CASES[name].data
    rows = np.arange(len(data))
    index = {
        "repeated": pd.Index(["same"] * len(data)),
        "reversed": pd.Index(rows[::-1]),
        "two levels": pd.MultiIndex.from_arrays([rows % 3, rows % 7]),
    }[kind]
    assert_agrees(CASES[name].fit(data.set_axis(index)), name)


@pytest.mark.parametrize("name", ["aaipw", "aipw", "did", "did_forest", "cluster_effect"])
def test_ids_of_several_columns(name):
    case, ids = CASES[name], CASES[name].data["id"]
    areas, numbers = "v" + ids.str[1:-1], ids.str[-1].astype(int)
    ties = TIES.map(lambda whole: f"v{whole[1:-1]}+{whole[-1]}")
    fit = case.fit(case.data.assign(area=areas, id=numbers), ties, unit=["area", "id"])
    assert_frame_equal(fit.tidy(), case.fit(unit="id").tidy())


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].takes("covariates")])
def test_the_result_says_how_each_covariate_was_read(name):
    facts = reference(name).facts
    assert facts["as amounts"] == f"{INCOME}, rooms"
    assert facts["as categories"] == "region (3 levels)"


def test_rescaled_covariates(name):
    data = CASES[name].data
    rescaled = data.assign(**{INCOME: 1000 * data[INCOME] + 50_000, "rooms": data["rooms"] / 7 - 3})
    assert_agrees(CASES[name].fit(rescaled), name, tolerance=1e-6)


def test_the_same_seed_gives_the_same_bits_on_any_number_of_threads(name, monkeypatch):
    case, threads = CASES[name], set()
    if not case.takes("n_jobs"):
        pytest.skip("it uses no threads")
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda it: (threads.add(it), start(it))[1])
    # These two wait for far larger inputs. Everything else goes to threads at this size.
    monkeypatch.setattr(multilevel, "THREADED_SIZE", 0)
    monkeypatch.setattr(linear, "_SMALL_CELLS", 0)
    fit = partial(case.fit, make_series(3000)) if "day" in case.data else partial(case.on, LARGE)
    options = {"seed": 5, "start": 2500, "periods": 500} if "day" in case.data else {"seed": 5}
    options |= {"xi": 5.0, "spillover": None, "pre_outcome": None} if case.takes("xi") else {}
    options |= {"draws": 400, "folds": 2} if case.takes("draws") or name == "did" else {}
    one = fit(**options, n_jobs=1).tidy()
    threads.clear()
    assert_frame_equal(one, fit(**options, n_jobs=2).tidy(), check_exact=True)
    assert threads


def test_inputs_and_global_random_state_are_left_alone(name):
    data, ties = CASES[name].data.copy(), TIES.copy()
    state = np.random.get_state()[1:3]  # noqa: NPY002
    CASES[name].fit(data, ties)
    assert_frame_equal(data, CASES[name].data, check_exact=True)
    assert_frame_equal(ties, TIES)
    np.testing.assert_equal(np.random.get_state()[1:3], state)  # noqa: NPY002


def test_results_are_immutable(name):
    result = reference(name)
    before, handed_out = result.tidy().copy(), result.tidy()
    handed_out.loc[:, handed_out.select_dtypes(float).columns] = -1.0
    handed_out["added"] = 0
    assert_frame_equal(result.tidy(), before)
    with pytest.raises(FrozenInstanceError):
        result.title = "Another"


def test_an_unknown_column_is_named_with_its_nearest(name):
    old, new = ("village", "villages") if CASES[name].takes("group") else (OUTCOME, "<scripts>")
    data = CASES[name].data.rename(columns={old: new})
    with pytest.raises(ko.DataError, match=f"Did you mean '{new}'"):
        CASES[name].fit(data)


def test_results_print_and_report_with_their_text_as_text(name, tmp_path):
    result = reference(name)
    page = ko.report(result, path=tmp_path / "report.html").read_text(encoding="utf-8")
    assert result.title in repr(result)
    assert f"ko.{CASES[name].estimator}(" in page
    assert "data:image/" in page
    assert OUTCOME not in page + result._repr_html_()
