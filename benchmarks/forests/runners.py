"""One causal forest in a fresh process, by grf or by knockon, with its time and memory.

Each first fits a tiny forest, so that loading code counts as the interpreter's own memory.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness
from benchmarks.forests.designs import draw, roles


def run_grf(table, trees, threads):
    return _run([harness.peer_rscript(), Path(__file__).with_name("grf.R")], table, trees, threads)


def run_knockon(table, trees, threads):
    return _run([sys.executable, "-m", __name__], table, trees, threads)


def _run(program, table, trees, threads):
    """Gives the figures, and a row each of out-of-bag effects and their variances."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "table"), Path(folder, "effects")
        table.to_numpy().T.tofile(source)
        figures = harness.run_json(*program, source, len(table), trees, threads, target)
        return figures, np.fromfile(target).reshape(2, -1)


def _fit_here(source, rows, trees, threads, target):
    import knockon as ko

    effects = []

    def fit(table, trees):
        forest = ko.causal_forest(table, **roles(table), trees=trees, n_jobs=int(threads))
        effects.append(forest.predict())

    fit(draw("aw2", 200, 0).table, 8)
    idle = harness.peak_megabytes()
    values = np.fromfile(source).reshape(-1, int(rows)).T
    names = [*(f"x{j}" for j in range(values.shape[1] - 2)), "w", "y"]
    table = pd.DataFrame(values, columns=names, copy=False)
    started = time.process_time()
    seconds = harness.best_time(lambda: fit(table, int(trees)), repeats=1)
    figures = {"seconds": seconds, "cpu": time.process_time() - started, "idle": idle}
    np.array([effects[-1]["estimate"], effects[-1]["std_error"] ** 2]).tofile(target)
    print(json.dumps(figures | {"peak": harness.peak_megabytes()}))


if __name__ == "__main__":
    _fit_here(*sys.argv[1:])
