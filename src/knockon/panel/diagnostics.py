"""The tables that show what an event study rests on."""

import numpy as np
import pandas as pd

from knockon.arrays import Floats
from knockon.errors import OptionError
from knockon.inference.scorer import Scorer
from knockon.panel.averages import EVENT_TIME
from knockon.panel.cells import Cells
from knockon.panel.plan import RolloutPlan


def control_counts(plan: RolloutPlan) -> pd.DataFrame:
    timing, main = plan.timing, next(iter(plan.timing.dates))
    rows = []
    for time, seen in enumerate(plan.rollout.seen):
        treated = timing.treated <= time
        flags = {"treated": treated}
        if timing.exposed is not None:
            flags["exposed"] = (timing.exposed <= time) & ~treated
        flags["controls"] = timing.controls(main, time)
        rows.append({name: np.count_nonzero(each & seen) for name, each in flags.items()})
    return pd.DataFrame(rows, plan.rollout.periods.labels.rename("time")).reset_index()


def propensities(cells: Cells, term: str) -> pd.DataFrame:
    """Those of the term's comparisons at event time 0."""
    rollout, tables = cells.plan.rollout, []
    places = np.flatnonzero((cells.keys["term"] == term) & (cells.keys[EVENT_TIME] == 0)).tolist()
    for place, fitted in zip(places, cells.fitted(places), strict=True):
        for _, units, scorer in fitted.parts[:1]:
            columns = {
                "unit": rollout.sample.labels[units],
                "cohort": rollout.periods.labels[cells.comparisons[place].cohort],
                "treated": scorer.sample.treatment == 1,
                "propensity": scorer.support.propensity,
            }
            tables.append(pd.DataFrame(columns))
    if not tables:
        raise OptionError(f"{term!r} is withheld, so it has no propensities.")
    return pd.concat(tables, ignore_index=True)


def weights(scorer: Scorer, sides: tuple[Floats, Floats]) -> pd.DataFrame:
    """Each unit on either side, with weights that average 1 over the population."""
    table = pd.concat(
        pd.DataFrame({"arm": arm, "unit": scorer.sample.labels, "weight": side})
        for arm, side in zip(("treated", "untreated"), sides, strict=True)
    )
    table["weight"] *= len(scorer.population)
    return table[table["weight"].abs() > 1e-9].reset_index(drop=True)
