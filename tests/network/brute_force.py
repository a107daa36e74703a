"""Slow, obvious versions of what the package computes, and small graphs to try them on."""

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import logsumexp

import knockon as ko
from knockon.data.sample import Sample
from knockon.network.setting import Setting


def setting_on(graph, treated, weight=None, **options):
    table = pd.DataFrame({"id": range(len(graph)), "a": treated, "y": range(len(graph))})
    sample = Sample.from_table(table, outcome="y", treatment="a", covariates=[], unit="id")
    return Setting.build(sample, ko.Network.from_networkx(graph, weight=weight), **options)


def random_treatment(size, generator, share=0.5):
    treated = (generator.random(size) < share).astype(float)
    treated[-2:] = 0, 1
    return treated


def with_hub(graph):
    """The graph as the neighbourhood of a new unit 0."""
    joined = nx.convert_node_labels_to_integers(graph, first_label=1)
    joined.add_edges_from([(0, node) for node in joined])
    return joined


def log_propensity(setting, unit, fields, eta, summary):
    """Sum over every vector on the unit and its reach whose `summary` is the observed one."""
    members = np.r_[unit, setting.reach[[unit]].indices]
    ties, treated = setting.ties[members], setting.sent
    inner = ties[:, members].toarray()
    own_fields = fields[members] + eta * (ties @ treated - inner @ treated[members])
    vectors = (np.arange(2 ** len(members))[:, None] >> np.arange(len(members)) & 1).astype(float)
    energy = vectors @ own_fields + eta * ((vectors @ inner) * vectors).sum(axis=1) / 2
    seen = treated[members][None]
    same = (summary(vectors[:, 1:]) == summary(seen[:, 1:])).reshape(len(vectors), -1).all(axis=1)
    return logsumexp(energy[same & (vectors[:, 0] == seen[0, 0])]) - logsumexp(energy)


def count(vectors):
    return vectors.sum(axis=1)
