import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.special import expit

from knockon.models.search.rounds import find_terms
from knockon.models.search.stepwise import choose
from knockon.models.search.terms import evaluate

SURFACES = {
    "hump": lambda x: x[:, 0] ** 2,
    "product": lambda x: x[:, 0] * x[:, 1],
    "step": lambda x: 2.0 * (x[:, 2] > 0.5),
    "bend": lambda x: 2 * np.abs(x[:, 3]),
    "log": lambda x: 2 * np.log(x[:, 4]),
    "three ways": lambda x: x[:, 0] + x[:, 0] * x[:, 1] * (x[:, 2] > 0) * 2,
}


def draw(seed, rows=2000):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(rows, 6))
    columns[:, 4] = np.exp(columns[:, 4])
    return rng, columns


def search(columns, target, **options):
    options.setdefault("logistic", False)
    return find_terms(columns, target, np.arange(len(target)), **options)


def squares_left(design, target):
    return np.sum((target - design @ np.linalg.lstsq(design, target)[0]) ** 2)


@pytest.mark.parametrize("name", SURFACES)
def test_the_terms_span_the_true_surface(name):
    rng, columns = draw(0)
    truth = SURFACES[name](columns)
    found = search(columns, truth + rng.normal(size=len(truth)))
    plain = np.column_stack([np.ones(len(truth)), columns])
    left = squares_left(np.hstack([plain, evaluate(found, columns)]), truth)
    assert left < 0.06 * squares_left(plain, truth)


@pytest.mark.parametrize("kind", ["normal", "outliers", "rare events", "clusters"])
def test_a_linear_truth_seldom_gets_a_term(kind):
    def count(seed):
        rng, columns = draw(seed, 600)
        index, options = columns[:, :3].sum(axis=1), {}
        target = index + (rng.standard_t(2, 600) if kind == "outliers" else rng.normal(size=600))
        if kind == "rare events":
            target, options = 1.0 * (rng.random(600) < expit(index / 2 - 3)), {"logistic": True}
        if kind == "clusters":
            options = {"clusters": np.arange(600) // 20}
            columns[:, 5] = rng.normal(size=30).repeat(20)
            target += 2 * rng.normal(size=30).repeat(20)
        return len(search(columns, target, **options))

    assert np.mean([count(seed) > 0 for seed in range(30)]) <= 0.2


@given(st.integers(0, 10_000))
def test_no_single_change_betters_the_choice(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(60, 6)) + rng.normal(size=(60, 1))
    target, prices = columns @ rng.normal(size=6) / 2 + rng.normal(size=60), rng.uniform(2, 12, 6)
    both = np.column_stack([columns, target])

    def cost(chosen):
        return squares_left(columns[:, chosen], target) + prices @ chosen

    chosen = choose(both.T @ both, prices, rng.integers(4), 6, None)
    assert all(cost(chosen) <= cost(chosen ^ flip) + 1e-8 for flip in np.eye(6, dtype=bool))
