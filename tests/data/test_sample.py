import numpy as np
import pandas as pd
import pytest

import knockon as ko
from knockon.data.replacing import check_outputs, replacing
from knockon.data.sample import Sample

TABLE = pd.DataFrame(
    {"id": [1, 2, 3, 4], "y": [1.0, 2, 2, 5], "a": [0, 1, 0, 1], "income": [3, np.nan, 1, 2]}
)


def sample_of(table=TABLE, **options):
    roles = {"outcome": "y", "treatment": "a", "covariates": ["income"], "unit": "id"}
    return Sample.from_table(table, **roles | options)


@pytest.mark.parametrize(
    "coded",
    [
        ["no", "Yes", "No ", "YES"],
        ["FALSE", "TRUE"] * 2,
        [False, True] * 2,
        ["control", "treated"] * 2,
    ],
)
def test_obvious_codings_of_treatment(coded):
    assert list(sample_of(TABLE.assign(a=coded)).treatment) == [0, 1, 0, 1]


def test_other_codings_need_the_treated_value():
    table = TABLE.assign(a=[1, 2, 1, 2])
    with pytest.raises(ko.DataError, match=r"not obvious.*`treated`"):
        sample_of(table)
    assert list(sample_of(table, treated="2").treatment) == [0, 1, 0, 1]
    assert list(sample_of(treated=0).treatment) == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"covariates": ["incme"]}, "Did you mean 'income'"),
        (TABLE, {"covariates": ["y"]}, "is the outcome"),
        (TABLE.iloc[:0], {}, "no rows"),
        (TABLE.assign(a=[0, 1, 2, 1]), {}, "must have two values, but has 3"),
        (TABLE.assign(a=1), {}, "never varies"),
        (TABLE.assign(a=[0, 1, None, 1]), {}, r"empty in 1 of 4 rows \(data rows 3\)"),
        (TABLE.assign(id=["7", 7.0, 3, 4]), {}, "repeated: 7"),
        (TABLE.assign(y=["1", "2", "two", "3"]), {}, "'two'"),
        (TABLE.assign(income=[1, np.inf, 2, 3]), {}, "infinite in data rows 2"),
        (TABLE.assign(w=[1, -1, 1, 1]), {"weights": "w"}, "zero or more"),
        ("people.csv", {}, "ko.read_table"),
    ],
)
def test_bad_input_names_its_cause(table, options, message):
    with pytest.raises(ko.KnockonError, match=message):
        sample_of(table, **options)


def test_missing_values_are_filled_and_flagged():
    table = TABLE.assign(town=["b", "a", None, "b"])
    expanded = sample_of(table, covariates=["income", "town"]).covariates.expand(scaled=False)
    assert {name: list(values) for name, values in expanded.columns().items()} == {
        "income": [3, 2, 1, 2],
        "income: (missing)": [0, 1, 0, 0],
        "town: a": [0, 1, 0, 0],
        "town: (missing)": [0, 0, 1, 0],
    }


def test_ids_may_be_arrow_floats():
    assert list(sample_of(TABLE.astype({"id": "double[pyarrow]"})).ids) == [1, 2, 3, 4]


@pytest.mark.parametrize("dtype", ["datetime64[us]", "date32[pyarrow]"])
def test_a_date_is_a_count_of_days_however_distant(dtype):
    dates = np.array(["1600-01-01", "1970-01-02", "2024-01-31", "9999-12-31"], "datetime64[D]")
    table = TABLE.assign(born=pd.Series(dates.tolist(), dtype=dtype))
    days = sample_of(table, covariates=["born"]).covariates.values[:, 0]
    assert list(days) == list(dates.astype(int))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.csv", "old")]
    with pytest.raises(ko.OptionError, match="is an input"):
        check_outputs([tmp_path / "." / "out.csv"], [path])
