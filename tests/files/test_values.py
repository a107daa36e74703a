"""Numbers, ids, labels and missing values are read as they were meant, or not at all."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from knockon import FileWarning
from knockon.errors import DataError
from knockon.files import read_table

pytestmark = pytest.mark.filterwarnings("error::knockon.FileWarning")


def as_file(cells, separator=";"):
    rows = (f'r{i}{separator}"{cell}"\n' for i, cell in enumerate(cells))
    return f"row{separator}x\n" + "".join(rows)


@pytest.fixture
def column(saved):
    def read(cells, separator=";", **options):
        return read_table(saved(as_file(cells, separator)), **{"columns": ["x"]} | options)["x"]

    return read


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "-2", ",25"], [1.5, -2, 0.25]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1,234,567", "2,000"], [1234567, 2000]),
        (["1.234.567", "2.000"], [1234567, 2000]),
        (["1\u00a0234,5", "2 000"], [1234.5, 2000]),
        (["1'234.5", "7"], [1234.5, 7]),
        (["12,34,567", "7"], [1234567, 7]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1,5E-03", "2e2"], [0.0015, 200]),
        (["\u22121.5", "(2.5)", "3.5-", "+4"], [-1.5, -2.5, -3.5, 4]),
        (["$1,200.50", "-$3", "$-4", "($5)", "0"], [1200.5, -3, -4, -5, 0]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12.5%", "-3%"], [0.125, -0.03]),
        (["inf", "-Inf", "1.5"], [np.inf, -np.inf, 1.5]),
        (["inf", "-Inf", "1,5"], [np.inf, -np.inf, 1.5]),
        (["1", "NA", "n/a", ".", "-", "#DIV/0!", "NULL", "None", ".a"], [1] + [np.nan] * 8),
    ],
)
def test_numbers(column, cells, expected):
    np.testing.assert_array_equal(column(cells), expected)


@settings(max_examples=40)
@given(
    cents=st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=6),
    marks=st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]),
)
def test_any_amount_in_any_convention(tmp_path_factory, cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    path = tmp_path_factory.mktemp("amounts") / "data.csv"
    path.write_text(as_file(cells), encoding="utf-8")
    assert read_table(path)["x"].tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_an_ambiguous_number_needs_the_option_or_another_column(column, saved, cell, point, comma):
    with pytest.raises(DataError, match=f"row 3: '{cell}' in column 'x' could"):
        column(["7", cell])
    assert column(["7", cell], decimal=".")[1] == point
    assert column(["7", cell], decimal=",")[1] == comma
    assert read_table(saved(f"x;z\n{cell};0.5\n"))["x"][0] == point
    assert read_table(saved(f"x;z\n{cell};0,5\n"))["x"][0] == comma


def test_commas_between_fields_imply_decimal_points(column):
    assert column(["1.234"], ",")[0] == 1.234
    with pytest.warns(FileWarning, match="`decimal`"):
        assert column(["1,234"], ",")[0] == 1234


def test_a_list_of_answers_is_not_a_decimal(saved):
    with pytest.raises(DataError, match="other columns have decimal points"):
        read_table(saved('x,z\n"1,2",0.5\n3,1.5\n'), columns=["x"])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "about 2", "3"], "row 3: .* 'about 2'"),
        (["kg", "1", "3"], "row 2: .* 'kg'"),
        (["1.5", "2,5", "3.5"], "row 3: .* '2,5'"),
        (["12%", "0.5"], "mixes"),
        (["$12", "€5"], "mixes"),
    ],
)
def test_a_doubtful_column_is_an_error_if_named_and_otherwise_text(column, cells, message):
    with pytest.raises(DataError, match=message):
        column(cells)
    with pytest.warns(FileWarning, match=message):
        assert column(cells, columns=()).tolist() == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["12345678901234567890123", "1"],
        ["None", "Pit", "Flush"],
        ["+", "-", "+"],
        ["NA", "EU", "APAC"],
        ["1", "2", "3", "4+", "4+"],
        ["01/02/2024", "03/02/2024"],
        ["01.02.2024", "03.02.2024"],
        ["2024-01", "2024-02"],
        ["0x1F", "0x20"],
    ],
)
def test_text_stays_as_written(column, cells):
    assert column(cells).tolist() == cells


def test_missing_labels(column):
    assert column(["yes", "NA", "", ".", "no"]).isna().tolist() == [False, True, True, True, False]


def test_truth_values(column):
    assert column(["TRUE", "false"]).tolist() == [True, False]
    assert column(["TRUE", ""]).tolist() == [True, pd.NA]


def test_long_ids_keep_their_digits_beside_a_gap(column):
    assert column(["9007199254740993", ""])[0] == "9007199254740993"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["7", "007"], ["7", "007"]),
        (["7.0", "8.0"], ["7", "8"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
    ],
)
def test_id_columns(column, cells, expected):
    assert column(cells, text_columns=["x"]).tolist() == expected


def test_ids_rounded_by_a_spreadsheet_are_refused(column):
    with pytest.raises(DataError, match=r"row 3: .* rounded by a spreadsheet"):
        column(["12", "1.23457E+15"], text_columns=["x"])


def test_an_accent_is_one_label_however_it_is_stored(column):
    assert column(["Orl\u00e9ans", "Orle\u0301ans", ""]).nunique() == 1


def test_labels_that_differ_only_in_case_are_pointed_out(column):
    with pytest.warns(FileWarning, match="both 'north' and 'North'"):
        assert column(["north", "North"]).nunique() == 2
