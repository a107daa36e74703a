"""Fits side by side, and the files that hold them."""

import re

import pandas as pd
import pytest
from docx import Document

import knockon as ko
from tests.contract.cases import INCOME, OUTCOME, UNITS, reference

LABELS = ["R&D: 5% of $x_1", "=1+1 <b>|\\"]


@pytest.fixture(scope="module")
def comparison():
    return ko.compare(reference("aipw"), reference("aipw clustered"), labels=LABELS)


def test_it_shows_estimates_counts_and_only_the_settings_that_differ():
    fits = [reference(name) for name in ("aipw linear", "aipw clustered", "aaipw")]
    table = ko.compare(*fits).tables()["Estimates"].set_index("")
    assert float(table.loc["ate", "(1)"]) == pytest.approx(fits[0].estimate, abs=5e-4)
    assert table.iloc[1, 1] == f"({fits[1].std_error:.3f})" and table.loc["ate", "(3)"] == ""
    assert list(table.loc["units"]) == ["400"] * 3 and list(table.loc["clusters"]) == ["", "40", ""]
    assert list(table.loc["estimator"]) == ["AIPW", "AIPW", "AAIPW"]
    assert "outcome" not in table.index and "covariates" not in table.index


def test_word_and_excel_hold_the_printed_cells_as_text(comparison, tmp_path):
    shown = comparison.tables()["Estimates"]
    comparison.write(tmp_path / "t.docx"), comparison.write(tmp_path / "t.xlsx")
    cells = [
        [cell.text for cell in row.cells] for row in Document(tmp_path / "t.docx").tables[0].rows
    ]
    assert cells == [list(shown.columns), *shown.to_numpy().tolist()]
    sheet = pd.read_excel(tmp_path / "t.xlsx", dtype=str, header=None).fillna("")
    assert sheet[: len(cells)].to_numpy().tolist() == cells


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        (
            "tex",
            r"R\&D: 5\% of \$x\_1 & =1+1 \textless{}b\textgreater{}\textbar{}\textbackslash{} \\",
        ),
        ("md", r"| R\&D: 5% of \$x\_1 | =1+1 \<b\>\|\\ |"),
        ("html", "<th>R&amp;D: 5% of $x_1</th> <th>=1+1 &lt;b&gt;|\\</th>"),
    ],
)
def test_markup_keeps_labels_as_text(comparison, tmp_path, suffix, expected):
    comparison.write(path := tmp_path / f"t.{suffix}")
    assert expected in re.sub(r"\s+", " ", path.read_text(encoding="utf-8"))


def test_a_report_gives_each_fit_its_own_heading(comparison, tmp_path):
    for results in ([comparison], [reference("aipw"), reference("aipw clustered")]):
        page = ko.report(*results, path=tmp_path / "r.html", title="All").read_text(
            encoding="utf-8"
        )
        headings = re.findall("<h2>(.*)</h2>", page)
        assert len(set(headings)) == len(headings) >= 2


def test_the_command_compares_saved_results(run_cli, tmp_path):
    ko.write_table(UNITS, data := tmp_path / "units.csv")
    roles = [
        "--outcome",
        OUTCOME,
        "--treatment",
        "treated",
        "--covariates",
        INCOME,
        "--format",
        "json",
    ]
    for method in ("aipw", "matching"):
        (tmp_path / method).write_text(run_cli("effect", data, *roles, "--method", method)[1])
    status, out, _ = run_cli(
        "compare",
        tmp_path / "aipw",
        tmp_path / "matching",
        "--labels",
        "A,B",
        "--output",
        tmp_path / "t.md",
    )
    assert status == 0 and re.search(r"estimator +AIPW +Matching", out)
    assert "Matching" in (tmp_path / "t.md").read_text()
    assert run_cli("compare", data)[0] == 2


@pytest.mark.parametrize("labels", [["one"], ["same", "same"]])
def test_labels_must_tell_the_fits_apart(labels):
    with pytest.raises(ko.OptionError, match="label"):
        ko.compare(reference("aipw"), reference("ipw"), labels=labels)
