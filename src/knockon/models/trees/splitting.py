"""Choose the splits of one tree.

Each node gives its rows a score that sums to zero: the residual from the node's mean, or for a
causal tree the row's influence on the node's slope. It then takes the cut that maximises

    (sum of scores on the left)^2 / (rows on the left * rows on the right).

Nothing is sorted. A column is cut into bins over the range that it spans *within the node*, so
the grid gets finer as the tree gets deeper.
"""

from typing import Any

import numpy as np
from numba import njit

from knockon.arrays import Floats, Ints

# A split is a row of these four. A child is another split's index, or ~index of a leaf.
COLUMN, CUT, LEFT, RIGHT = range(4)

FEWEST_BINS = 8
MOST_BINS = 256
ROWS_PER_BIN = 4
LEAST_SHARE = 0.05

# Rows at or below the node's mean treatment are counted in the low half of one integer, and rows
# above it in the high half, so one addition counts both. After a subtraction, SIGN_BITS shows
# whether either half fell below zero.
HIGH = 1 << 32
SIGN_BITS = -(1 << 63) | (1 << 31)
SCORE_TOTAL = float(1 << 44)
# Gains are cut down to whole numbers too, so that ties fall the same way in any units.
GAIN_UNIT = (1 << 30) / SCORE_TOTAL**2
SEED_LIMIT = (1 << 31) - 1

widen: Any = np.int64
kernel = njit(cache=True, nogil=True, error_model="numpy", forceinline=True)


@kernel
def choose_splits(
    codes: Ints, values: Floats, causal: bool, leaf_size: int, candidate_counts: Ints, seed: int
) -> Ints:
    """The splits of a tree, parents first. `values` holds weight, outcome and treatment.

    Each node tries as many columns as a random entry of `candidate_counts`. The seed lies strictly
    between 0 and SEED_LIMIT.
    """
    size, width = codes.shape
    splits = np.empty((size, 4), np.int32)
    pending = np.empty((size + 1, 4), np.int32)  # first row, end, parent, side
    rows = np.empty(size, np.uint32)
    spare = np.empty(size, np.uint32)
    scores = np.empty(size, np.float64)
    tallies = np.empty((2, size), np.int64)  # score and count, in the order of the node
    bins = np.zeros((4, MOST_BINS + 1), np.int64)  # score and count, then their running sums
    columns = np.empty(width, np.uint32)
    for i in range(size):
        rows[i] = i
    for j in range(width):
        columns[j] = j

    state = seed
    split_count = leaf_count = 0
    waiting = _push(pending, 0, 0, size, -1, LEFT)
    while waiting:
        waiting -= 1
        start, stop = pending[waiting, 0], pending[waiting, 1]
        parent, side = pending[waiting, 2], pending[waiting, 3]
        node = rows[start:stop]
        best, best_column, best_cut = 0, widen(-1), widen(0)
        least = most = 0
        if len(node) >= (4 * leaf_size if causal else leaf_size + 1):
            counts = _score(values, node, causal, scores, tallies)
            least = _least_child(counts, causal, leaf_size)
            most = counts - least
        if least and not (most | (most - least)) & SIGN_BITS:
            state, pick = _draw(state, len(candidate_counts))
            for j in range(candidate_counts[pick]):
                state, pick = _draw(state, width - j)
                columns[j], columns[j + pick] = columns[j + pick], columns[j]
                gain, cut = _best_cut(codes, columns[j], node, tallies, least, most, spare, bins)
                if gain > best:
                    best, best_column, best_cut = gain, columns[j], cut
        if best_column < 0:
            child = ~leaf_count
            leaf_count += 1
        else:
            child = split_count
            split_count += 1
            left_size, cut = _partition(codes, best_column, best_cut, node, spare)
            splits[child, COLUMN], splits[child, CUT] = best_column, cut
            waiting = _push(pending, waiting, start + left_size, stop, child, RIGHT)
            waiting = _push(pending, waiting, start, start + left_size, child, LEFT)
        if parent >= 0:
            splits[parent, side] = child
    return splits[:split_count]


@njit(inline="always")
def _push(pending: Ints, waiting: int, start: int, stop: int, parent: int, side: int) -> int:
    pending[waiting, 0], pending[waiting, 1] = start, stop
    pending[waiting, 2], pending[waiting, 3] = parent, side
    return waiting + 1


@kernel
def _draw(state: int, bound: int) -> tuple[int, int]:
    """Step Park and Miller's generator, and scale its state to below `bound`."""
    state = state * 48_271 % SEED_LIMIT
    return state, state * bound >> 31


