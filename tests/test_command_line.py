"""What every command does with its files and its console."""

import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import knockon as ko

RANDOM = np.random.default_rng(0)
UNITS = pd.DataFrame({"village": np.arange(200) // 10, "id": np.arange(200) % 10})
UNITS["treatment"] = UNITS["village"] % 2
UNITS["y"] = 2 * UNITS["treatment"] + RANDOM.normal(size=200)
UNITS["town"] = RANDOM.choice(["\x1b[31mred", "Łódź"], 200)
EFFECT = [
    *("effect", "units.csv", "--outcome=y", "--treatment=treatment", "--covariates="),
    *("--outcome-model=linear", "--treatment-model=linear"),
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    UNITS.to_csv("units.csv", index=False)


def estimate(run_cli, *arguments):
    status, output, messages = run_cli(*arguments, "--format=json")
    assert status == 0, messages
    return json.loads(output)["table"][0]["estimate"]


def test_files_are_joined_by_id_and_never_by_row_number(run_cli):
    units = UNITS.assign(id=[f"é{n}" for n in range(200)], cluster=UNITS["village"])
    units[["id", "cluster", "treatment"]].to_csv("a.csv")
    shuffled = units[["id", "y"]].sample(frac=1, random_state=0, ignore_index=True)
    shuffled.to_csv("o.csv", encoding="cp1252")
    analyze = "analyze", "a.csv", "o.csv", "--outcome=y", "--encoding=cp1252"
    expected = ko.cluster_effect(units, outcome="y").estimate
    assert estimate(run_cli, *analyze) == pytest.approx(expected)
    units[["town", "id", "cluster", "treatment"]].to_csv("a.csv")
    assert "Set --unit" in run_cli(*analyze)[2]
    units[["town", "id", "cluster", "treatment"]].rename(columns={"id": "UNIT"}).to_csv("a.csv")
    assert "o.csv has no column 'unit' to join on" in run_cli(*analyze)[2]
    assert estimate(run_cli, *analyze, "--unit=id") == pytest.approx(expected)


def test_an_experiment_whose_ids_restart_in_each_village(run_cli):
    ties = UNITS[["village"]].assign(source=UNITS["id"], target=(UNITS["id"] + 1) % 10)
    ties.to_csv("ties.csv", index=False)
    assert run_cli("design", "ties.csv", "--data=units.csv", "--unit=village,id", "--xi=1")[0] == 0
    assigned = pd.read_csv("assignment.csv")
    assert len(assigned.merge(UNITS, on=["village", "id"], validate="1:1")) == len(UNITS)
    outcomes = assigned.assign(y=3 * assigned["treatment"] + RANDOM.normal(0, 0.01, 200))
    outcomes[["id", "village", "y"]][::-1].to_csv("o.csv", index=False)
    analyze = "analyze", "assignment.csv", "o.csv", "--outcome=y", "--unit=village,id"
    assert estimate(run_cli, *analyze, "--edges=ties.csv") == pytest.approx(3, abs=0.01)


def test_labels_cannot_steer_or_stop_a_console(run_cli, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", console)
    assert run_cli(*EFFECT, "--by=town")[0] == 0
    printed = console.buffer.getvalue().decode("cp1252")
    assert "\x1b" not in printed
    assert r"\x1b[31mred" in printed
    assert r"\u0141ód\u017a" in printed


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--report=absent/a.html", "its folder does not exist"),
        ("--report=a.docx", "must end in .html"),
        ("--outcome-weights=units.csv", "is an input"),
        ("--outcome-weights=~nobody/a.csv", "its folder does not exist"),
        ("--weights=treatment", "zero for one arm"),
        ("--trees=99999999999999999999", "too extreme"),
        ("--by=\udcff", "not typed in UTF-8"),
    ],
)
def test_refusals_come_before_the_work(run_cli, option, message):
    status, output, messages = run_cli(*EFFECT, option)
    assert (status, output) == (2, "")
    assert message in messages


def test_a_full_disk_does_not_cost_the_result(run_cli, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    status, output, messages = run_cli(*EFFECT, "--outcome-weights=weights.csv")
    assert status == 2
    assert "ATE" in output
    assert messages == "knockon: Cannot write 'weights.csv': No space left on device.\n"
    assert [path.name for path in Path().iterdir()] == ["units.csv"]
