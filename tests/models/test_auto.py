"""The default models, on processes that a plain regression does not contain."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import knockon as ko
from knockon.data.covariates import Covariates
from knockon.models.learners.auto import Auto
from knockon.models.learners.base import Role, Task
from knockon.models.search.found import Found
from knockon.models.search.index import Index
from knockon.models.search.terms import Piece, Shape

EFFECT, SPILLOVER = 0.5, 0.8
ROLES = {"outcome": "y", "treatment": "z", "covariates": ["a", "b", "c"]}
LINEAR = {"outcome_model": "linear", "treatment_model": "linear"}
CONFOUNDING = {
    "line": lambda t: t.a,
    "hump": lambda t: (t.a**2).clip(upper=4) - 1,
    "product": lambda t: t.a * t.b,
    "wave": lambda t: np.sin(2 * t.a) * 1.4,
    "curve in a sum": lambda t: 1.5 * np.tanh(t.a + t.b - t.c),
}


@cache
def ties(size):
    ends = np.random.default_rng(0).integers(size, size=(2, 2 * size))
    ends = ends[:, ends[0] != ends[1]]
    ring = np.arange(size), np.roll(np.arange(size), 1)
    matrix = sparse.csr_array(
        (np.ones(ends.shape[1] + size), np.hstack([ends, ring])), (size, size)
    )
    return (matrix + matrix.T > 0).astype(float)


def draw(shape, seed, size=1200, spread=False):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(size, 3)), columns=["a", "b", "c"])
    table["id"], table["village"] = range(size), np.arange(size) // 30
    if shape == "village":
        confounder = rng.normal(size=size // 30).repeat(30)
    else:
        confounder = CONFOUNDING[shape](table)
    table["z"] = 1 * (rng.random(size) < expit(0.6 * confounder))
    table["y"] = confounder + EFFECT * table.z + rng.normal(size=size)
    if spread:
        table["y"] += SPILLOVER * (ties(size) @ table.z) / ties(size).sum(axis=1)
    return table


def estimate(method, table, **options):
    """The row of the effect of one's own treatment."""
    if method in ("aaipw", "auto_g"):
        network = ko.Network.from_sparse(ties(len(table)))
        fit = getattr(ko, method)(table, network, unit="id", **ROLES, n_jobs=1, **options)
        return fit.tidy().set_index("term").loc["direct"]
    options |= {"trees": 48} if method == "causal_forest" else {}
    return getattr(ko, method)(table, **ROLES, n_jobs=1, **options).tidy().iloc[0]


def scores(method, tables, **options):
    rows = pd.DataFrame([estimate(method, table, **options) for table in tables])
    assert (rows.status == "sound").mean() >= 0.9
    return (rows.estimate - EFFECT) / rows.std_error


@pytest.mark.parametrize("method", ["aipw", "partial_linear", "causal_forest", "aaipw", "auto_g"])
def test_errors_are_centred_and_of_the_stated_size(method):
    spread = method in ("aaipw", "auto_g")
    tables = [draw(shape, seed, spread=spread) for seed, shape in enumerate([*CONFOUNDING] * 8)]
    found = scores(method, tables)
    assert abs(found.mean()) < 0.45
    assert 0.7 < found.std() < 1.3


@pytest.mark.parametrize("method", ["aipw", "causal_forest", "aaipw"])
def test_clusters_that_confound_are_adjusted_for(method):
    tables = [draw("village", seed, spread=method == "aaipw") for seed in range(12)]
    assert abs(scores(method, tables, cluster="village").mean()) < 0.9


@pytest.mark.parametrize("method", ["aipw", "aaipw"])
def test_nothing_is_lost_on_a_linear_truth(method):
    tables = [draw("line", seed, spread=method == "aaipw") for seed in range(8)]
    auto, linear = (
        pd.DataFrame([estimate(method, table, **models) for table in tables])
        for models in ({}, LINEAR)
    )
    assert ((auto.estimate - linear.estimate).abs() / linear.std_error).mean() < 0.2
    assert auto.std_error.mean() == pytest.approx(linear.std_error.mean(), rel=0.03)


@pytest.mark.parametrize("method", ["aipw", "ipw", "regression_adjustment", "aaipw"])
@pytest.mark.parametrize(("shape", "term"), [("hump", "the square of a"), ("product", "times")])
def test_models_that_miss_a_term_say_so(method, shape, term):
    row = estimate(method, draw(shape, 0, 3000), **LINEAR)
    assert row.status == "extrapolated"
    assert term in row.reason