@kernel
def _score(values: Floats, node: Ints, causal: bool, scores: Floats, tallies: Ints) -> int:
    """Give each row a whole-number score and a count. Return the counts, or 0 if scores vanish."""
    total = outcome_mean = treatment_mean = magnitude = 0.0
    for i in range(len(node)):
        weight, outcome = values[node[i], 0], values[node[i], 1]
        total += weight
        outcome_mean += weight * outcome
        treatment_mean += weight * values[node[i], 2]
        magnitude += weight * abs(outcome)
    outcome_mean /= total
    treatment_mean /= total

    slope = 0.0
    if causal:
        spread = 0.0
        for i in range(len(node)):
            dose = values[node[i], 2] - treatment_mean
            slope += values[node[i], 0] * dose * (values[node[i], 1] - outcome_mean)
            spread += values[node[i], 0] * dose * dose
        slope /= spread
        magnitude *= np.sqrt(spread / total)

    counts = 0
    score_total = 0.0
    for i in range(len(node)):
        dose = values[node[i], 2] - treatment_mean
        residual = values[node[i], 1] - outcome_mean - slope * dose
        scores[i] = values[node[i], 0] * residual * (dose if causal else 1.0)
        score_total += abs(scores[i])
        tallies[1, i] = 1 + (dose > 0) * (HIGH - 1)
        counts += tallies[1, i]
    if not score_total > 1e-13 * magnitude:
        return 0
    scale = SCORE_TOTAL / score_total
    for i in range(len(node)):
        tallies[0, i] = widen(scores[i] * scale)
    return counts


@kernel
def _least_child(counts: int, causal: bool, leaf_size: int) -> int:
    """The fewest rows that a child may hold on each side of the mean treatment."""
    low = int(np.ceil(LEAST_SHARE * (counts & (HIGH - 1))))
    high = int(np.ceil(LEAST_SHARE * (counts >> 32)))
    return max(low, leaf_size) + HIGH * max(high, leaf_size) if causal else low


@kernel
def _best_cut(
    codes: Ints,
    column: int,
    node: Ints,
    tallies: Ints,
    least: int,
    most: int,
    gathered: Ints,
    bins: Ints,
) -> tuple[int, int]:
    """The gain and code of the column's best cut. The gain is 0 if no cut is allowed."""
    size = len(node)
    for i in range(size):
        gathered[i] = codes[node[i], column]
    low, high = np.uint32(1 << 16), np.uint32(0)
    for i in range(size):
        low = gathered[i] if gathered[i] < low else low
        high = gathered[i] if gathered[i] > high else high
    lowest, span = widen(low), widen(high - low)
    if span == 0:
        return 0, 0

    count = min(FEWEST_BINS + size // ROWS_PER_BIN, MOST_BINS, span)
    # Rounding up leaves the lowest value a bin of its own: it is often zero, or missing.
    scale = widen(np.uint64(count << 32) // np.uint64(span))
    shift = HIGH - 1 - lowest * scale
    for i in range(size):
        place = np.uint64(gathered[i] * scale + shift) >> np.uint64(32)
        score, tally = tallies[0, i], tallies[1, i]
        bins[0, place] += score
        bins[1, place] += tally
    gain, last_bin = _best_bin(bins, count, size, least, most)
    return gain, lowest + (last_bin << 32) // scale


@kernel
def _best_bin(bins: Ints, count: int, size: int, least: int, most: int) -> tuple[int, int]:
    """The best gain, and the last bin on its left. Leaves the bins empty for the next column."""
    left_score = left_counts = 0
    for b in range(count + 1):
        left_score += bins[0, b]
        left_counts += bins[1, b]
        bins[0, b] = bins[1, b] = 0
        bins[2, b], bins[3, b] = left_score, left_counts
    best = 0
    unit = size * GAIN_UNIT
    for b in range(count):
        left_counts = bins[3, b]
        left = (left_counts & (HIGH - 1)) + (left_counts >> 32)
        allowed = ((left_counts - least) | (most - left_counts)) & SIGN_BITS == 0
        score = float(bins[2, b] * allowed)
        gain = widen(unit * score * score / float(left * (size - left)))
        # One number holds gain and bin, so that the loop is a plain maximum and vectorises.
        key = gain * MOST_BINS + b
        best = key if key > best else best
    return best // MOST_BINS, best % MOST_BINS


@kernel
def _partition(codes: Ints, column: int, cut: int, node: Ints, spare: Ints) -> tuple[int, int]:
    """Move rows at or below the cut to the front. Return their number, and the cut centred."""
    left = right = 0
    below, above = 0, 1 << 17
    for i in range(len(node)):
        row = node[i]
        code = widen(codes[row, np.uint64(column)])
        goes_right = widen(code > cut)
        node[np.uint64(left)] = spare[np.uint64(right)] = row
        left += 1 - goes_right
        right += goes_right
        # Arithmetic in place of branches, which the processor could not predict.
        if_left, if_right = code - (goes_right << 17), code + (1 - goes_right << 17)
        below = if_left if if_left > below else below
        above = if_right if if_right < above else above
    for i in range(right):
        node[np.uint64(left + i)] = spare[i]
    return left, (below + above - 1) >> 1
