"""How time and memory grow with the input, and what awkward inputs cost."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

import knockon as ko
from benchmarks import harness
from benchmarks.harness import best_time, seconds

LINEAR = {"outcome_model": "linear", "treatment_model": "linear"}
FORESTS = {"outcome_model": "forest", "treatment_model": "forest"}


class Case:
    """A table of units with their ties, in each shape that some method takes."""

    def __init__(self, size, columns=5, levels=0, share=0.4, graph="random", text_ids=False):
        generator = np.random.default_rng(0)
        x = generator.normal(size=(size, columns))
        table = pd.DataFrame(x).add_prefix("x")
        if levels:
            table["kind"] = pd.Categorical(generator.integers(levels, size=size))
        self.roles = {"outcome": "y", "treatment": "a", "covariates": list(table)}
        treated = generator.random(size) < share * (1 + 0.5 * np.tanh(x[:, 0]))
        table = table.assign(id=np.arange(size), a=treated * 1, cluster=np.arange(size) // 20)
        self.table = table.assign(y=x[:, 0] + treated + generator.normal(size=size))
        self.ties = pd.DataFrame(ties_of(graph, size, generator), columns=["source", "target"])
        if text_ids:
            self.table["id"], self.ties = "u" + table["id"].astype(str), "u" + self.ties.astype(str)
        self.long = pd.concat([self.table.assign(t=0, y=0.0), self.table.assign(t=1)])
        self.trial = self.table.assign(a=table["cluster"] % 2)
        self.series = pd.DataFrame(x.cumsum(axis=0)).add_prefix("x")
        self.series["y"] = self.series["x0"] + generator.normal(size=size)
        self.series["t"] = np.arange(size)


def ties_of(graph, size, generator):
    if graph == "hubs":
        return ko.preferential_attachment(size, 5).edges().to_numpy()
    if graph == "lattice":
        start, side = np.arange(size), int(size**0.5)
        return np.vstack([np.column_stack([start, (start + step) % size]) for step in (1, side)])
    if graph == "dense":
        start = generator.integers(size, size=25 * size)
        return np.column_stack(
            [start, start // 100 * 100 + generator.integers(100, size=25 * size)]
        )
    return generator.integers(size, size=(size // 50 if graph == "isolates" else 5 * size, 2))


def round_trip(case):
    with tempfile.TemporaryDirectory() as folder:
        ko.write_table(case.table, Path(folder, "units.csv"))
        return ko.read_table(Path(folder, "units.csv"))


def report(case):
    with tempfile.TemporaryDirectory() as folder:
        fit = ko.aaipw(case.table, case.ties, **case.roles, unit="id")
        ko.report(fit, path=Path(folder, "report.html"))
        return str(fit)


PANEL = {"unit": "id", "time": "t"}
# Each method's smaller size, and its call.
METHODS = {
    "aaipw": (50_000, lambda c: ko.aaipw(c.table, c.ties, **c.roles, unit="id")),
    "aaipw, printed and reported": (20_000, report),
    "auto_g": (10_000, lambda c: ko.auto_g(c.table, c.ties, **c.roles, unit="id")),
    "simulate": (50_000, lambda c: ko.simulate(c.ties, process="scaled").units),
    "aipw, 100 trees": (10_000, lambda c: ko.aipw(c.table, **c.roles, **FORESTS, trees=100)),
    "aipw": (50_000, lambda c: ko.aipw(c.table, **c.roles)),
    "aipw, linear": (100_000, lambda c: ko.aipw(c.table, **c.roles, **LINEAR)),
    "ipw, linear": (100_000, lambda c: ko.ipw(c.table, **c.roles, **LINEAR)),
    "regression_adjustment, linear": (
        100_000,
        lambda c: ko.regression_adjustment(c.table, **c.roles, **LINEAR),
    ),
    "partial_linear, linear": (100_000, lambda c: ko.partial_linear(c.table, **c.roles, **LINEAR)),
    "balance": (50_000, lambda c: ko.balance(ko.aipw(c.table, **c.roles, **LINEAR))),
    "sensitivity": (50_000, lambda c: ko.sensitivity(ko.aipw(c.table, **c.roles, **LINEAR))),
    "matching": (20_000, lambda c: ko.matching(c.table, **c.roles)),
    "did": (50_000, lambda c: ko.did(c.long, **c.roles, **PANEL, **LINEAR)),
    "causal_forest, 200 trees": (10_000, lambda c: ko.causal_forest(c.table, **c.roles, trees=200)),
    "did_forest, 200 trees": (
        10_000,
        lambda c: ko.did_forest(c.long, **c.roles, **PANEL, trees=200),
    ),
    "causal_clustering": (20_000, lambda c: ko.causal_clustering(c.ties, xi=4)),
    "cluster_effect": (
        20_000,
        lambda c: ko.cluster_effect(
            c.trial, **c.roles, cluster="cluster", network=c.ties, unit="id"
        ),
    ),
    "causal_impact": (
        1_000,
        lambda c: ko.causal_impact(c.series, outcome="y", time="t", start=len(c.series) * 4 // 5),
    ),
    "write_table, read_table": (50_000, round_trip),
}
AWKWARD = {
    "plain": {},
    "hubs": {"graph": "hubs"},
    "dense groups": {"graph": "dense"},
    "lattice": {"graph": "lattice"},
    "mostly isolates": {"graph": "isolates"},
    "text ids": {"text_ids": True},
    "200 covariates": {"columns": 200},
    "1,000 levels": {"levels": 1000},
    "1% treated": {"share": 0.01},
}
ON_GRAPHS = [
    "aaipw",
    "aaipw, printed and reported",
    "auto_g",
    "causal_clustering",
    "cluster_effect",
]
ON_TABLES = ["aipw, 100 trees", "aipw, linear", "matching", "did", "causal_forest, 200 trees"]


def cost(job, case):
    tracemalloc.start()
    job(case)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return best_time(lambda: job(case), 1), peak / 2**20


def growth():
    for name, (size, job) in METHODS.items():
        job(Case(1000))
        (time, memory), (more_time, more_memory) = (cost(job, Case(n)) for n in (size, 10 * size))
        yield {
            "method": name,
            "rows": f"{size:,}",
            "time": seconds(time),
            "ten times the rows": f"{more_time / time:.1f}x",
            "memory": f"{memory:,.0f} MB",
            "ten times": f"{more_memory / memory:.1f}x",
        }


def awkward():
    cases = {label: Case(10_000, **options) for label, options in AWKWARD.items()}
    for name in ON_GRAPHS + ON_TABLES:
        row, job = {"method": name}, METHODS[name][1]
        job(Case(1000))
        for label, case in cases.items():
            applies = name in ON_GRAPHS or "graph" not in AWKWARD[label]
            row[label] = seconds(best_time(lambda j=job, c=case: j(c), 1)) if applies else ""
        yield row


def main():
    harness.publish(
        "benchmarks",
        "growth",
        "## Growth, and awkward inputs",
        "`python -m benchmarks.speed.growth`. Five covariates, and five random ties for each unit. "
        "Memory is the peak that Python, NumPy and numba allocate during the call.",
        harness.markdown(list(growth())),
        "The same calls on 10,000 units, with one thing changed.",
        harness.markdown(list(awkward())),
    )


if __name__ == "__main__":
    main()
