import io
import json

import pandas as pd
import pytest

import knockon as ko
from benchmarks.forests.scenarios import fit_panel, panel

ROLES = ["--outcome", "score", "--treatment", "took", "--covariates", "age,income,town"]


@pytest.fixture
def source(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = people.assign(id=[f"{row:05d}" for row in range(len(people))])
    table.to_csv("people.csv", index=False)
    return table


def test_fit_write_save_and_load(run_cli, source, grow):
    files = ["--unit", "id", "--output", "effects.csv", "--save", "forest.npz"]
    code, out, _ = run_cli(
        "forest", "people.csv", *ROLES, "--trees", 100, *files, "--format", "csv"
    )
    fit = grow(source, unit="id")
    assert code == 0
    assert pd.read_csv(io.StringIO(out)).estimate[0] == pytest.approx(fit.tidy().estimate[0])
    effects = pd.read_csv("effects.csv", dtype={"id": str})
    assert list(effects.id) == list(source.id)
    assert effects.estimate.to_numpy() == pytest.approx(fit.predict().estimate)

    source[["town", "age", "income"]].head(3).to_csv("new.csv", index=False)
    predicted = pd.read_csv(io.StringIO(run_cli("forest", "new.csv", "--load", "forest.npz")[1]))
    assert list(predicted.row) == [1, 2, 3]
    assert predicted.estimate.to_numpy() == pytest.approx(fit.predict(source.head(3)).estimate)


def test_analyses_reach_the_output_and_the_report(run_cli, source, tmp_path):
    asked = ["--by", "town", "--project", "age", "--test", "--report", "report.html"]
    out = run_cli("forest", "people.csv", *ROLES, "--trees", 20, *asked, "--format", "json")[1]
    titles = [companion["title"] for companion in json.loads(out)["companions"]]
    assert len(titles) == 4
    assert all(title in (tmp_path / "report.html").read_text() for title in titles)


def test_a_long_table_gives_first_differences(run_cli, source):
    table = panel(0, rows=300)[0].iloc[1:]
    table.to_csv("long.csv", index=False)
    roles = ["--outcome", "y", "--treatment", "w", "--covariates", "a,b,c,d,e", "--unit", "id"]
    out = run_cli(
        "forest", "long.csv", *roles, "--time", "time", "--trees", 20, "--output", "e.csv"
    )[1]
    assert "Plain difference-in-differences" in out
    assert "1 of 300 units" in out
    effects = pd.read_csv("e.csv", index_col="id")
    pd.testing.assert_frame_equal(effects, fit_panel(table, trees=20).predict())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--outcome"),
        ([*ROLES, "--output", "people.csv"], "is an input"),
        ([*ROLES, "--output", "effects.doc"], "format"),
        ([*ROLES, "--time", "town"], "--time needs --unit"),
        ([*ROLES, "--by", "twon", "--output", "effects.csv"], "town"),
        ([*ROLES, "--load", "forest.npz"], "only predicts"),
        (["--load", "people.csv"], "not a saved knockon forest"),
    ],
)
def test_bad_input_writes_nothing(run_cli, source, tmp_path, arguments, message):
    code, out, error = run_cli("forest", "people.csv", *arguments)
    assert (code, out) == (2, "")
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["people.csv"]


def test_models_designs_and_groups_of_predicted_effect(run_cli, source, grow):
    options = ["--outcome-model", "forest", "--design", "bernoulli:0.5", "--by-effect", 2]
    _, out, _ = run_cli("forest", "people.csv", *ROLES, "--trees", 100, *options, "--format", "csv")
    fit = grow(outcome_model="forest", treatment_model=ko.Bernoulli(0.5))
    expected = [fit.estimate, *fit.by_effect(2).tidy().estimate]
    assert pd.read_csv(io.StringIO(out)).estimate.tolist() == pytest.approx(expected)
