"""Workbooks, Parquet and Stata."""

import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from knockon import FileWarning
from knockon.errors import DataError, OptionError
from knockon.files import read_table

pytestmark = pytest.mark.filterwarnings("error::knockon.FileWarning")

ROWS = [
    ["id", "day", "rate", "paid", "cost"],
    ["007", datetime.date(2024, 1, 2), 1.234, True, "2,5"],
    [8, datetime.datetime(2024, 1, 3), 2.345, False, "1.000,5"],
    [9, datetime.datetime(2024, 1, 4, 9, 30), "n/a", True, 3],
]
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "8", "9"],
        "day": ["2024-01-02", "2024-01-03", "2024-01-04 09:30:00"],
        "rate": [1.234, 2.345, np.nan],
        "paid": [True, False, True],
        "cost": [2.5, 1000.5, 3],
    }
)


def test_stored_numbers_keep_their_value_beside_decimal_commas(workbook):
    pd.testing.assert_frame_equal(read_table(workbook(data=ROWS)), EXPECTED)


def test_a_table_below_a_title_and_behind_a_page_of_notes(workbook):
    offset = [[], [None, "Survey"], [], *([None, *row] for row in ROWS)]
    path = workbook(empty=[], notes=[["Read me"], ["Collected in May"]], data=offset)
    pd.testing.assert_frame_equal(read_table(path), EXPECTED)


def test_named_columns_choose_the_sheet(workbook):
    path = workbook(first=ROWS, second=[["a", "Y"], [1, 2], [3, 4]])
    assert read_table(path, columns=["y"])["y"].tolist() == [2, 4]
    with pytest.warns(FileWarning, match="read sheet 'first'"):
        assert "rate" in read_table(path)
    for sheet in ("Second", 2, "2"):
        assert list(read_table(path, sheet=sheet)) == ["a", "Y"]
    with pytest.raises(OptionError, match="Did you mean 'second'"):
        read_table(path, sheet="secnod")


def test_errors_give_the_row_that_the_spreadsheet_shows(workbook):
    path = workbook(notes=[["Read me"]], data=[[], [], ["a", "y"], [1, 2.5], [2, "two"], [3, 4]])
    with pytest.raises(DataError, match="sheet 'data', row 5"):
        read_table(path, columns=["y"])


def test_ids_too_long_for_a_cell_are_refused(workbook):
    with pytest.raises(DataError, match="rounded by a spreadsheet"):
        read_table(workbook(data=[["id", "y"], [1234567890123456789, 1]]), text_columns=["id"])


def test_parquet(tmp_path):
    columns = {
        "ID": [2**60 + 1, None],
        "price": [Decimal("1.10"), Decimal("2.25")],
        "code": ["NA", "007"],
        "day": [datetime.date(2024, 1, 2)] * 2,
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet", columns=["id"])
    assert table["id"][0] == str(2**60 + 1)
    assert table["price"].tolist() == [1.1, 2.25]
    assert table["code"].tolist() == ["NA", "007"]
    assert table["day"][0] == pd.Timestamp("2024-01-02")


def test_a_named_parquet_index_is_a_column(tmp_path):
    frame = pd.DataFrame({"id": [5, 3, 9], "y": [1.0, 2.0, 3.0]}, index=[7, 1, 4])
    for stored in (frame, frame.set_index("id"), frame.set_index(pd.RangeIndex(3, name="t"))):
        stored.to_parquet(tmp_path / "a.parquet")
        expected = {"id", "y", stored.index.name} - {None}
        assert set(read_table(tmp_path / "a.parquet")) == expected


def test_stata_value_labels(tmp_path):
    frame = pd.DataFrame(
        {"id": [1e9 + 1, 2, 3], "arm": [1, 0, np.nan], "age": [30, 99, 41], "town": ["a", "", "b"]}
    )
    labels = {"arm": {0: "Control", 1: "Leaflet"}, "age": {99: "Refused"}}
    frame.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels, version=118)
    with pytest.warns(FileWarning, match="'Refused' as 99"):
        table = read_table(tmp_path / "a.dta", columns=["Age"], text_columns=["id"])
    assert table["id"].tolist() == ["1000000001", "2", "3"]
    assert table["arm"].tolist() == ["Leaflet", "Control", np.nan]
    assert list(table["arm"].cat.categories) == ["Control", "Leaflet"]
    assert table["Age"].tolist() == [30, 99, 41]
    assert table["town"].isna().tolist() == [False, True, False]
    assert read_table(tmp_path / "a.dta", labels=False)["arm"][0] == 1


def test_a_cell_merged_down_several_rows_fills_them(workbook):
    path = workbook(
        data=[[], [None, "town", "y"], [None, "a", 1], [None, None, 2], [None, None, 3]]
    )
    book = openpyxl.load_workbook(path)
    book["data"].merge_cells("B3:B4")
    book.save(path)
    assert read_table(path)["town"].fillna("").tolist() == ["a", "a", ""]
