"""Network estimators beside mossspider, networkinference and plain logistic fits."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

import knockon as ko
from benchmarks import harness
from benchmarks.harness import DATA, best_time, seconds

MOSSSPIDER_PINS = ["networkx==2.8.8", "numpy<2", "pandas<2", "scipy<1.12", "statsmodels<0.15"]


def run_peer(python, script, simulation):
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "units.csv"), Path(folder, "ties.csv")
        simulation.units.to_csv(paths[0], index=False)
        simulation.edges.to_csv(paths[1], index=False)
        return harness.run_json(python, harness.SCRIPTS / script, *paths)


def row(job, ours, peer="", theirs=None):
    return {
        "job": job,
        "knockon": seconds(ours),
        "peer": peer,
        "peer's time": seconds(theirs) if theirs else "",
        "peer / knockon": f"{theirs / ours:,.{2 if theirs < 10 * ours else 0}f}" if theirs else "",
    }


def fit_time(simulation, estimator=ko.aaipw, repeats=3, **options):
    units, edges = simulation.units, simulation.edges
    return best_time(lambda: estimator(units, edges, **simulation.roles, **options), repeats)


def beside_mossspider():
    simulation = ko.simulate()
    python = harness.peer_python("mossspider", "mossspider", "matplotlib<3.9", *MOSSSPIDER_PINS)
    theirs = run_peer(python, "network_tmle.py", simulation)
    ours = fit_time(simulation, repeats=20, policy=0.7)
    return row("`aaipw`, 800 units, five terms", ours, "mossspider, one term", theirs)


def beside_networkinference():
    simulation = ko.simulate(n=8000, ties=3, max_degree=10, outcome="continuous")
    python = harness.peer_python("networkinference", "networkinference")
    theirs, variance = run_peer(python, "network_hac.py", simulation)
    values = simulation.units[["outcome"]].to_numpy()
    rule = ko.NetworkHAC(bandwidth=2).on(simulation.network.adjacency)
    np.testing.assert_allclose(rule.pair_sums(values - values.mean()) / 8000, variance, rtol=1e-10)
    ours = best_time(lambda: rule.pair_sums(values - values.mean()), 10)
    return row("Network HAC, 8,000 units (equal to 1e-10)", ours, "networkinference", theirs)


def million(kind):
    """Runs in a process of its own, so that its peak memory is its own."""
    from sklearn.linear_model import LogisticRegression

    size = 1_000_000
    if kind == "hubs":
        network = ko.preferential_attachment(size, 5)
    else:
        ends = np.random.default_rng(0).integers(size, size=(5 * size, 2))
        network = ko.Network.from_edges(pd.DataFrame(ends), 0, 1, nodes=range(size))
    simulation = ko.simulate(network, process="scaled")
    units, edges = simulation.units, simulation.edges
    fit_time(ko.simulate())
    ours = fit_time(simulation, repeats=2)
    peak = harness.peak_megabytes()

    def build():
        ties = (np.ones(len(edges)), (edges["source"], edges["target"]))
        once = sparse.csr_array(ties, shape=(size, size))
        return once + once.T

    adjacency, own = build(), units[["x1", "x2", "x3"]].to_numpy(float)
    own = own - own.mean(axis=0)
    degree, treated = adjacency.sum(axis=1)[:, None], units[["treated"]].to_numpy(float)
    sums, count, floor = adjacency @ own, adjacency @ treated, np.maximum(degree, 1)
    first = np.hstack([degree, np.log1p(degree), own, sums, sums / floor, count])
    second = np.hstack([first, treated, count / floor, treated * count / floor])
    # Standardised, so that the solver needs few steps.
    first, second = ((x - x.mean(axis=0)) / x.std(axis=0) for x in (first, second))
    theirs = best_time(build, 2) + sum(
        best_time(lambda x=x, y=y: LogisticRegression(max_iter=1000).fit(x, units[y]), 2)
        for x, y in ((first, "treated"), (second, "outcome"))
    )
    print(json.dumps([ours, theirs, peak]))


def million_rows():
    for kind, label in (("random", "random ties"), ("hubs", "ties with hubs")):
        ours, theirs, peak = harness.run_json(sys.executable, "-m", __spec__.name, kind)
        job = f"`aaipw`, 1,000,000 units, 5,000,000 {label} (peak {peak / 1024:.1f} GB)"
        yield row(job, ours, "only two scikit-learn logistic fits and the sparse matrix", theirs)


def hard_graphs():
    cliques = nx.disjoint_union_all([nx.complete_graph(30)] * 200)
    graphs = {"200 cliques of 30": cliques, "a star of degree 10,000": nx.star_graph(10_000)}
    if (DATA / "network").exists():
        graphs["Twitch, degree up to 720"] = pd.read_csv(DATA / "network/twitch_engb/edges.csv")
    for name, graph in graphs.items():
        yield row(f"`aaipw`, {name}", fit_time(ko.simulate(graph, process="scaled"), repeats=2))


def auto_g_rows():
    for size in (800, 10_000, 100_000):
        simulation = ko.simulate(n=size, ties=3, max_degree=10, process="scaled", contagion=1)
        ours = fit_time(simulation, ko.auto_g, repeats=2)
        quoted = ("autognet, one parameter draw (quoted, not rerun)", 18) if size == 800 else ()
        yield row(f"`auto_g` with intervals, {size:,} units", ours, *quoted)


def command_rows():
    folder = DATA / "network" / "cai_insurance"
    if not folder.exists():
        return
    command = [sys.executable, "-m", "knockon", "network", folder / "units.csv"]
    command += ["--edges", folder / "edges.csv", "--unit", "id", "--outcome", "takeup_survey"]
    command += ["--treatment", "intensive", "--covariates", "age,male,delay,info_none,n_peers"]
    with tempfile.TemporaryDirectory() as cache:
        options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "capture_output": True}
        for label, repeats in ((", first run, compiling", 1), ("", 3)):
            took = best_time(lambda: subprocess.run(command, check=True, **options), repeats)
            yield row(f"`knockon network` on the Cai data{label}", took)


def main():
    rows = [beside_mossspider(), beside_networkinference(), *million_rows(), *hard_graphs()]
    harness.publish(
        "benchmarks",
        "network",
        "## Networks",
        "`python -m benchmarks.speed.network`. Estimators are timed from the two tables to the "
        "result, once compiled; the command from start to exit.",
        harness.markdown([*rows, *auto_g_rows(), *command_rows()]),
    )


if __name__ == "__main__":
    million(sys.argv[1]) if len(sys.argv) > 1 else main()
