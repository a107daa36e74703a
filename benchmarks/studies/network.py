"""Network estimators on real graphs, under awkward designs, and with contagion."""

from functools import partial

import numpy as np
import pandas as pd

import knockon as ko
from benchmarks import harness
from knockon.parallel import map_tasks

GRAPHS = {"Cai": "cai_insurance", "Banerjee": "banerjee_microfinance", "Twitch": "twitch_engb"}
TERMS = ["mean", "direct", "spillover", "total", "overall"]
WRONG = {"outcome_model": "~ treated + treated_count", "propensity_feature": False}


def simulate_on(name, **options):
    folder = harness.DATA / "network" / GRAPHS[name]
    units = pd.read_csv(folder / "units.csv")
    network = ko.Network.from_edges(pd.read_csv(folder / "edges.csv"), nodes=units["id"])
    settings = {"process": "scaled", "outcome": "continuous", **options}
    first = ko.simulate(network, **settings)
    # The default policy, held at its usual value so that it has one truth.
    share = round(np.mean([first.redraw(s).units["treated"].mean() for s in range(20)]), 2)
    return ko.simulate(network, **settings, policy=share, baseline=share / 2), units


def fit(draw, estimator=ko.aaipw, units=None, **options):
    policies = {"policy": draw.policy, "baseline": draw.baseline}
    table = draw.units if units is None else units
    return estimator(table, draw.network, **draw.roles, **policies | options, n_jobs=1)


def coverage(replications=500):
    for name in GRAPHS:
        for shock in (0, 2):
            simulation = simulate_on(name, shared_shock=shock)[0]
            scores = ko.study(simulation, {"": fit}, replications=replications).set_index("term")
            cells = scores["coverage"].map("{:.1%}".format).to_dict()
            labels = {"graph": name, "shared shocks": "yes" if shock else "no"}
            yield labels | cells | {"withheld": f"{scores['withheld'].max():.1%}"}


def effects_of(treated, ties):
    share = ties @ treated / np.maximum(ties.sum(axis=1), 1)
    return 0.8 * treated + share - 0.4 * treated * share


def biases(label, tables, truth):
    estimates = pd.DataFrame([table["estimate"].to_numpy() for table in tables], columns=TERMS)
    cells = {}
    for term, error in (estimates - np.asarray(truth)).items():
        withheld = f", {error.isna().mean():.0%} withheld" * bool(error.isna().any())
        cells[term] = f"{error.mean():z.3f} ± {error.sem():.3f}{withheld}"
        if error.count() < 2:
            cells[term] = "withheld"
    return {"case": label} | cells


def repeat(job, replications):
    return list(map_tasks(job, range(replications), prefer="processes"))


def awkward_designs(replications=400):
    simulation, households = simulate_on("Cai")
    ties, village = simulation.network.adjacency, households["village"].to_numpy()

    def by_village(seed, **options):
        draw = simulation.redraw(seed)
        treated = (np.random.default_rng(seed).random(village.max() + 1) < 0.5)[village] * 1.0
        change = effects_of(treated, ties) - effects_of(draw.units["treated"].to_numpy(), ties)
        units = draw.units.assign(
            treated=treated, outcome=draw.units["outcome"] + change, village=village
        )
        return fit(draw, units=units, **WRONG, **options).tidy()

    tables = repeat(by_village, replications)
    yield biases("villages randomised, model fitted", tables, simulation.truth)
    known = {"treatment_model": ko.ClusterRandomization("village", 0.5), "draws": 1000}
    tables = repeat(partial(by_village, **known, policy=1, baseline=0), replications)
    yield biases("villages randomised, design given", tables, simulation.true_effects(1, 0))

    aimed = households["male"].fillna(0).to_numpy() * (households["age"] > 50).to_numpy()
    chance, degree = 0.35 + 0.35 * aimed, np.maximum(ties.sum(axis=1), 1)

    def targeted(seed):
        draw = simulation.redraw(seed)
        louder = ties @ (draw.units["treated"].to_numpy() * aimed) / degree
        units = draw.units.assign(outcome=draw.units["outcome"] + louder, chance=chance)
        return fit(draw, units=units, **WRONG, policy="chance", baseline=0.4).tidy()

    under, against = (np.mean(ties @ (p * aimed) / degree) for p in (chance, 0.4))
    truth = simulation.true_effects(chance, 0.4) + np.array([under, 0, *[under - against] * 3])
    yield biases("policy aimed at older men", repeat(targeted, replications), truth)


def within_radius_overall(simulation, strength):
    """By dense algebra: each unit's mean when only it and its neighbours follow a policy."""
    ties, degree = simulation.network.adjacency, simulation.network.degree
    dense, size = ties.toarray(), len(degree)
    response = np.linalg.inv(np.eye(size) - strength * dense / np.sqrt(np.outer(degree, degree)))
    inside, means = (dense + np.eye(size)) > 0, []
    for seed in range(10):
        observed = simulation.redraw(seed).units[["treated"]].to_numpy()
        for chance in (simulation.policy, simulation.baseline):
            treated = np.where(inside, chance, observed)
            share = ties @ treated / degree[:, None]
            means.append(np.sum(response * (0.8 * treated + share - 0.4 * treated * share)) / size)
    return np.mean(means[::2]) - np.mean(means[1::2])


def contagion(replications=200):
    estimators = {
        "default": fit,
        "`contagion=True`": partial(fit, contagion=True),
        "`auto_g`": partial(fit, estimator=ko.auto_g),
    }
    cases = {
        "contagion, continuous": {"outcome": "continuous", "contagion": 0.5},
        "contagion, binary": {"contagion": 1.5},
        "shared shocks only": {"outcome": "continuous", "shared_shock": 1},
    }
    for label, options in cases.items():
        simulation = ko.simulate(n=2000, process="scaled", policy=0.6, **options)
        scores = ko.study(simulation, estimators, replications=replications)
        overall = scores[scores["term"] == "overall"].set_index("estimator")
        whole = simulation.truth["overall"]
        within = f"{whole:.3f}" if "contagion" not in options else "not known"
        if label == "contagion, continuous":
            within = f"{within_radius_overall(simulation, 0.5):.3f}"
        cells = {
            name: f"{whole + row.bias:.3f} ± {row.sd / replications**0.5:.3f} ({row.coverage:.0%})"
            for name, row in overall.iterrows()
        }
        yield {
            "process": label,
            "true, within radius": within,
            "true, whole": f"{whole:.3f}",
        } | cells


def main():
    harness.publish(
        "validation",
        "network",
        "## Networks",
        "`python -m benchmarks.studies.network`. See also [the paper's study](paper-study.md).",
        "Coverage of 95% intervals on real graphs, at default settings: the scaled process with a "
        "continuous outcome, shocks of sd 2, and 500 replications.",
        harness.markdown(list(coverage())),
        "Bias, with its standard error, under a wrong outcome model on the Cai graph (400 "
        "replications).",
        harness.markdown(list(awkward_designs())),
        "The overall effect of 0.6 against 0.3 on 2,000 units: the mean of 200 estimates, its "
        "standard error, and how often the interval covers the whole-network effect. Shared shocks "
        "look like contagion, which is why the default leaves it out.",
        harness.markdown(list(contagion())),
    )


if __name__ == "__main__":
    main()
