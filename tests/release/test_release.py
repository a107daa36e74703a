"""Release 0.1.0's numbers and files still hold, but where the changelog names a change of rule."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import knockon as ko
from tests.release.cases import CASES, STORED, forest_numbers

RELEASED = json.loads((STORED / "tables.json").read_text())
CHANGELOG = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")
# For each case that differs: the changelog's rule, and the columns that it may not change.
FIXED = ["term", "estimate", "status"]
HEAVY = [
    "binary",
    "levels",
    "radius",
    "design",
    "formula",
    "learner",
    "contagion",
    "extrapolated",
    "by",
]
CHANGED = {
    **dict.fromkeys(
        ["aaipw", "auto_g", "auto_g coding", *(f"aaipw {case}" for case in HEAVY)],
        ("Heavy weights", [*FIXED, "std_error"]),
    ),
    "aaipw proportion": ("Proportions", ["term", "status"]),
    "aaipw missing": ("Missing outcomes", ["term", "status"]),
    "cluster_effect missing": ("Missing outcomes", ["term", "status"]),
    "aaipw forest": ("Cross-fitting", ["term", "status"]),
    "aaipw unfolded tree": ("Cross-fitting", ["term"]),
    "aipw on ties": ("Cross-fitting", ["term", "status"]),
    "aipw by": ("Subgroups", [*FIXED, "std_error", "conf_low", "conf_high", "p_value"]),
    "aipw clustered": ("Clusters", FIXED),
    "matching clustered": ("Clusters", FIXED),
    "did clustered": ("Clusters", FIXED),
    "causal_forest clustered": ("Clusters", FIXED),
    "causal_forest ranking": ("Groups of predicted effect", ["term", "status"]),
    "causal_impact": ("Default impact model", ["term", "status"]),
    "causal_impact classic": ("Impact draws", ["term", "status"]),
}


@pytest.mark.parametrize("name", CASES)
def test_tables_are_those_of_the_release(name):
    now, then = CASES[name]().tidy(), pd.DataFrame(RELEASED[name])
    rule, columns = CHANGED.get(name, (None, then.columns.drop("reason", errors="ignore")))
    same = {"rtol": 1e-9, "atol": 1e-12, "check_dtype": False}
    assert_frame_equal(
        now[list(columns)].fillna(np.nan), then[list(columns)].fillna(np.nan), **same
    )
    if rule is not None:
        assert f"**{rule}.**" in CHANGELOG
        moved = (now.estimate - then.estimate).abs() / np.fmax(now.std_error, then.std_error)
        assert moved.max() < 1.5 or now.std_error.isna().all()


@pytest.mark.parametrize(
    "name", ["causal_forest_v1", "first_difference_forest_v1", "causal_forest_v2"]
)
def test_saved_forests_give_their_old_numbers(name):
    found = forest_numbers(ko.load_forest(STORED / f"{name}.npz"))
    for part, expected in json.loads((STORED / f"{name}.json").read_text()).items():
        assert found[part] == pytest.approx(expected, rel=1e-9, abs=1e-12), part
