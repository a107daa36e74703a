"""Harder cases for the forests' intervals. Each maps a seed to {name: (tidy row, true value)}."""

import numpy as np
import pandas as pd
from scipy.special import expit

import knockon as ko

ROWS, TREES = 2_000, 200
COVARIATES = ["a", "b", "c", "d", "e"]


def _covariates(seed):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.random((ROWS, len(COVARIATES))), columns=COVARIATES)


def _fit(table, seed, **options):
    options = {"covariates": COVARIATES, "trees": TREES, "seed": seed, "n_jobs": 1} | options
    return ko.causal_forest(table, outcome="y", treatment="w", **options)


def _row(result, position=0):
    return result.tidy().iloc[position]


def continuous(seed):
    rng, t = _covariates(seed)
    t["w"] = t.a + (0.5 + t.b / 2) * rng.normal(size=ROWS)
    t["y"] = t.a + t.c + 2 * t.b * t.w + rng.normal(size=ROWS)
    fit = _fit(t, seed)
    return {
        "continuous treatment: ATE": (_row(fit), 1),
        "continuous treatment: projection's slope": (_row(fit.best_linear_projection("b"), 1), 2),
    }


def clustered(seed):
    rng, t = _covariates(seed)
    t["school"] = school = rng.integers(100, size=ROWS)
    treated, shock, gain = rng.random(100) < 0.5, rng.normal(size=100), rng.normal(size=100)
    t["w"] = treated[school]
    t["y"] = t.a + shock[school] + (2 * t.b + gain[school] / 2) * t.w + rng.normal(size=ROWS)
    return {"100 clusters, treated whole: ATE": (_row(_fit(t, seed, cluster="school")), 1)}


def messy(seed):
    rng, t = _covariates(seed)
    region, gap = rng.integers(40, size=ROWS), rng.random(ROWS) < 0.2
    t["w"] = rng.random(ROWS) < 0.3 + 0.2 * (region % 2) + 0.2 * gap
    t["y"] = region % 2 + gap + 2 * t.b * t.w + rng.normal(size=ROWS)
    t = t.assign(region=region.astype(str) + "r", c=t.c.mask(gap), weight=0.5 + t.b)
    fit = _fit(t, seed, covariates=[*COVARIATES, "region"], weights="weight")
    return {"weights, gaps and 40 categories: ATE": (_row(fit), 7 / 6)}


def rare(seed):
    rng, t = _covariates(seed)
    t["w"] = rng.random(ROWS) < 0.1 * t.a
    t["y"] = t.a + t.c + 1.5 * t.a * t.w + rng.normal(size=ROWS)
    return {"5% treated: ATT": (_row(_fit(t, seed, estimand="att")), 1)}


def constant(seed):
    rng, t = _covariates(seed)
    t["w"] = rng.random(ROWS) < expit(2 * t.a - 1)
    t["y"] = t.a + t.c + t.w + rng.normal(size=ROWS)
    fit = _fit(t, seed)
    return {
        "constant effect: overlap effect": (_row(fit.average("overlap")), 1),
        "constant effect: lowest quartile's ATE": (_row(fit.by("a", bins=4)), 1),
        "constant effect: AUTOC": (_row(fit.rank_effects()), 0),
        "constant effect: calibration test": (_row(fit.calibration(), 1), None),
    }


def panel(seed, rows=ROWS):
    """A long table in which trends and group both depend on `a`; and each unit's effect, 2b."""
    rng = np.random.default_rng(seed)
    t = pd.DataFrame(rng.random((rows, len(COVARIATES))), columns=COVARIATES).assign(id=range(rows))
    t["w"] = rng.random(rows) < expit(2 * t.a - 1)
    level = 3 * t.w + 2 * rng.normal(size=rows)
    before = t.assign(time=0, y=level + rng.normal(size=rows))
    after = t.assign(time=1, y=level + 2 * t.a + 2 * t.b * t.w + rng.normal(size=rows))
    return pd.concat([before, after]), 2 * t.b.to_numpy()


def fit_panel(table, **options):
    names = {"outcome": "y", "treatment": "w", "unit": "id", "time": "time"}
    return ko.did_forest(table, **names, covariates=COVARIATES, **options)


def differenced(seed):
    fit = fit_panel(panel(seed)[0], trees=TREES, seed=seed, n_jobs=1)
    return {"first differences: ATT": (_row(fit), 1)}


SCENARIOS = (continuous, clustered, messy, rare, constant, differenced)
