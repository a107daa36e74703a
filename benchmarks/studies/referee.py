"""Randomisation tests, bounds under hidden confounding, missing ties, and several outcomes."""

import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

import knockon as ko
from benchmarks import harness
from knockon.parallel import map_tasks

ROLES = {"outcome": "y", "treatment": "a", "unit": "id", "n_jobs": 1}
LINEAR = {"outcome_model": "linear", "treatment_model": "linear"}
NULLS = ("no effect", "no spillover")
POLICIES = {"policy": 0.6, "baseline": 0.4}


@cache
def graph(kind, size):
    if kind == "hubs":
        return ko.preferential_attachment(size, 2)
    return ko.Network.from_networkx(nx.random_regular_graph(4, size, seed=0))


def nearby(network, values):
    return network.adjacency @ values / np.maximum(network.degree, 1)


def experiment(table, network):
    """The tests use none of the fit's models, so the quickest will do."""
    options = {
        "treatment_model": ko.Bernoulli(0.5),
        "estimator": "weighting",
        "outcome_model": "linear",
    }
    return ko.aaipw(table, network, **ROLES, **options, covariates=[], variance="independent")


def size(name, runs=4000):
    """Outcomes stay as they are, but for a direct effect under the second null."""
    rng = np.random.default_rng(0)
    if name == "deworming schools":
        schools = pd.read_csv(harness.DATA / "places" / "deworming" / "schools.csv")
        table = schools.assign(id=schools["school"], y=schools["infected"])
        network = ko.Network.from_points(
            table, "id", latitude="latitude", longitude="longitude", within=6
        )
    else:
        network = graph("hubs", 500)
        shocks = nearby(network, rng.normal(size=500)) + np.log(network.degree) * rng.lognormal(
            size=500
        )
        table = pd.DataFrame({"id": range(500), "y": shocks})
    rejected = []
    for seed in range(runs):
        treated = 1 * (rng.random(len(table)) < 0.5)
        fits = (
            experiment(table.assign(a=treated, y=table["y"] * (1 + k * treated)), network)
            for k in (0, 1)
        )
        rejected.append(
            [
                f.randomization_test(null, draws=199, seed=seed).p_value <= 0.05
                for f, null in zip(fits, NULLS, strict=True)
            ]
        )
    return {"network": name} | dict(
        zip(NULLS, map("{:.1%}".format, np.mean(rejected, axis=0)), strict=True)
    )


def spilling(network, effect, runs):
    """Treatments and outcomes, in which the share of neighbours treated has this effect."""
    rng, samples = np.random.default_rng(1), []
    for _ in range(runs):
        treated = 1.0 * (rng.random(len(network)) < 0.5)
        samples.append(
            [treated, treated + effect * nearby(network, treated) + rng.normal(size=len(network))]
        )
    return np.array(samples)


def statspai_test(network, samples, draws):
    python = harness.peer_python("statspai", "statspai")
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "samples.npy"), Path(folder, "ties.npz")
        np.save(paths[0], samples)
        sparse.save_npz(paths[1], network.adjacency)
        return harness.run_json(python, harness.SCRIPTS / "interference.py", *paths, draws)


def as_table(sample):
    return pd.DataFrame({"id": range(sample.shape[1]), "a": sample[0], "y": sample[1]})


def power(kind, runs=1000):
    network = graph(kind, 500)
    samples = spilling(network, 0.6, runs)
    ours = [
        experiment(as_table(each), network).randomization_test(draws=199, seed=seed).p_value
        for seed, each in enumerate(samples)
    ]
    found = {"knockon": ours, "statspai": statspai_test(network, samples, 199)[0]}
    return {"graph": kind} | {
        name: f"{np.mean(np.array(p) <= 0.05):.1%}" for name, p in found.items()
    }


def confounded(seed, units):
    """A hidden trait raises a unit's treatment and outcome, and its neighbours' outcomes."""
    network, rng = graph("regular", units), np.random.default_rng(seed)
    x, hidden, noise = rng.normal(size=(3, units))
    treated = 1.0 * (rng.random(units) < expit(0.3 * x + 0.5 * hidden))
    outcome = x + treated + 2 * nearby(network, treated) + 0.5 * hidden + nearby(network, hidden)
    table = pd.DataFrame({"id": range(units), "x": x, "hidden": hidden, "a": treated})
    return table.assign(y=outcome + noise), network


def strengths():
    """From a large sample: the shares of one path and one treatment, and of all together."""
    table, network = confounded(0, 200_000)
    fits = [
        ko.aaipw(table, network, **ROLES, **LINEAR, **POLICIES, covariates=c)
        for c in ("x", ["x", "hidden"])
    ]
    alone = [ko.aipw(table, **ROLES, **LINEAR, covariates=c) for c in ("x", ["x", "hidden"])]
    (less, more), (own_less, own_more) = (
        [ko.sensitivity(fit)._biases for fit in each] for each in (fits, alone)
    )
    own = own_less["ate"].nu2 / own_more["ate"].nu2
    found = {}
    for term in ("direct", "spillover"):
        outcome, weights = (
            1 - more[term].sigma2 / less[term].sigma2,
            less[term].nu2 / more[term].nu2,
        )
        # The trait's two paths to the outcome have the same variance.
        found[term, "its own part"] = outcome / 2, 1 - own
        found[term, "all of it"] = outcome, 1 - weights
    return found


