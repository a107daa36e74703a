"""What every estimator promises, whatever its method."""

import inspect
from dataclasses import FrozenInstanceError, dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import knockon as ko

SIZE = 400
# Names that a formula, a page or a plot could take for code.
OUTCOME, INCOME = "<script>", "$x_1$"
COVARIATES = [INCOME, "rooms", "region"]
ROLES = {"outcome": OUTCOME, "treatment": "treated", "covariates": COVARIATES}


def make_units():
    random = np.random.default_rng(0)
    income, rooms = random.normal(size=SIZE), random.integers(1, 6, SIZE)
    village = np.arange(SIZE) // 10
    treated = (random.random(SIZE) < 1 / (1 + np.exp(-0.5 * income))).astype(int)
    return pd.DataFrame(
        {
            "id": [f"h{i:03d}" for i in range(SIZE)],
            "village": village,
            "village_treated": village % 2,
            INCOME: income,
            "rooms": rooms,
            "region": random.choice(["north", "south", "east"], SIZE),
            "treated": treated,
            OUTCOME: income + 0.3 * rooms + treated * (1 + income) + random.normal(size=SIZE),
        }
    )


def make_panel(units):
    earlier = units.assign(**{OUTCOME: np.random.default_rng(1).normal(size=SIZE)})
    return pd.concat([earlier.assign(year=2020), units.assign(year=2021)], ignore_index=True)


def make_series():
    random = np.random.default_rng(2)
    income, rooms = random.normal(size=(2, 80)).cumsum(axis=1)
    outcome = 50 + 2 * income + random.normal(size=80) + 3 * (np.arange(80) >= 60)
    return pd.DataFrame({"day": np.arange(80), OUTCOME: outcome, INCOME: income, "rooms": rooms})


UNITS, SERIES = make_units(), make_series()
PANEL = make_panel(UNITS)
# A ring, with a chord from every third unit.
TIES = pd.DataFrame(
    [
        (UNITS["id"][i], UNITS["id"][(i + step) % SIZE])
        for step, every in ((1, 1), (7, 3))
        for i in range(0, SIZE, every)
    ],
    columns=["source", "target"],
)


@dataclass(frozen=True)
class Case:
    estimator: str
    data: pd.DataFrame
    options: dict = field(default_factory=dict)

    def fit(self, data=None, ties=TIES, **changes):
        function = getattr(ko, self.estimator)
        accepted = inspect.signature(function).parameters
        options = self.options | {
            name: value for name, value in changes.items() if name in accepted
        }
        if "network" in options:
            options["network"] = ko.Network.from_edges(ties)
        return function(data=self.data if data is None else data, **options)


ON_NETWORK = ROLES | {"network": ..., "unit": "id"}
OVER_TIME = ROLES | {"unit": "id", "time": "year"}
LINEAR = {"outcome_model": "linear", "treatment_model": "linear"}
FEW_TREES = {"trees": 40}
IMPACT = {"outcome": OUTCOME, "time": "day", "draws": 400}
CASES = {
    "aaipw": Case("aaipw", UNITS, ON_NETWORK),
    "aaipw forest": Case("aaipw", UNITS, ON_NETWORK | {"outcome_model": "forest", "folds": 2}),
    "aaipw contagion": Case("aaipw", UNITS, ON_NETWORK | {"contagion": True}),
    "auto_g": Case("auto_g", UNITS, ON_NETWORK),
    "aipw": Case("aipw", UNITS, ROLES | FEW_TREES),
    "aipw linear": Case("aipw", UNITS, ROLES | LINEAR),
    "aipw clustered": Case("aipw", UNITS, ROLES | FEW_TREES | {"cluster": "village"}),
    "ipw": Case("ipw", UNITS, ROLES | FEW_TREES),
    "regression_adjustment": Case("regression_adjustment", UNITS, ROLES | FEW_TREES),
    "partial_linear": Case("partial_linear", UNITS, ROLES | FEW_TREES),
    "matching": Case("matching", UNITS, ROLES),
    "causal_forest": Case("causal_forest", UNITS, ROLES | FEW_TREES),
    "did": Case("did", PANEL, OVER_TIME | FEW_TREES),
    "did_forest": Case("did_forest", PANEL, OVER_TIME | FEW_TREES),
    "causal_clustering": Case(
        "causal_clustering",
        UNITS,
        {"network": ..., "unit": "id", "spillover": 1.0, "pre_outcome": OUTCOME},
    ),
    "cluster_effect": Case(
        "cluster_effect",
        UNITS,
        ON_NETWORK | {"treatment": "village_treated", "cluster": "village", "draws": 99},
    ),
    "causal_impact": Case("causal_impact", SERIES, IMPACT | {"start": 60}),
    "causal_impact classic": Case(
        "causal_impact", SERIES, IMPACT | {"start": 60, "model": "classic"}
    ),
    "impact_power": Case("impact_power", SERIES, IMPACT | {"periods": 15}),
}


