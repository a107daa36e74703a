"""Standard errors, by numerical derivatives and by coverage."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor

import knockon as ko


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("aipw", {"clip": 0.25}),
        ("aipw", {"estimand": "overlap"}),
        ("aipw", {"estimand": "atc", "normalize": False}),
        ("aipw", {"instrument": "z"}),
        ("aipw", {"outcome": "high"}),
        ("aipw", {"outcome": "patchy"}),
        ("ipw", {"outcome": "patchy", "estimand": "att"}),
        ("regression_adjustment", {"outcome": "patchy", "estimand": "att"}),
        ("partial_linear", {}),
        ("partial_linear", {"treatment": "x2", "instrument": "dose"}),
    ],
    ids=str,
)
def test_sandwich_is_the_infinitesimal_jackknife(draw, linear, method, options):
    """A cluster's influence is the derivative of the estimate in its weight."""
    table = draw(600).eval("high = y > 3.5\ndose = x2 + w").assign(block=np.arange(600) % 12)
    table["patchy"] = table.y.where(table.w < 1.7)
    settings = linear | {"folds": "fold", "sandwich": True, "weights": "w", "cluster": "block"}

    def fit(weights):
        return getattr(ko, method)(table.assign(w=weights), **settings | options)

    base, step = fit(table.w), 1e-6
    moved = [fit(table.w * (1 + step * (table.block == block))).estimate for block in range(12)]
    slopes = (np.array(moved) - base.estimate) / step
    # The slight penalty on the model of response is left out of the sandwich.
    tolerance = 5e-3 if options.get("outcome") == "patchy" else 1e-4
    totals = np.bincount(table.block, base._estimates.influence[:, 0])
    assert np.linalg.norm(totals) == pytest.approx(np.linalg.norm(slopes), rel=tolerance)
    assert base.std_error == pytest.approx(np.sqrt(slopes @ slopes * 12 / 11), rel=0.015)


def coverage(fits):
    rows = pd.concat(fit.tidy() for fit in fits)
    return ((rows.conf_low < 1) & (rows.conf_high > 1)).mean()


@pytest.mark.parametrize("wrong", ["outcome_model", "treatment_model"])
def test_aipw_covers_with_either_model_wrong(draw, linear, wrong):
    fits = (ko.aipw(draw(1000, seed), **linear | {wrong: "x1 + x2"}) for seed in range(200))
    assert 0.915 <= coverage(fits) <= 0.98


def test_matching_covers(draw, roles):
    fits = (ko.matching(draw(500, seed), **roles, neighbours=2) for seed in range(200))
    assert 0.915 <= coverage(fits) <= 0.98


def test_missing_outcomes_are_made_up_for(draw, linear):
    table = draw(40_000)
    seen = np.random.default_rng(1).random(len(table)) < expit(1 + 1.5 * table.x1)
    patchy = table.assign(y=table.y.where(seen))
    assert ko.aipw(patchy.dropna(), **linear).estimate > 1.1
    for method in (ko.aipw, ko.ipw, ko.regression_adjustment):
        fit = method(patchy, **linear)
        assert fit.estimate == pytest.approx(1, abs=0.06)
        assert f"{(~seen).sum():,}" in " ".join(fit.notes)


@pytest.mark.parametrize("method", [ko.ipw, ko.regression_adjustment])
def test_one_forest_alone_gives_no_interval(table, forests, method):
    fit = method(table, **forests, trees=8, n_jobs=1)
    row = fit.tidy().iloc[0]
    assert row.status == "no interval"
    assert row[["std_error", "conf_low", "conf_high", "p_value"]].isna().all()
    assert "no valid interval" in fit.notes[0]


def test_a_flexible_learner_needs_cross_fitting(table, linear):
    fit = ko.aipw(table, **linear | {"outcome_model": DecisionTreeRegressor()}, folds=1)
    assert fit.tidy().status[0] == "no interval"


def test_a_weak_instrument_gets_the_anderson_rubin_set(table, roles):
    table["z"] = np.where(table.index % 8 == 0, table.d, table.index % 2)
    options = roles | {"covariates": []}
    fit = ko.aipw(table, **options, instrument="z")
    assert fit.tidy().status[0] == "no interval"
    for end in fit.notes[0].removesuffix(".").split("runs from ")[1].split(" to "):
        rest = table.assign(y=table.y - float(end) * table.d)
        test = ko.aipw(rest, **options | {"treatment": "z"})
        assert test.tidy().p_value[0] == pytest.approx(0.05, abs=0.002)


def test_repeats_average_the_folds_and_add_their_spread(table, linear):
    fit = ko.aipw(table, **linear, repeats=3)
    folds = [fit.predictions(repeat).fold for repeat in range(3)]
    parts = [ko.aipw(table.assign(f=f), **linear, folds="f", sandwich=True) for f in folds]
    values, errors = np.transpose([(part.estimate, part.std_error) for part in parts])
    assert fit.estimate == pytest.approx(values.mean())
    assert fit.std_error**2 == pytest.approx((errors**2).mean() + values.var())


def test_a_network_of_cliques_acts_as_clusters(table, linear):
    table = table.rename_axis("id").reset_index()
    ties = table.merge(table, on="village").query("id_x < id_y")
    network = ko.Network.from_edges(ties, "id_x", "id_y")
    table["y"] += 3 * table.d * np.sin(table.village)
    linked = ko.aipw(table, **linear, folds=1, network=network, unit="id")
    clustered = ko.aipw(table, **linear, folds=1, cluster="village")
    # The two differ only in their small-sample factors.
    assert linked._estimates.rule.products(linked._estimates.influence) == pytest.approx(
        clustered._estimates.rule.products(clustered._estimates.influence)
    )
    assert linked.std_error == pytest.approx(clustered.std_error, rel=0.01)
