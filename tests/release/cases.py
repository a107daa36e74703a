"""Fixed inputs, and a call of every estimator on them.

`python -m tests.release.cases`, with a release installed, records what that release gives. The
calls name the models that were the defaults of 0.1.0, as the changelog tells users to.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import knockon as ko

STORED = Path(__file__).with_name("stored")
SIZE = 600


def make_units():
    random = np.random.default_rng(11)
    age, income, noise = random.normal(size=(3, SIZE))
    village = np.sort(random.integers(30, size=SIZE))
    took = random.random(SIZE) < 1 / (1 + np.exp(0.2 - 0.6 * age))
    wage = age + 0.5 * income**2 + took * (1 + 0.5 * age) + 0.4 * np.roll(took, 1) + noise
    return pd.DataFrame(
        {
            "id": np.arange(SIZE),
            "village": village,
            "village_took": village % 2,
            "age": age,
            "income": income,
            "region": random.choice(["north", "south", "west"], SIZE),
            "took": took * 1,
            "offer": np.where(random.random(SIZE) < 0.85, took, ~took) * 1,
            "dose": 0.5 * age + random.normal(size=SIZE),
            "weight": random.uniform(0.5, 2, SIZE),
            "fold": np.arange(SIZE) % 3,
            "wage": wage,
            "hired": (wage > 1) * 1,
            "share": 1 / (1 + np.exp(-wage)),
            "patchy": np.where(random.random(SIZE) < 0.85, wage, np.nan),
            "before": age + random.normal(size=SIZE),
        }
    )


UNITS = make_units()
PANEL = pd.concat(
    [UNITS.assign(year=2020, wage=UNITS.before), UNITS[3:].assign(year=2021)], ignore_index=True
)
TIES = pd.DataFrame(
    [(i, (i + step) % SIZE) for step, every in ((1, 1), (5, 3)) for i in range(0, SIZE, every)],
    columns=["source", "target"],
)
SERIES = UNITS[:90].eval("day = id\ncontrol = age.cumsum()\nsales = 50 + 2 * control + income")

ROLES = {"outcome": "wage", "treatment": "took", "covariates": ["age", "income", "region"]}
LINEAR = ROLES | {"outcome_model": "linear", "treatment_model": "linear"}
FOREST = ROLES | {"outcome_model": "forest", "treatment_model": "forest", "trees": 40}
TREES = FOREST | {"leaf_size": 5}
OVER_TIME = {"unit": "id", "time": "year"}
VILLAGES = ROLES | {"treatment": "village_took", "cluster": "village"}
IMPACT = {"outcome": "sales", "time": "day", "controls": ["control"], "start": 70, "draws": 400}


def on_network(**options):
    return ko.aaipw(UNITS, TIES, unit="id", **LINEAR | options)


def auto_g(**options):
    return ko.auto_g(UNITS, TIES, unit="id", **ROLES | {"outcome_model": "linear"} | options)


def forest(**options):
    return ko.causal_forest(UNITS, **TREES | options)


CASES = {
    "aaipw": on_network,
    "aaipw binary": lambda: on_network(outcome="hired", policy=[0.4, 0.6], baseline=0.3),
    "aaipw proportion": lambda: on_network(outcome="share"),
    "aaipw missing": lambda: on_network(outcome="patchy"),
    "aaipw clustered": lambda: on_network(cluster="village"),
    "aaipw weighted": lambda: on_network(weights="weight", subset="offer"),
    "aaipw levels": lambda: on_network(exposure="any"),
    "aaipw radius": lambda: on_network(radius=2, variance=ko.NetworkHAC("bartlett", 3)),
    "aaipw design": lambda: on_network(treatment_model=ko.CompleteRandomization(), draws=300),
    "aaipw formula": lambda: on_network(outcome_model="~ age + I(income**2) + neighbour_mean(age)"),
    "aaipw learner": lambda: on_network(outcome_model=Ridge()),
    "aaipw forest": lambda: on_network(outcome_model="forest", treatment_model="forest", folds=2),
    "aaipw unfolded tree": lambda: on_network(outcome_model=DecisionTreeRegressor(), folds=1),
    "aaipw contagion": lambda: on_network(outcome="hired", contagion=True),
    "aaipw extrapolated": lambda: on_network(outcome="hired", radius=3, policy=1, extrapolate=True),
    "aaipw by": lambda: on_network().by("region"),
    "auto_g": auto_g,
    "auto_g coding": lambda: auto_g(outcome="hired", coding=True),
    "aipw linear": lambda: ko.aipw(UNITS, **LINEAR),
    "aipw forest": lambda: ko.aipw(UNITS, **FOREST),
    "aipw out of bag": lambda: ko.aipw(UNITS, **FOREST, folds=1, estimand="att"),
    "aipw binary": lambda: ko.aipw(UNITS, **LINEAR | {"outcome": "hired"}, estimand="overlap"),
    "aipw missing": lambda: ko.aipw(UNITS, **LINEAR | {"outcome": "patchy"}),
    "aipw missing forest": lambda: ko.aipw(UNITS, **FOREST | {"outcome": "patchy"}),
    "aipw repeats": lambda: ko.aipw(UNITS, **LINEAR, repeats=3, weights="weight"),
    "aipw given folds": lambda: ko.aipw(UNITS, **LINEAR, folds="fold", normalize=False),
    "aipw instrument": lambda: ko.aipw(UNITS, **LINEAR, instrument="offer"),
    "aipw design": lambda: ko.aipw(UNITS, **LINEAR | {"treatment_model": ko.Bernoulli(0.45)}),
    "aipw clustered": lambda: ko.aipw(UNITS, **LINEAR, cluster="village"),
    "aipw on ties": lambda: ko.aipw(UNITS, **LINEAR, network=TIES, unit="id"),
    "aipw by": lambda: ko.aipw(UNITS, **LINEAR, by="region"),
    "ipw": lambda: ko.ipw(UNITS, **LINEAR),
    "regression_adjustment": lambda: ko.regression_adjustment(UNITS, **LINEAR, estimand="atc"),
    "partial_linear": lambda: ko.partial_linear(UNITS, **FOREST | {"treatment": "dose"}),
    "partial_linear instrument": lambda: ko.partial_linear(UNITS, **LINEAR, instrument="offer"),
    "sensitivity": lambda: ko.sensitivity(ko.aipw(UNITS, **LINEAR)),
    "balance": lambda: ko.balance(ko.aipw(UNITS, **FOREST), ko.matching(UNITS, **ROLES)),
    "matching": lambda: ko.matching(UNITS, **ROLES, neighbours=2),
    "matching missing": lambda: ko.matching(UNITS, **ROLES | {"outcome": "patchy"}, estimand="att"),
    "matching clustered": lambda: ko.matching(UNITS, **ROLES, cluster="village"),
    "did": lambda: ko.did(PANEL, **LINEAR, **OVER_TIME),
    "did forest": lambda: ko.did(PANEL, **FOREST, **OVER_TIME),
    "did clustered": lambda: ko.did(PANEL, **LINEAR, **OVER_TIME, cluster="village"),
    "causal_forest": forest,
    "causal_forest dose": lambda: forest(treatment="dose"),
    "causal_forest clustered": lambda: forest(cluster="village"),
    "causal_forest by": lambda: forest().by("age", bins=3),
    "causal_forest point": lambda: forest().at(UNITS[:1]),
    "causal_forest projection": lambda: forest().best_linear_projection(),
    "causal_forest calibration": lambda: forest().calibration(),
    "causal_forest ranking": lambda: forest().rank_effects(),
    "did_forest": lambda: ko.did_forest(PANEL, **TREES, **OVER_TIME),
    "did_forest unadjusted": lambda: ko.did_forest(PANEL, **TREES, **OVER_TIME).unadjusted,
    "cluster_effect": lambda: ko.cluster_effect(UNITS, **VILLAGES, pre_outcome="before"),
    "cluster_effect ratio": lambda: ko.cluster_effect(UNITS, **VILLAGES, denominator="weight"),
    "cluster_effect on ties": lambda: ko.cluster_effect(UNITS, **VILLAGES, network=TIES, unit="id"),
    "cluster_effect missing": lambda: ko.cluster_effect(UNITS, **VILLAGES | {"outcome": "patchy"}),
    "causal_clustering": lambda: ko.causal_clustering(TIES, spillover=0.5, outcome_sd=1.0),
    "causal_impact": lambda: ko.causal_impact(SERIES, **IMPACT),
    "causal_impact classic": lambda: ko.causal_impact(SERIES, **IMPACT, model="classic"),
}


def forest_numbers(fit):
    """What a saved forest must give back, as lists."""
    return {
        "average": fit.tidy().select_dtypes(float).to_numpy().ravel().tolist(),
        "effects": fit.predict().to_numpy()[::10].ravel().tolist(),
        "new effects": fit.predict(UNITS[-5:]).to_numpy().ravel().tolist(),
        "outcome weights": fit.outcome_weights[::4].tolist(),
        "point weights": fit.at(UNITS[-1:]).outcome_weights[::10].tolist(),
        "by region": fit.by("region").tidy()[["estimate", "std_error"]].stack().tolist(),
    }


def record():
    tables = {name: call().tidy().to_dict("list") for name, call in CASES.items()}
    lines = [f"{json.dumps(name)}: {json.dumps(table)}" for name, table in tables.items()]
    (STORED / "tables.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    small = TREES | {"trees": 16}
    forests = {
        "causal": ko.causal_forest(UNITS[:200], **small, unit="id", weights="weight"),
        "first_difference": ko.did_forest(PANEL[PANEL.id < 200], **small, **OVER_TIME),
    }
    for name, fit in forests.items():
        fit.save(STORED / f"{name}_forest_v1.npz")
        (STORED / f"{name}_forest_v1.json").write_text(json.dumps(forest_numbers(fit)) + "\n")


if __name__ == "__main__":
    record()
