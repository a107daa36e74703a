"""Cluster designs: how low the objective goes, and how the experiments turn out."""

import json
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

import knockon as ko
from benchmarks.harness import DATA, markdown, publish
from knockon.parallel import map_tasks

GRAPHS = ("fb_ego414", "fb_ego0", "karnataka_v1", "lastfm_asia", "deezer_hu")
SPILLOVERS = {"weak": 0.1, "strong": 0.6}
AUTOCORRELATIONS = {"weak": 0.2, "strong": 0.9}
FEEDBACK = 0.5
WORLDS, EXPERIMENTS, FURTHER_OUTCOMES = 140, 9, 200
TINY_GRAPHS = 1000
WAYS = ("default", "adjusted", "no network", "no spillover given")


def load(name):
    return ko.read_network(next((DATA / "graphs" / name).glob("edges.csv*")))


def best_known(name, xi):
    methods = json.loads((DATA / "graphs" / name / "reference.json").read_text())["xi"][str(xi)]
    keys = ("objective", "objective_after_local_moves")
    return min(method[key] for method in methods.values() for key in keys if key in method)


def objectives(name):
    network, row = load(name), {"graph": name}
    for xi in (1, 4, 15):
        reached = ko.causal_clustering(network, xi=xi).objective
        row[f"xi = {xi}"] = f"{reached:.4f} ({reached / best_known(name, xi):.4f})"
    return row


def partitions(n):
    """Every way to split n units into clusters."""
    found = [[0]]
    for _ in range(n - 1):
        found = [[*labels, k] for labels in found for k in range(max(labels) + 2)]
    return np.array(found)


def share_of_optima_found(count):
    labels = partitions(9)
    together = (labels[:, :, None] == labels[:, None, :]).reshape(len(labels), -1)
    sizes, apart = together.mean(axis=1), 1.0 - together
    rng, found = np.random.default_rng(0), 0
    for case in range(count):
        ties = np.triu(rng.random((9, 9)) < rng.uniform(0.15, 0.7), 1)
        ties, xi = 1.0 * (ties | ties.T), (0.5, 1, 2, 4, 15)[case % 5]
        shares = ties / np.maximum(ties.sum(axis=1, keepdims=True), 1)
        optimum = np.min(xi * sizes + (apart @ shares.ravel() / 9) ** 2)
        found += ko.causal_clustering(sparse.csr_array(ties), xi=xi).objective < optimum + 1e-9
    return found / count


def echoed(shares, values, strength):
    """The solution of y = values + strength * (the neighbours' mean of y)."""
    total = values
    for _ in range(int(np.log(1e-3) / np.log(strength)) if strength else 0):
        total = values + strength * (shares @ total)
    return total


class Setting:
    """Outcomes with unit spread, half of whose variance persists from the earlier period."""

    def __init__(self, graph, spillover, autocorrelation, feedback):
        self.network, self.feedback = load(graph), feedback
        self.spillover = SPILLOVERS[spillover]
        self.shares = sparse.diags_array(1 / self.network.degree) @ self.network.adjacency
        self.rng = np.random.default_rng(0)
        shocks = self.rng.normal(size=(len(self.network), WORLDS * (EXPERIMENTS + 2)))
        noise = echoed(self.shares, shocks, AUTOCORRELATIONS[autocorrelation])
        self.noise = (noise / noise.std() / np.sqrt(2)).T.reshape(WORLDS, EXPERIMENTS + 2, -1)

    def response(self, treatment, effect):
        """What treatment adds, such that treating everyone adds `effect`."""
        passed_on = echoed(self.shares, self.shares @ treatment, self.feedback)
        return (effect - self.spillover) * treatment + self.spillover * passed_on * (
            1 - self.feedback
        )

    def squared_error(self, design, world):
        """The difference in means, over many assignments crossed with many outcomes."""
        seeds = range(world * EXPERIMENTS, (world + 1) * EXPERIMENTS)
        treatment = np.column_stack([design.assign(seed)["treatment"] for seed in seeds])
        weights = treatment / treatment.sum(axis=0) - (1 - treatment) / (1 - treatment).sum(axis=0)
        fresh = self.noise[:, 2:].reshape(-1, len(weights))
        outcomes = (
            self.noise[world, 0] + fresh[self.rng.integers(len(fresh), size=FURTHER_OUTCOMES)]
        )
        return np.mean(
            (outcomes @ weights + (weights * self.response(treatment, 0)).sum(axis=0)) ** 2
        )

    def analyses(self, design, world, effect):
        for number in range(EXPERIMENTS):
            table = design.assign(world * EXPERIMENTS + number)
            lasting, earlier, fresh = self.noise[world, [0, 1, number + 2]]
            table["y"] = lasting + fresh + self.response(table["treatment"].to_numpy(), effect)
            table["earlier"] = lasting + earlier
            network = {"network": self.network, "draws": 0}
            ways = {
                "default": (table, network),
                "adjusted": (table, network | {"pre_outcome": "earlier"}),
                "no network": (table, {}),
                "no spillover given": (table.drop(columns="expected_spillover"), network),
            }
            for way in ("default", WAYS[1 + number % 3]):
                data, options = ways[way]
                row = ko.cluster_effect(data, outcome="y", **options).tidy().iloc[0]
                covered, width = (
                    row.conf_low <= effect <= row.conf_high,
                    row.conf_high - row.conf_low,
                )
                yield {"way": way, "covered": covered, "found": row.p_value < 0.05, "width": width}


