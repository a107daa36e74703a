import io
import json

import pandas as pd
import pytest

import knockon as ko

ROLES = ["--outcome", "y", "--treatment", "d", "--covariates", "x1,bend"]
LINEAR = ["--outcome-model", "linear", "--treatment-model", "linear"]


@pytest.fixture
def file(table, tmp_path):
    table.to_csv(tmp_path / "people.csv", index=False)
    return tmp_path / "people.csv"


def test_csv_and_weights_match_the_library(run_cli, file, table, linear):
    weights = file.with_name("weights.csv")
    options = ["--folds", "fold", "--no-normalize", "--format", "csv", "--outcome-weights", weights]
    code, output, _ = run_cli("effect", file, *ROLES, *LINEAR, *options)
    fit = ko.aipw(table, **linear, folds="fold", normalize=False)
    assert code == 0
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(output)), fit.tidy())
    assert list(pd.read_csv(weights).outcome_weight) == pytest.approx(list(fit.outcome_weights))


def test_balance_and_sensitivity_come_along(run_cli, file):
    options = ["--balance", "--sensitivity", "--format", "json"]
    document = json.loads(run_cli("effect", file, *ROLES, *LINEAR, *options)[1])
    assert [part["title"][:9] for part in document["companions"]] == ["Covariate", "Sensitivi"]


def test_matching_and_differences(run_cli, file, table, roles):
    output = run_cli("effect", file, *ROLES, "--method", "matching", "--neighbours", 2)[1]
    assert ko.matching(table, **roles, neighbours=2).finding in output
    pd.concat([table.assign(t="pre", y=0), table.assign(t="post")]).to_csv(file, index_label="id")
    assert "pre to post" in run_cli("effect", file, *ROLES, "--unit", "id", "--time", "t")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "matching", "--folds", 3], "--folds does not apply to matching"),
        (["--time", "fold"], "--time needs --unit"),
    ],
)
def test_conflicts_exit_with_one_message(run_cli, file, options, message):
    code, output, errors = run_cli("effect", file, *ROLES, *options)
    assert (code, output) == (2, "")
    assert message in errors
