import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import knockon as ko


class Town:
    """Forty streets of ten, with some ties between streets and two people with none."""

    def __init__(self):
        graph = nx.planted_partition_graph(40, 10, 0.5, 0.003, seed=1)
        graph.add_nodes_from([400, 401])
        self.network = ko.Network.from_networkx(graph)
        self.size = len(self.network)
        self.tied = self.network.degree > 0
        degree = np.maximum(self.network.degree, 1)
        self.shares = sparse.diags_array(1 / degree) @ self.network.adjacency
        self.streets = pd.Series(np.arange(self.size) // 10, self.network.nodes)
        self.earlier = pd.Series(self.noise(np.random.default_rng(0)), self.network.nodes)

    def noise(self, rng):
        shocks = rng.normal(size=self.size)
        return shocks + self.shares @ shocks

    def run(self, table, rng, direct=0.3, spillover=0.5):
        """The assignment with outcomes. The overall effect is direct + spillover * tied.mean()."""
        treatment = table["treatment"].to_numpy()
        effect = direct * treatment + spillover * (self.shares @ treatment)
        return table.assign(y=10 + self.noise(rng) + effect)


@pytest.fixture(scope="session")
def town():
    return Town()


@pytest.fixture(scope="session")
def design(town):
    return ko.causal_clustering(town.network, spillover=0.5, pre_outcome=town.earlier)


@pytest.fixture
def finished(town, design):
    return town.run(design.assign(), np.random.default_rng(1))
