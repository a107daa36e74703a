import numpy as np
import pytest
from hypothesis import given, strategies as st

from knockon.models.trees.routing import descend
from knockon.models.trees.splitting import COLUMN, CUT, FEWEST_BINS, LEFT, choose_splits

NO_LEVELS = np.zeros(1, np.uint16)


def rows_and_values(seed, rows, causal, levels):
    rng = np.random.default_rng(seed)
    codes = rng.integers(levels, size=(rows, 3)).astype(np.uint16)
    dose = rng.normal(size=rows) * causal
    outcome = codes[:, 0] / levels * (dose if causal else 1) + rng.normal(size=rows)
    return codes, np.column_stack([rng.uniform(0.5, 2, rows), outcome, dose])


def grow(codes, values, causal):
    return choose_splits(codes, values, causal, 5, np.array([codes.shape[1]]), 1)


def gain(values, left, causal):
    """The criterion, written plainly. It is 0 for a split that is not allowed."""
    weights, outcome, dose = values.T
    dose = dose - np.average(dose, weights=weights)
    scores = outcome - np.average(outcome, weights=weights)
    sides = [np.ones(len(left), bool)]
    if causal:
        scores = dose * (scores - np.polyfit(dose, outcome, 1, w=np.sqrt(weights))[0] * dose)
        sides = [dose > 0, dose <= 0]
    for side in sides:
        least = max(np.ceil(0.05 * side.sum()), 5 if causal else 1)
        if min((side & left).sum(), (side & ~left).sum()) < least:
            return 0
    return (weights @ (scores * left)) ** 2 / (left.sum() * (~left).sum())


def nodes(splits, codes):
    """Every node, with its rows."""
    waiting = [(0 if len(splits) else -1, np.arange(len(codes)))]
    while waiting:
        node, rows = waiting.pop()
        yield node, rows
        if node >= 0:
            left = codes[rows, splits[node, COLUMN]] <= splits[node, CUT]
            waiting += zip(splits[node, LEFT:], (rows[left], rows[~left]), strict=True)


@given(seed=st.integers(0, 1000), rows=st.integers(1, 120), causal=st.booleans())
def test_every_node_agrees_with_exhaustive_search(seed, rows, causal):
    codes, values = rows_and_values(seed, rows, causal, levels=FEWEST_BINS)
    splits = grow(codes, values, causal)
    for node, members in nodes(splits, codes):
        if len(members) <= 5:
            assert node < 0
            continue
        own, columns = values[members], codes[members].T
        best = max(gain(own, column <= cut, causal) for column in columns for cut in set(column))
        if node < 0:
            assert best == pytest.approx(0, abs=1e-8)
        else:
            left = columns[splits[node, COLUMN]] <= splits[node, CUT]
            assert gain(own, left, causal) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("causal", [False, True])
def test_bins_lose_little_on_continuous_columns(causal):
    codes, values = rows_and_values(0, 600, causal, levels=60_000)
    column, cut = grow(codes, values, causal)[0, :LEFT]
    best = max(gain(values, codes[:, 0] <= code, causal) for code in codes[:, 0])
    assert gain(values, codes[:, column] <= cut, causal) > 0.95 * best


@given(seed=st.integers(0, 1000), rows=st.integers(1, 1500))
def test_rows_reach_the_leaves_that_the_splits_describe(seed, rows):
    codes, values = rows_and_values(seed, rows, False, levels=60_000)
    splits, leaves = grow(codes, values, False), np.empty(rows, np.int32)
    root = 0 if len(splits) else -1
    descend(splits, root, NO_LEVELS, 0, codes, np.arange(rows, dtype=np.uint32), leaves)
    for node, members in nodes(splits, codes):
        assert len(members) > 0
        assert node >= 0 or (leaves[members] == ~node).all()
