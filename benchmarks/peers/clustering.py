"""Leiden and METIS, each searched over its own setting. Runs in the peers' environment."""

import json
import sys
import time

import igraph
import numpy as np
import pymetis

RESOLUTION_STEPS = (0.7, 1.4)


def main(path, xi):
    ties = np.load(path)
    n = int(ties.max()) + 1
    weights = (1 / np.bincount(ties.ravel())[ties]).sum(axis=1)
    graph, tie_weights = igraph.Graph(n, ties.tolist()), weights.tolist()
    neighbours = graph.get_adjlist()
    adjacency = pymetis.CSRAdjacency(
        np.cumsum([0, *map(len, neighbours)]), np.concatenate(neighbours)
    )

    def score(labels):
        labels = np.asarray(labels)
        cut = weights[labels[ties[:, 0]] != labels[ties[:, 1]]].sum() / n
        return xi * np.square(np.bincount(labels) / n).sum() + cut**2, cut

    def leiden_at(cut):
        found = graph.community_leiden("CPM", tie_weights, resolution=xi / (n * cut))
        return score(found.membership)

    def leiden():
        """Three steps towards the resolution's fixed point, then one on either side."""
        found = [leiden_at(0.5)]
        for _ in range(2):
            found.append(leiden_at(found[-1][1]))
        return min(found + [leiden_at(found[-1][1] * step) for step in RESOLUTION_STEPS])[0]

    def metis():
        counts = 2 ** np.arange(1, 11)
        return min(score(pymetis.part_graph(int(k), adjacency)[1]) for k in counts)[0]

    results = {}
    for search in (leiden, metis):
        started = time.perf_counter()
        results[search.__name__] = search(), time.perf_counter() - started
    print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
