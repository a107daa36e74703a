"""`study`: the bias, error and coverage of estimators over repeated simulations."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from knockon.arguments import checked
from knockon.errors import OptionError, listing, require_count
from knockon.network.result import NetworkEffects
from knockon.parallel import map_tasks
from knockon.results.effects import Effects
from knockon.simulation.simulator import Simulation

_REPLICATIONS_PER_TASK = 10
_TERMS = ("mean", "direct", "spillover", "total", "overall", "contrast")


@checked
def study(
    simulation: Simulation,
    estimators: Mapping[str, Callable[[Simulation], Effects]],
    *,
    replications: int = 200,
    seed: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Redraw a simulation many times on its network, and score each estimator against the truth.

    Each estimator takes a `Simulation`. A row's truth is at its `policy` and `baseline` if the tidy
    table has those columns, and otherwise at the simulation's. Withheld rows count towards
    `withheld` and nothing else. The work goes through joblib, so it runs on any of its backends.

    Returns:
        For each estimator and term: its truth, bias, error, coverage and share withheld.

    Example:
        >>> def aaipw(draw):
        ...     return ko.aaipw(draw.units, draw.network, **draw.roles, policy=0.7, baseline=0.3)
        >>> scores = ko.study(ko.simulate(n=400), {"aaipw": aaipw}, replications=4, n_jobs=1)
    """
    if not estimators:
        raise OptionError('`estimators` must be a dict of named functions, as in {"aaipw": fit}.')
    require_count("replications", replications, least=2, most=10_000_000)
    seeds = np.random.default_rng(seed).integers(2**62, size=replications).tolist()

    def run(batch: list[int]) -> pd.DataFrame:
        draws = map(simulation.redraw, batch)
        tables = [
            (name, _comparable(name, fit(draw), draw))
            for draw in draws
            for name, fit in estimators.items()
        ]
        names, frames = zip(*tables, strict=True)
        return pd.concat(frames, keys=names, names=["estimator", None]).reset_index(0)

    step = _REPLICATIONS_PER_TASK
    batches = [seeds[start : start + step] for start in range(0, replications, step)]
    rows = pd.concat(map_tasks(run, batches, n_jobs, "Replications", prefer="processes"))
    keys = [name for name in ("estimator", "term", "policy", "baseline") if name in rows]
    scores = []
    for values, group in rows[rows["term"] != "contrast"].groupby(keys, sort=False, dropna=False):
        row = dict(zip(keys, values, strict=True))
        policy, baseline = (
            getattr(simulation, key) if pd.isna(row.get(key)) else row[key]
            for key in ("policy", "baseline")
        )
        scores.append(row | _score(group, simulation.true_effects(policy, baseline)[row["term"]]))
    return pd.DataFrame(scores)


def _comparable(name: str, result: Effects, simulation: Simulation) -> pd.DataFrame:
    """The tidy table, unless it would be scored against the truth of some other question."""
    table = result.tidy()
    if "group" in table or not table["term"].isin(_TERMS).all():
        raise OptionError(
            f"Estimator {name!r} must give effects on the whole network, as the truth does: "
            f"{listing(_TERMS[:-1])}."
        )
    for key, chances in result.policies.items() if isinstance(result, NetworkEffects) else ():
        used, true = chances[0], getattr(simulation, key)
        if key not in table and not isinstance(used, str) and not np.allclose(used, true):
            raise OptionError(
                f"Estimator {name!r} took a {key} of {used:.3g}, which is not the simulation's. "
                "Pass it policy=draw.policy and baseline=draw.baseline."
            )
    return table


def _score(rows: pd.DataFrame, truth: float) -> dict[str, Any]:
    error, intervals = rows["estimate"] - truth, rows.dropna(subset="conf_low")
    return {
        "truth": truth,
        "bias": error.mean(),
        "rmse": np.sqrt((error**2).mean()),
        "sd": error.std(),
        "std_error": rows["std_error"].mean(),
        "coverage": ((intervals["conf_low"] <= truth) & (truth <= intervals["conf_high"])).mean(),
        "withheld": error.isna().mean(),
    }
