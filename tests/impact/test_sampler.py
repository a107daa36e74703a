"""The kernels against statsmodels, and the chain against posteriors worked out by brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import multivariate_normal, norm
from statsmodels.tsa.statespace.structural import UnobservedComponents

from knockon.impact.convergence import check_convergence
from knockon.impact.kalman import run_filter
from knockon.impact.paths import Origin, draw_forecasts, draw_signal
from knockon.impact.sampler import Chain, sample
from knockon.impact.seasons import Season
from knockon.impact.selection import blank_regression, draw_coefficients
from knockon.impact.smoother import condition, simulate, whiten
from knockon.impact.statespace import blank_filter
from knockon.impact.structure import Specification, build_structure

PLAIN = Specification("classic", (), False, False, 3, False, 1000, 0.95, 0)
ROWS, FITTED, AR = 60, 45, 0.6
NOISE, LEVEL, SLOPE, COEFFICIENT, SEASON = 0.7, 0.3, 0.05, 0.1, 0.2


@pytest.fixture(scope="module")
def smoothed():
    """Our model with every kind of state, and statsmodels' at the same parameters."""
    random = np.random.default_rng(1)
    x = random.normal(size=(ROWS, 1))
    y = random.normal(size=FITTED).cumsum() + x[:FITTED, 0] + np.arange(FITTED) % 4
    y[[0, 10, 11, 30]] = np.nan
    spec = replace(PLAIN, seasons=(Season(4),), trend=True, dynamic=True)
    layout = build_structure(spec, x, np.arange(ROWS), FITTED).layout
    sds = [NOISE, 1, LEVEL, 1, SLOPE / LEVEL, 1, COEFFICIENT, 1, SEASON]
    filtered = blank_filter(FITTED, 7)
    sums = run_filter(layout, np.array([AR, *np.log(sds)]), y, filtered)

    theirs = UnobservedComponents(
        np.append(y, np.full(ROWS - FITTED, np.nan)),
        level=True, stochastic_level=True, trend=True, stochastic_trend=True, seasonal=4,
        autoregressive=1, exog=x, mle_regression=False, loglikelihood_burn=0,
    )  # fmt: skip
    theirs.update([LEVEL**2, SLOPE**2, SEASON**2, NOISE**2, AR])
    # Its states are the level, slope, three seasonal effects, noise and coefficient.
    system = theirs.ssm
    shocks = system["selection"] @ system["state_cov"] @ system["selection"].T
    shocks[6, 6] = COEFFICIENT**2
    model = type(system)(
        1, 7, 7, design=system["design"], transition=system["transition"], nobs=ROWS
    )
    model.bind(theirs.endog)
    model["selection"], model["state_cov"] = np.eye(7), shocks
    model.initialize_known(np.zeros(7), np.diag([1, 1, 1, 1, 1, NOISE**2 / (1 - AR**2), 1]))
    return layout, filtered, y, sums, model.smooth(), system["design"][0]


def test_likelihood_agrees_with_statsmodels(smoothed):
    _, _, y, sums, theirs, _ = smoothed
    ours = -(sum(sums) + np.isfinite(y).sum() * np.log(2 * np.pi)) / 2
    assert ours == pytest.approx(theirs.llf_obs.sum(), abs=1e-8)


@pytest.mark.parametrize(
    ("our_states", "their_state"), [([1], 0), ([2], 1), ([3], 6), ([4, 5, 6], 2)],
    ids=["level", "slope", "coefficient", "season"],
)  # fmt: skip
def test_each_state_agrees_with_statsmodels_smoother(smoothed, our_states, their_state):
    layout, filtered, y, _, theirs, _ = smoothed
    start, shocks = np.zeros((7, 1)), np.zeros((ROWS, 5, 1))
    errors, _ = whiten(layout, filtered, AR, y[:, None].copy())
    condition(layout, filtered, AR, errors, start, shocks)
    readout = np.zeros_like(layout.loading)
    readout[:, our_states] = layout.loading[:, our_states] if len(our_states) > 1 else 1
    system = layout._replace(loading=readout), np.array([AR]), filtered.step_sd[:, None].copy()
    state, noise = simulate(*system, filtered.start_sd[:, None] * start, shocks, 0)
    np.testing.assert_allclose(state[:, 0], theirs.smoothed_state[their_state], atol=1e-9)
    np.testing.assert_allclose(noise[:, 0], theirs.smoothed_state[5], atol=1e-9)


