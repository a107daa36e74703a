"""Causal effects when people affect one another."""

from importlib import import_module
from typing import Any

from knockon.caching import ensure_cache
from knockon.errors import DataError, FitError, KnockonError, LimitError, OptionError, OverlapError
from knockon.version import __version__

ensure_cache()

# Each public name and its module. They load on first use, which keeps `import knockon` instant.
_HOMES = {
    "Bernoulli": "models.assignment",
    "CausalForest": "forest.result",
    "RegressionForest": "models.trees.estimator",
    "causal_forest": "forest.api",
    "did_forest": "forest.differences",
    "load_forest": "forest.storage",
    "ClusterRandomization": "models.assignment",
    "CompleteRandomization": "models.assignment",
    "CustomDesign": "models.assignment",
    "Effects": "results.effects",
    "Network": "data.network",
    "NetworkEffects": "network.result",
    "NetworkHAC": "inference.hac",
    "Simulation": "simulation.simulator",
    "Threshold": "network.exposure",
    "aaipw": "network.api",
    "auto_g": "network.g_computation",
    "preferential_attachment": "simulation.graphs",
    "simulate": "simulation.simulator",
    "study": "simulation.studies",
    "aipw": "average.api",
    "balance": "results.balance",
    "did": "panel.api",
    "ipw": "average.api",
    "matching": "average.matching.scores",
    "partial_linear": "average.api",
    "regression_adjustment": "average.api",
    "sensitivity": "results.sensitivity",
    "causal_clustering": "experiment.api",
    "causal_impact": "impact.api",
    "impact_power": "impact.api",
    "cluster_effect": "experiment.effect",
    "read_network": "files",
    "read_table": "files",
    "report": "reporting",
    "write_table": "files",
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
