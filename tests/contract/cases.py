"""One call of every estimator, on tables that each test may change."""

import inspect
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd

import knockon as ko

SIZE = 400
# Names that a formula, a page or a plot could take for code.
OUTCOME, INCOME = "<script>", "$x_1$"
COVARIATES = [INCOME, "rooms", "region"]
ROLES = {"outcome": OUTCOME, "treatment": "treated", "covariates": COVARIATES}


def make_units(size=SIZE):
    random = np.random.default_rng(0)
    income, rooms = random.normal(size=size), random.integers(1, 6, size)
    village = np.arange(size) // 10
    treated = (random.random(size) < 1 / (1 + np.exp(-0.5 * income))).astype(int)
    return pd.DataFrame(
        {
            "id": [f"h{i:05d}" for i in range(size)],
            "village": village,
            "village_treated": village % 2,
            "across": np.arange(size) % 20,
            "up": np.arange(size) // 20,
            INCOME: income,
            "rooms": rooms,
            "region": random.choice(["north", "south", "east"], size),
            "treated": treated,
            OUTCOME: income + 0.3 * rooms + treated * (1 + income) + random.normal(size=size),
        }
    )


def make_panel(units):
    earlier = units.assign(**{OUTCOME: np.random.default_rng(1).normal(size=len(units))})
    return pd.concat([earlier.assign(year=2020), units.assign(year=2021)], ignore_index=True)


def as_rollout(panel):
    """With a treatment that marks the treated periods, and not the treated group."""
    return panel.assign(treated=panel.treated * (panel.year == 2021))


def make_ties(units):
    """A ring, with a chord from every third unit."""
    ids = units["id"].to_numpy()
    ends = [(ids[::every], np.roll(ids, -step)[::every]) for step, every in ((1, 1), (7, 3))]
    return pd.DataFrame(np.hstack(ends).T, columns=["source", "target"])


def make_series(days=80):
    random = np.random.default_rng(2)
    income, rooms = random.normal(size=(2, days)).cumsum(axis=1)
    outcome = 50 + 2 * income + random.normal(size=days) + 3 * (np.arange(days) >= 60)
    return pd.DataFrame({"day": np.arange(days), OUTCOME: outcome, INCOME: income, "rooms": rooms})


UNITS, SERIES = make_units(), make_series()
PANEL = make_panel(UNITS)
TIES = make_ties(UNITS)


@dataclass(frozen=True)
class Case:
    estimator: str
    data: pd.DataFrame
    options: dict = field(default_factory=dict)

    def on(self, units, **changes):
        """The fit to another table of units, which becomes a long one where that is needed."""
        data = make_panel(units) if "time" in self.options else units
        data = as_rollout(data) if self.estimator == "event_study" else data
        return self.fit(data, make_ties(units), **changes)

    def takes(self, option):
        return option in inspect.signature(getattr(ko, self.estimator)).parameters

    def fit(self, data=None, ties=TIES, **changes):
        function = getattr(ko, self.estimator)
        options = self.options | {
            name: value for name, value in changes.items() if self.takes(name)
        }
        if "network" in options:
            options["network"] = self.network(self.data if data is None else data, ties)
        return function(data=self.data if data is None else data, **options)

    def network(self, data, ties):
        build = self.options["network"]
        return ko.Network.from_edges(ties) if build is ... else build(data)


ON_NETWORK = ROLES | {"network": ..., "unit": "id"}
MAP = {"x": "across", "y": "up"}
IN_GROUPS = ON_NETWORK | {"network": lambda data: ko.Network.from_groups(data, "id", "village")}
ON_MAP = ON_NETWORK | {
    "network": lambda data: ko.Network.from_points(data, "id", **MAP, within=1.5)
}
OVER_TIME = ROLES | {"unit": "id", "time": "year"}
LINEAR = {"outcome_model": "linear", "treatment_model": "linear"}
FEW_TREES = {"trees": 40}
FORESTS = FEW_TREES | {"outcome_model": "forest", "treatment_model": "forest"}
IMPACT = {"outcome": OUTCOME, "time": "day", "draws": 400}
CASES = {
    "aaipw": Case("aaipw", UNITS, ON_NETWORK),
    "aaipw forest": Case("aaipw", UNITS, ON_NETWORK | {"outcome_model": "forest", "folds": 2}),
    "aaipw contagion": Case("aaipw", UNITS, ON_NETWORK | {"contagion": True}),
    "aaipw groups": Case("aaipw", UNITS, IN_GROUPS),
    "aaipw places": Case("aaipw", UNITS, ON_MAP | {"variance": ko.Conley(3, **MAP)}),
    "reach": Case("reach", UNITS, ON_MAP),
    "reach forest": Case("reach", UNITS, ON_MAP | FORESTS),
    "auto_g": Case("auto_g", UNITS, ON_NETWORK),
    "aipw": Case("aipw", UNITS, ROLES),
    "aipw forest": Case("aipw", UNITS, ROLES | FORESTS),
    "aipw linear": Case("aipw", UNITS, ROLES | LINEAR),
    "aipw clustered": Case("aipw", UNITS, ROLES | {"cluster": "village"}),
    "ipw": Case("ipw", UNITS, ROLES | LINEAR),
    "regression_adjustment": Case("regression_adjustment", UNITS, ROLES | LINEAR),
    "partial_linear": Case("partial_linear", UNITS, ROLES),
    "matching": Case("matching", UNITS, ROLES),
    "causal_forest": Case("causal_forest", UNITS, ROLES | FEW_TREES),
    "did": Case("did", PANEL, OVER_TIME),
    "event_study": Case("event_study", as_rollout(PANEL), OVER_TIME),
    "did_forest": Case("did_forest", PANEL, OVER_TIME | FEW_TREES),
    "causal_clustering": Case(
        "causal_clustering",
        UNITS,
        {"network": ..., "unit": "id", "spillover": 1.0, "pre_outcome": OUTCOME},
    ),
    "saturation_design": Case(
        "saturation_design", UNITS, {"group": "village", "saturations": [0, 0.5]}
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


@cache
def reference(name):
    return CASES[name].fit()
