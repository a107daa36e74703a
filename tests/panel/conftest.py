import numpy as np
import pandas as pd
import pytest

import knockon as ko


@pytest.fixture(scope="session")
def make_rollout():
    """Gives a long table of periods 1 to 4, in which the effect is 1 and trends depend on x."""

    def make(size=400, seed=0):
        random = np.random.default_rng(seed)
        x = random.normal(size=size)
        start = np.where(x + 2 * random.normal(size=size) > 0, random.integers(2, 5, size), 0)
        units = pd.DataFrame({"id": range(size), "x": x, "start": start})
        table = units.merge(pd.DataFrame({"year": range(1, 5)}), how="cross")
        on = (table.start > 0) & (table.year >= table.start)
        level = random.normal(size=size).repeat(4) + 0.3 * table.x * table.year
        return table.assign(on=on.astype(int), y=level + on + random.normal(size=len(table)))

    return make


@pytest.fixture(scope="session")
def study():
    """Fits such a table, with linear models unless told otherwise."""
    usual = {"outcome": "y", "start": "start", "covariates": ["x"], "unit": "id", "time": "year"}
    usual |= {"outcome_model": "linear", "treatment_model": "linear", "n_jobs": 1}
    return lambda table, **options: ko.event_study(table, **usual | options)
