"""Every estimator in small and awkward samples: how often it answers, and how often that covers."""

from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import product

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import expit, logit

import knockon as ko
from benchmarks import harness
from knockon.parallel import map_tasks

FIRST, MOST, DOUBTFUL = 200, 1000, 0.94
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x1", "x2", "x3"]}
TERMS = ["mean", "direct", "spillover", "total", "overall"]


@dataclass(frozen=True)
class Situation:
    units: int = 2000
    degree: int = 4
    clusters: int = 0
    whole: bool = False  # clusters are treated whole
    arm: float = 0.5
    outcome: str = "normal"
    shocks: bool = False


SITUATIONS = {
    **{f"{n:,} units": Situation(n) for n in (50, 200, 2000)},
    **{f"{k} clusters, treated within": Situation(30 * k, clusters=k) for k in (8, 20, 50)},
    **{
        f"{k} clusters, treated whole": Situation(30 * k, clusters=k, whole=True)
        for k in (8, 20, 50)
    },
    "0.2% outcome, 5% arm": Situation(10_000, arm=0.05, outcome="rare"),
    "revenue, mostly zero": Situation(arm=0.2, outcome="buyers"),
    "revenue, log-normal": Situation(arm=0.2, outcome="lognormal"),
    "smooth shocks on a map": Situation(degree=6, shocks=True),
    "mean degree 50": Situation(degree=50),
}


