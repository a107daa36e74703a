"""Event studies beside diff-diff and R's did, and their growth on a network."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

import knockon as ko
from benchmarks import harness
from benchmarks.harness import best_time, markdown, run_json, seconds
from knockon.parallel import worker_count

UNITS, PERIODS, STARTS = 100_000, 10, [0, 3, 5, 7, 9]
ROLES = {"outcome": "y", "start": "start", "unit": "id", "time": "year"}
LINEAR = {"outcome_model": "linear", "treatment_model": "linear"}
DIFF_DIFF = "3.13.0"


def simulated():
    random = np.random.default_rng(0)
    x = random.normal(size=(UNITS, 5))
    chances = softmax(np.outer(x[:, 0] - x[:, 1], [0, 0.4, 0.3, 0.2, 0.1]), axis=1)
    start = np.array(STARTS)[(random.random((UNITS, 1)) > chances.cumsum(axis=1)).sum(axis=1)]
    units = pd.DataFrame(x).add_prefix("x").assign(id=range(UNITS), start=start)
    table = units.merge(pd.DataFrame({"year": range(1, PERIODS + 1)}), how="cross")
    on = (table.start > 0) & (table.year >= table.start)
    return table.assign(y=on + 0.1 * table.x0 * table.year + random.normal(size=len(table)))


def beside_peers(table, path, control, count):
    covariates = [f"x{j}" for j in range(count)]
    python = harness.peer_python("diff-diff", f"diff-diff=={DIFF_DIFF}")
    rscript, arguments = harness.peer_rscript("r-did", ["r-did"]), (path, control, *covariates)
    rust = run_json(python, harness.SCRIPTS / "callaway_santanna.py", *arguments)
    r = run_json(rscript, harness.SCRIPTS / "did.R", *arguments)
    fit = partial(ko.event_study, table, **ROLES, **LINEAR, covariates=covariates, control=control)
    ours, estimate = best_time(lambda: fit().by_event_time(), 5), fit().estimate
    row = {"controls": control.replace("_", " "), "covariates": count, "knockon": seconds(ours)}
    for name, peer in ((f"diff-diff {DIFF_DIFF}", rust), (f"did {r['version']}", r)):
        row[name] = f"{seconds(peer['seconds'])}, {peer['seconds'] / ours:.1f}x"
    gap = max(abs(estimate - peer["estimate"]) for peer in (rust, r))
    return row | {"largest gap in the ATT": f"{gap:.0e}"}


def on_network(size):
    sim = ko.simulate_rollout(n=size, periods=PERIODS)
    fit = partial(ko.event_study, sim.panel, **sim.roles, network=sim.network)
    return {
        "units": f"{size:,}",
        "linear models": seconds(best_time(partial(fit, **LINEAR), 2)),
        "default models": seconds(best_time(fit, 1)),
    }


def main():
    table = simulated()
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "panel.csv"), index=False)
        jobs = [("not_yet", 5), ("not_yet", 2), ("not_yet", 0), ("never", 2)]
        rows = [beside_peers(table, path, *job) for job in jobs]
    harness.publish(
        "benchmarks",
        "rollout",
        "## Rollouts",
        f"From `python -m benchmarks.speed.rollout`, in wall-clock time on {worker_count(None)} "
        f"cores. Each side fits {UNITS:,} units over {PERIODS} periods, in four cohorts, with "
        "linear models and analytic errors, and averages them overall and by event time.",
        markdown(rows),
        f"All three terms on a graph of mean degree 4, over {PERIODS} periods with nine cohorts:",
        markdown([on_network(size) for size in (25_000, 50_000, 100_000)]),
    )


if __name__ == "__main__":
    main()
