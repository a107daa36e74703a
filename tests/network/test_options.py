"""Exposures, policies, designs and follow-up questions, on outcomes whose effects are plain."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import knockon as ko

SIZE = 12_000
ROLES = {"outcome": "y", "treatment": "a", "covariates": ["x"], "unit": "id"}


@pytest.fixture(scope="module")
def network():
    return ko.preferential_attachment(SIZE, 2, 5)


@pytest.fixture(scope="module")
def table(network):
    generator = np.random.default_rng(0)
    x, noise = generator.random(SIZE) < 0.5, generator.normal(0, 0.5, SIZE)
    a = (generator.random(SIZE) < 0.4 + 0.2 * x).astype(int)
    y = a * (1 + x) + 0.5 * network.adjacency @ a + x + noise
    return pd.DataFrame({"id": range(SIZE), "x": x * 1, "a": a, "y": y, "noise": noise})


def check(fit, rows, expected):
    found = fit.tidy().iloc[rows]
    assert (np.abs(found["estimate"] - expected) < 3.5 * found["std_error"]).all(), found
    assert (found["std_error"] < 0.15).all()


@pytest.mark.parametrize(
    "options",
    [
        {"exposure": "full"},
        {"estimator": "weighting"},
        {"treatment_model": "~ x + neighbour_sum(a)", "outcome_model": "a * x + neighbour_sum(a)"},
        {"outcome_model": "~ neighbor_mean(C(x)):a + np.log1p(neighbour_sum(x)) + degree"},
        {"variance": ko.NetworkHAC("bartlett", 3), "cap": False, "normalize": False},
    ],
)
def test_ways_to_the_same_effects(table, network, options):
    fit = ko.aaipw(table, network, **ROLES, policy=0.6, baseline=0.3, **options)
    check(fit, [1, 2], [1.5, 0.15 * network.degree.mean()])


def test_radius_two(table, network):
    ties = network.adjacency
    second = (ties @ ties > 0) * 1.0
    second.setdiag(0)
    second = second - second.multiply(ties)
    far = table.assign(y=table["y"] + 0.3 * second @ table["a"].to_numpy())
    fit = ko.aaipw(
        far, network, **ROLES, policy=0.55, baseline=0.45, radius=2, estimator="weighting"
    )
    check(fit, [2], 0.1 * (0.5 * ties.sum() + 0.3 * second.sum()) / SIZE)


@pytest.mark.parametrize("kinds", [2, 1000])
def test_directed_weighted_ties(table, network, kinds):
    edges = network.edges()
    edges["w"] = 1 + 2 * np.random.default_rng(1).integers(kinds, size=len(edges)) / (kinds - 1)
    named = ko.Network.from_edges(edges, weight="w", directed=True)
    heard = table.assign(y=table["noise"] + named.adjacency @ table["a"].to_numpy())
    for estimator in ("weighting", "regression"):
        fit = ko.aaipw(heard, named, **ROLES, policy=0.6, baseline=0.4, estimator=estimator)
        check(fit, [1, 2], [0, 0.2 * edges["w"].sum() / SIZE])


@pytest.mark.parametrize("chances", [(0.2, 0.8), (0, 1)])
def test_a_policy_aimed_at_some_units_with_a_wrong_outcome_model(table, network, chances):
    x, ties = table["x"].to_numpy(), network.adjacency
    aimed = table.assign(
        p=np.array(chances)[x], y=table["a"] * x + ties @ (table["a"] * x) + table["noise"]
    )
    fit = ko.aaipw(aimed, network, **ROLES, policy="p", baseline=0.5, outcome_model=[])
    check(fit, [0, 2], [chances[1] * (x + ties @ x).mean(), (chances[1] - 0.5) * (ties @ x).mean()])
    with pytest.raises(ko.OptionError, match="new fit"):
        ko.aaipw(aimed, network, **ROLES).at("p")


def test_mappings_give_contrasts_between_levels(table, network):
    count = network.adjacency @ table["a"].to_numpy()
    stepped = table.assign(
        y=table["a"] + 2 * (count / network.degree >= 0.5) + table["x"] + table["noise"]
    )
    for estimator in ("aaipw", "weighting"):
        fit = ko.aaipw(stepped, network, **ROLES, exposure=ko.Threshold(0.5), estimator=estimator)
        check(fit, [5, 6, 7], [1, 2, 3])
    capped = table.assign(y=np.minimum(count, 2) + table["noise"])
    fit = ko.aaipw(
        capped, network, **ROLES, exposure=lambda treated, degree: np.minimum(treated, 2)
    )
    check(fit, [5, 6, 7, 8, 9], [0, 1, 1, 2, 2])
    assert fit.tidy()["exposure"].iloc[-1] == "treated, neighbours 2"


def test_spillover_from_another_column(table, network):
    early = table["a"] * (np.random.default_rng(2).random(SIZE) < 0.5)
    rounds = table.assign(
        early=early, y=table["a"] + network.adjacency @ early.to_numpy() + table["noise"]
    )
    options = {"spillover_from": "early", "policy": 0.3, "baseline": 0.1, "estimator": "weighting"}
    check(ko.aaipw(rounds, network, **ROLES, **options), [1, 2], [1, 0.2 * network.degree.mean()])


def test_subgroups_subsets_and_weights(table, network):
    fit = ko.aaipw(table, network, **ROLES)
    check(fit.by("x"), [1, 6], [1, 2])
    check(ko.aaipw(table, network, **ROLES, subset="x"), [1], 2)
    check(ko.aaipw(table.assign(w=1 + 2 * table["x"]), network, **ROLES, weights="w"), [1], 1.75)


def test_other_policies_and_parts_equal_new_fits(table, network):
    fit = ko.aaipw(table, network, **ROLES, baseline=0.3)
    again = ko.aaipw(table, network, **ROLES, policy=0.7, baseline=0.3).tidy()
    pd.testing.assert_frame_equal(fit.at(0.7).tidy(), again)
    curve = fit.curve().tidy()
    np.testing.assert_allclose(curve.loc[curve["policy"] == 0.7, "conf_low"], again["conf_low"])
    alone = ko.aaipw(table, network, **ROLES, baseline=0.3, estimator="weighting").tidy()
    np.testing.assert_allclose(
        fit.parts().query("estimator == 'weighting'")["estimate"], alone["estimate"]
    )


def test_known_designs(table, network):
    coin = ko.aaipw(table.assign(p=0.4 + 0.2 * table["x"]), network, **ROLES | {"covariates": []},
                    treatment_model=ko.Bernoulli("p"))  # fmt: skip
    strata = ko.aaipw(table, network, **ROLES | {"covariates": []}, draws=500,
                      treatment_model=ko.CompleteRandomization(strata="x"))  # fmt: skip
    check(coin, [1], 1.5)
    check(strata, [1], 1.5)


@pytest.fixture(scope="module")
def villages():
    graph = nx.disjoint_union_all(nx.random_regular_graph(4, 12, seed=s) for s in range(120))
    generator, village = np.random.default_rng(0), np.arange(1440) // 12
    a, x = (generator.random(120) < 0.5)[village], generator.normal(size=1440)
    columns = {
        "id": range(1440),
        "v": village,
        "a": a,
        "x": x,
        "y": 2 * a + generator.normal(size=1440),
    }
    return pd.DataFrame(columns), graph


def test_whole_villages_support_only_all_against_none(villages):
    fit = ko.aaipw(*villages, **ROLES, treatment_model=ko.ClusterRandomization("v", 0.5))
    assert list(fit.tidy()["status"]) == ["sound", "withheld", "withheld", "sound", "sound"]
    check(fit, [4], 2)
    assert "the overall effect is" in fit.finding
    assert fit.facts["clusters"] == "120"
    assert "within each cluster" in fit.facts["variance"]
    assert "policies 0 to 0.15 for untreated units" in fit.tidy()["reason"][1]
    unaware = ko.aaipw(*villages, **ROLES).tidy()
    assert (unaware["status"] == "withheld").all() and unaware["estimate"].isna().all()
    assert (ko.aaipw(*villages, **ROLES, extrapolate=True).tidy()["status"] == "extrapolated").all()


def test_an_arm_that_rests_on_capped_weights_is_withheld(shared_data):
    folder = shared_data("network/cai_insurance")
    units, generator = pd.read_csv(folder / "units.csv"), np.random.default_rng(1)
    treated = (generator.random(units["village"].max() + 1) < 0.5)[units["village"]]
    table = units.assign(a=treated, x=generator.normal(size=len(units)), y=units["n_peers"])
    fit = ko.aaipw(table, pd.read_csv(folder / "edges.csv"), **ROLES, policy=0.5)
    assert (fit.tidy()["status"] == "withheld").all()


def test_a_real_lack_of_overlap_is_an_error_and_a_rare_category_is_not(table, network, villages):
    with pytest.raises(ko.OverlapError, match="'score'"):
        ko.aaipw(
            table.assign(score=table["noise"], a=table["noise"] > 0),
            network,
            **ROLES | {"covariates": "score"},
        )
    with pytest.raises(ko.OverlapError):
        ko.aaipw(
            villages[0].astype({"v": "category"}), villages[1], **ROLES | {"covariates": ["v"]}
        )
    rare = table.assign(kind=["odd", "rare", "rare"] + ["usual"] * (SIZE - 3))
    check(ko.aaipw(rare, network, **ROLES | {"covariates": ["x", "kind"]}), [1], 1.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": 30}, "from 0 to 1"),
        ({"exposure": "cuont"}, "Did you mean 'count'"),
        ({"outcome_model": "~ a + neighbour_mean(nois)"}, "Did you mean 'noise'"),
        ({"treatment_model": "~ x + y"}, "cannot use 'y'"),
        ({"treatment_model": "~ x + treated_share"}, "joint law"),
        ({"radius": 9}, "limit is 5"),
        ({"variance": "cluster"}, "needs `cluster`"),
    ],
)
def test_bad_options(table, network, options, message):
    with pytest.raises(ko.KnockonError, match=message):
        ko.aaipw(table, network, **ROLES, **options)


def test_threads_do_not_change_the_answer(table, network):
    one, two = (ko.aaipw(table, network, **ROLES, contagion=True, n_jobs=n).tidy() for n in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_plots_and_their_tables(table, network):
    fit = ko.aaipw(table, network, **ROLES)
    balance = fit.diagnostic("balance").query("covariate == 'x'")
    before, *after = balance["std_difference"].abs()
    assert before > 0.3 > 6 * max(after)
    figures = [*fit.figures().values(), fit.curve().plot()]
    assert len(figures) == 7
    for figure in figures:
        figure.savefig(io.BytesIO(), dpi=30)
