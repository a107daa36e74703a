import numpy as np
import pytest
import statsmodels.api as sm

from knockon.inference.variance import Clustered, Independent
from knockon.models.glm import compressed, fit_glm, leverages, with_intercept


@pytest.mark.parametrize("logistic", [False, True])
def test_fit_and_sandwich_equal_statsmodels(logistic):
    generator = np.random.default_rng(0)
    design = with_intercept(generator.normal(size=(400, 3)))
    target = design @ [0.2, 1, -1, 0] + generator.logistic(size=400)
    target = (target > 0).astype(float) if logistic else target
    family = sm.families.Binomial() if logistic else sm.families.Gaussian()
    fit = fit_glm(design, target, logistic=logistic)
    influence = fit.sensitivity(design, np.eye(4)) * (target - fit.predict(design))[:, None]

    reference = sm.GLM(target, design, family).fit(cov_type="HC0", tol=1e-13)
    np.testing.assert_allclose(fit.coefficients, reference.params, rtol=1e-9)
    np.testing.assert_allclose(
        np.diag(Independent().products(influence)), reference.bse**2, rtol=1e-6
    )

    clusters = np.arange(400) % 20
    grouping = {"groups": clusters, "use_correction": False}
    reference = sm.GLM(target, design, family).fit(cov_type="cluster", cov_kwds=grouping)
    variance, dof = Clustered(clusters).spread(influence, np.ones(influence.shape))
    np.testing.assert_allclose(variance, reference.bse**2 * 20 / 19, rtol=1e-5)
    np.testing.assert_allclose(dof, 19)


def test_later_collinear_columns_are_dropped_and_weightless_rows_ignored():
    x = np.random.default_rng(1).normal(size=(50, 2))
    design = with_intercept(np.column_stack([x, x.sum(axis=1), np.zeros(50)]))
    target, weights = 1 + 2 * x[:, 0], np.ones(50)
    target[:5], weights[:5] = np.nan, 0
    fit = fit_glm(design, target, logistic=False, weights=weights)
    assert fit.rank == 3
    np.testing.assert_allclose(fit.coefficients, [1, 2, 0, 0, 0], atol=1e-12)


def test_a_penalty_survives_separation():
    x = np.linspace(-1, 1, 40)
    fit = fit_glm(with_intercept(x[:, None]), (x > 0) * 1.0, logistic=True, penalty=0.02)
    assert 5 < fit.coefficients[1] < 30


def test_many_dummies_take_the_sparse_path_to_the_same_fit():
    generator = np.random.default_rng(2)
    dummies = np.eye(120)[np.arange(3000) % 120, 1:]
    design = with_intercept(np.column_stack([generator.normal(size=3000), dummies]))
    target = (design[:, 1] + generator.logistic(size=3000) > 0) * 1.0
    assert compressed(design) is not design
    fit, reference = fit_glm(design, target, logistic=True), sm.Logit(target, design).fit(disp=0)
    np.testing.assert_allclose(fit.coefficients, reference.params, atol=1e-8)
    expected = ((design @ reference.cov_params()) * design).sum(axis=1)
    np.testing.assert_allclose(leverages(design, fit), expected, rtol=1e-5)
