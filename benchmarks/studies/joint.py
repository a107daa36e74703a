"""Whether `differences()` and `simultaneous()` hold their level. Every group's effect is 1."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import knockon as ko
from benchmarks.harness import markdown, publish
from knockon.parallel import map_tasks

RUNS = 2000
SIZE, GROUPS = 2000, 4
ROLES = {"outcome": "y", "treatment": "d", "covariates": ["x"]}
LINEAR = ROLES | {"outcome_model": "linear", "treatment_model": "linear"}
NETWORK = ko.preferential_attachment(SIZE, seed=0)


def units(random, shock=0.0):
    x = random.normal(size=SIZE)
    d = random.random(SIZE) < expit(0.5 * x)
    y = x + d * (1 + shock) + random.normal(size=SIZE)
    return pd.DataFrame({"id": range(SIZE), "x": x, "d": d, "y": y, "g": np.arange(SIZE) % GROUPS})


def independent(estimator, options, random):
    return estimator(units(random), **options)


def clustered(nested, random):
    """Sixty unequal schools, each with an effect of its own."""
    school = random.choice(60, SIZE, p=(np.arange(60) + 15) / (np.arange(60) + 15).sum())
    table = units(random, 0.5 * random.normal(size=60)[school]).assign(school=school)
    return ko.aipw(table.assign(g=school % GROUPS) if nested else table, **LINEAR, cluster="school")


def experiment(random):
    table, school = units(random), random.integers(60, size=SIZE)
    treated = (random.permutation(60) % 2)[school]
    y = table.x + treated + 0.5 * random.normal(size=60)[school] + random.normal(size=SIZE)
    return ko.cluster_effect(table.assign(d=treated, y=y, cluster=school), **ROLES)


def on_network(random):
    """Neighbours share shocks, to the outcome and to the effect."""
    around = NETWORK.adjacency @ random.normal(size=(SIZE, 2)) / np.sqrt(NETWORK.degree)[:, None]
    table = units(random, 0.5 * around[:, 0])
    table["y"] += 0.5 * around[:, 1] + NETWORK.adjacency @ table.d / NETWORK.degree
    return ko.aaipw(table, NETWORK, **LINEAR, unit="id", policy=0.6, baseline=0.4)


SETTINGS = {
    "independent, aipw": partial(independent, ko.aipw, LINEAR),
    "independent, matching": partial(independent, ko.matching, ROLES),
    "independent, causal_forest": partial(independent, ko.causal_forest, ROLES | {"trees": 100}),
    "clusters, aipw": partial(clustered, False),
    "clusters within groups, aipw": partial(clustered, True),
    "clusters, cluster_effect": experiment,
    "network, aaipw": on_network,
}
# On the network, treating all of a unit's neighbours adds 1.
NETWORK_TRUTH = {"mean": 1.2, "direct": 1.0, "spillover": 0.2, "total": 1.2, "overall": 0.4}


def one_run(setting, seed):
    groups = setting(np.random.default_rng(seed)).by("g")
    gaps, band = groups.differences(), groups.simultaneous().tidy()
    truth = band.term.map(NETWORK_TRUTH) if isinstance(groups, ko.NetworkEffects) else 1.0
    return {
        "each difference covers": (gaps.tidy().p_value > 0.05).mean(),
        "joint test accepts": (gaps.joint_tests().p_value > 0.05).mean(),
        "all differences cover": (gaps.simultaneous().tidy().p_value > 0.05).all(),
        "all groups cover": ((band.conf_low < truth) & (truth < band.conf_high)).all(),
    }


def levels(setting, runs, n_jobs=None):
    rows = map_tasks(partial(one_run, setting), range(runs), n_jobs, prefer="processes")
    return pd.DataFrame(rows).mean()


def main():
    rows = [
        {"units, estimator": name, **levels(setting, RUNS).map("{:.1%}".format)}
        for name, setting in SETTINGS.items()
    ]
    publish(
        "validation",
        "joint",
        "## Differences and simultaneous intervals",
        f"From `python -m benchmarks.studies.joint`: {RUNS:,} runs of {SIZE:,} units in {GROUPS} "
        "groups whose effects are equal. Each figure should be 95%, give or take 1. On the network "
        "they take in all five terms.",
        markdown(rows),
    )


if __name__ == "__main__":
    main()
