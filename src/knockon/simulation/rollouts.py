"""`simulate_rollout`: a treatment that units take up over time, and that their neighbours feel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from knockon.arguments import checked
from knockon.arrays import ratio
from knockon.data.covariates import require_room
from knockon.data.network import Network, as_network, rings_of
from knockon.errors import require_count
from knockon.simulation.graphs import preferential_attachment

_TAKERS = 0.7  # in a unit's neighbourhood by the end, so that about half of all stay clean


@dataclass(frozen=True, eq=False, repr=False)
class RolloutSimulation:
    """Its `panel` has id, period, outcome, treated and x, and each row's two true effects."""

    panel: pd.DataFrame
    network: Network

    @property
    def roles(self) -> dict[str, Any]:
        """The keywords that name the columns, for `event_study`."""
        names = {"outcome": "outcome", "treatment": "treated", "unit": "id", "time": "period"}
        return {**names, "covariates": ["x"]}

    @property
    def truth(self) -> pd.Series:
        """Each term, among the units of this draw."""
        treated = self.panel[self.panel["treated"] == 1]
        others = self.panel.loc[self.panel["treated"] == 0, "spillover_effect"]
        effects = {
            "total": (treated["direct_effect"] + treated["spillover_effect"]).mean(),
            "direct": treated["direct_effect"].mean(),
            "spillover": others[others > 0].mean(),
        }
        return pd.Series(effects, name="truth").rename_axis("term")


@checked
def simulate_rollout(
    network: Any = None, *, n: int = 1000, periods: int = 5, seed: int = 0
) -> RolloutSimulation:
    """Simulate staggered adoption with spillover, where trends depend on x and on degree.

    Args:
        network: Ties, groups or places. By default a graph of `n` units is grown.
        periods: Their number. Nobody is treated in the first.

    Returns:
        A long table with its network, and the true effects.

    Example:
        >>> sim = ko.simulate_rollout(n=500)
        >>> panel, truth = sim.panel, sim.truth
    """
    require_count("periods", periods, least=2)
    network = preferential_attachment(n, 2, 8, seed=seed) if network is None else network
    network, generator = as_network(network), np.random.default_rng([seed, 3])
    require_room(size := len(network), periods)
    rings = rings_of(network)
    degree, x = np.sum([ring.sum(axis=1) for ring in rings], axis=0), generator.normal(size=size)
    hazard = expit(logit(_TAKERS / (1 + degree.mean()) / periods) + 0.5 * x)
    since = np.arange(periods) - generator.geometric(hazard)[:, None]
    treated = 1.0 * (since >= 0)
    direct = treated * (1 + 0.25 * since)
    reached = [(ring @ treated > 1e-9) / far for far, ring in enumerate(rings, start=1)]
    strength = np.max(reached, axis=0)
    spillover = strength * (0.4 + 0.1 * np.cumsum(strength > 0, axis=1))

    slope = 0.3 * x + 0.2 * ratio(degree - degree.mean(), degree.std())
    own, shared = generator.normal(size=(2, size, periods))
    shared = (shared + rings[0] @ shared) / np.sqrt(1 + rings[0].sum(axis=1))[:, None]
    level = (x + generator.normal(size=size))[:, None] + slope[:, None] * np.arange(periods)
    columns = {
        "id": network.nodes.repeat(periods),
        "period": np.tile(np.arange(1, periods + 1), size),
        "outcome": (level + direct + spillover + 0.7 * own + 0.5 * shared).ravel(),
        "treated": treated.astype(int).ravel(),
        "x": x.repeat(periods),
        "direct_effect": direct.ravel() + 0.0,
        "spillover_effect": spillover.ravel(),
    }
    return RolloutSimulation(pd.DataFrame(columns), network)
