"""Causal clustering against Leiden, METIS and the relaxation, and on a million units."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import knockon as ko
from benchmarks import harness
from benchmarks.studies.design import load

XI = 4


def timed(job):
    started = time.perf_counter()
    return job(), time.perf_counter() - started


def row(graph, method, objective, taken, ours):
    return {
        "graph": graph,
        "method": method,
        "objective": f"{objective:.4f}",
        "time": harness.seconds(taken),
        "times ours": f"{taken / ours:.1f}",
    }


def our_row(graph, network):
    objective = ko.causal_clustering(network, xi=XI).objective
    taken = harness.best_time(lambda: ko.causal_clustering(network, xi=XI))
    return row(graph, "knockon", objective, taken, taken), taken


def against_partitioners():
    network, graph = load("deezer_hu"), "deezer_hu (47,538)"
    first, ours = our_row(graph, network)
    python = harness.peer_python("clustering", "igraph", "pymetis", "numpy")
    with tempfile.TemporaryDirectory() as folder:
        ties = Path(folder) / "ties.npy"
        np.save(ties, network.edges().to_numpy())
        peers = harness.run_json(python, harness.SCRIPTS / "clustering.py", ties, XI)
    alone, taken = timed(lambda: ko.causal_clustering(network, xi=XI, n_jobs=1))
    return [
        first,
        row(graph, "knockon, one thread", alone.objective, taken, ours),
        row(graph, "igraph's Leiden, 5 resolutions", *peers["leiden"], ours),
        row(graph, "METIS, K = 2, 4, ..., 1,024", *peers["metis"], ours),
    ]


def against_relaxation():
    network, graph = load("fb_ego0"), "fb_ego0 (324)"
    first, ours = our_row(graph, network)
    # A first small solve keeps the time to import cvxpy out of the comparison.
    ko.causal_clustering(network.adjacency[:9, :9], xi=XI, solver="sdp")
    relaxed, taken = timed(lambda: ko.causal_clustering(network, xi=XI, solver="sdp"))
    method = f"relaxation and rounding (lower bound {relaxed.lower_bound:.4f})"
    return [first, row(graph, method, relaxed.objective, taken, ours)]


def social_network(n, rng):
    """Five ties a unit: most of them near, some to hubs, and ids that say nothing of position."""
    sources = rng.integers(n, size=5 * n)
    near = (sources + (20 * rng.standard_cauchy(5 * n)).astype(np.int64)) % n
    hubs = (n * rng.random(5 * n) ** 3).astype(np.int64)
    targets, ids = np.where(rng.random(5 * n) < 0.8, near, hubs), rng.permutation(n)
    return ko.Network.from_edges(pd.DataFrame({"source": ids[sources], "target": ids[targets]}))


def at_scale(n):
    rng = np.random.default_rng(0)
    network = social_network(n, rng)
    earlier = pd.Series(rng.normal(size=len(network)), network.nodes)
    ko.causal_clustering(network.adjacency[:9, :9], xi=XI)
    _, given_xi = timed(lambda: ko.causal_clustering(network, xi=XI))
    design, given_outcomes = timed(
        lambda: ko.causal_clustering(network, spillover=0.1, pre_outcome=earlier)
    )
    table = design.assign().assign(y=rng.normal(size=len(network)))
    _, analysis = timed(lambda: ko.cluster_effect(table, outcome="y", network=network))
    return {
        "units": f"{n:,}",
        "ties": f"{network.tie_count:,}",
        "design from xi": harness.seconds(given_xi),
        "design from earlier outcomes": harness.seconds(given_outcomes),
        "analysis": harness.seconds(analysis),
        "peak memory": f"{harness.peak_megabytes():,.0f} MB",
    }


def main():
    command = sys.executable, "-m", "benchmarks.speed.design"
    harness.publish(
        "benchmarks",
        "design",
        "## Cluster experiments",
        f"`python -m benchmarks.speed.design`, at xi = {XI}. A lower objective is better.",
        harness.markdown([*against_partitioners(), *against_relaxation()]),
        "Simulated networks with hubs, each in a process of its own:",
        harness.markdown([harness.run_json(*command, n) for n in (100_000, 1_000_000)]),
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(at_scale(int(sys.argv[1]))))
    else:
        main()