@pytest.fixture(params=CASES)
def name(request):
    return request.param


@cache
def reference(name):
    return CASES[name].fit()


def assert_agrees(result, name, tolerance=1e-7):
    assert_frame_equal(result.tidy(), reference(name).tidy(), rtol=tolerance, atol=1e-10)


def test_every_estimator_has_a_case():
    functions = (name for name in ko.__all__ if inspect.isfunction(getattr(ko, name)))
    estimators = {
        name for name in functions if "data" in inspect.signature(getattr(ko, name)).parameters
    }
    assert estimators == {case.estimator for case in CASES.values()}


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_any_kind_of_table(name, convert):
    assert_agrees(CASES[name].fit(convert(CASES[name].data), convert(TIES)), name)


def test_shuffled_rows(name):
    data, ties = (
        table.sample(frac=1, random_state=0, ignore_index=True)
        for table in (CASES[name].data, TIES)
    )
    assert_agrees(CASES[name].fit(data, ties), name)


@pytest.mark.parametrize("kind", ["repeated", "reversed", "two levels"])
def test_any_index(name, kind):
    data = CASES[name].data
    rows = np.arange(len(data))
    index = {
        "repeated": pd.Index(["same"] * len(data)),
        "reversed": pd.Index(rows[::-1]),
        "two levels": pd.MultiIndex.from_arrays([rows % 3, rows % 7]),
    }[kind]
    assert_agrees(CASES[name].fit(data.set_axis(index)), name)


def test_rescaled_covariates(name):
    data = CASES[name].data
    rescaled = data.assign(**{INCOME: 1000 * data[INCOME] + 50_000, "rooms": data["rooms"] / 7 - 3})
    assert_agrees(CASES[name].fit(rescaled), name, tolerance=1e-6)


def test_the_same_seed_gives_the_same_bits_on_any_number_of_threads(name):
    one, two = (CASES[name].fit(seed=5, n_jobs=n_jobs).tidy() for n_jobs in (1, 2))
    assert_frame_equal(one, two, check_exact=True)


def test_inputs_and_global_random_state_are_left_alone(name):
    data, ties = CASES[name].data.copy(), TIES.copy()
    state = np.random.get_state()[1:3]  # noqa: NPY002
    CASES[name].fit(data, ties)
    assert_frame_equal(data, CASES[name].data, check_exact=True)
    assert_frame_equal(ties, TIES)
    np.testing.assert_equal(np.random.get_state()[1:3], state)  # noqa: NPY002


def test_results_are_immutable(name):
    result = reference(name)
    before, handed_out = result.tidy().copy(), result.tidy()
    handed_out.loc[:, handed_out.select_dtypes(float).columns] = -1.0
    handed_out["added"] = 0
    assert_frame_equal(result.tidy(), before)
    with pytest.raises(FrozenInstanceError):
        result.title = "Another"


def test_an_unknown_column_is_named_with_its_nearest(name):
    data = CASES[name].data.rename(columns={OUTCOME: "<scripts>"})
    with pytest.raises(ko.DataError, match="Did you mean '<scripts>'"):
        CASES[name].fit(data)


def test_results_print_and_report_with_their_text_as_text(name, tmp_path):
    result = reference(name)
    page = ko.report(result, path=tmp_path / "report.html").read_text(encoding="utf-8")
    assert result.title in repr(result)
    assert f"ko.{CASES[name].estimator}(" in page
    assert "data:image/" in page
    assert OUTCOME not in page + result._repr_html_()
