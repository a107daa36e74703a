"""Two-stage designs: means of group means, compliers, planning, and designs that do not fit."""

import numpy as np
import pandas as pd
import pytest

import knockon as ko

ROLES = {"outcome": "y", "treatment": "treatment", "covariates": [], "unit": "id", "n_jobs": 1}
DESIGN = ko.TwoStage("village", "saturation")
SIZES = np.resize([8, 12, 20, 31], 60)
PEOPLE = pd.DataFrame({"id": range(SIZES.sum()), "village": np.repeat(np.arange(60), SIZES)})


def experiment(saturations=(0.25, 0.5, 0.75), seed=0):
    table = ko.saturation_design(PEOPLE, group="village", saturations=saturations).assign(seed)
    shock, x, noise = np.random.default_rng(seed).normal(size=(3, len(table)))
    untreated = 0.1**0.5 * shock[table.village] + 0.6**0.5 * x + 0.3**0.5 * noise
    return table.assign(x=x, y=untreated + table.treatment + 2 * table.saturation)


def fit(table, **options):
    villages = ko.Network.from_groups(table, "id", "village")
    return ko.aaipw(table, villages, **ROLES | {"treatment_model": DESIGN} | options)


def test_means_and_errors_are_those_of_the_groups_means():
    table = experiment()
    means = table.groupby(["saturation", "treatment", "village"]).y.mean()
    found = fit(table, average="groups")
    cells, rows = means.groupby(["saturation", "treatment"]), found.means().tidy()
    assert list(rows.estimate) == pytest.approx(list(cells.mean()), rel=1e-9)
    assert list(rows.std_error) == pytest.approx(list(cells.sem()), rel=0.02)
    direct = means[0.75, 1] - means[0.75, 0]
    assert found.estimate == pytest.approx(direct.mean(), rel=1e-9)
    assert found.std_error == pytest.approx(direct.sem(), rel=0.02)
    on_treated = found.at(0.75, 0.25, spillover_on="treated").tidy().estimate[2]
    assert on_treated == pytest.approx(means[0.75, 1].mean() - means[0.25, 1].mean())


def test_saturations_of_none_and_all_give_what_they_can():
    found = fit(experiment([0, 0.5, 1]), extrapolate=True)
    assert found.policies == {"policy": [0.5, 1], "baseline": [0]}
    rows = found.tidy().set_index(["policy", "term"])
    assert list(rows.index[rows.status != "sound"]) == [(1, "direct"), (1, "spillover")]
    assert set(rows.status) == {"sound", "withheld"}
    assert rows.estimate[1, "overall"] == pytest.approx(3, abs=3 * rows.std_error[1, "overall"])
    assert list(found.curve().tidy().policy.unique()) == [0, 0.5, 1]


@pytest.mark.parametrize("model", ["auto", "forest", "~ x"])
def test_covariates_add_precision(model):
    table = experiment()
    plain, adjusted = fit(table), fit(table, covariates="x", outcome_model=model)
    assert adjusted.std_error < 0.8 * plain.std_error
    assert adjusted.estimate == pytest.approx(1, abs=3 * adjusted.std_error)


def test_strata_with_unequal_chances_are_weighted():
    table = experiment([0.25, 0.75]).assign(y=lambda t: t.y - 2 * t.saturation)
    table["rich"] = (table.saturation == 0.75) ^ (table.village % 5 == 0)
    table["y"] += 5 * table.rich
    found = fit(
        table, treatment_model=ko.TwoStage("village", "saturation", "rich"), average="groups"
    )
    assert found.tidy().estimate[2] == pytest.approx(0, abs=0.5)
    assert fit(table).tidy().estimate[2] > 2


def test_compliers_get_the_ratio_and_its_delta_method_error():
    table = experiment()
    keen = np.random.default_rng(1).random(len(table))
    table["took"] = 1 * (keen < 0.1 + 0.6 * table.treatment)
    table["y"] += 2 * table.took - table.treatment + keen
    found = fit(table, treatment="took", instrument="treatment", average="groups")
    means = (
        table.query("saturation == 0.75").groupby(["treatment", "village"])[["y", "took"]].mean()
    )
    gaps = means.loc[1] - means.loc[0]
    ratio = gaps.y.mean() / gaps.took.mean()
    assert found.estimate == pytest.approx(ratio, rel=1e-6)
    assert found.std_error == pytest.approx(
        (gaps.y - ratio * gaps.took).sem() / gaps.took.mean(), rel=0.02
    )
    assert found.outcome_weights @ table.y == pytest.approx(ratio, rel=1e-6)
    assert found.intention_to_treat.estimate == pytest.approx(gaps.y.mean())
    assert "instrument is weak" in found.tidy().reason[2]


