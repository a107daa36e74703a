"""Cluster experiments on a network: choose the clusters, assign them, analyse the result."""
