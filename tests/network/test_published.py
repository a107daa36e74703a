"""Groups and places on public data, beside the figures of RCT2, inferference and fixest."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import knockon as ko


@pytest.fixture
def example(shared_data):
    def load(name, file="units.csv"):
        folder = shared_data(name)
        return folder / file, json.loads((folder / "reference.json").read_text())

    return load


@pytest.fixture
def command(run_cli):
    """The first result's rows, and those of the others."""

    def run(name, path, options):
        status, out, _ = run_cli(name, path, *options.split(), "--format", "csv")
        assert status == 0
        return pd.read_csv(io.StringIO(out))

    return run


@pytest.mark.parametrize("outcome", ["fixed_term", "permanent"])
def test_crepons_job_seekers(example, command, outcome):
    path, reference = example("groups/crepon_jobs")
    options = (
        f"--group agency --unit id --outcome {outcome} --treatment assigned --covariates= "
        "--design two-stage:agency,saturation --average groups --means "
        "--policy 0.25,0.5,0.75 --baseline 0.5,0.75"
    )
    untreated, treated = (
        command("network", path, f"{options} --spillover-on {who}")
        for who in ("untreated", "treated")
    )
    lower_less_higher = "term == 'spillover' and baseline - policy == 0.25"
    found = {
        "means": untreated.dropna(subset="own").sort_values(["policy", "own"]),
        "direct": untreated.query("term == 'direct'"),
        "spillover": pd.concat([treated, untreated]).query(lower_less_higher),
    }
    for name, rows in found.items():
        expected = reference["reproduced"][outcome]
        assert list(rows.estimate) == pytest.approx(expected[name], rel=1e-6)
        assert list(rows.std_error) == pytest.approx(expected[f"{name}_se"], rel=0.005)
        assert set(rows.status) == {"sound"}


def test_health_insurance_in_india(example, command):
    path, reference = example("groups/india_rsby")
    options = (
        "--group village --unit id --outcome expenditure --covariates= --policy 0.4,0.8 "
        "--design two-stage:village,saturation"
    )
    for who, name in (("untreated", "control"), ("treated", "treated")):
        rows = command("network", path, f"{options} --treatment assigned --spillover-on {who}")
        direct, expected = rows.estimate[rows.term == "direct"], reference["normalised"]
        assert list(direct) == pytest.approx(list(expected["direct"].values()), rel=1e-9)
        assert rows.estimate[7] == pytest.approx(
            expected["spillover_high_minus_low"][name], rel=1e-9
        )
    rows = command("network", path, f"{options} --treatment enrolled --instrument assigned")
    published = pd.DataFrame(reference["published"]["complier_direct"].values())
    direct = rows[rows.term == "direct"]
    assert list(direct.estimate) == pytest.approx(list(published.estimate), rel=1e-6)
    assert list(direct.std_error) == pytest.approx(list(published.se), rel=0.02)


def test_the_simulated_cholera_vaccine(example, command):
    path, reference = example("groups/vaccinesim")
    options = (
        "--group group --unit id --outcome cholera --treatment vaccinated --average groups "
        "--covariates age,river_distance --policy 0.3,0.45,0.6 --baseline 0.3"
    )
    rows, published = (
        command("network", path, options).set_index(["term", "policy"]),
        reference["published"],
    )
    expected = {("direct", float(policy)): found for policy, found in published["direct"].items()}
    for term, name in {"spillover": "indirect", "total": "total", "overall": "overall"}.items():
        expected[term, 0.6] = published[f"{name}_03_06"]
    for row, theirs in expected.items():
        assert rows.estimate[row] == pytest.approx(-theirs["estimate"], abs=theirs["se"])
        assert rows.std_error[row] < 1.05 * theirs["se"] and rows.status[row] == "sound"


def test_both_deworming_rings(example, command):
    path, reference = example("places/deworming", "schools.csv")
    controls = "sap1,sap2,sap3,sap4,Istd4,Istd5,Istd6,Istd7,Istd8,Istd9,mk96_s"
    options = (
        "--within 3,6 --latitude latitude --longitude longitude --tie-weight pup_pop --unit school "
        f"--outcome infected --treatment treated --covariates {controls} --weights pup_pop "
        "--design complete"
    )
    rows = command("reach", path, options)
    theirs = pd.DataFrame(reference["computed_here"]["rings_with_controls"][1:3])
    assert (np.abs(1000 * rows.estimate.to_numpy() - theirs.estimate) < theirs.se / 2).all()
    assert list(1000 * rows.std_error) == pytest.approx(list(theirs.se), rel=0.25)
    schools, where = pd.read_csv(path), {"latitude": "latitude", "longitude": "longitude"}
    near = ko.Network.from_points(schools, "school", **where, within=3)
    by_id = schools.set_index("school").loc[near.nodes]
    assert list(near.adjacency @ by_id.treated) == list(by_id.sch1_3km_updated)


@pytest.mark.parametrize("outcome", ["ln_agriculture", "ln_manufacturing"])
def test_conleys_errors_around_the_tennessee_valley(example, outcome):
    path, reference = example("places/tva", "counties.csv")
    counties = pd.read_csv(path)
    levels = pd.read_csv(path.with_name("panel.csv")).pivot(index="county", columns="year")[outcome]
    counties["change"] = counties.county.map(levels[1960] - levels[1940])
    rings = np.ceil(counties.miles_to_tva / 50).clip(1) * (1 - counties.tva)
    counties = counties.assign(**{f"ring{k}": 1 * (rings == k) for k in range(1, 5)})
    covariates, theirs = list(counties.columns[2:10]), reference["computed_here"][outcome]
    counties = counties.dropna(subset=["change", "latitude", *covariates])
    variance = ko.Conley(321.868, latitude="latitude", longitude="longitude", adjust=False)
    models = {
        "outcome_model": LinearRegression(),
        "treatment_model": LinearRegression(),
        "folds": 1,
    }
    assert len(counties) == theirs["n"]
    for row in theirs["rings"]:
        others = [each["term"] for each in theirs["rings"] if each is not row]
        roles = {"outcome": "change", "treatment": row["term"], "covariates": covariates + others}
        fit = ko.partial_linear(counties, **roles, **models, variance=variance)
        assert fit.estimate == pytest.approx(row["estimate"], rel=1e-6)
        assert fit.std_error == pytest.approx(row["se"], rel=0.01)
