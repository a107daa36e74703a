"""Choosing the clusters of an experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from knockon.data.columns import Table, as_names
from knockon.errors import OptionError, require_choice, require_count
from knockon.experiment.planning import inputs, relaxation, wording
from knockon.experiment.planning.criterion import Candidate, Criterion, coarsen, solutions
from knockon.experiment.planning.noise import Noise, StatedNoise
from knockon.experiment.planning.objective import Objective, neighbour_shares
from knockon.experiment.result import ClusterDesign
from knockon.parallel import worker_count
from knockon.results.calls import recorded

# With fewer clusters than this, in effect, an interval is too wide to be of use.
USABLE_CLUSTERS = 5
MOST_FEEDBACK = 0.9


@recorded
def causal_clustering(
    network: Any,
    *,
    xi: float | Sequence[float] | None = None,
    spillover: float | Sequence[float] | None = None,
    outcome_sd: float | None = None,
    correlation: float | None = None,
    pre_outcome: Any = None,
    data: Table = None,
    unit: str | None = None,
    susceptibility: Any = None,
    radius: int = 1,
    feedback: float = 0.0,
    network_weights: Sequence[float] | None = None,
    compare: str | Sequence[str] | Mapping[str, Any] = (),
    clusters: Any = None,
    share: float = 0.5,
    bias_weight: float = 1.0,
    min_clusters: int | None = None,
    solver: str = "multilevel",
    drop_unknown: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
) -> ClusterDesign:
    """Choose the clusters, and how many, that estimate the effect of treating everyone best.

    Give `spillover` with `pre_outcome` or `outcome_sd`, or else `xi`. Values for units are a
    Series or dict by id, or the name of a column of `data`.

    Args:
        network: A Network, or a list of them if it is unclear which carries the spillover.
        xi: The weight on cluster size in xi * S + b^2, or the two ends of a range.
        spillover: How much a unit's outcome moves when all of its neighbours are treated, or the
            two ends of a range.
        outcome_sd: The outcome's standard deviation.
        correlation: With `outcome_sd`, the correlation within a cluster. By default 1, the worst.
        pre_outcome: Each unit's earlier outcome, from which each clustering's variance is found.
        data: A table with a row for each unit.
        unit: The column of ids in `data`.
        susceptibility: How much spillover each unit takes, relative to the others.
        radius: How many steps spillover reaches, 1 or 2.
        feedback: If outcomes affect one another, the share of spillover that each step passes on.
        network_weights: The weight of each of several networks. By default they are equal.
        compare: Your own clusterings, to score beside the chosen one: columns, or a dict by name.
        clusters: Your own clustering, to use in place of a search.
        share: The share of clusters to be treated.
        bias_weight: The weight on squared bias, where variance has weight 1.
        min_clusters: The fewest effective clusters, 1 / S, to accept. By default 5; 1 with `xi`.
        solver: "multilevel", or "sdp" for the relaxation and its lower bound on small networks.
        drop_unknown: Leave out ties to ids that are not in `data`.
        seed: The seed of the search.
        n_jobs: Threads to use; by default every core. The result does not depend on it.
    """
    require_one_aim(xi, spillover, outcome_sd, correlation, pre_outcome)
    require_choice("solver", solver, ("multilevel", "sdp"))
    if min_clusters is None:
        min_clusters = USABLE_CLUSTERS if xi is None else 1
    require_count("min_clusters", min_clusters)
    require_count("seed", seed, least=0)
    worker_count(n_jobs)

    by_id = {"pre_outcome": pre_outcome, "susceptibility": susceptibility, "clusters": clusters}
    units, networks = inputs.gather(network, data, unit, by_id, drop_unknown)
    if solver == "sdp":
        relaxation.require_small(len(units.ids))
    rivals = {name: units.clustering(given, name)[0] for name, given in by_name(compare).items()}
    noise, missing = read_noise(units, outcome_sd, correlation, pre_outcome)
    objective = Objective(
        [neighbour_shares(each.adjacency, radius) for each in networks],
        inputs.network_shares(network_weights, len(networks)),
        units.susceptibility(susceptibility),
        inputs.number("feedback", feedback, high=MOST_FEEDBACK, ends="[]"),
    )
    criterion = make_criterion(objective, noise, xi, spillover, bias_weight, share, min_clusters)

    names, bound = None, None
    levels: list[Candidate] = []
    if clusters is not None:
        labels, names = units.clustering(clusters, "clusters")
        chosen = criterion.expect(labels, criterion.xis[0] if len(criterion.xis) == 1 else np.nan)
        flip, winner = criterion.flip([chosen]), criterion.best([criterion.individuals(), chosen])
    else:
        chosen, flip, levels = search(criterion, seed, n_jobs)
        if solver == "sdp":
            labels, bound = relaxation.relax_and_round(objective, chosen.xi, seed)
            chosen = criterion.expect(labels, chosen.xi, levels)
            flip = flip if chosen.individual else criterion.flip([chosen])
        winner = chosen

    design = ClusterDesign(
        title="Design of a cluster experiment",
        verdict="individual" if winner.individual else "cluster",
        flip_spillover=flip,
        lower_bound=bound,
        _units=replace(units, frame=None),
        _unit_name=unit or "unit",
        _criterion=criterion,
        _chosen=chosen,
        _cluster_names=names,
        _rivals={name: criterion.expect(labels, levels=levels) for name, labels in rivals.items()},
        _levels=tuple(levels),
        _spillover_stated=xi is None,
        _seed=seed,
    )
    return replace(
        design,
        facts=wording.design_facts(networks, criterion, chosen, bound, stated=xi is None),
        meanings=wording.DESIGN_MEANINGS,
        notes=wording.design_notes(criterion, chosen, missing, USABLE_CLUSTERS),
        assumptions=wording.design_assumptions(radius, feedback, noise),
    )


def search(
    criterion: Criterion, seed: int, n_jobs: int | None
) -> tuple[Candidate, float, list[Candidate]]:
    """The best clustering, the spillover at which the verdict flips, and any levels tried."""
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
    return best, criterion.flip(weighed), levels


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
