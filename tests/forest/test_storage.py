import json

import numpy as np
import pytest

import knockon as ko
from benchmarks.forests.scenarios import fit_panel, panel


@pytest.fixture
def saved(grow, tmp_path):
    grow(trees=8).save(tmp_path / "forest.npz")
    return tmp_path / "forest.npz"


def rewrite(path, name, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {name: change(arrays[name])})


@pytest.mark.parametrize("kind", ["binary", "continuous", "differences"])
def test_a_loaded_forest_is_the_same_forest(grow, people, tmp_path, kind):
    table = people
    if kind == "differences":
        table = panel(0, rows=300)[0].iloc[1:]
        fit = fit_panel(table, trees=20)
    elif kind == "continuous":
        fit = grow(outcome="response", treatment="dose", trees=20, subset="older", level=0.9)
    else:
        fit = grow(unit="id", cluster="school", weights="weight", estimand="att", trees=20)
    fit.save(tmp_path / "forest")
    loaded = ko.load_forest(tmp_path / "forest")
    assert (type(loaded), str(loaded), loaded.call) == (type(fit), str(fit), fit.call)
    assert loaded.predict().equals(fit.predict())
    assert loaded.predict(table).equals(fit.predict(table))
    assert np.array_equal(loaded.outcome_weights, fit.outcome_weights)
    assert loaded.best_linear_projection().tidy().equals(fit.best_linear_projection().tidy())


def test_columns_that_were_not_used_stay_out_of_the_file(saved):
    assert b"p0001" not in saved.read_bytes()
    assert set(ko.load_forest(saved).sample.frame) == {"score", "took", "age", "income", "town"}


def test_another_version_is_refused(saved):
    def newer(header):
        fields = json.loads(header.tobytes()) | {"version": 99}
        return np.frombuffer(json.dumps(fields).encode(), np.uint8)

    rewrite(saved, "header", newer)
    with pytest.raises(ko.DataError, match="version 99"):
        ko.load_forest(saved)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_text("id,effect\n"),
        lambda path: np.savez(path, other=[1]),
        lambda path: rewrite(path, "groves/0/splits", lambda splits: splits + 10_000),
        lambda path: rewrite(path, "groves/0/means", lambda means: means[:3]),
        lambda path: rewrite(path, "outcome", lambda outcome: outcome.astype(object)),
    ],
)
def test_a_damaged_file_is_refused(saved, damage):
    damage(saved)
    with pytest.raises(ko.DataError, match="not a saved knockon forest"):
        ko.load_forest(saved)


def test_paths_that_do_not_exist(fit, tmp_path):
    with pytest.raises(ko.DataError, match="Cannot read"):
        ko.load_forest(tmp_path / "absent.npz")
    with pytest.raises(ko.DataError, match="Cannot write"):
        fit.save(tmp_path / "absent" / "forest.npz")
