"""A formula sees what formulaic would see in the user's own table."""

import formulaic
import numpy as np
import pandas as pd
import pytest

import knockon as ko
from knockon.data.formulas import Formula

RANDOM = np.random.default_rng(0)
CODES, X = RANDOM.integers(1, 4, 200), RANDOM.normal(size=200)
TABLE = pd.DataFrame(
    {
        "y": X + RANDOM.normal(size=200),
        "arm": RANDOM.integers(0, 2, 200),
        "x": X,
        "my x": X**2,
        "code": pd.Categorical(CODES),
        "word": np.where(CODES == 2, "y", "n"),
        "rank": pd.Categorical.from_codes(CODES - 1, ["low", "mid", "high"], ordered=True),
        "flag": X > 0,
        "born": pd.Timestamp("1980") + pd.to_timedelta(30 * np.arange(200), "D"),
    }
)


@pytest.mark.parametrize(
    "text",
    [
        *("I(code == 2)", "I(code.isin([2]))", "C(code, contr.treatment(base=2))"),
        *("I(word == 'y')", "I(rank >= 'mid')", "I(flag & (x < 1))"),
        *("I(born >= '1980-01-31')", "I(born.dt.year)"),
        *("I(x.clip(-1, 1))", "I((x + 1).abs())", "Q('my x')", "np.sqrt(`my x`)"),
    ],
)
def test_the_columns_are_those_of_formulaic(text):
    formula, features = Formula.learn(text, TABLE, forbidden=["y"])
    expected = formulaic.model_matrix(text, TABLE).drop(columns="Intercept").astype(float)
    found = features.values * formula.scales + formula.centres
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_left_side_must_be_the_column_that_has_the_role():
    def estimate(outcome_model, treatment_model="~ x"):
        models = {"outcome_model": outcome_model, "treatment_model": treatment_model}
        return ko.aipw(TABLE, outcome="y", treatment="arm", covariates=[], **models).estimate

    assert estimate("y ~ x", "arm ~ x") == estimate("~ x")
    with pytest.raises(ko.OptionError, match=r"'np.log\(y\)' left of its ~"):
        estimate("np.log(y) ~ x")
