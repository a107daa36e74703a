"""The test of no spillover beside statspai's, and ten outcomes beside one."""

from functools import partial

import numpy as np

import knockon as ko
from benchmarks import harness
from benchmarks.harness import best_time, seconds
from benchmarks.speed.network import row
from benchmarks.studies.referee import as_table, graph, spilling, statspai_test

DRAWS = 1999


def beside_statspai(size):
    network = graph("hubs", size)
    samples = spilling(network, 0.6, 2)
    roles = {"outcome": "y", "treatment": "a", "covariates": [], "unit": "id"}
    fit = ko.aaipw(as_table(samples[0]), network, **roles, treatment_model=ko.Bernoulli(0.5))
    ours = best_time(partial(fit.randomization_test, draws=DRAWS), 5)
    theirs = statspai_test(network, samples, DRAWS)[1]
    return row(f"Test of no spillover, {size:,} units, {DRAWS:,} draws", ours, "statspai", theirs)


def outcomes(estimator, models):
    simulation = ko.simulate(
        n=50_000, ties=5, max_degree=30, process="scaled", outcome="continuous"
    )
    noise = np.random.default_rng(0).normal(size=(10, 50_000))
    columns = {f"y{k}": simulation.units["outcome"] + each for k, each in enumerate(noise)}
    options = {"network": simulation.edges} if estimator == "aaipw" else {}
    options |= dict(zip(("outcome_model", "treatment_model"), models, strict=True))
    fit = partial(
        getattr(ko, estimator), simulation.units.assign(**columns), **simulation.roles, **options
    )
    one, ten = (best_time(partial(fit, outcome=names), 2) for names in ("y0", list(columns)))
    described = {
        "estimator": f"`{estimator}`",
        "outcome and treatment models": " and ".join(models),
    }
    return described | {"one": seconds(one), "ten": seconds(ten), "ratio": f"{ten / one:.1f}"}


def main():
    models = [("auto", "auto"), ("linear", "linear"), ("linear", "forest")]
    harness.publish(
        "benchmarks",
        "referee",
        "## Tests, and several outcomes",
        "`python -m benchmarks.speed.referee`. The test is timed on a fit that is already made.",
        harness.markdown([beside_statspai(size) for size in (500, 2000)]),
        "Ten outcomes beside one, on 50,000 units:",
        harness.markdown([outcomes(name, each) for name in ("aaipw", "aipw") for each in models]),
    )


if __name__ == "__main__":
    main()
