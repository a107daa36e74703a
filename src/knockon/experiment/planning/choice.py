"""Three ways to arrive at a clustering: take the user's, search for one, or solve a relaxation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from knockon.data.columns import as_names
from knockon.errors import OptionError
from knockon.experiment.planning import inputs, relaxation
from knockon.experiment.planning.criterion import Candidate, Criterion, coarsen, solutions
from knockon.experiment.planning.noise import Noise, StatedNoise
from knockon.experiment.planning.objective import Objective


class Choice(NamedTuple):
    chosen: Candidate
    flip: float  # clusters beat individual randomisation above this spillover
    individuals_win: bool
    levels: tuple[Candidate, ...] = ()  # the coarsening levels that were tried, if any
    names: pd.Index | None = None  # the user's own, for each cluster
    lower_bound: float | None = None


def given(criterion: Criterion, units: inputs.Units, clusters: Any) -> Choice:
    labels, names = units.clustering(clusters, "clusters")
    chosen = criterion.expect(labels, criterion.xis[0] if len(criterion.xis) == 1 else np.nan)
    winner = criterion.best([criterion.individuals(), chosen])
    return Choice(chosen, criterion.flip([chosen]), winner.individual, names=names)


def relaxed(criterion: Criterion, seed: int, n_jobs: int | None) -> Choice:
    """The relaxation's rounded solution, at the xi that the search settles on."""
    found = searched(criterion, seed, n_jobs)
    labels, bound = relaxation.relax_and_round(criterion.objective, found.chosen.xi, seed)
    chosen = criterion.expect(labels, found.chosen.xi, found.levels)
    flip = found.flip if chosen.individual else criterion.flip([chosen])
    return Choice(chosen, flip, chosen.individual, found.levels, lower_bound=bound)


def searched(criterion: Criterion, seed: int, n_jobs: int | None) -> Choice:
    levels: list[Candidate] = []
    if criterion.xis:
        weighed = solutions(criterion, seed, n_jobs)
        if not all(map(criterion.admits, weighed)):
            levels = coarsen(criterion, seed)
            pair = criterion.score(criterion.objective.closest_pair(), levels[0].xi)
            weighed = list(filter(criterion.admits, [*weighed, *levels, pair]))
    else:
        weighed = levels = coarsen(criterion, seed)
    best = criterion.best(weighed)
    if not best.individual:
        weighed = [best]
    elif criterion.xis:
        weighed = [criterion.score(criterion.objective.closest_pair())]
    return Choice(best, criterion.flip(weighed), best.individual, tuple(levels))


def require_one_aim(
    xi: Any, spillover: Any, outcome_sd: Any, correlation: Any, pre_outcome: Any
) -> None:
    given = tuple(value is not None for value in (xi, spillover, outcome_sd, pre_outcome))
    if given not in ((1, 0, 0, 0), (0, 1, 1, 0), (0, 1, 0, 1)):
        raise OptionError(
            "Give the `spillover` that you expect with one of `pre_outcome` and `outcome_sd`, "
            "or else `xi` alone."
        )
    if correlation is not None and outcome_sd is None:
        raise OptionError("`correlation` goes with `outcome_sd`, which was not given.")


def by_name(compare: Any) -> Mapping[str, Any]:
    if isinstance(compare, Mapping):
        return compare
    if isinstance(compare, str | list | tuple) and all(isinstance(c, str) for c in compare):
        return {name: name for name in as_names(compare)}
    return {str(getattr(compare, "name", None) or "yours"): compare}


def read_noise(
    units: inputs.Units, outcome_sd: float | None, correlation: float | None, pre_outcome: Any
) -> tuple[Noise, int]:
    """The noise, and the number of missing earlier outcomes. With xi, its spread is the unit."""
    if pre_outcome is not None:
        return units.earlier(pre_outcome)
    return inputs.stated_noise(StatedNoise(1.0), outcome_sd, correlation), 0


def make_criterion(
    objective: Objective,
    noise: Noise,
    xi: Any,
    spillover: Any,
    bias_weight: float,
    share: float,
    min_clusters: int,
) -> Criterion:
    """Work out xi from the spillover, or the other way round: xi = psi / (weight * spillover^2)."""
    bias_weight = inputs.number("bias_weight", bias_weight)
    share = inputs.number("share", share, high=1)
    xis: tuple[float, ...] = ()
    sizes = () if spillover is None else inputs.spillover_sizes(spillover)
    if isinstance(noise, StatedNoise):
        ratio = noise.sd**2 * noise.correlation / (share * (1 - share) * bias_weight)
        if xi is not None:
            xis = inputs.number_or_range("xi", xi, low=0)[::-1]
            sizes = tuple((ratio / value) ** 0.5 for value in xis)
        elif not objective.feedback:
            xis = tuple(ratio / size**2 if size**2 else np.inf for size in sizes)
    return Criterion(objective, noise, sizes, xis, bias_weight, share, min_clusters)
