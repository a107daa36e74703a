"""The default models beside linear ones: where those are right, and where they are not."""

from functools import cache, partial
from importlib import import_module

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit

import knockon as ko
from benchmarks.harness import markdown, publish
from knockon.parallel import map_tasks

REPEATS = {100: 1000, 300: 600, 1_000: 600, 10_000: 300}
CURVED_SIZE, CURVED_REPEATS = 2_000, 200
EFFECT, SPILLOVER = 0.5, 0.8
COLUMNS = list("abcde")
ROLES = {"outcome": "y", "treatment": "z", "covariates": COLUMNS, "n_jobs": 1}
LINEAR = {"outcome_model": "linear", "treatment_model": "linear"}
CURVED = {
    "wave": lambda t: 1.4 * np.sin(2 * t.a),
    "distance from a centre": lambda t: 1.5 * np.hypot(t.a - 0.5, t.b),
    "larger of two": lambda t: 1.2 * np.maximum(t.a, t.b),
    "curve in a sum": lambda t: 1.5 * np.tanh(t.a + t.b - t.c),
    "curves in two sums": lambda t: np.logaddexp(0, 2 * (t.a + t.b)) / 2 + np.tanh(t.c - t.e),
}


@cache
def graph(size):
    return ko.Network.from_sparse(nx.adjacency_matrix(nx.watts_strogatz_graph(size, 4, 0.2, 0)))


def one_sample(shape, size, seed):
    rng, network = np.random.default_rng([size, seed]), graph(size)
    table = pd.DataFrame(rng.normal(size=(size, len(COLUMNS))), columns=COLUMNS)
    confounder = CURVED[shape](table) if shape in CURVED else 0.6 * (table.a + table.b - table.c)
    table["z"] = rng.random(size) < expit(0.6 * (confounder - confounder.mean()))
    table["y"] = confounder + 0.5 * table.d + EFFECT * table.z + rng.normal(size=size)
    share = network.adjacency @ table.z.astype(float) / network.adjacency.sum(axis=1)
    spread = table.assign(id=range(size), y=table.y + SPILLOVER * share)
    truths = {"ate": EFFECT, "direct": EFFECT, "spillover": SPILLOVER * 0.2}
    found = []
    for name, models in (("auto", {}), ("linear", LINEAR)):
        tied = ko.aaipw(spread, network, unit="id", **ROLES, **models, policy=0.6, baseline=0.4)
        rows = pd.concat([ko.aipw(table, **ROLES, **models).tidy(), tied.tidy()])
        for row in rows[rows.term.isin(truths)].itertuples():
            covers = row.conf_low < truths[row.term] < row.conf_high
            width = row.conf_high - row.conf_low
            found.append((row.term, name, row.status == "sound", covers, width))
    return found


def cell(shape, size, repeats):
    found = map_tasks(partial(one_sample, shape, size), range(repeats), prefer="processes")
    names = ["term", "model", "sound", "covers", "width"]
    table = pd.DataFrame([row for rows in found for row in rows], columns=names)
    for term, rows in table.groupby("term"):
        auto, linear = (rows[rows.model == name] for name in ("auto", "linear"))
        yield {
            "confounding": shape,
            "units": f"{size:,}",
            "term": term,
            "sound": f"{auto.sound.mean():.0%}",
            "of which cover": f"{auto.covers[auto.sound].mean():.1%}",
            "width over linear's": f"{auto.width.mean() / linear.width.mean():.2f}",
            "linear: sound and misses": f"{(linear.sound & ~linear.covers).mean():.0%}",
        }


def main():
    cells = [("linear", size, repeats) for size, repeats in REPEATS.items()]
    cells += [(shape, CURVED_SIZE, CURVED_REPEATS) for shape in CURVED]
    publish(
        "validation",
        "models",
        "## The default models beside linear ones",
        "From `python -m benchmarks.studies.models`: five covariates, and 200 to 1,000 samples of "
        "each kind. `ate` is from `aipw`, and the other terms from `aaipw` on a small-world graph "
        "of mean degree 4. No curved shape is among the search's terms. Only the curve in a sum "
        "was seen while building it.",
        markdown([row for each in cells for row in cell(*each)]),
    )


if __name__ == "__main__":
    import_module(__spec__.name).main()  # by a name under which workers find its caches
