import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


def _draw(units=400, seed=0):
    rng = np.random.default_rng(seed)
    x1, x2 = rng.uniform(-1.7, 1.7, (2, units))
    bend = x2**2 - 1.7**2 / 3
    chance = expit(-0.3 + 0.5 * x1 + 0.6 * bend)
    d = (rng.random(units) < chance) * 1
    y = 3 + x1 + 1.5 * bend + d * (1 + 0.5 * x1) + rng.normal(size=units)
    columns = {"x1": x1, "x2": x2, "bend": bend, "chance": chance, "d": d, "y": y}
    return pd.DataFrame(columns).assign(
        fold=np.arange(units) % 3,
        village=np.arange(units) // 8,
        w=rng.uniform(0.5, 2, units),
        z=np.where(rng.random(units) < 0.85, d, 1 - d),
        region=rng.choice(["north", "south", "west"], units),
    )


@pytest.fixture(scope="session")
def draw():
    """Makes a confounded table whose average effect is 1. Right models use x1 and bend."""
    return _draw


@pytest.fixture
def table():
    return _draw()


@pytest.fixture(scope="session")
def roles():
    return {"outcome": "y", "treatment": "d", "covariates": ["x1", "bend"]}


@pytest.fixture(scope="session")
def forests(roles):
    return roles | {"outcome_model": "forest", "treatment_model": "forest"}


@pytest.fixture(scope="session")
def linear(roles):
    return roles | {"outcome_model": "linear", "treatment_model": "linear"}