def experiments(cell):
    graph, spillover, correlation, feedback, told = cell
    setting = Setting(graph, spillover, correlation, feedback)
    network, fixed = setting.network, {"xi": 1, "n_jobs": 1}
    groups = nx.community.louvain_communities(nx.from_scipy_sparse_array(network.adjacency), seed=0)
    louvain = {network.nodes[node]: k for k, group in enumerate(groups) for node in group}
    designs = {
        "Louvain": ko.causal_clustering(network, clusters=louvain, **fixed),
        "individual": ko.causal_clustering(network, clusters=network.nodes.to_series(), **fixed),
    }
    errors, runs, predicted, counts, effect = [], [], [], [], None
    for world in range(WORLDS):
        earlier = pd.Series(setting.noise[world, :2].sum(axis=0), network.nodes)
        design = ko.causal_clustering(
            network, spillover=setting.spillover, pre_outcome=earlier, feedback=feedback * told
        )
        # An effect of middling power, where a wrong prediction shows most.
        effect = effect or design.minimum_detectable_effect(0.7)
        designs["ours"] = design
        errors.append({name: setting.squared_error(d, world) for name, d in designs.items()})
        runs += setting.analyses(design, world, effect)
        predicted.append(design.power(effect, feedback=feedback))
        counts.append(design.n_clusters)
    rmse, ways = pd.DataFrame(errors).mean() ** 0.5, pd.DataFrame(runs).groupby("way").mean()
    found = pd.DataFrame(runs).query("way == 'default'")["found"].to_numpy()
    gaps = pd.Series(predicted) - found.reshape(WORLDS, EXPERIMENTS).mean(axis=1)
    return {
        "graph": graph,
        "spillover": spillover + ", feeding back" * bool(feedback) + " (not told)" * (not told),
        "correlation": correlation,
        "clusters": f"{np.median(counts):,.0f}",
        **{f"RMSE, {name}": f"{rmse[name]:.3f}" for name in ("ours", "Louvain", "individual")},
        "ratio": f"{rmse['ours'] / rmse.drop('ours').min():.2f}",
        **{f"coverage, {way}": f"{ways.covered[way]:.1%} ({ways.width[way]:.2f})" for way in WAYS},
        "power, predicted": f"{np.mean(predicted):.1%}",
        "power, simulated": f"{ways.found['default']:.1%} ± {gaps.sem():.1%}",
    }


def main():
    cells = list(product(GRAPHS[1:4], SPILLOVERS, AUTOCORRELATIONS, [0], [True]))
    cells += [("lastfm_asia", "strong", "weak", FEEDBACK, told) for told in (True, False)]
    publish(
        "validation",
        "design",
        "## Cluster experiments",
        "`python -m benchmarks.studies.design`",
        "The objective reached, and in brackets its ratio to the best of Leiden, METIS, Louvain, "
        "spectral clustering and the relaxation, each searched over its own setting.",
        markdown([objectives(name) for name in GRAPHS]),
        f"On {TINY_GRAPHS:,} random graphs of 9 nodes, the search found the optimum of all 21,147 "
        f"clusterings in {share_of_optima_found(TINY_GRAPHS):.1%}.",
        f"Designs made from earlier outcomes: {WORLDS} sets of those, with {EXPERIMENTS} "
        "experiments each. Outcomes have standard deviation 1, spillover is 0.1 or 0.6, and the "
        "autoregression between neighbours is 0.2 or 0.9. With feedback, each step passes on half "
        "of what it took, and the design is told so unless marked. The ratio is our RMSE over the "
        "better rival's. Coverage is of the effect of treating everyone, by 95% intervals whose "
        "mean width is in brackets. The default is given the assignment and the network. A third "
        "of the experiments each are also analysed with adjustment for the earlier outcome, "
        "without the network, and without the design's spillover. Power is the default "
        "interval's, given the true `feedback` and averaged over the designs, with the standard "
        "error of the gap. One constant of the prediction was tuned on these settings.",
        markdown(list(map_tasks(experiments, cells, label="Experiments", prefer="processes"))),
    )


if __name__ == "__main__":
    main()
