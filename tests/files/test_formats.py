"""Workbooks, Parquet, Stata, SAS, R and archives."""

import datetime
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from knockon import FileWarning
from knockon.errors import DataError, OptionError
from knockon.files import read_network, read_table

pytestmark = pytest.mark.filterwarnings("error::knockon.FileWarning")

FROM_R = Path(__file__).parent / "from_r"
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


def test_a_merged_cell_in_an_open_document(tmp_path):
    def cell(text, more=""):
        start = f'<table:table-cell office:value-type="string" {more}>'
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    merged = cell("north", 'table:number-rows-spanned="2"')
    rows = [
        cell("y") + cell("town"),
        cell(1) + merged,
        cell(2) + "<table:covered-table-cell/>",
        cell(3),
    ]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "manifest")
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", f"<manifest:manifest {spaces}/>")
        sheet = f'<table:table table:name="data">{body}</table:table>'
        book.writestr("content.xml", f"<office:spreadsheet {spaces}>{sheet}</office:spreadsheet>")
    assert read_table(tmp_path / "a.ods")["town"].fillna("").tolist() == ["north", "north", ""]


def test_digits_that_a_worksheet_stores_as_text(workbook):
    with pytest.warns(FileWarning, match="'zip' is digits stored as text"):
        table = read_table(workbook(data=[["zip", "y"], ["10008", 1], ["10015", 2]]))
    assert table["zip"].tolist() == ["10008", "10015"]
    all_text = read_table(workbook(data=[["age", "y"], ["30", "1"], ["41", "2"]]))
    assert all_text["age"].tolist() == [30, 41]


@pytest.mark.parametrize("name", ["survey.rds", "survey.sas7bdat"])
def test_tables_that_r_saved(name):
    table = read_table(FROM_R / name, text_columns=["id"])
    assert table["id"].tolist() == ["36061000001", "36061000002", "36061000003"]
    assert table["town"].fillna("?").tolist() == ["Évora", "?", "?"]
    assert table["born"].tolist() == [
        pd.Timestamp("2024-01-02"),
        pd.NaT,
        pd.Timestamp("1850-06-01"),
    ]
    assert table["seen"].tolist() == [
        pd.Timestamp("2024-01-02 10:00"),
        pd.NaT,
        pd.Timestamp("2020"),
    ]


def test_the_classes_of_r():
    table = read_table(FROM_R / "survey.rds")
    assert table["phone"].dropna().tolist() == [2**60 + 1, 3]
    assert table["paid"].tolist() == table["born"].tolist()
    assert table["tenure"].tolist() == ["Own", "Other (2)", "Other (3)"]
    assert table["age"].fillna(0).tolist() == [30, 0, 41]
    assert read_table(FROM_R / "survey.rds", labels=False)["tenure"].tolist() == [1, 2, 3]
    assert read_network(FROM_R / "ties.rds").edges().to_numpy().tolist() == [["a", "b"], ["a", "c"]]
    with pytest.raises(DataError, match="2 data frames"):
        read_table(FROM_R / "two.rda")


def test_each_part_of_a_parquet_folder_keeps_its_index(tmp_path):
    frame = pd.DataFrame({"y": np.arange(6.0)}).rename_axis("id")
    for start in (0, 3):
        frame[start : start + 3].to_parquet(tmp_path / f"{start}.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path), frame.reset_index())


def test_a_parquet_partition_keeps_its_zeros(tmp_path):
    frame = pd.DataFrame({"y": [1, 2], "village": ["007", "10"], "year": 2020})
    frame.to_parquet(tmp_path, partition_cols=["village", "year"])
    pd.testing.assert_frame_equal(read_table(tmp_path), frame, check_dtype=False)


def test_a_zip_of_several_files_is_asked_about(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("a.csv", "b.csv", "__MACOSX/._a.csv"):
            archive.writestr(name, "x,y\n1,2\n")
    with pytest.raises(DataError, match=r"one file, not \['a.csv', 'b.csv'\]"):
        read_table(tmp_path / "a.zip")
