"""Slips that would give a confident wrong answer, and what a result says of itself."""

import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

import knockon as ko

X = ["x1", "x2", "x3"]
ROLES = {"outcome": "outcome", "treatment": "treated", "covariates": ["x1"], "unit": "id"}


@pytest.fixture(scope="module")
def simulation():
    return ko.simulate(n=1500, ties=3, max_degree=None, process="scaled", outcome="continuous")


@pytest.fixture(scope="module")
def units(simulation):
    table, network = simulation.units, simulation.network
    count = network.adjacency @ table["treated"].to_numpy()
    return table.assign(
        count=count,
        percent=(100 * count / network.degree).round(),
        reached=count > 0,
        friends=network.degree,
        village=table["id"] % 30,
        coin=np.random.default_rng(0).integers(2, size=len(table)),
        region=np.where(table["id"] % 300 == 299, "isle", np.where(table["x1"], "north", "south")),
    )


@pytest.fixture(scope="module")
def fit(simulation, units):
    def run(estimator=ko.aaipw, table=units, **options):
        return estimator(table, simulation.network, **ROLES | options)

    return run


@pytest.mark.parametrize("estimator", [ko.aaipw, ko.auto_g])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ["count"]}, "number of treated neighbours"),
        ({"covariates": ["percent"]}, "share of neighbours"),
        ({"outcome_model": "~ x1 + reached"}, "whether any neighbour"),
        ({"covariates": ["coin"], "spillover_from": "coin"}, "spills over"),
        ({"spillover_from": "outcome"}, "contagion"),
        ({"covariates": ["id"]}, "holds the ids"),
        ({"covariates": ["village"], "cluster": "village"}, "categorical"),
        ({"outcome_model": "~ I(treated - treated.mean()) * x1"}, "other rows"),
        ({"outcome_model": "~ I(x1 - x1.mean()):treated"}, "other rows"),
        ({"outcome_model": "~ C(treated_count)"}, "none or all"),
        ({"outcome_model": "~ bs(treated_count, df=4)"}, "none or all"),
        ({"outcome_model": "~ ."}, "every column"),
        ({"outcome_model": "~ x1 | village"}, "several parts"),
        ({"weights": "coin", "subset": "tails"}, "weight of zero"),
        ({"clusters": "village"}, "Did you mean 'cluster'"),
        ({"policy": "20%"}, "probability from 0 to 1"),
    ],
)
def test_slips_are_refused(fit, units, estimator, options, message):
    with pytest.raises(ko.KnockonError, match=message):
        fit(estimator, units.assign(tails=1 - units["coin"]), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"covariates": [*X, "friends"]},
        {"covariates": [*X, "village"], "cluster": "village"},
        {"outcome_model": "~ center(treated) * x1 + I(x2 - x2.mean()) + I(x3 * .5)"},
        {"outcome_model": "~ x1 + C(np.minimum(treated_count, 3))"},
    ],
)
def test_their_remedies_are_accepted(fit, units, options):
    options = {"covariates": X, "policy": 0.7} | options
    direct = fit(table=units.astype({"village": "category"}), **options).tidy().iloc[1]
    assert abs(direct["estimate"] - (0.8 - 0.4 * 0.7)) < 3 * direct["std_error"]


def test_exposure_functions_that_fail(fit):
    for mapping in (lambda treated, degree: min(treated, 2), lambda treated: treated > 0):
        with pytest.raises(ko.OptionError, match="takes two arrays"):
            fit(exposure=mapping)


@pytest.mark.filterwarnings("error")
def test_an_exposure_function_may_divide_by_a_degree_of_zero(fit, units):
    with_isolate = units.iloc[[*range(len(units)), 0]].assign(id=range(len(units) + 1))
    own = fit(table=with_isolate, exposure=lambda treated, degree: treated / degree >= 0.5)
    built_in = fit(table=with_isolate, exposure=ko.Threshold(0.5))
    np.testing.assert_allclose(own.tidy()["estimate"], built_in.tidy()["estimate"])


def test_a_coin_that_did_not_make_these_data(fit):
    fit(treatment="coin", treatment_model=ko.Bernoulli(0.5))
    with pytest.raises(ko.DataError, match="chance cannot explain"):
        fit(treatment="coin", treatment_model=ko.Bernoulli(0.35))


def test_poor_overlap_is_not_sound(fit, units):
    generator = np.random.default_rng(0)
    z = generator.normal(size=len(units))
    table = units.assign(z=z, treated=generator.random(len(z)) < expit(5 * z), near=np.abs(z) < 0.7)
    result = fit(table=table, covariates=["z"])
    assert result.tidy()["status"][1] == "extrapolated"
    assert "extrapolated" in result.finding
    assert (
        result.by("near").tidy().set_index(["group", "term"])["status"][True, "direct"] == "sound"
    )
    kept = fit(table=table, covariates=["z"], subset="near")
    assert kept.tidy()["status"][1] == "sound"
    assert "Poor overlap" not in str(kept)


def test_the_finding_spans_every_row(fit):
    curve = fit(radius=2, baseline=0.22).curve()
    direct = curve.tidy().query("term == 'direct'").set_index("policy")["estimate"]
    assert f"(policy {direct.idxmin():g}) to " in curve.finding
    assert f"(policy {direct.idxmax():g}), with" in curve.finding
    assert f"{direct.isna().sum()} withheld" in curve.finding
    assert "the spillover effect is withheld in all 21 rows" in curve.finding
    assert all(f"(group {value})" in fit().by("x1").finding for value in (0, 1))


def test_the_finding_puts_the_whole_population_first(units):
    models = {"outcome_model": "linear", "treatment_model": "linear"}
    result = ko.aipw(
        units.assign(third=units["id"] % 3), **ROLES | {"unit": None}, **models, by="third"
    )
    assert result.finding.startswith("On outcome, the ATE (all) is")
    assert "3 of 3 intervals clear of zero" in result.finding


def test_groups_are_kept_and_named(fit):
    result = fit()
    grouped = result.by("region")
    assert grouped.at(0.4).tidy().equals(result.at(0.4).by("region").tidy())
    assert set(grouped.parts()["group"]) == {"isle", "north", "south"}
    assert "for group 'isle'" in grouped.notes[0]


def test_a_policy_against_itself_is_no_finding(fit):
    result = fit(policy=0.5, baseline=0.5)
    assert "spillover" not in result.finding
    assert "zero by definition" in result.notes[0]


def test_estimates_beyond_the_data_say_so(fit):
    assert (fit(policy=0.1, radius=2, withhold=False).tidy()["status"] == "extrapolated").all()
    assert (fit(ko.auto_g).tidy()["status"] == "sound").all()
    assert (fit(ko.auto_g, policy=1, radius=2).tidy()["status"] == "extrapolated").all()


def test_a_fit_with_learners_can_be_pickled(fit):
    result = fit(outcome_model=Ridge(), treatment_model=LogisticRegression(max_iter=1000))
    assert pickle.loads(pickle.dumps(result)).at(0.4).tidy().equals(result.at(0.4).tidy())