class World:
    """One sample. Its outcome's mean is linear in own treatment and in the share treated nearby."""

    def __init__(self, situation, seed):
        self.situation, self.rng = situation, np.random.default_rng(seed)
        rng, size = self.rng, situation.units
        self.places, self.cluster = rng.random((size, 2)), np.arange(size)
        if situation.clusters:
            shares = rng.lognormal(0, 0.8, situation.clusters)
            sizes = 4 + rng.multinomial(size - 4 * len(shares), shares / shares.sum())
            self.cluster = np.repeat(np.arange(len(sizes)), sizes)
        self.x = rng.normal(size=(3, size))
        self.shared = rng.normal(size=(3, size))[:, self.cluster] * bool(situation.clusters)
        if situation.shocks:
            waves = self.places @ rng.normal(0, 6, (2, 30)) + rng.uniform(0, 2 * np.pi, 30)
            self.shared[0] = np.cos(waves).sum(axis=1) / 15**0.5
        self.scale = {"rare": 0.002, "buyers": 0.1}.get(situation.outcome, 1.0)

    def network(self):
        situation, size = self.situation, self.situation.units
        if situation.shocks or situation.clusters:
            places = self.places + 10 * self.cluster[:, None] * bool(situation.clusters)
            nearest = KDTree(places).query(places, 1 + round(situation.degree * 0.8))[1][:, 1:]
            ends = np.repeat(np.arange(size), nearest.shape[1]), nearest.ravel()
        else:
            ends = self.rng.integers(size, size=(2, size * situation.degree // 2))
        ties = pd.DataFrame({"source": ends[0], "target": ends[1]})
        return ko.Network.from_edges(ties, nodes=range(size))

    def treatment(self, randomised):
        situation, rng = self.situation, self.rng
        if situation.whole or (randomised and situation.clusters):
            return 1.0 * (rng.permutation(situation.clusters) % 2)[self.cluster]
        lean = 0 if randomised else 0.4 * (self.x[0] - self.x[1]) + 0.3 * self.shared[2]
        return 1.0 * (rng.random(situation.units) < expit(logit(situation.arm) + lean))

    def table(self, treated, nearby=0.0):
        """The mean outcome is scale * (1 + treated / 2 + nearby / 2)."""
        rng, size, kind = self.rng, self.situation.units, self.situation.outcome
        mean = self.scale * (1 + treated / 2 + nearby / 2)
        if kind == "normal":
            varying = treated * 0.3 * (self.x[2] + self.shared[1])
            outcome = mean + varying + self.x[0] + 0.5 * self.x[1] + 0.7 * self.shared[0]
            outcome += rng.normal(size=size)
        else:
            mean = mean * (1 + 0.5 * np.tanh(self.x[0]))
            outcome = mean if kind == "lognormal" else 1.0 * (rng.random(size) < mean)
            outcome = outcome * (1 if kind == "rare" else rng.lognormal(-1.125, 1.5, size))
        columns = dict(zip(ROLES["covariates"], self.x, strict=True))
        return pd.DataFrame(
            {"id": range(size), "y": outcome, "a": treated, "group": self.cluster, **columns}
        )

    @property
    def options(self):
        return {"cluster": "group"} if self.situation.clusters else {}

    def effect(self, among):
        """On the treated, a skewed outcome's effect follows their covariates."""
        tilt = 0 if self.situation.outcome == "normal" else np.tanh(self.x[0])[among].mean()
        return self.scale / 2 * (1 + 0.5 * tilt)


def average(estimator, world, **options):
    table = world.table(world.treatment(randomised=False))
    fit = estimator(table, **ROLES, **world.options, **options, n_jobs=1)
    return fit.tidy().assign(truth=world.scale / 2)


def change(estimator, world, **options):
    after = world.table(world.treatment(randomised=False))
    before = after.assign(y=world.rng.normal(size=len(after)), time=0)
    long = pd.concat([before, after.assign(y=after["y"] + before["y"], time=1)])
    if world.situation.outcome != "normal":
        long = pd.concat([before.assign(y=0.0), after.assign(time=1)])
    fit = estimator(long, **ROLES, unit="id", time="time", **world.options, **options, n_jobs=1)
    return fit.tidy().assign(truth=world.effect(after["a"] == 1))


def experiment(world):
    table = world.table(world.treatment(randomised=True))
    return ko.cluster_effect(table, **ROLES, **world.options).tidy().assign(truth=world.scale / 2)


def on_network(estimator, world, **options):
    network, treated = world.network(), world.treatment(randomised=False)
    table = world.table(treated, network.adjacency @ treated / np.maximum(network.degree, 1))
    if world.situation.whole and estimator is ko.aaipw:
        options |= {"treatment_model": ko.ClusterRandomization("group"), "draws": 500}
    elif world.situation.whole:
        options |= {"policy": 1, "baseline": 0}
    fit = estimator(table, network, **ROLES, unit="id", **world.options, **options, n_jobs=1)
    (policy,), (baseline,) = fit.policies.values()
    tied = np.mean(network.degree > 0)
    spillover = tied * (policy - baseline)
    halves = [2 + policy * (1 + tied), 1, spillover, 1 + spillover, policy - baseline + spillover]
    found = fit.tidy().assign(truth=world.scale * np.array(halves) / 2)
    # With whole clusters treated, no method can part direct from spillover effects.
    return found.drop(index=[1, 2] if world.situation.whole else [])


ESTIMATORS = {
    "aipw": partial(average, ko.aipw),
    "ipw": partial(average, ko.ipw, treatment_model="linear"),
    "regression_adjustment": partial(average, ko.regression_adjustment, outcome_model="linear"),
    "partial_linear": partial(average, ko.partial_linear),
    "matching": partial(average, ko.matching),
    "did": partial(change, ko.did),
    "causal_forest": partial(average, ko.causal_forest, trees=50),
    "did_forest": partial(change, ko.did_forest, trees=50),
    "cluster_effect": experiment,
    "aaipw": partial(on_network, ko.aaipw),
    "auto_g": partial(on_network, ko.auto_g, contagion=False),
}


def runs(situation, estimator, seeds):
    tables = []
    for seed in seeds:
        try:
            tables.append(ESTIMATORS[estimator](World(SITUATIONS[situation], seed)))
        except ko.KnockonError:
            tables.append(None)
    terms = next(table["term"] for table in tables if table is not None)
    refused = pd.DataFrame({"term": terms, "status": "refused"})
    rows = pd.concat([refused if table is None else table for table in tables])
    covers = (rows["conf_low"] <= rows["truth"]) & (rows["truth"] <= rows["conf_high"])
    sound = rows["status"] == "sound"
    return rows.assign(sound=sound, covers=covers.astype(float).where(sound))


def summary(rows):
    return rows.groupby("term", sort=False)[["sound", "covers"]].mean()


def cell(names):
    rows = runs(*names, range(FIRST))
    if summary(rows)["covers"].min() < DOUBTFUL:
        rows = pd.concat([rows, runs(*names, range(FIRST, MOST))])
    return summary(rows)


def text(row):
    if not row["sound"]:
        return "never sound"
    return f"{row['covers']:.1%}" + ("" if row["sound"] >= 0.995 else f" ({row['sound']:.0%})")


def main():
    cells = list(product(SITUATIONS, ESTIMATORS))
    found = dict(zip(cells, map_tasks(cell, cells, prefer="processes"), strict=True))
    *single, _, _ = ESTIMATORS
    averages = [
        {"sample": situation}
        | {f"`{name}`": text(found[situation, name].iloc[0]) for name in single}
        for situation in SITUATIONS
    ]
    networks = [
        {"sample": situation, "estimator": f"`{name}`"}
        | dict.fromkeys(TERMS, "")
        | {term: text(row) for term, row in found[situation, name].iterrows()}
        for situation, name in product(SITUATIONS, ("aaipw", "auto_g"))
    ]
    harness.publish(
        "validation",
        "awkward",
        "## Small and awkward samples",
        "From `python -m benchmarks.studies.awkward`. Each cell is how often the 95% intervals "
        "marked `sound` cover, and in brackets how often they were so marked, if not always. A "
        f"cell has {FIRST} samples, or {MOST:,} if those covered less than {DOUBTFUL:.0%}. "
        "Clusters average 30 units, of log-normal sizes, and differ in both outcome and effect. "
        "Revenue is log-normal with a log sd of 1.5, for 2,000 units of whom a fifth are treated. "
        "`ipw` and `regression_adjustment` have linear models, forests 50 trees, and `auto_g` no "
        "contagion. With clusters treated whole, nothing can part direct from spillover effects; "
        "and on one map, nothing can tell the mean from a shock that is as broad as the map.",
        harness.markdown(averages),
        harness.markdown(networks),
    )


if __name__ == "__main__":
    import_module(__spec__.name).main()
