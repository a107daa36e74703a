import numpy as np
import pandas as pd
import pytest

import knockon as ko


@pytest.fixture(scope="session")
def people():
    """The effect is 2 * age. Age also confounds, and some incomes are missing."""
    rng, rows = np.random.default_rng(0), 2000
    table = pd.DataFrame({"age": rng.random(rows), "income": rng.normal(size=rows)})
    table["town"] = rng.choice(["north", "south", "east"], rows)
    table["took"] = (rng.random(rows) < 0.3 + 0.4 * table.age).astype(int)
    table["dose"] = table.age + rng.normal(size=rows)
    noise = table.age + (table.town == "east") + rng.normal(size=rows)
    return table.assign(
        score=noise + 2 * table.age * table.took,
        response=noise + 2 * table.age * table.dose,
        income=table.income.mask(rng.random(rows) < 0.1),
        id=[f"p{row:04d}" for row in range(rows)],
        school=rng.integers(150, size=rows),
        weight=rng.uniform(0.5, 2, rows),
        older=table.age > 0.5,
    )


@pytest.fixture(scope="session")
def grow(people):
    def fit(table=people, **options):
        roles = {"outcome": "score", "treatment": "took", "covariates": ["age", "income", "town"]}
        return ko.causal_forest(table, **roles | {"trees": 100} | options)

    return fit


@pytest.fixture(scope="session")
def fit(grow):
    return grow(trees=400)


@pytest.fixture(scope="session")
def scores(fit, people):
    """The doubly robust scores of the ATE, written plainly."""
    fitted, chance = fit._scorer.model.fitted, fit.propensity
    residual = people.score - fitted.baseline - people.took * fitted.effect
    return (fitted.effect + (people.took - chance) / (chance * (1 - chance)) * residual).to_numpy()
