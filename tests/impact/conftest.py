import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def sales():
    """120 days in which `units` follows `visits`, and rises by 10 from 1 April."""
    random = np.random.default_rng(0)
    day = pd.date_range("2024-01-01", periods=120)
    visits = 100 + 3 * random.normal(size=120).cumsum()
    units = 2 * visits + random.normal(size=120) + 10 * (day >= "2024-04-01")
    weather = random.normal(size=120)
    return pd.DataFrame({"day": day, "units": units, "visits": visits, "weather": weather})


@pytest.fixture
def fit_sales():
    import knockon as ko

    def fit(data, **options):
        defaults = {"outcome": "units", "time": "day", "start": "2024-04-01", "draws": 400}
        return ko.causal_impact(data, **defaults | options)

    return fit