def test_the_design_works_on_ties_too():
    table = experiment([0.25, 0.75])
    ties = table.assign(source=table.id, target=table.groupby("village").id.shift()).dropna()
    network = ko.Network.from_edges(ties)
    table["y"] += 2 * (network.adjacency @ table.treatment / network.degree - table.saturation)
    found = ko.aaipw(table, network, **ROLES, treatment_model=DESIGN, draws=500)
    row = found.tidy().iloc[2]
    assert found.policies == {"policy": [0.75], "baseline": [0.25]}
    assert row.status == "sound" and row.conf_low < 1 < row.conf_high


def test_planned_errors_and_power_are_those_of_the_analysis():
    design = ko.saturation_design(PEOPLE, group="village", saturations=[0, 0.5])
    planned = design.tidy()
    fits = [
        fit(experiment([0, 0.5], seed), outcome_model="linear").tidy()[1:] for seed in range(150)
    ]
    rows = pd.concat(fits).groupby("term", sort=False)
    assert list(planned.std_error) == pytest.approx(list(rows.std_error.mean()), rel=0.05)
    assert list(planned.std_error) == pytest.approx(list(rows.estimate.std()), rel=0.15)
    lows = rows.get_group("spillover").conf_low - 1 + planned.detectable[1]
    assert (lows > 0).mean() == pytest.approx(0.8, abs=0.08)
    assert design.power(planned.detectable[1]).power[1] == pytest.approx(0.8, abs=1e-3)


def test_an_assignment_has_the_shares_asked_for():
    options = {"group": "village", "saturations": [0.3, 0, 1], "shares": [2, 1, 1]}
    table = ko.saturation_design(PEOPLE, **options).assign(3)
    groups = table.groupby("village").agg(s=("saturation", "first"), k=("treatment", "sum"))
    assert groups.s.value_counts().to_dict() == {0.3: 30, 0: 15, 1: 15}
    assert ((groups.k - groups.s * SIZES).abs() < 1).all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            "saturation = saturation + 0.01 * (id == 3)",
            {},
            "'saturation' varies within 'village' 0",
        ),
        ("saturation = 100 * saturation", {}, "between 0 and 1"),
        ("saturation = village / 100", {}, "60 values"),
        ("saturation = saturation - 0.25", {}, "rules out"),
        ("x = saturation", {"covariates": "x"}, "hide the spillover"),
        ("x = x", {"policy": 0.6}, "among the design's saturations"),
    ],
)
def test_a_design_that_does_not_fit_is_refused(change, options, message):
    with pytest.raises(ko.KnockonError, match=message):
        fit(experiment().eval(change), **options)


@pytest.mark.parametrize(
    ("treated", "chance", "message"),
    [
        ("x > 1", "0.5 + 0 * x", "the number treated is"),
        ("x > 0", "0.8 - 0.6 * (x > 0)", "that it favours"),
        ("village // 4 % 2", "0.5 + 0 * x", "neighbours that differ"),
    ],
)
def test_a_custom_design_must_resemble_the_treatment(treated, chance, message):
    table = experiment().eval(f"treatment = {treated}").eval(f"chance = {chance}")
    design = ko.CustomDesign(lambda rows, random: random.random(len(rows)) < rows["chance"].array)
    with pytest.raises(ko.DataError, match=message):
        fit(table, treatment_model=design, draws=100)


@pytest.mark.parametrize("estimator", [ko.aipw, ko.ipw, ko.partial_linear, ko.causal_forest])
def test_estimators_without_a_network_refuse_the_design(estimator):
    roles = {"outcome": "y", "treatment": "treatment", "covariates": ["x"]}
    with pytest.raises(ko.OptionError, match="mixes the direct effect with spillover"):
        estimator(experiment(), **roles, treatment_model=DESIGN)


def test_a_wrong_name_in_the_design():
    with pytest.raises(ko.DataError, match="no column 'share'"):
        fit(experiment(), treatment_model=ko.TwoStage("village", "share"))