def test_drawn_states_have_the_smoothers_mean_and_variance(smoothed):
    layout, filtered, y, _, theirs, design = smoothed
    normals = np.random.default_rng(2).standard_normal
    series = np.tile(y[:, None], 20_000)
    ends = whiten(layout, filtered, AR, series)[1]
    origin = Origin(ends, filtered.covariance / 4, filtered.step_sd / 2, 2.0, AR)
    without_noise = design * (np.arange(7) != 5)[:, None]
    for draws, weights, rows in [
        (draw_signal(layout, filtered, AR, series, normals), without_noise, slice(FITTED)),
        (draw_forecasts(layout, [origin], FITTED, normals), design, slice(FITTED, None)),
    ]:
        mean = np.einsum("it,it->t", weights, theirs.smoothed_state)[rows]
        sd = np.sqrt(np.einsum("it,ijt,jt->t", weights, theirs.smoothed_state_cov, weights)[rows])
        assert np.abs((draws.mean(axis=1) - mean) / sd).max() < 0.03
        np.testing.assert_allclose(draws.std(axis=1), sd, rtol=0.025)


def test_the_band_on_the_fitted_rows_is_that_of_the_noise():
    x, noise = np.random.default_rng(6).normal(size=(2, 500, 1))
    structure = build_structure(replace(PLAIN, model="robust"), x, np.arange(500), 400)
    draws = sample(structure, (x + 0.3 * noise)[:400, 0], 400, 0, 1)
    np.testing.assert_allclose(draws.fitted_mean, x[:400, 0], atol=0.08)
    np.testing.assert_allclose(draws.fitted_sd, 0.3 * noise[:400].std(), rtol=0.05)


def test_a_season_moves_only_at_its_boundaries():
    spec = replace(PLAIN, seasons=(Season(3, 4), Season(2)))
    layout = build_structure(spec, np.zeros((48, 0)), np.arange(48), 36).layout
    pattern = np.repeat(np.tile([2.0, -3, 1], 4), 4) + np.tile([0.5, -0.5], 24)
    filtered = blank_filter(36, 5)
    run_filter(layout, np.array([0, -5, 0, -9, 0, -9, 0, -9.0]), pattern[:36], filtered)
    signal = draw_signal(layout, filtered, 0.0, pattern[:36, None], np.zeros)
    ends = whiten(layout, filtered, 0.0, pattern[:36, None])[1]
    origin = Origin(ends, filtered.covariance, filtered.step_sd, 1.0, 0.0)
    forecast = draw_forecasts(layout, [origin], 36, np.zeros)
    np.testing.assert_allclose(np.append(signal, forecast), pattern, atol=1e-3)