@pytest.mark.parametrize("method", ["aipw", "causal_forest", "aaipw"])
@pytest.mark.parametrize("seen_by_chooser", [True, False])
def test_a_missing_confounder_biases_nothing(method, seen_by_chooser):
    def patchy(seed):
        table, rng = draw("line", seed), np.random.default_rng([seed, 1])
        lacking = rng.random(len(table)) < 0.3
        if not seen_by_chooser:
            anew = np.where(lacking, rng.integers(2, size=len(table)), table.z)
            table = table.assign(y=table.y + EFFECT * (anew - table.z), z=anew)
        return table.assign(a=table.a.mask(lacking))

    assert abs(scores(method, map(patchy, range(12))).mean()) < 0.9


def test_units_leave_only_for_a_confounder_and_are_counted():
    table = draw("line", 0)
    lacking = table.id % 4 == 0
    harmless = ko.aipw(table.assign(b=table.b.mask(lacking)), **ROLES)
    assert not any("leave the average" in note for note in harmless.notes)
    patchy = table.assign(a=table.a.mask(lacking))
    fit = ko.aipw(patchy, **ROLES)
    assert fit.estimate == pytest.approx(ko.aipw(patchy, **ROLES, subset=~lacking).estimate, 0.02)
    assert any(f"{table.z[lacking].sum()} treated" in note for note in fit.notes)
    assert estimate("aipw", patchy, **LINEAR).status == "extrapolated"
    assert estimate("aipw", table.assign(a=table.a.where(lacking))).status == "extrapolated"


@pytest.mark.parametrize("estimand", ["ate", "att", "overlap"])
@pytest.mark.parametrize("binary", [False, True])
def test_outcome_weights_are_exact(estimand, binary):
    table = draw("hump", 0)
    table["y"] += table.z * table.b**2
    table["y"] = 1 * (table.y > 1) if binary else table.y
    fit = ko.aipw(table, **ROLES, estimand=estimand, cluster="village")
    assert "curves in" in fit.facts["outcome model"]
    assert fit.outcome_weights @ table.y == pytest.approx(fit.estimate, rel=1e-9)
    assert fit.outcome_weights @ table.z == pytest.approx(1)
    assert fit.outcome_weights @ table.a == pytest.approx(0, abs=0.02)


def test_the_units_of_a_column_do_not_matter():
    table = draw("wave", 1)
    rescaled = table.assign(a=table.a * 1e6 + 3e7, y=table.y * 1000)
    assert ko.aipw(rescaled, **ROLES).estimate == pytest.approx(
        1000 * ko.aipw(table, **ROLES).estimate, rel=1e-6
    )


def test_one_far_unit_does_not_carry_its_arm():
    table = draw("line", 0)
    table.loc[table.z.idxmin(), "a"] = 15
    table["y"] = table.y.where(table.a < 15, 3)
    row = estimate("aipw", table, estimand="att")
    assert row.status != "sound" or row.conf_low < EFFECT < row.conf_high


def test_more_columns_than_rows_still_give_an_answer():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(150, 200))).add_prefix("x")
    z = 1 * (rng.random(150) < expit(wide.x0))
    table = wide.assign(z=z, y=3 * wide.x0 + EFFECT * z + rng.normal(size=150))
    row = ko.aipw(table, **ROLES | {"covariates": list(wide)}).tidy().iloc[0]
    assert row.conf_low < EFFECT < row.conf_high
    assert row.std_error < 0.5


def test_a_dose_that_the_covariates_fix_is_not_sound():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(20, size=(2000, 3)), columns=["a", "b", "c"])
    table["z"] = rng.normal(size=(20, 20))[table.a, table.b]
    table["y"] = table.z + rng.normal(size=2000)
    table["c"] = rng.normal(size=2000)
    assert estimate("partial_linear", table).status == "extrapolated"


def test_trees_without_a_forest_are_pointed_out():
    notes = ko.aipw(draw("line", 0), **ROLES, trees=50).notes
    assert "`trees` plays no part, as neither model is a forest." in notes


def test_terms_that_differ_in_a_held_out_row_do_not_run_wild():
    rng = np.random.default_rng(0)
    a, b = np.append(rng.normal(size=199), 3), np.append(1 + 1e-3 * rng.normal(size=199), 2)
    covariates = Covariates.from_frame(pd.DataFrame({"a": a, "b": b}), ["a", "b"])
    bend = Piece(0, Shape.RISE)
    learner = Auto(Found.of([(bend,), (bend, Piece(1))], covariates.expand(), Index()))
    features = learner.features(covariates)[:, :4]
    task = Task(Role.OUTCOME, features, rng.normal(size=200), np.ones(200))
    fit = learner.fit(task, np.arange(199), 0, held_out=True)
    assert abs(fit.predict(features[199:])[0]) < 10