def bounds(runs=400):
    shares, truth, rows = strengths(), {"direct": 1, "spillover": 0.4}, []
    for seed in range(1, runs + 1):
        fit = ko.aaipw(*confounded(seed, 4000), **ROLES, **POLICIES, covariates="x")
        for (term, part), (outcome, treatment) in shares.items():
            found = ko.sensitivity(fit, outcome_r2=outcome, treatment_r2=treatment).tidy()
            plain, row = (each for _, each in found[found["term"] == term].iterrows())
            holds = [each["conf_low"] <= truth[term] <= each["conf_high"] for each in (plain, row)]
            rows.append(
                [term, part, *holds, row["upper"] - row["estimate"], row["estimate"] - truth[term]]
            )
    for (term, part), (plain, holds, reach, bias) in (
        pd.DataFrame(rows).groupby([0, 1], sort=False).mean().iterrows()
    ):
        yield {
            "term": term,
            "strength of": part,
            "shares of outcome and treatment": " and ".join(
                map("{:.0%}".format, shares[term, part])
            ),
            "plain interval covers": f"{plain:.1%}",
            "bounds' interval covers": f"{holds:.1%}",
            "bound over bias": f"{reach / bias:.2f}",
        }


def missing(kind, runs=600):
    network, tables = graph(kind, 3000), []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(2, 3000))
        treated = 1.0 * (rng.random(3000) < expit(0.5 * x))
        outcome = x + treated + 2 * nearby(network, treated) + noise
        table = pd.DataFrame({"id": range(3000), "x": x, "a": treated, "y": outcome})
        ties = network.edges()[rng.random(network.tie_count) >= 0.3]
        fit = ko.aaipw(table, ties, **ROLES, **POLICIES, covariates="x")
        tables.append(
            pd.concat(
                [each.tidy()[2:3] for each in (fit, ko.missing_ties(fit, 0.3))],
                keys=["as seen", "corrected"],
            )
        )
    row = {"graph": kind}
    for name, rows in pd.concat(tables).groupby(level=0):
        covers = ((rows["conf_low"] <= 0.4) & (rows["conf_high"] >= 0.4)).mean()
        row[name] = f"{rows['estimate'].mean() / 0.4:.3f} ({covers:.1%})"
    return row


def family_wise(estimator, runs=1000):
    network, names, errors = graph("regular", 1000), [f"y{k}" for k in range(10)], []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        x, shared, *noises = rng.normal(size=(12, 1000))
        table = pd.DataFrame(
            {name: x + shared + noise for name, noise in zip(names, noises, strict=True)}
        )
        table = table.assign(id=range(1000), x=x, a=rng.random(1000) < expit(0.5 * x))
        ties = {"network": network} if estimator == "aaipw" else {}
        fit = getattr(ko, estimator)(table, **ties, **ROLES | {"outcome": names}, covariates="x")
        rows = fit.simultaneous().tidy()
        errors.append(((rows["conf_low"] > 0) | (rows["conf_high"] < 0)).any())
    return {"estimator": f"`{estimator}`", "any false finding": f"{np.mean(errors):.1%}"}


def table(job, cases):
    return harness.markdown(list(map_tasks(job, cases, prefer="processes")))


def main():
    harness.publish(
        "validation",
        "referee",
        "## Tests and bounds",
        "From `python -m benchmarks.studies.referee`. How often the randomisation tests reject a "
        "true null at 5%, over 4,000 assignments by coin with the outcomes held fixed:",
        table(size, ["deworming schools", "500 units with hubs"]),
        "The power of the test of no spillover, in 1,000 samples of 500 units:",
        table(power, ["regular", "hubs"]),
        "A hidden trait affects a unit's treatment and outcome, and its neighbours' outcomes, in "
        "400 samples of 4,000 units. A term's own part is the trait's share in one unit's "
        "treatment, and in the outcome by that term's path. All of it is both paths, and the joint "
        "weights.",
        harness.markdown(list(bounds())),
        "With 30% of ties removed at random, in 600 samples of 3,000 units: the mean spillover "
        "over the true one, and its coverage.",
        table(missing, ["regular", "hubs"]),
        "Ten correlated outcomes with no effect, in 1,000 samples of 1,000 units: how often any of "
        "the intervals of `simultaneous()` leaves out zero.",
        table(family_wise, ["aipw", "aaipw"]),
    )


if __name__ == "__main__":
    import_module(__spec__.name).main()
