"""Causal effects when people affect one another."""

from importlib import import_module
from typing import Any

from knockon.caching import ensure_cache
from knockon.errors import DataError, FitError, KnockonError, LimitError, OptionError, OverlapError
from knockon.version import __version__

ensure_cache()

# Each public name and its module. They load on first use, which keeps `import knockon` instant.
_HOMES = {
    "Bernoulli": "core.assignment",
    "CausalForest": "forest.result",
    "RegressionForest": "trees.estimator",
    "causal_forest": "forest.causal",
    "did_forest": "forest.differences",
    "load_forest": "forest.storage",
    "ClusterRandomization": "core.assignment",
    "CompleteRandomization": "core.assignment",
    "CustomDesign": "core.assignment",
    "Effects": "core.effects",
    "Network": "core.graph",
    "NetworkEffects": "network.result",
    "NetworkHAC": "core.hac",
    "Simulation": "simulation.simulator",
    "Threshold": "network.exposure",
    "aaipw": "network.doubly_robust",
    "auto_g": "network.g_computation",
    "preferential_attachment": "simulation.graphs",
    "simulate": "simulation.simulator",
    "study": "simulation.studies",
    "aipw": "iid.estimators",
    "balance": "iid.balancing",
    "did": "iid.differences",
    "ipw": "iid.estimators",
    "matching": "iid.matched",
    "partial_linear": "iid.estimators",
    "regression_adjustment": "iid.estimators",
    "sensitivity": "iid.confounding",
    "causal_clustering": "design.clustering",
    "causal_impact": "impact.estimator",
    "impact_power": "impact.estimator",
    "cluster_effect": "design.effect",
    "read_network": "tables",
    "read_table": "tables",
    "report": "reporting",
    "write_table": "tables",
}

__all__ = [
    "DataError",
    "FitError",
    "KnockonError",
    "LimitError",
    "OptionError",
    "OverlapError",
    "__version__",
    *_HOMES,
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'knockon' has no attribute {name!r}")
    return getattr(import_module(f"knockon.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
