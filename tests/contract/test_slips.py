"""A wrong name or type in any argument of any function or command is one clear error."""

import inspect
import json
import shlex
from functools import partial

import pytest
import typer

import knockon as ko
from knockon.cli.app import app
from tests.contract.calls import call, good_call, public_calls
from tests.contract.cases import INCOME, OUTCOME, PANEL, SERIES, TIES, UNITS, as_rollout, reference

NAME = "no such name"
WRONG_TYPES = [object(), 1j, b"id", [[NAME]], {NAME: object()}]
# Any text will do for these. A design meets its table, and so its columns, only in an estimator.
FREE_TEXT = {
    *(
        "report title",
        "balance labels",
        "compare labels",
        "ClusterDesign.score name",
        "CausalForest.save path",
    ),
    *("Network.from_edges nodes", "Bernoulli probability", "CompleteRandomization strata"),
    *("ClusterRandomization cluster", "ClusterRandomization strata", "CustomDesign cluster"),
    *("TwoStage group", "TwoStage saturation", "TwoStage strata", "Conley x", "Conley y"),
}
PASSED_ON = {
    "ClusterDesign.power": "allowance explained steps level share stratify seed spillover",
    "ClusterDesign.minimum_detectable_effect": "allowance outcome_sd correlation",
    "ModelledEffects.reuse": "estimand normalize clip sandwich",
    "impact_power": "controls model seasons date_order draws seed",
}


def accepts(function, arguments):
    try:
        call(function, arguments)
    except ko.KnockonError:
        return False
    return True


@pytest.mark.parametrize("name", list(public_calls()))
def test_each_argument_of_each_function(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, good = good_call(name)
    assert accepts(function, good)
    slips = [
        (option, value)
        for option in [*inspect.signature(function).parameters, *PASSED_ON.get(name, "").split()]
        for value in WRONG_TYPES + ([] if f"{name} {option}" in FREE_TEXT else [NAME, [NAME]])
    ]
    slips.append(("no_such_option", 1))
    assert [slip for slip in slips if accepts(function, good | dict([slip]))] == []


@pytest.mark.parametrize(
    "design",
    [
        ko.Bernoulli(NAME),
        ko.CompleteRandomization(NAME),
        ko.ClusterRandomization(NAME),
        ko.ClusterRandomization("village", strata=NAME),
        ko.CustomDesign(lambda table, random: random.random(len(table)) < 0.5, NAME),
    ],
    ids=lambda design: type(design).__name__,
)
def test_a_wrong_name_in_a_design(design):
    with pytest.raises(ko.DataError, match=f"no column '{NAME}'"):
        ko.aipw(
            UNITS,
            outcome=OUTCOME,
            treatment="village_treated",
            covariates=[],
            treatment_model=design,
        )


ROLES = f"--outcome '{OUTCOME}' --treatment treated --covariates '{INCOME}'"
LINEAR = "--outcome-model linear --treatment-model linear"
COMMANDS = {
    "network": f"units.csv --edges ties.csv --unit id {ROLES} --outcome-model forest --trees 10",
    "reach": f"units.csv --within 1,2 --x across --y up --unit id {ROLES} "
    "--outcome-model forest --trees 10",
    "saturation": "units.csv --group village --saturations 0,0.5 --overwrite",
    "effect": f"panel.csv {ROLES} {LINEAR} --unit id --time year",
    "rollout": f"rollout.csv --edges ties.csv {ROLES} {LINEAR} --unit id --time year",
    "forest": f"panel.csv {ROLES} --unit id --time year --trees 40",
    "design": "ties.csv --data units.csv --unit id --xi 5 --overwrite",
    "analyze": "units.csv outcomes.csv --edges ties.csv --unit id --outcome later --draws 99 "
    "--treatment village_treated --cluster village",
    "impact": f"series.csv --outcome '{OUTCOME}' --time day --start 60 --draws 400",
    "compare": "saved.json saved.json",
    "simulate": "made --edges ties.csv --overwrite",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("commands")
    outcomes = UNITS[["id"]].assign(later=UNITS[OUTCOME])
    tables = {"units": UNITS, "ties": TIES, "panel": PANEL, "series": SERIES, "outcomes": outcomes}
    tables["rollout"] = as_rollout(PANEL)
    for name, table in tables.items():
        ko.write_table(table, place / f"{name}.csv")
    saved = {"format_version": 1, "title": "", "facts": {}}
    saved["table"] = reference("aipw").tidy().to_dict("records")
    (place / "saved.json").write_text(json.dumps(saved))
    return place


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_each_option_of_each_command(name, folder, run_cli, monkeypatch):
    monkeypatch.chdir(folder)
    run, good = partial(run_cli, name), shlex.split(COMMANDS[name])
    assert run(*good)[0] == 0
    # As a path, this leads nowhere; and no folder can be made inside a file.
    wrong, lines = "units.csv/wrong", [[*good, "--no-such-option"]]
    options = typer.main.get_command(app).commands[name].params
    for place, _ in enumerate(each for each in options if each.opts[0][0] != "-"):
        lines.append([*good[:place], wrong, *good[place + 1 :]])
    lines += [[*good, f"{each.opts[0]}={wrong}"] for each in options if each.opts[0][0] == "-"]
    outcomes = {shlex.join(line): run(*line) for line in lines}
    assert [line for line, (status, out, _) in outcomes.items() if status != 2 or out] == []
    assert all(message for *_, message in outcomes.values())
