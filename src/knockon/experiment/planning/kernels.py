"""The three steps of a multilevel search on xi * S + cut^2, on a symmetric CSR graph.

A node's size is its share of all units, so S is the sum of squared cluster sizes. `cut` is the
weight of the ties between clusters, each counted once.
"""

import numpy as np
from numba import njit

from knockon.arrays import Floats, Ints

# A move must gain more than rounding error could, or two nodes might trade places for ever.
TOLERANCE = 1e-9
# On a large graph, visits past two a node mostly redo what the next level does in bulk.
VISITS_A_NODE, SPARE_VISITS = 2, 300_000


@njit(cache=True, nogil=True)
def move_nodes(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    sizes: Floats,
    labels: Ints,
    queue: Ints,
    xi: float,
    cut: float,
) -> float:
    """Move nodes between clusters while that lowers the objective, and return the new cut.

    `queue` holds every node in the order of its first visit. It and `labels` are overwritten.
    """
    n = len(labels)
    totals, tied = np.zeros(n), np.zeros(n)
    members, queued = np.zeros(n, np.int32), np.zeros(n, np.bool_)
    touched, vacant = np.empty(n, np.int32), np.empty(n, np.int32)
    for node in range(n):
        totals[labels[node]] += sizes[node]
        members[labels[node]] += 1
        queued[node] = True
    vacancies = 0
    for cluster in range(n):
        if members[cluster] == 0:
            vacant[vacancies] = cluster
            vacancies += 1

    head, waiting = 0, n
    for _ in range(VISITS_A_NODE * n + SPARE_VISITS):
        if not waiting:
            break
        node = queue[head]
        head = head + 1 if head + 1 < n else 0
        waiting -= 1
        queued[node] = False
        home, found = labels[node], 0
        for tie in range(indptr[node], indptr[node + 1]):
            cluster = labels[indices[tie]]
            if tied[cluster] == 0:
                touched[found] = cluster
                found += 1
            tied[cluster] += weights[tie]

        # Costs are relative to the node standing alone.
        alone = cut + tied[home]
        crowding = 2 * xi * sizes[node]
        rest = totals[home] - sizes[node] if members[home] > 1 else 0.0
        saving = tied[home] * (2 * alone - tied[home])
        least = crowding * rest - saving - TOLERANCE * (crowding * rest + saving)
        best, best_tied = home, tied[home]
        if least > 0 and members[home] > 1:
            best, best_tied, least = vacant[vacancies - 1], 0.0, 0.0
        for k in range(found):
            cluster = touched[k]
            cost = crowding * totals[cluster] - tied[cluster] * (2 * alone - tied[cluster])
            if cost < least and cluster != home:
                best, best_tied, least = cluster, tied[cluster], cost
            tied[cluster] = 0
        if best == home:
            continue

        cut = max(alone - best_tied, 0.0)
        labels[node] = best
        if members[best] == 0:
            vacancies -= 1
        members[best] += 1
        members[home] -= 1
        totals[best] += sizes[node]
        totals[home] = rest
        if members[home] == 0:
            vacant[vacancies] = home
            vacancies += 1
        for tie in range(indptr[node], indptr[node + 1]):
            other = indices[tie]
            if not queued[other] and labels[other] != best:
                tail = head + waiting
                queue[tail if tail < n else tail - n] = other
                queued[other] = True
                waiting += 1
    return cut


@njit(cache=True, nogil=True)
def split_clusters(
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    sizes: Floats,
    labels: Ints,
    order: Ints,
    xi: float,
    cut: float,
) -> tuple[Ints, Ints]:
    """Grow tightly tied pieces inside each cluster, which the next level can move whole.

    Returns each node's piece and each piece's cluster, both numbered from zero.
    """
    n = len(labels)
    pieces, touched = np.empty(n, np.int32), np.empty(n, np.int32)
    totals, tied, grown = np.zeros(n), np.zeros(n), np.zeros(n, np.bool_)
    for node in range(n):
        pieces[node] = node
        totals[node] = sizes[node]
    for node in order:
        if grown[node]:
            continue
        found = 0
        for tie in range(indptr[node], indptr[node + 1]):
            if labels[indices[tie]] == labels[node]:
                piece = pieces[indices[tie]]
                if tied[piece] == 0:
                    touched[found] = piece
                    found += 1
                tied[piece] += weights[tie]
        best, most = node, 0.0
        for k in range(found):
            piece = touched[k]
            gain = tied[piece] * (2 * cut + tied[piece]) - 2 * xi * sizes[node] * totals[piece]
            if gain > most:
                best, most = piece, gain
            tied[piece] = 0
        if best != node:
            pieces[node] = best
            totals[best] += sizes[node]
            grown[best] = True

    # Numbers are stored plus one, so that zero means "not seen yet".
    piece_number, cluster_number = np.zeros(n, np.int32), np.zeros(n, np.int32)
    owners = np.empty(n, np.int32)
    piece_count = cluster_count = 0
    for node in range(n):
        if cluster_number[labels[node]] == 0:
            cluster_count += 1
            cluster_number[labels[node]] = cluster_count
        if piece_number[pieces[node]] == 0:
            owners[piece_count] = cluster_number[labels[node]] - 1
            piece_count += 1
            piece_number[pieces[node]] = piece_count
        pieces[node] = piece_number[pieces[node]] - 1
    return pieces, owners[:piece_count]


@njit(cache=True, nogil=True)
def contract(
    indptr: Ints, indices: Ints, weights: Floats, sizes: Floats, pieces: Ints, count: int
) -> tuple[Ints, Ints, Floats, Floats]:
    """The graph with one node for each piece. Ties inside a piece are dropped."""
    # Each piece's nodes form a linked list, with node numbers stored plus one.
    first, following = np.zeros(count, np.int32), np.empty(len(pieces), np.int32)
    new_sizes, tied = np.zeros(count), np.zeros(count)
    for node in range(len(pieces)):
        following[node] = first[pieces[node]]
        first[pieces[node]] = node + 1
        new_sizes[pieces[node]] += sizes[node]

    new_indptr = np.zeros(count + 1, np.int32)
    new_indices, new_weights = np.empty(len(indices), np.int32), np.empty(len(indices))
    filled = 0
    for piece in range(count):
        node = first[piece] - 1
        while node >= 0:
            for tie in range(indptr[node], indptr[node + 1]):
                other = pieces[indices[tie]]
                if other != piece:
                    if tied[other] == 0:
                        new_indices[filled] = other
                        filled += 1
                    tied[other] += weights[tie]
            node = following[node] - 1
        for tie in range(new_indptr[piece], filled):
            new_weights[tie] = tied[new_indices[tie]]
            tied[new_indices[tie]] = 0
        new_indptr[piece + 1] = filled
    return new_indptr, new_indices[:filled], new_weights[:filled], new_sizes


@njit(cache=True, nogil=True)
def cut_weight(indptr: Ints, indices: Ints, weights: Floats, labels: Ints) -> float:
    """The weight of the ties between clusters, each counted once."""
    total = 0.0
    for node in range(len(labels)):
        for tie in range(indptr[node], indptr[node + 1]):
            total += weights[tie] * (labels[indices[tie]] != labels[node])
    return total / 2
