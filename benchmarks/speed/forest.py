"""The causal forest beside grf's, and alone on a million rows."""

import numpy as np

from benchmarks.forests.designs import draw
from benchmarks.forests.runners import run_grf, run_knockon
from benchmarks.harness import markdown, publish, seconds
from knockon.parallel import worker_count

# Rows, columns, whether all but one are discrete, and trees.
CASES = [
    (2_000, 10, False, 2_000),
    (10_000, 10, False, 500),
    (100_000, 10, False, 200),
    (10_000, 100, False, 200),
    (10_000, 10, True, 500),
]


def compare(rows, columns, discrete, trees, threads):
    table, truth, _ = draw("aw3", rows, 0, columns, discrete)
    (ours, our_fit), (grf, grf_fit) = (run(table, trees, threads) for run in (run_knockon, run_grf))
    return {
        "rows": f"{rows:,}",
        "columns": f"{columns}" + ", mostly discrete" * discrete,
        "trees": f"{trees:,}",
        "knockon": seconds(ours["seconds"]),
        f"grf {grf['version']}": seconds(grf["seconds"]),
        "speed-up": f"{grf['seconds'] / ours['seconds']:.1f}x",
        "in CPU time": f"{grf['cpu'] / ours['cpu']:.1f}x",
        "MB above idle": " / ".join(f"{run['peak'] - run['idle']:,.0f}" for run in (ours, grf)),
        "MB at peak": " / ".join(f"{run['peak']:,.0f}" for run in (ours, grf)),
        "RMSE": " / ".join(f"{_rmse(fit, truth):.3f}" for fit in (our_fit, grf_fit)),
    }


def beside_grf(threads):
    publish(
        "benchmarks",
        "forest",
        "## Causal forests",
        f"From a table in memory to out-of-bag effects and their variances, on design aw3 with "
        f"{threads} threads. knockon's time includes its average effect. Pairs of figures are "
        "knockon / grf. Idle is the process once it has fitted a tiny forest. "
        "Run `python -m benchmarks.speed.forest`.",
        markdown([compare(*case, threads) for case in CASES]),
    )


def million_rows(threads):
    table, truth, _ = draw("aw3", 1_000_000, 0, columns=20)
    figures, fit = run_knockon(table, 500, threads)
    publish(
        "benchmarks",
        "forest at scale",
        f"With 1,000,000 rows, 20 columns and 500 trees, the same job takes "
        f"{seconds(figures['seconds'])} ({seconds(figures['cpu'])} of CPU time), and the process "
        f"peaks at {figures['peak']:,.0f} MB. The RMSE is {_rmse(fit, truth):.3f}.",
    )


def _rmse(fit, truth):
    return np.sqrt(np.mean((fit[0] - truth) ** 2))


def main():
    beside_grf(worker_count(None))
    million_rows(worker_count(None))


if __name__ == "__main__":
    main()
