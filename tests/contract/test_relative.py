"""Arm means, ratios and several outcomes, for every estimator that has them."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from statsmodels.stats.contingency_tables import Table2x2

import knockon as ko
from tests.contract.cases import CASES, INCOME, OUTCOME, UNITS, make_units

WITH_MEANS = [
    "aipw",
    "aipw forest",
    "ipw",
    "regression_adjustment",
    "matching",
    "causal_forest",
    "cluster_effect",
    "aaipw",
    "aaipw groups",
]
WITH_SEVERAL = [name for name, case in CASES.items() if case.takes("negative_controls")]
POSITIVE = UNITS.assign(**{OUTCOME: UNITS[OUTCOME] + 5})


@pytest.mark.parametrize("name", WITH_MEANS)
def test_means_give_the_effect_its_ratio_and_its_lift(name):
    fit = CASES[name].on(POSITIVE)
    means = fit.means()
    untreated, treated = means.tidy().estimate[-2:]
    difference = np.array([-1, 1])
    error = np.sqrt(difference @ means.covariance().to_numpy()[-2:, -2:] @ difference)
    assert treated - untreated == pytest.approx(fit.estimate)
    assert error == pytest.approx(fit.std_error, rel=0.15)
    assert fit.ratios().estimate == pytest.approx(treated / untreated)
    assert fit.lift().estimate == pytest.approx(100 * fit.estimate / untreated)
    assert len(fit.by("region").ratios().tidy()) == 3 * len(fit.ratios().tidy())


@pytest.mark.parametrize("estimator", [ko.aipw, ko.cluster_effect])
def test_a_risk_ratio_is_the_textbooks(estimator):
    table = pd.DataFrame(
        {
            "a": np.repeat([1, 1, 0, 0], [120, 380, 200, 1300]),
            "y": np.repeat([1, 0, 1, 0], [120, 380, 200, 1300]),
        }
    )
    theirs = Table2x2(np.array([[120, 380], [200, 1300]]))
    fit = estimator(table, outcome="y", treatment="a", covariates=[])
    row = fit.ratios().tidy().iloc[0]
    assert [row.estimate, row.conf_low, row.conf_high] == pytest.approx(
        [theirs.riskratio, *theirs.riskratio_confint()], rel=1e-3
    )
    assert np.log(row.p_value) == pytest.approx(np.log(theirs.riskratio_pvalue()), rel=0.05)
    assert list(fit.means().tidy().std_error) == pytest.approx(
        list(table.groupby("a").y.sem()), rel=2e-3
    )


def test_a_mean_near_zero_has_no_ratio():
    row = CASES["aipw"].on(UNITS.assign(**{OUTCOME: UNITS[OUTCOME] - 0.9})).ratios().tidy().iloc[0]
    assert row.status == "withheld" and "above zero" in row.reason


@pytest.mark.parametrize("name", ["partial_linear", "did", "did_forest", "reach"])
def test_a_slope_or_a_change_has_no_ratio(name):
    with pytest.raises(ko.OptionError, match="no difference between two means"):
        CASES[name].fit().ratios()


def with_others(units):
    noise = np.random.default_rng(6).normal(size=(2, len(units)))
    return units.assign(twin=units[OUTCOME] + 0.1 * noise[0], earlier=noise[1] + units[INCOME])


@pytest.mark.parametrize("name", WITH_SEVERAL)
def test_several_outcomes_are_their_own_fits_with_a_joint_covariance(name):
    case, names = CASES[name], [OUTCOME, "twin"]
    data = case.data.assign(twin=case.data[OUTCOME] + 0.1 * np.cos(np.arange(len(case.data))))
    fit = case.fit(data, outcome=names, unit="id")
    for each, rows in fit.tidy().groupby("outcome"):
        alone = case.fit(data, outcome=each, unit="id").tidy()
        assert_frame_equal(
            rows.drop(columns="outcome").reset_index(drop=True)[alone.columns], alone
        )
    covariance, second = fit.covariance().to_numpy(), len(fit.tidy()) // 2
    assert covariance[0, second] > 0.9 * np.sqrt(covariance[0, 0] * covariance[second, second])
    groups = fit.by("region")
    assert list(groups.differences().tidy().outcome.unique()) == names
    np.testing.assert_allclose(np.diag(groups.covariance()), groups.tidy().std_error ** 2)
    assert fit["twin"].outcome_name == "twin"


def test_the_treatment_model_is_fitted_once():
    from sklearn.linear_model import LogisticRegression

    class Counted(LogisticRegression):
        fits = 0

        def fit(self, *arguments, **options):
            Counted.fits += 1
            return super().fit(*arguments, **options)

    for name in ("aipw linear", "aaipw"):
        Counted.fits = 0
        CASES[name].on(
            with_others(UNITS),
            outcome=[OUTCOME, "twin", "earlier"],
            treatment_model=Counted(),
            n_jobs=1,
        )
        assert Counted.fits == 5


@pytest.mark.parametrize(("covariates", "fails"), [([INCOME], False), (["rooms"], True)])
def test_negative_controls_are_a_check_apart(covariates, fails):
    fit = CASES["aaipw"].on(
        with_others(make_units(2000)), covariates=covariates, negative_controls="earlier"
    )
    assert set(fit.tidy().outcome) == {OUTCOME} and "earlier" not in fit.finding
    assert set(fit.negative_controls.tidy().outcome) == {"earlier"}
    assert fit.notes[0].startswith("A negative control fails") == fails
    assert set(fit.at(0.55).tidy().outcome) == {OUTCOME}
