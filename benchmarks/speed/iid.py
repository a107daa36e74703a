"""AIPW and matching beside grf, DoubleML and Matching."""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import knockon as ko
from benchmarks import harness
from benchmarks.harness import best_time, markdown, run_json, seconds
from benchmarks.studies.iid import FORESTS, PENSION
from knockon.parallel import worker_count

PENSION_FILE = harness.DATA / "iid" / "pension" / "pension.csv"
ROLES = {"outcome": "y", "treatment": "d", "covariates": [f"x{j}" for j in range(10)]}


def simulated(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 10))
    d = (rng.random(rows) < expit(0.5 * x[:, 0] - 0.3 * x[:, 1])) * 1
    y = x[:, :3].sum(axis=1) + d + rng.normal(size=rows)
    return pd.DataFrame(x, columns=ROLES["covariates"]).assign(d=d, y=y)


def pension_analysis():
    """Run in a process of its own, so that the peak of memory is this job's."""
    people, fits = pd.read_csv(PENSION_FILE), []

    def analyse(table, **options):
        fit = ko.aipw(table, **PENSION, **FORESTS, **options)
        ko.balance(fit, fit.reuse("ipw"), fit.reuse("regression_adjustment"))
        fits.append(fit.estimate)

    analyse(people[::10], trees=8)
    took = best_time(partial(analyse, people), repeats=2)
    print(json.dumps({"seconds": took, "estimate": fits[-1], "peak": harness.peak_megabytes()}))


def row(job, ours, peer, theirs, estimates):
    return {
        "job": job,
        "knockon": seconds(ours),
        "peer": f"{peer}, {seconds(theirs)}",
        "ratio": f"{theirs / ours:.1f}x",
        "estimates": " and ".join(f"{value:,.5g}" for value in estimates),
    }


def linear_row(rows, repeats):
    python, table = harness.peer_python("doubleml", "doubleml==0.11.4"), simulated(rows)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "table.npz"), **table)
        peer = run_json(
            python, harness.SCRIPTS / "double_ml.py", Path(folder, "table.npz"), repeats
        )
    job = partial(ko.aipw, table, **ROLES, outcome_model="linear", treatment_model="linear")
    estimates = job().estimate, peer["estimate"]
    name = f"AIPW, linear models, {rows:,} rows"
    return row(name, best_time(job, repeats), "DoubleML 0.11.4", peer["seconds"], estimates)


def main():
    threads = worker_count(None)
    peers = run_json(harness.peer_rscript(), harness.SCRIPTS / "iid.R", PENSION_FILE, threads)
    ours = run_json(sys.executable, "-m", "benchmarks.speed.iid", "pension")
    match = partial(ko.matching, pd.read_csv(PENSION_FILE), **PENSION)
    forest_estimates = ours["estimate"], peers["forests_estimate"]
    matched = match().estimate, peers["matching_estimate"]
    rows = [
        row("401(k) AIPW, forests", ours["seconds"], "grf", peers["forests"], forest_estimates),
        linear_row(10_000, repeats=7),
        linear_row(1_000_000, repeats=2),
        row("401(k) matching", best_time(match), "Matching", peers["matching"], matched),
    ]
    small, large = (
        best_time(partial(ko.matching, simulated(size), **ROLES), 1) for size in (20_000, 200_000)
    )
    harness.publish(
        "benchmarks",
        "iid",
        "## AIPW and matching",
        f"From `python -m benchmarks.speed.iid`, in wall-clock time on {threads} cores, with ten "
        "covariates and five folds. Both sides grow 15 forests of 500 trees. Our time also covers "
        "the outcome weights and balance of AIPW, IPW and regression adjustment, and the whole "
        f"process peaks at {ours['peak']:.0f} MB. Matching is timed with its homoskedastic "
        "standard error, and knockon with the heteroskedastic one, which needs a second search.",
        markdown(rows),
        f"Matching on ten independent normal covariates takes {seconds(small)} for 20,000 rows "
        f"and {seconds(large)} for 200,000.",
    )


if __name__ == "__main__":
    pension_analysis() if sys.argv[1:] == ["pension"] else main()
