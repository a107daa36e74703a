"""Independent work gives the same numbers on a Dask cluster as in one process."""

import joblib
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster, get_task_stream

import knockon as ko


def study(n_jobs):
    def aaipw(draw):
        return ko.aaipw(draw.units, draw.edges, **draw.roles, policy=0.7, baseline=0.3)

    return ko.study(ko.simulate(n=300), {"aaipw": aaipw}, replications=20, n_jobs=n_jobs)


def people():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(500, 3)), columns=["x", "z", "y"])
    table["a"] = random.integers(0, 2, 500)
    table["y"] += table["a"] * table["x"]
    return {"data": table, "outcome": "y", "treatment": "a", "covariates": ["x", "z"]}


def trees(n_jobs):
    return ko.causal_forest(**people(), trees=200, n_jobs=n_jobs).predict()


def folds(n_jobs):
    return ko.aipw(**people(), outcome_model="forest", trees=40, n_jobs=n_jobs).tidy()


def sales():
    random = np.random.default_rng(1)
    levels = 50 + random.normal(size=(90, 1)).cumsum(axis=0) + random.normal(size=(90, 4))
    table = pd.DataFrame(levels, columns=["a", "b", "c", "d"]).assign(day=range(90))
    return {"data": table, "time": "day", "start": 75, "draws": 400}


def placebos(n_jobs):
    fit = ko.causal_impact(**sales(), outcome="a", n_jobs=1)
    return fit.placebo_in_time(4, n_jobs=n_jobs).tidy()


def many_series(n_jobs):
    return ko.causal_impact(**sales(), outcome=["a", "b", "c"], n_jobs=n_jobs).tidy()


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.mark.parametrize("job", [study, trees, folds, placebos, many_series])
def test_a_cluster_gives_the_serial_numbers(client, job):
    serial = job(n_jobs=1)
    with get_task_stream(client) as stream, joblib.parallel_config("dask", client=client):
        spread = job(n_jobs=None)
    assert stream.data, "no work reached the cluster"
    pd.testing.assert_frame_equal(spread, serial, check_exact=True)
