"""Hidden confounding and missing ties, where the truth is known."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import knockon as ko

SIZE = 6000
GRAPH = ko.Network.from_networkx(nx.random_regular_graph(4, SIZE, seed=0))
ROLES = {"outcome": "y", "treatment": "a", "unit": "id", "n_jobs": 1}
LINEAR = {"outcome_model": "linear", "treatment_model": "linear"}


def people(confounding=0.0):
    rng = np.random.default_rng(0)
    x, hidden, noise = rng.normal(size=(3, SIZE))
    treated = 1.0 * (rng.random(SIZE) < expit(0.3 * x + confounding * hidden))
    share, nearby = (GRAPH.adjacency @ each / 4 for each in (treated, hidden))
    outcome = x + treated + (2 + treated) * share + confounding * (hidden + 2 * nearby) + noise / 2
    return pd.DataFrame({"id": range(SIZE), "x": x, "hidden": hidden, "a": treated, "y": outcome})


def test_a_benchmark_bounds_the_bias_of_leaving_that_covariate_out():
    table, options = people(0.6), ROLES | LINEAR | {"policy": 0.6, "baseline": 0.4}
    short, long = (ko.aaipw(table, GRAPH, **options, covariates=c) for c in ("x", ["x", "hidden"]))
    gains = ko.sensitivity(long, benchmark="hidden").tidy().groupby("term").last()
    for term, truth in (("direct", 1.6), ("spillover", 0.4)):
        less, more = (ko.sensitivity(fit)._biases[term] for fit in (short, long))
        shares = {
            "outcome_r2": 1 - more.sigma2 / less.sigma2,
            "treatment_r2": 1 - less.nu2 / more.nu2,
        }
        assert gains.treatment_r2[term] == pytest.approx(more.nu2 / less.nu2 - 1)
        found = ko.sensitivity(short, **shares).tidy()
        plain, bounded = (row for _, row in found[found.term == term].iterrows())
        assert bounded.conf_low < truth < plain.conf_low
        assert plain.conf_low == pytest.approx(short.tidy().set_index("term").conf_low[term])


def test_the_scale_of_a_direct_effect_is_that_of_aipw():
    options = ROLES | LINEAR | {"covariates": "x"}
    table = people().assign(y=lambda t: t.x + t.a + t.hidden)
    on_network, alone = ko.aaipw(table, GRAPH, **options), ko.aipw(table, **options)
    values = [ko.sensitivity(fit).robustness_value for fit in (on_network, alone)]
    assert values[0] == pytest.approx(values[1], rel=0.05)
    assert list(ko.sensitivity(on_network).figures()) == [
        "The direct effect",
        "The spillover effect",
    ]


def test_missing_ties_are_made_up_for():
    kept = GRAPH.edges().sample(frac=0.7, random_state=0)
    fit = ko.aaipw(people(), kept, **ROLES, covariates="x", policy=0.7, baseline=0.3)
    found = ko.missing_ties(fit, share=0.3)
    rows, truth = found.tidy(), np.array([2.59, 1.7, 0.8, 2.5, 1.6])
    assert (np.abs(rows.estimate - truth) < 2.5 * rows.std_error).all()
    assert fit.tidy().conf_high[2] < 0.8 and set(rows.status) == {"sound"}
    assert [found.estimate, found.std_error] == pytest.approx(
        list(fit.tidy().loc[2, ["estimate", "std_error"]] / 0.7)
    )
    several = ko.missing_ties(fit, [0, 0.3]).tidy()
    assert list(several.estimate) == pytest.approx([*fit.tidy().estimate, *rows.estimate])
    assert len(found.plot().axes) == 3


def test_dropped_ties_are_the_default_share():
    table = people()[:4500]
    fit = ko.aaipw(table, GRAPH, **ROLES, covariates="x", drop_unknown=True)
    assert any("25% of these units' ties" in note and "about 75%" in note for note in fit.notes)
    assert ko.missing_ties(fit).title == "Effects if 25% of ties are missing"
    with pytest.raises(ko.OptionError, match="dropped no ties"):
        ko.missing_ties(ko.aaipw(people(), GRAPH, **ROLES, covariates="x"))


def test_alike_neighbours_make_the_correction_doubtful():
    keen = np.random.default_rng(1).normal(size=SIZE)
    table = people().assign(a=keen + 0.2 * (GRAPH.adjacency @ keen) > 0)
    found = ko.missing_ties(ko.aaipw(table, GRAPH, **ROLES, covariates="x"), 0.3).tidy()
    assert set(found.status) == {"extrapolated"}
