import json

import numpy as np
import pandas as pd
import pytest

import knockon as ko

CAI = ["age", "male", "delay", "info_none", "n_peers", "region", "village"]
BANERJEE = ["room_no", "bed_no", "electricity", "latrine", "ownrent", "hhSurveyed", "village"]


@pytest.fixture
def study(shared_data):
    def load(name, ties="edges.csv"):
        folder = shared_data(f"network/{name}")
        reference = json.loads((folder / "reference.json").read_text())
        return pd.read_csv(folder / "units.csv"), pd.read_csv(folder / ties), reference

    return load


@pytest.mark.parametrize(
    ("name", "roles", "covariates", "direct"),
    [
        ("cai_insurance", ("takeup_survey", "intensive"), CAI, pytest.approx(0.078, abs=0.02)),
        ("banerjee_microfinance", ("takeup", "leader"), BANERJEE, None),
    ],
)
def test_the_command_on_the_files_as_they_are(
    shared_data, run_cli, name, roles, covariates, direct
):
    folder = shared_data(f"network/{name}")
    code, output, _ = run_cli(
        *("network", folder / "units.csv", "--edges", folder / "edges.csv", "--unit", "id"),
        *("--outcome", roles[0], "--treatment", roles[1], "--covariates", ",".join(covariates)),
        *("--categorical", "village", "--format", "json"),
    )
    rows = json.loads(output)["table"]
    assert code == 0
    assert [row["status"] for row in rows] == ["sound"] * 5
    assert direct is None or rows[1]["estimate"] == direct


def test_shifting_or_rescaling_a_covariate_changes_nothing(study):
    units, edges, _ = study("cai_insurance")
    roles = {
        "outcome": "takeup_survey",
        "treatment": "intensive",
        "covariates": CAI[:5],
        "unit": "id",
    }
    # The search looks for a long tail on the right, so only a linear model is blind to a reversal.
    for days, model in ((365, "auto"), (-365, "linear")):
        moved = units.assign(age=2e4 + days * units["age"], male=units["male"] * 3 + 1)
        fit, other = (
            ko.aaipw(table, edges, **roles, outcome_model=model, treatment_model=model)
            for table in (units, moved)
        )
        pd.testing.assert_frame_equal(other.tidy(), fit.tidy(), rtol=1e-7)
    assert "have no overlap" in fit.notes[0]
    assert "missing for 155 (155 treated, 0 untreated)" in " ".join(fit.notes)


def test_hajek_contrasts_on_the_airports(study):
    units, edges, reference = study("sim_airports")
    options = {"outcome": "y", "treatment": "treatment", "covariates": [], "unit": "id"}
    options |= {"exposure": "any", "treatment_model": ko.CompleteRandomization(), "draws": 1500}
    options |= {"estimator": "weighting", "cap": False, "withhold": False}
    runs = [
        ko.aaipw(units, edges, **options, seed=seed).tidy()["estimate"][5:] for seed in range(12)
    ]
    both, direct_only, spillover_only = reference["published"]["tau_h"]
    gap = np.mean(runs, axis=0) - [direct_only, spillover_only, both]
    assert (np.abs(gap) < 3 * np.std(runs, axis=0, ddof=1)).all()


def test_spillover_within_voters_households(study):
    units, edges, reference = study("nickerson_voters")
    units = units[
        (units["hsecontact"] == 1) & (units.groupby("family")["reached"].transform("sum") <= 1)
    ]

    def one_member_of_half_the_households(table, generator):
        household, member = pd.factorize(table["family"])[0], table["id"].to_numpy() % 2
        return generator.integers(4, size=household.max() + 1)[household] == member

    fit = ko.aaipw(
        units, edges, outcome="voted02p", treatment="treated", covariates=[], unit="id",
        treatment_model=ko.CustomDesign(one_member_of_half_the_households, cluster="family"),
        policy=0.5, baseline=0, estimator="weighting", normalize=False, drop_unknown=True,
    )  # fmt: skip
    assert len(units) == reference["n"]
    spillover = fit.tidy().set_index("term").loc["spillover"]
    assert spillover["estimate"] == pytest.approx(reference["published"]["estimate"], abs=0.005)
    assert spillover["std_error"] == pytest.approx(reference["reproduced"][0]["std.error"], rel=0.1)
