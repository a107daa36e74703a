"""Groups beside inferference, Conley's variance beside fixest, and a million rows of each."""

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
from benchmarks.harness import best_time, seconds
from benchmarks.speed.network import row

ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x", "z", "w"], "unit": "id"}
GLOBE = {"latitude": "lat", "longitude": "lon"}


def people(size):
    """In groups of 500, and spread over a box the size of the United States."""
    rng, table = np.random.default_rng(0), pd.DataFrame({"id": np.arange(size)})
    table[["x", "z", "w", "y"]] = rng.normal(size=(size, 4))
    table[["lat", "lon"]] = rng.uniform([25, -125], [49, -67], (size, 2))
    table["group"] = table["id"] // 500
    keen = rng.normal(size=size)[table["group"]]
    table["a"] = 1 * (rng.random(size) < expit(0.5 * table["x"] + 0.7 * keen))
    return table.assign(y=table["y"] + table["x"] + table["a"])


def beside_inferference():
    folder = harness.DATA / "groups" / "vaccinesim"
    table, roles = pd.read_csv(folder / "units.csv"), {"unit": "id", "average": "groups"}
    roles |= {
        "outcome": "cholera",
        "treatment": "vaccinated",
        "covariates": ["age", "river_distance"],
    }

    def job():
        groups = ko.Network.from_groups(table, "id", "group")
        return ko.aaipw(table, groups, **roles, policy=[0.3, 0.45, 0.6], baseline=[0.3, 0.45])

    theirs = json.loads((folder / "reference.json").read_text())["reproduced"]["seconds"]
    return row("`aaipw` on vaccinesim", best_time(job, 10), "inferference, as recorded", theirs)


def beside_fixest(distance):
    table = people(100_000)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "points.csv"), index=False)
        script = harness.SCRIPTS / "conley.R"
        theirs, error = harness.run_json(harness.peer_rscript(), script, path, distance)
    models = {"outcome_model": "linear", "treatment_model": "linear", "folds": 1}
    roles = ROLES | models | {"covariates": "x", "variance": ko.Conley(distance, **GLOBE)}
    job = partial(ko.partial_linear, table, **roles)
    np.testing.assert_allclose(job().std_error, error, rtol=0.05)
    return row(f"Conley errors, 100,000 points, {distance} km", best_time(job), "fixest", theirs)


JOBS = {
    "`aaipw`, groups of 500": lambda table: ko.aaipw(
        table, ko.Network.from_groups(table, "id", "group"), **ROLES
    ),
    "`reach`, two rings of 5 and 15 units": lambda table: ko.reach(
        table,
        ko.Network.from_points(
            table, "id", **GLOBE, within=np.array([4500, 9000]) / len(table) ** 0.5
        ),
        **ROLES,
    ),
}


def measure(job, size):
    """Runs in a process of its own, so that its peak memory is its own."""
    JOBS[job](people(20_000))
    table = people(int(size))
    print(json.dumps([best_time(partial(JOBS[job], table), 2), harness.peak_megabytes()]))


def growth(job):
    sizes = 100_000, 1_000_000
    found = (harness.run_json(sys.executable, "-m", __spec__.name, job, size) for size in sizes)
    cells = (f"{seconds(time)}, {peak:,.0f} MB" for time, peak in found)
    return {"job": job} | {f"{size:,} rows": cell for size, cell in zip(sizes, cells, strict=True)}


def main():
    harness.publish(
        "benchmarks",
        "neighbourhoods",
        "## Groups and places",
        "`python -m benchmarks.speed.neighbourhoods`. Times include building the network, and for "
        "Conley's errors the regression. inferference's time was recorded with its reference "
        "figures, and not in this run.",
        harness.markdown([beside_inferference(), *map(beside_fixest, (20, 100, 500))]),
        "Time and peak memory, at the default models with three covariates:",
        harness.markdown(list(map(growth, JOBS))),
    )


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