def test_selection_agrees_with_listing_every_model():
    random, draws = np.random.default_rng(3), 40_000
    x = random.normal(size=(5, 12)) + random.normal(size=12)
    y = 0.8 * x[0] + random.normal(size=12)
    slab, log_odds = 0.02 * x @ x.T + 0.5 * np.eye(5), np.array([0, -1, 1, -2, 0.0])
    weights, means, squares = [], [], []
    models = np.array(list(itertools.product([False, True], repeat=5)))
    for chosen in models:
        prior, z = np.linalg.inv(slab[np.ix_(chosen, chosen)]), x[chosen]
        spread = np.eye(12) + z.T @ prior @ z
        weights.append(multivariate_normal(cov=spread).pdf(y) * np.exp(log_odds @ chosen))
        gain, mean, variance = prior @ z @ np.linalg.inv(spread), np.zeros(5), np.zeros(5)
        mean[chosen], variance[chosen] = gain @ y, np.diag(prior - gain @ z.T @ prior)
        means.append(mean)
        squares.append(variance + mean**2)
    weights = np.array(weights) / sum(weights)

    work = blank_regression(slab)
    noise = (
        random.logistic(size=(5, draws)),
        random.random((draws, 2)),
        random.normal(size=(5, draws)),
    )
    found = draw_coefficients(work, x, y, log_odds, np.zeros(5, dtype=bool), *noise)
    np.testing.assert_allclose((found != 0).mean(axis=1), weights @ models, atol=0.015)
    np.testing.assert_allclose(found.mean(axis=1), weights @ means, atol=0.015)
    np.testing.assert_allclose((found**2).mean(axis=1), weights @ squares, atol=0.015)


def test_the_robust_chain_agrees_with_integration_over_a_grid():
    random, rows = np.random.default_rng(4), 25
    x = random.normal(size=(rows, 1))
    y = 0.15 * x[:, 0] + 0.4 * random.normal(size=rows) + 0.1 * random.normal(size=rows).cumsum()
    structure = build_structure(replace(PLAIN, model="robust"), x, np.arange(rows), rows)
    chain, visited = Chain(structure, y, 2, (0, 0)), []
    for _ in range(12_000):
        chain.sweep()
        visited.append([*chain.parameters[[0, 3]], np.log(chain.scale), chain.included[0]])

    time, contrast = np.arange(rows), np.diff(np.eye(rows), axis=0)  # the level's start drops out
    walk, lags = np.minimum.outer(time, time), np.abs(time[:, None] - time)
    middles = (np.arange(30) + 0.5) / 30
    ranges = [low + middles * (high - low) for low, high in structure.priors[[0, 3], 2:]]
    scales, points, heights = np.linspace(-7, 1, 90), [], []
    for ar, drift, included in itertools.product(*ranges, [0, 1]):
        drifting = np.exp(drift) >= structure.layout.least_drift
        unit = ar**lags / (1 - ar**2) + drifting * np.exp(2 * drift) * walk
        density = 0.3 / 1.4 + 0.7 * norm.pdf(ar, scale=0.2) if drifting else 1 / 1.4
        values, vectors = np.linalg.eigh(contrast @ unit @ contrast.T)
        a, b = vectors.T @ contrast @ y, included * vectors.T @ contrast @ x[:, 0]
        variances = np.exp(2 * scales)[:, None] * values
        aa, ab, bb = ((u * v / variances).sum(axis=1) for u, v in [(a, a), (a, b), (b, b)])
        fit = np.log(variances).sum(axis=1) + np.log1p(bb) + aa - ab**2 / (1 + bb)
        heights += list(np.log(density) - fit / 2 - scales / 100 - 1e-6 * np.exp(-2 * scales) / 2)
        points += [(ar, drift, scale, included) for scale in scales]
    weights = np.exp(heights - np.max(heights))
    mean = np.average(points, axis=0, weights=weights)
    sd = np.sqrt(np.average((points - mean) ** 2, axis=0, weights=weights))
    assert np.abs((np.mean(visited, axis=0) - mean) / sd).max() < 0.1
    np.testing.assert_allclose(np.std(visited, axis=0), sd, rtol=0.1)


def test_convergence_checks_notice_slow_and_separated_chains():
    white = np.random.default_rng(5).normal(size=(4, 5000))
    assert check_convergence(white).converged
    assert check_convergence(white).effective_draws == pytest.approx(20_000, rel=0.1)
    slow = check_convergence(lfilter([1], [1, -0.8], white))
    assert slow.effective_draws == pytest.approx(20_000 * 0.2 / 1.8, rel=0.2)
    assert not check_convergence(white + np.c_[[0, 0, 0, 1.5]]).converged
    assert not check_convergence(white * [[1], [1], [1], [4]]).converged
