"""What is written comes back, stays text, and is never half there."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from knockon.errors import DataError, FileWarning, LimitError, OptionError
from knockon.files import csv_text, read_table, write_table

TABLE = pd.DataFrame(
    {
        "id": ["=1+1", "+44 20", "-5", "@home", "'=quoted", "007", 'a,"b"', "Zoë"],
        "=long": np.arange(8) + 2**60,
        "effect": [-0.1, 1 / 4, np.nan, 1e-20, 1.234, 5.0, -7.5, 1e15 / 8],
    }
)


@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.csv.gz", "a.xlsx", "a.parquet"])
def test_round_trip(tmp_path, name):
    before = TABLE.copy()
    write_table(TABLE, tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), before, check_exact=True)
    pd.testing.assert_frame_equal(TABLE, before)


@settings(max_examples=60)
@given(
    st.lists(st.text("=+-@',;\"\té1", max_size=4).map(lambda lead: lead.lstrip() + "x"), min_size=1)
)
def test_any_id_comes_back(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("ids") / "a.csv"
    write_table(pd.DataFrame({"id": ids, "arm": 1}), path)
    assert read_table(path, columns=["arm"], text_columns=["id"])["id"].tolist() == ids


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_csv_guards_text_and_leaves_numbers(dtype):
    frame = pd.DataFrame({"@id": pd.Series(["=A1", None, "b"], dtype=dtype), "y": [-1, 2, 3]})
    assert csv_text(frame) == "'@id,y\n'=A1,-1\n,2\nb,3\n"


def test_a_workbook_holds_no_formula(tmp_path):
    write_table(TABLE, tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert {cell.data_type for cell in (*sheet["A"], *sheet["B"])} == {"s"}
    assert sheet["A2"].value == "=1+1"


@pytest.mark.parametrize(
    ("frame", "name", "error"),
    [
        (pd.DataFrame({"id": ["a", "b\x07"]}), "a.xlsx", DataError),
        (pd.DataFrame({"y": np.zeros(2**20)}), "a.xlsx", LimitError),
        (pd.DataFrame({"id": ["a" * 40_000]}), "a.xlsx", DataError),
        (pd.DataFrame({"id": ["a\0b"]}), "a.csv", DataError),
        (pd.DataFrame({"id": [1, "a"]}), "a.parquet", DataError),
        (TABLE, "a.docx", OptionError),
    ],
)
def test_a_failure_leaves_the_old_file(tmp_path, frame, name, error):
    (tmp_path / name).write_text("old")
    with pytest.raises(error):
        write_table(frame, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_values_that_a_format_would_change(tmp_path, name):
    days = pd.to_datetime(["1850-06-01", "2020-01-01"])
    write_table(pd.DataFrame({"day": days, "tile": ["a_x0012_b", "c\rd"]}), tmp_path / name)
    back = read_table(tmp_path / name)
    assert [day[:10] for day in back["day"]] == ["1850-06-01", "2020-01-01"]
    assert back["tile"].str.replace("\r", "\n").tolist() == ["a_x0012_b", "c\nd"]


def test_a_named_index_is_not_lost_in_silence(tmp_path):
    with pytest.warns(FileWarning, match="'id', is not written"):
        write_table(TABLE.set_index("id"), tmp_path / "a.csv")


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "~a.csv"
    path.touch()
    path.chmod(0o640)
    write_table(TABLE, path)
    assert path.stat().st_mode & 0o777 == 0o640
    path.chmod(0o400)
    with pytest.raises(DataError, match="write-protected"):
        write_table(TABLE[:1], path)
    assert len(read_table(path)) == len(TABLE)
