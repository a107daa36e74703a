"""The same table, laid out in the ways that people save it, reads the same."""

import gzip
import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from knockon import FileWarning
from knockon.errors import DataError, LimitError, OptionError
from knockon.files import read_table

pytestmark = pytest.mark.filterwarnings("error::knockon.FileWarning")

CLEAN = """\
id,village,income,takeup
1,north,1234.5,1
2,south,20111.25,0
3,north,,1
4,east,-12.125,1
"""
EXPECTED = pd.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "village": ["north", "south", "north", "east"],
        "income": [1234.5, 20111.25, np.nan, -12.125],
        "takeup": [1, 0, 1, 1],
    }
)
NAMES = list(EXPECTED)
HEADER, BODY = CLEAN.split("\n", 1)
LAYOUTS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", " "),
    "aligned": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Survey of households, wave 2\n\n" + CLEAN,
    "padded title": "Survey,,,\n,,,\n" + CLEAN,
    "title on two lines": '"Survey\nof households",,,\n' + CLEAN,
    "comments": "# made on 2024-01-01, by a, b, c\n# source: survey\n" + CLEAN,
    "group names": "Who,,What,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n3", "\n\n,,,\n  \n3") + ",,,\n\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "separator after data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "padding": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "padded quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "joined files": CLEAN.replace("\n3", f"\n{HEADER}\n3"),
}


@pytest.mark.parametrize("columns", [(), NAMES], ids=["unguided", "guided"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(saved, layout, columns):
    pd.testing.assert_frame_equal(read_table(saved(LAYOUTS[layout]), columns=columns), EXPECTED)


def test_gzip(tmp_path):
    path = tmp_path / "DATA.TSV.GZ"
    path.write_bytes(gzip.compress(LAYOUTS["tabs"].encode()))
    pd.testing.assert_frame_equal(read_table(path), EXPECTED)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="Cannot read"):
        read_table(path)


def test_names_come_back_as_the_user_spelt_them(saved):
    table = read_table(saved(f" ID ,Village,INCOME ,takeup\n{BODY}"), columns=["id", "Income"])
    assert list(table) == ["id", "Village", "Income", "takeup"]


def test_names_that_differ_only_in_case_stay_apart(saved):
    table = read_table(saved("y,Y\n1,2\n"), columns=["Y"])
    assert table.to_dict("list") == {"y": [1], "Y": [2]}


def test_named_columns_point_past_a_block_that_looks_like_a_table(saved):
    text = "Exported,today\nAuthor,survey team\n\nday,sales\n1,10\n2,12\n"
    assert read_table(saved(text), columns=["sales"])["sales"].tolist() == [10, 12]


def test_header_with_gaps(saved):
    assert list(read_table(saved(",a,,b\n0,1,2,3\n1,4,5,6\n"))) == ["column1", "a", "column3", "b"]


def test_a_first_row_of_numbers_is_data(saved):
    assert read_table(saved("5,6\n7,8\n")).to_dict("list") == {"column1": [5, 7], "column2": [6, 8]}


def test_a_first_row_with_a_gap_is_no_title(saved):
    assert read_table(saved("1,,3\n2,3,4\n3,4,1\n"))["column1"].tolist() == [1, 2, 3]


def test_a_lone_column_with_decimal_commas(saved):
    assert read_table(saved("y\n1,5\n2,25\n")).to_dict("list") == {"y": [1.5, 2.25]}


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*'ab12,,;\n\n\t"# -%', "1.5", "Total", "NA"]), max_size=25))
def test_any_text_gives_a_table_or_a_plain_error(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("text") / "data.csv"
    path.write_text("".join(pieces))
    with suppress(DataError), warnings.catch_warnings(action="ignore"):
        assert len(read_table(path)) <= pieces.count("\n") + 1


def test_repeated_names(saved):
    path = saved("x,x,y\n1,2,3\n")
    with pytest.raises(DataError, match="columns 1 and 2 are both called 'x'"):
        read_table(path, columns=["x"])
    with pytest.warns(FileWarning, match="two columns"):
        assert read_table(path).to_dict("list") == {"x": [1], "x_2": [2], "y": [3]}


def test_a_gap_in_a_lone_column_is_a_missing_value(saved):
    np.testing.assert_array_equal(read_table(saved("y\n1\n\n3\n"))["y"], [1, np.nan, 3])


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,21333.625,3",
        ",Grand total,21333.63,",
        ",,21333.625,3",
        "Source: the survey",
        "Figures are provisional,,,",
        "Total,,21333.625,3\n\n* provisional figures",
    ],
)
def test_footers_are_left_out_aloud(saved, footer):
    with pytest.warns(FileWarning, match=r"row [68] is .* left out"):
        pd.testing.assert_frame_equal(read_table(saved(CLEAN + footer)), EXPECTED)


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (CLEAN + "Average,,7111.2,0.75", 6),
        (CLEAN.replace("\n3", "\n,north Total,1234.5,1\n3"), 4),
        ("region,sales\nTotal,60\nnorth,10\nsouth,20\neast,30\n", 2),
        ("region,sales\nnorth,10\nsouth,20\neast,30\nAverage,20\n", 5),
    ],
)
def test_other_summaries_are_refused(saved, text, row):
    with pytest.raises(DataError, match=f"row {row} is labelled"):
        read_table(saved(text))


