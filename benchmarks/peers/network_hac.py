"""Times networkinference's HAC on a table of units and one of ties."""

import json
import sys
import time

import networkinference as ni
import networkx as nx
import pandas as pd

values, ties = pd.read_csv(sys.argv[1])["outcome"].to_numpy(), pd.read_csv(sys.argv[2])
graph = nx.from_pandas_edgelist(ties)
started = time.perf_counter()
variance = ni.core.network_hac(values, graph, b=2)
print(json.dumps([time.perf_counter() - started, float(variance)]))
