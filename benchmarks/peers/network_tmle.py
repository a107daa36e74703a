"""Times mossspider's network TMLE on a table of units and one of ties."""

import json
import sys
import time
import warnings

import networkx as nx
import pandas as pd
from mossspider import NetworkTMLE

warnings.simplefilter("ignore")
units, ties = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])


def job():
    started = time.perf_counter()
    graph = nx.from_pandas_edgelist(ties)
    nx.set_node_attributes(graph, units.set_index("id").to_dict("index"))
    terms = "x1 + x2 + x3 + x1_sum + x2_sum + x3_sum + degree"
    fit = NetworkTMLE(graph, exposure="treated", outcome="outcome")
    fit.exposure_model(terms)
    fit.exposure_map_model("treated + " + terms, measure="sum", distribution="poisson")
    fit.outcome_model("treated + treated_sum + " + terms)
    fit.fit(p=0.7, seed=0)
    return time.perf_counter() - started


print(json.dumps(min(job(), job())))