def test_data_that_only_resemble_totals_are_kept(saved):
    assert len(read_table(saved("firm,sales\nShell,10\nTotal,20\nBP,40\n"))) == 3
    assert len(read_table(saved("t,y\n1,10\n2,20\n3,30\n"))) == 3
    assert len(read_table(saved("id,y,a\nh1,10,1\nh2,20,0\nh3,,\n"))) == 3


def test_a_row_with_too_many_fields_is_refused(saved):
    with pytest.raises(DataError, match="row 3 has 5 fields"):
        read_table(saved(CLEAN.replace("20111", "20,111")))


def test_a_short_row_is_padded_aloud(saved):
    with pytest.warns(FileWarning, match="from row 4"):
        table = read_table(saved(CLEAN.replace("3,north,,1", "3,north")))
    assert table["takeup"].isna().tolist() == [False, False, True, False]


def test_a_stray_quote_cannot_swallow_rows(saved):
    with pytest.raises(DataError, match="row 2 opens a quote"):
        read_table(saved('id,note\n1,"tall\n2,short\n3,"wide\n4,thin\n'))


def test_quoted_line_breaks_and_inch_marks(saved):
    table = read_table(saved('id,note\n1,"two\nlines"\n2,6" nail\n'))
    assert table["note"].tolist() == ["two\nlines", '6" nail']


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_is_asked_for_and_never_guessed(saved, encoding):
    path = saved("id,town\n1,Besançon\n", encoding=encoding)
    with pytest.raises(DataError, match="`encoding`"):
        read_table(path)
    assert read_table(path, encoding=encoding)["town"].tolist() == ["Besançon"]


@pytest.mark.parametrize(
    ("text", "name", "options", "error", "message"),
    [
        ("", "a.csv", {}, DataError, "is empty"),
        (" \n\n", "a.csv", {}, DataError, "is empty"),
        (",,\n,,\n", "a.csv", {}, DataError, "no rows"),
        (HEADER, "a.csv", {}, DataError, "no rows"),
        (CLEAN, "a.xlsx", {}, DataError, "as a workbook"),
        (CLEAN, "a.parquet", {}, DataError, "as a Parquet file"),
        (CLEAN, "a.dta", {}, DataError, "as a Stata file"),
        (CLEAN, "a.sav", {}, DataError, "as an SPSS file"),
        (CLEAN, "a.csv", {"sheet": "x"}, OptionError, "not a workbook"),
        (CLEAN, "a.csv", {"encoding": "klingon"}, OptionError, "unknown"),
        (CLEAN, "a.csv", {"separator": "::"}, OptionError, "one character"),
        (CLEAN, "a.csv", {"decimal": ";"}, OptionError, "decimal"),
    ],
)
def test_unusable_files(saved, text, name, options, error, message):
    with pytest.raises(error, match=message):
        read_table(saved(text, name), **options)


def test_missing_file_and_folder(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(DataError, match="Cannot read"):
            read_table(path)


def test_size_limits(saved, tmp_path, monkeypatch):
    with pytest.raises(LimitError, match="20,001 columns"):
        read_table(saved(",".join(f"x{j}" for j in range(20_001)) + "\n" + "1," * 20_000 + "1"))
    monkeypatch.setattr("knockon.files.opening.MOST_BYTES", 10_000)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 10_000))
    with pytest.raises(LimitError, match="larger than the limit"):
        read_table(tmp_path / "big.csv.gz")
