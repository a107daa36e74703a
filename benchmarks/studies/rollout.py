"""Event studies with spillover: on a graph, in villages and on a map."""

from functools import cache, partial

import numpy as np
import pandas as pd

import knockon as ko
from benchmarks.harness import markdown, publish
from knockon.parallel import map_tasks

SIZE, RUNS, JOINT_RUNS = 3000, 800, 400
TERMS = ["total", "direct", "spillover"]
WRONG = {"outcome": ("~ 1", "linear"), "treatment": ("linear", "~ 1")}


@cache
def networks():
    random, units = np.random.default_rng(0), pd.DataFrame({"id": range(SIZE)})
    units["village"] = np.repeat(np.arange(SIZE), random.integers(3, 13, SIZE))[:SIZE]
    units[["east", "north"]] = random.random((SIZE, 2)) * np.sqrt(SIZE)
    return {
        "graph": ko.preferential_attachment(SIZE, 2, 12),
        "villages": ko.Network.from_groups(units, "id", "village"),
        "map": ko.Network.from_points(units, "id", x="east", y="north", within=[1, 1.4]),
    }


def fitted(setting, models, periods, seed):
    sim = ko.simulate_rollout(networks()[setting], periods=periods, seed=seed)
    options = {"outcome_model": models[0], "treatment_model": models[1], "n_jobs": 1}
    return sim, ko.event_study(sim.panel, **sim.roles, network=sim.network, **options)


def overall(setting, models, seed):
    sim, study = fitted(setting, models, 3, seed)
    return study.tidy().assign(truth=sim.truth.to_numpy())


def truth_by_event_time(panel):
    def mean_effect(rows, effect):
        return effect[rows].groupby(panel[rows].groupby("id").cumcount()).mean()

    treated, own, others = panel.treated == 1, panel.direct_effect, panel.spillover_effect
    parts = (treated, own + others), (treated, own), (~treated & (others > 0), others)
    return pd.concat([mean_effect(*part) for part in parts], keys=TERMS)


def joint(setting, models, seed):
    sim, study = fitted(setting, models, 4, seed)
    band = study.by_event_time().simultaneous().tidy().set_index(["term", "event_time"])
    band["truth"] = truth_by_event_time(sim.panel).reindex(band.index, fill_value=0)
    plain = study.ignoring_spillover.tidy().assign(truth=sim.truth["total"])
    return band.reset_index().assign(seed=seed), study.trend_tests(), plain


def replicate(run, runs, n_jobs=None):
    return list(map_tasks(run, range(runs), n_jobs, prefer="processes"))


def scored(tables, keys=("term",)):
    """The target is the population's effect, which is the mean of the draws' own."""
    rows = pd.concat(tables, ignore_index=True)
    truth = rows.groupby(list(keys)).truth.transform("mean")
    return rows.assign(
        error=rows.estimate - truth, covers=truth.between(rows.conf_low, rows.conf_high)
    )


def accuracy(rows):
    return f"{rows.error.mean() / rows.error.std():+.2f}, {rows.covers.mean():.1%}"


def overall_row(setting, wrong, runs=RUNS):
    rows = scored(replicate(partial(overall, setting, WRONG[wrong]), runs))
    terms = {term: accuracy(rows[rows.term == term]) for term in TERMS}
    sound = f"{(rows.status == 'sound').mean():.1%}"
    return {"network": setting, "wrong model": wrong, **terms, "sound": sound}


def joint_row(setting, models=("linear", "linear"), runs=JOINT_RUNS):
    bands, tests, plain = zip(*replicate(partial(joint, setting, models), runs), strict=True)
    held = scored(bands, ["term", "event_time"]).groupby("seed").covers.all()
    return {
        "network": setting,
        "the band holds": f"{held.mean():.1%}",
        "tests of trends reject": f"{(pd.concat(tests).p_value < 0.05).mean():.1%}",
        "ignoring spillover": accuracy(scored(plain)),
    }


def main():
    publish(
        "validation",
        "rollout",
        "## Rollouts",
        f"From `python -m benchmarks.studies.rollout`, on `ko.simulate_rollout` with {SIZE:,} "
        "units: on a graph of mean degree 4, in villages of 3 to 12, and on a map with two rings. "
        "Trends depend on a covariate and on degree, and neighbours share shocks. A wrong model "
        "is a constant, and the other is linear. Each term has its bias in standard deviations and "
        f"its 95% interval's coverage, in {RUNS} runs of three periods. Chance moves the first by "
        f"{RUNS**-0.5:.2f} and the second by {100 * (0.0475 / RUNS) ** 0.5:.1f} points.",
        markdown([overall_row(setting, wrong) for setting in networks() for wrong in WRONG]),
        f"In {JOINT_RUNS} runs of four periods with linear models, the 95% band is over all 15 "
        "event times of the three terms, and each term's test is at 5%. The estimate that "
        "ignores spillover is held against the total effect.",
        markdown([joint_row(setting) for setting in networks()]),
    )


if __name__ == "__main__":
    main()
