"""The one choice of variance rule, from what is known of who may depend on whom."""

from knockon.arrays import Ints
from knockon.data.sample import Sample
from knockon.data.ties import Cliques, Ties
from knockon.inference.hac import NetworkHAC
from knockon.inference.variance import Clustered, Independent, VarianceRule


def variance_rule(
    sample: Sample,
    rows: Ints | slice = slice(None),
    *,
    ties: Ties | None = None,
    n_jobs: int | None = None,
) -> VarianceRule:
    """Conley's if it was asked for, or else the network's, the clusters' or that of lone units.

    `rows` are the units that influences will be given for. `ties` are undirected and on all units;
    groups count through the clusters that `Sample.within` gives them.
    """
    clusters = None if sample.clusters is None else sample.clusters[rows]
    if sample.vicinity is not None:
        from knockon.inference.conley import ConleyRule  # only this case waits for its kernel

        return ConleyRule(sample.vicinity.take(rows), clusters, n_jobs)
    if ties is not None and not isinstance(ties, Cliques):
        return NetworkHAC().on(ties, clusters, n_jobs=n_jobs)
    return Independent() if clusters is None else Clustered(clusters)
