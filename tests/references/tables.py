"""The simulated table that other packages' figures in figures.json were made on."""

import numpy as np
import pandas as pd
from scipy.special import expit

COVARIATES = ["x1", "x2", "x3"]


def people(size=2000):
    random = np.random.default_rng(2024)
    x1, x2, keen, noise, level = random.normal(size=(5, size))
    x3 = 1.0 * (random.random(size) < 0.4)
    d = 1 * (random.random(size) < expit(-0.3 + 0.5 * x1 - 0.4 * x3))
    offer = 1 * (random.random(size) < expit(0.3 * x2))
    took = 1 * (keen + 2 * offer > 1)
    base = x1 + 0.5 * x2 + 0.3 * x2**2 + x3 + noise
    outcomes = {"y": base + d * (1 + x1), "y_took": base + keen + took, "before": level + x1}
    columns = {"x1": x1, "x2": x2, "x3": x3, "d": d, "offer": offer, "took": took, **outcomes}
    return pd.DataFrame(columns).assign(id=range(size), fold=np.arange(size) % 4)
