"""Agreement with other packages on public data."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import knockon as ko

LINEAR = {"outcome_model": "linear", "treatment_model": "linear"}
COLUMNS = {"lalonde": ("re78", "treat"), "pension": ("net_tfa", "p401")}
DID_METHODS = {
    "drdid_panel": {},
    "reg_did_panel": {"method": "regression_adjustment"},
    "std_ipw_did_panel": {"method": "ipw"},
    "ipw_did_panel": {"method": "ipw", "normalize": False},
    "no_covariates": {"covariates": []},
}


def load(shared_data, name):
    folder = shared_data(f"iid/{name}")
    return pd.read_csv(folder / f"{name}.csv"), json.loads((folder / "reference.json").read_text())


def cross_section(shared_data, name):
    table, reference = load(shared_data, name)
    outcome, treatment = COLUMNS[name]
    covariates = reference["balance"]["ATE"]["columns"]
    roles = {"outcome": outcome, "treatment": treatment, "covariates": covariates}
    return table.assign(fold=np.arange(len(table)) % 5), roles, reference


@pytest.fixture(scope="module", params=COLUMNS)
def case(request, shared_data):
    return cross_section(shared_data, request.param)


@pytest.fixture(scope="module")
def pension(shared_data):
    return cross_section(shared_data, "pension")[:2]


def check(fit, table, estimate, error):
    assert (fit.estimate, fit.std_error) == pytest.approx((estimate, error), rel=1e-6)
    assert fit.outcome_weights @ table[fit.outcome_name] == pytest.approx(fit.estimate, rel=1e-9)


def test_closed_forms(case):
    table, roles, reference = case
    functions = {"aipw": ko.aipw, "ipw": ko.ipw, "ra": ko.regression_adjustment}
    for name, known in reference["closed_form"].items():
        options = {"folds": 1, "normalize": "hajek" in name, "estimand": name[-3:]}
        fit = functions[name.split("_")[0]](table, **roles, **LINEAR, **options)
        check(fit, table, known["estimate"], known["se_sandwich"])
        if "se_influence_plugin" in known:
            plain = fit.reuse("aipw", sandwich=False)
            check(plain, table, known["estimate"], known["se_influence_plugin"])


@pytest.mark.parametrize(
    ("name", "function", "options"),
    [
        ("irm_ate", "aipw", {"normalize": False}),
        ("irm_atte", "aipw", {"normalize": False, "estimand": "att"}),
        ("irm_ate_normalize_ipw", "aipw", {}),
        ("plr_logit", "partial_linear", {}),
        ("plr_linear", "partial_linear", {"treatment_model": LinearRegression()}),
    ],
)
def test_doubleml_on_fixed_folds(case, name, function, options):
    table, roles, reference = case
    fit = getattr(ko, function)(table, **roles, **LINEAR | options, folds="fold")
    check(fit, table, reference["doubleml"][name]["estimate"], reference["doubleml"][name]["se"])


def test_instruments_against_doubleml(pension):
    """The figures are DoubleML 0.11.4's IIVM, with no always-takers, and PLIV."""
    table, roles = pension
    options = roles | LINEAR | {"folds": "fold", "instrument": "e401"}
    check(ko.aipw(table, **options, normalize=False), table, 2831.688159383579, 5224.795792821829)
    fit = ko.partial_linear(table, **options | {"treatment_model": LinearRegression()})
    check(fit, table, 8532.440229185338, 2195.660537524959)


@pytest.mark.parametrize(
    ("method", "estimand", "bounds", "limits", "robustness"),
    [
        ("aipw", "ate", (3148.277030, 11419.973079), (-1500.712301, 16525.520652), 0.060058),
        ("aipw", "att", (48.865468, 7244.548555), (-15462.901172, 22819.054794), 0.035021),
        (
            "partial_linear",
            "ate",
            (7615.712806, 15139.178691),
            (4206.580768, 18789.463814),
            0.10087,
        ),
    ],
)
def test_sensitivity_against_doubleml(pension, method, estimand, bounds, limits, robustness):
    table, roles = pension
    options = roles | LINEAR | {"folds": "fold", "normalize": False, "estimand": estimand}
    result = ko.sensitivity(getattr(ko, method)(table, **options), outcome_r2=0.04, rho=0.8)
    row = result.tidy().iloc[1]
    assert (row.lower, row.upper) == pytest.approx(bounds, rel=1e-6)
    assert result.robustness_value == pytest.approx(robustness, abs=1e-5)
    # DoubleML 0.11.4 gives each bound the other's margin. test_sensitivity simulates ours.
    theirs = limits[1] - bounds[1], bounds[0] - limits[0]
    assert (row.lower - row.conf_low, row.conf_high - row.upper) == pytest.approx(theirs, rel=1e-6)


def test_matching(case):
    table, roles, reference = case
    for name, known in reference["matching"].items():
        variance = "heteroskedastic" if name.endswith("1") else "homoskedastic"
        options = {"estimand": name[:3].lower(), "adjust": "adjust1" in name, "variance": variance}
        check(ko.matching(table, **roles, **options), table, known["estimate"], known["se"])


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_balance_against_cobalt(case, estimand):
    table, roles, reference = case
    known = reference["balance"][estimand.upper()]
    result = ko.balance(ko.ipw(table, **roles, **LINEAR, folds=1, estimand=estimand))
    gaps = result.tidy().groupby("method").std_difference.agg(list)
    assert gaps["Unadjusted"] == pytest.approx(known["unadjusted"], rel=1e-6)
    assert gaps["IPW"] == pytest.approx(known["ipw"], rel=1e-6)
    sizes = result.sample_sizes.query("method == 'IPW'").effective_size
    assert list(sizes) == pytest.approx([known["ess_treated"], known["ess_control"]], rel=1e-6)


@pytest.mark.parametrize("name", DID_METHODS)
def test_differences_against_drdid(shared_data, name):
    wide, reference = load(shared_data, "nsw_cps_did")
    long = wide.melt(list(wide.columns[:-2]), var_name="year", value_name="earnings")
    models = {"outcome_model": "linear", "treatment_model": "linear", "time": "year"}
    roles = {"outcome": "earnings", "treatment": "experimental", "unit": "id"} | models
    options = {"covariates": list(wide.columns[2:-2]), "periods": ("re75", "re78")}
    fit = ko.did(long, **roles, **options | DID_METHODS[name])
    check(fit, long, reference[name]["estimate"], reference[name]["se"])

    counties, reference = load(shared_data, "mpdta")
    roles = {"outcome": "lemp", "treatment": "treat", "unit": "countyreal"} | models
    for year in (2004, 2006, 2007):
        cohort, known = counties[counties["first.treat"].isin([0, year])], reference[f"g{year}"]
        options = {"covariates": ["lpop"], "periods": (year - 1, year)} | DID_METHODS[name]
        check(
            ko.did(cohort, **roles, **options), cohort, known[name]["estimate"], known[name]["se"]
        )


def test_forests_and_the_default_on_the_401k_data(pension):
    table, roles = pension
    assert ko.aipw(table, **roles).estimate == pytest.approx(11_553.5, abs=1_164.5 / 2)
    fit = ko.aipw(table, **roles, outcome_model="forest", treatment_model="forest")
    assert fit.estimate == pytest.approx(11_553.5, abs=400)
    assert fit.std_error == pytest.approx(1_164.5, rel=0.1)
    gaps = ko.balance(fit, fit.reuse("regression_adjustment")).tidy().query("covariate == 'db'")
    _, doubly_robust, regression = gaps.std_difference.abs()
    assert doubly_robust < 0.1 < 0.2 < regression
