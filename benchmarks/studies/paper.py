"""The simulation study of Liu, Zhang and Tchetgen Tchetgen (2025), beside its published figures."""

import json
import sys
from functools import partial

import numpy as np
import pandas as pd

import knockon as ko
from benchmarks import harness

GRAPHS = ["1,2", "1,4", "1,8", "1,10", "2,5", "2,6", "2,8", "2,10", "3,10", "4,10"]
TERMS = ["mean", "direct", "spillover_vs_0.3", "spillover_vs_0"]
NOISE = ["z1", "z2", "z3"]
# The paper's own columns. It has no term for degree, which stands in for lost covariates.
PAPER_WRONG = "~ treated + treated_count + z1 + z2 + z3 + neighbour_sum(z1 + z2 + z3)"


def fit(draw, estimator=ko.aaipw, **options):
    noise = np.random.default_rng(draw.seed).normal(size=(3, len(draw.units)))
    units = draw.units.assign(**dict(zip(NOISE, noise, strict=True)))
    policies = {"policy": 0.7, "baseline": [0.3, 0]}
    return estimator(units, draw.network, **draw.roles, **policies, **options, n_jobs=1)


aaipw = partial(fit, extrapolate=True)
COMPARED = {
    "outcome_wrong": partial(aaipw, outcome_model=NOISE),
    "treatment_wrong": partial(aaipw, treatment_model=NOISE),
}
FURTHER = {
    "without_h": partial(aaipw, outcome_model=NOISE, propensity_feature=False),
    "auto_g": partial(fit, estimator=ko.auto_g, outcome_model=PAPER_WRONG, contagion=False),
}


def score(graph, estimators, replications):
    ties, max_degree = map(int, graph.split(","))
    simulation = ko.simulate(ties=ties, max_degree=max_degree)
    rows = ko.study(simulation, estimators, replications=replications)
    against = rows["baseline"].map(lambda chance: "" if pd.isna(chance) else f"_vs_{chance:g}")
    return rows.assign(graph=graph, term=rows["term"] + against)


def beside(ours, theirs, digits=3, **keys):
    """A row of the four terms, each as ours (theirs)."""
    cells = {t.replace("_", " "): f"{ours[t]:z.{digits}f} ({theirs[t]:.{digits}f})" for t in TERMS}
    return {name: key.replace("_", " ") for name, key in keys.items()} | cells


def main(replications=1000):
    paper = json.loads((harness.DATA / "network" / "paper_tables.json").read_text())
    dense = list(paper["truth"])
    parts = [
        score(g, {"both_right": aaipw} | (COMPARED if g in dense else {}), replications)
        for g in GRAPHS
    ]
    parts += [score(graph, FURTHER, replications) for graph in dense]
    found = pd.concat(parts).set_index(["estimator", "graph", "term"]).sort_index()

    cases = [(case, graph) for case in paper["aaipw_rmse"] for graph in dense]
    ratios = np.array(
        [found["rmse"][c, g, t] / paper["aaipw_rmse"][c][g][t] for c, g in cases for t in TERMS]
    )
    coverage = found["coverage"]["both_right"].unstack()[TERMS]
    truth = [beside(found["truth"]["both_right", g], paper["truth"][g], graph=g) for g in dense]
    rmse = [
        beside(found["rmse"][c, g], paper["aaipw_rmse"][c][g], models=c, graph=g) for c, g in cases
    ]
    covered = [beside(coverage.loc[g], paper["aaipw_coverage"][g], graph=g) for g in GRAPHS]
    published = {"outcome_wrong": "aaipw_bias", "without_h": "aaipw_bias", "auto_g": "auto_g_bias"}
    bias = [
        beside(found["bias"][name, g], paper[table]["outcome_wrong"][g], estimator=label, graph=g)
        for (name, table), label in zip(
            published.items(),
            ("`aaipw`", "`aaipw`, no propensity feature", "`auto-g`"),
            strict=True,
        )
        for g in dense
    ]
    harness.publish(
        "paper-study",
        "results",
        f"Over the {len(ratios)} cells of its error tables, our root mean squared error is "
        f"**{np.exp(np.log(ratios).mean()):.2f}** times the paper's (geometric mean; from "
        f"{ratios.min():.2f} to {ratios.max():.2f}). Our 95% intervals cover "
        f"**{coverage.min().min():.1%} to {coverage.max().max():.1%}** of the time in the "
        f"{coverage.size} cells of its coverage table. Each cell has "
        f"{replications:,} replications.",
        "### True values", harness.markdown(truth),
        "### Root mean squared error", harness.markdown(rmse),
        "### Coverage, both models right", harness.markdown(covered),
        "### Bias, outcome model wrong", harness.markdown(bias),
    )  # fmt: skip


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
