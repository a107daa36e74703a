"""One good call of every public function, constructor and method that takes an argument."""

import inspect
from functools import cache, partial
from operator import attrgetter

import networkx
import numpy as np

import knockon as ko
from tests.contract.cases import CASES, INCOME, MAP, TIES, UNITS, reference

# These take knockon's own objects, so users do not call them.
INNER = {"probabilities", "sampler", "clusters", "by_cluster", "as_run", "lots", "on"}
INNER |= {"applied_without_network"}
# scikit-learn's contract has the constructor check nothing, and its own code check X and y.
NOT_CALLED = (ko.Result, ko.Network, ko.Simulation, ko.RolloutSimulation, ko.RegressionForest)
ONE_ROW = UNITS[:1]


def estimator(name):
    case = CASES[
        {"aipw": "aipw linear", "aaipw": "aaipw forest", "reach": "reach forest"}.get(name, name)
    ]
    ties = {"network": case.network(case.data, TIES)} if "network" in case.options else {}
    options = {key: value for key, value in case.options.items() if case.takes(key)}
    return getattr(ko, name), {"data": case.data, **options, **ties}


@cache
def owner(kind):
    """An object of a public class."""
    makers = {
        "Network": lambda: ko.Network.from_edges(TIES),
        "Simulation": lambda: ko.simulate(n=300),
        "CausalForest": lambda: reference("causal_forest"),
        "ClusterDesign": lambda: reference("causal_clustering"),
        "SaturationDesign": lambda: reference("saturation_design"),
        "Comparison": lambda: ko.compare(reference("aipw linear")),
        "Sensitivity": lambda: ko.sensitivity(reference("aaipw")),
        "Impact": lambda: reference("causal_impact"),
        "NetworkEffects": lambda: reference("aaipw"),
        "Effects": lambda: reference("aaipw"),
    }
    return makers.get(kind, partial(reference, "aipw linear"))()


def saved(name, write):
    write(name)
    return {"path": name}


def fit_simulation(simulation):
    policies = {"policy": simulation.policy, "baseline": simulation.baseline}
    return ko.aaipw(simulation.units, simulation.network, **simulation.roles, **policies)


ARGUMENTS = {
    "balance": lambda: {"fits": reference("aipw linear")},
    "compare": lambda: {"fits": reference("aipw linear")},
    "missing_ties": lambda: {"fit": reference("aaipw"), "share": 0.2},
    "Comparison.write": lambda: {"path": "table.tex"},
    "sensitivity": lambda: {"fit": reference("aipw linear")},
    "report": lambda: {"results": reference("aipw linear"), "path": "page.html"},
    "read_table": lambda: saved("units.csv", partial(ko.write_table, UNITS)),
    "read_network": lambda: saved("ties.csv", partial(ko.write_table, TIES)),
    "load_forest": lambda: saved("forest.npz", reference("causal_forest").save),
    "write_table": lambda: {"frame": UNITS, "path": "out.csv"},
    "preferential_attachment": lambda: {"n": 20},
    "simulate": lambda: {"n": 100},
    "simulate_rollout": lambda: {"n": 100},
    "study": lambda: {
        "simulation": owner("Simulation"),
        "estimators": {"aaipw": fit_simulation},
        "replications": 2,
        "n_jobs": 1,
    },
    "Bernoulli": lambda: {"probability": 0.5},
    "ClusterRandomization": lambda: {"cluster": "village"},
    "CustomDesign": lambda: {"draw": lambda table, random: random.random(len(table)) < 0.5},
    "TwoStage": lambda: {"group": "village", "saturation": "share"},
    "Conley": lambda: {"distance": 2, **MAP},
    "Network.from_groups": lambda: {"data": UNITS, "unit": "id", "group": "village"},
    "Network.from_points": lambda: {"data": UNITS, "unit": "id", "within": 1, **MAP},
    "SaturationDesign.power": lambda: {"effect": 1.0},
    "Threshold": lambda: {"share": 0.5},
    "Network.from_edges": lambda: {"edges": TIES},
    "Network.from_nominations": lambda: {"data": TIES[:400], "unit": "source", "friends": "target"},
    "Network.from_networkx": lambda: {"graph": networkx.path_graph(3)},
    "Network.from_sparse": lambda: {"matrix": 1 - np.eye(3)},
    "Network.aligned": lambda: {"ids": UNITS["id"]},
    "Simulation.true_effects": lambda: {"policy": 0.6, "baseline": 0.2},
    "Simulation.redraw": lambda: {"seed": 1},
    "CausalForest.predict": lambda: {"table": ONE_ROW},
    "CausalForest.at": lambda: {"point": ONE_ROW},
    "CausalForest.by": lambda: {"name": INCOME, "bins": 2},
    "CausalForest.forest_weights": lambda: {"table": ONE_ROW},
    "CausalForest.save": lambda: {"path": "forest.npz"},
    "ClusterDesign.score": lambda: {"labels": UNITS.set_index("id")["village"]},
    "ClusterDesign.power": lambda: {"effect": 1.0},
    "Effects.by": lambda: {"name": INCOME, "bins": 2},
    "Effects.diagnostic": lambda: {"kind": "balance"},
    "WeightedEffects.by": lambda: {"name": INCOME, "bins": 2},
    "Impact.placebo_in_time": lambda: {"runs": 2, "n_jobs": 1},
    "ModelledEffects.reuse": lambda: {"method": "ipw"},
    "NetworkEffects.at": lambda: {"policy": 0.6},
}


def public_calls():
    for name in ko.__all__:
        thing = getattr(ko, name)
        if inspect.isfunction(thing):
            yield name
        elif inspect.isclass(thing) and not issubclass(thing, Exception | ko.RegressionForest):
            if not issubclass(thing, NOT_CALLED):
                yield name
            for method in vars(thing):
                member = getattr(thing, method, None)
                public = callable(member) and method[0] != "_" and method not in INNER
                if public and inspect.signature(member).parameters.keys() - {"self"}:
                    yield f"{name}.{method}"


def good_call(name):
    """The function and its arguments. It may save a file in the working folder."""
    if name in CASES:
        return estimator(name)
    kind, _, method = name.rpartition(".")
    return attrgetter(method)(owner(kind) if kind else ko), ARGUMENTS.get(name, dict)()


def call(function, arguments):
    """Call by keyword, but for an argument such as *fits, which gets one value."""
    parameters = inspect.signature(function).parameters.values()
    starred = [p.name for p in parameters if p.kind is p.VAR_POSITIONAL]
    named = {name: value for name, value in arguments.items() if name not in starred}
    return function(*(arguments[name] for name in starred), **named)
