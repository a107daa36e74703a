"""Cluster experiments: choosing the clusters before one, and estimating the effect after it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from knockon.data.columns import Names, Table, as_frame, as_names, column
from knockon.data.ids import joined_name
from knockon.data.network import with_listed_ties
from knockon.data.places import Conley
from knockon.data.sample import ROLES, Sample, Subset
from knockon.errors import OptionError, require_choice, require_count
from knockon.experiment.analysis.contact import MOST_STEPS
from knockon.experiment.analysis.known import (
    as_stratified,
    default_unit,
    require_no_hidden_clusters,
)
from knockon.experiment.analysis.metric import read_denominator
from knockon.experiment.analysis.permutation import spillover_p_value
from knockon.experiment.analysis.scorer import ClusterScorer
from knockon.experiment.planning import choice, inputs, relaxation, wording
from knockon.experiment.planning.objective import Objective
from knockon.experiment.result import ClusterDesign, ClusterEffects
from knockon.experiment.walks import neighbour_shares
from knockon.inference.randomization import MOST_DRAWS
from knockon.inference.rules import variance_rule
from knockon.inference.support import Support, Term, require_enough
from knockon.results.calls import picked, recorded

# With fewer clusters than this, in effect, an interval is too wide to be of use.
USABLE_CLUSTERS = 5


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
    unit: Names | None = None,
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
        unit: The column of ids in `data`, or several that make an id together.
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

    Returns:
        The design, which can draw an assignment and give its power.

    Example:
        >>> ties = ko.preferential_attachment(300)
        >>> design = ko.causal_clustering(ties, spillover=1.0, outcome_sd=1.0)
        >>> assignment = design.assign(seed=1)
    """
    choice.require_one_aim(xi, spillover, outcome_sd, correlation, pre_outcome)
    require_choice("solver", solver, ("multilevel", "sdp"))
    if min_clusters is None:
        min_clusters = USABLE_CLUSTERS if xi is None else 1
    require_count("min_clusters", min_clusters)

    by_id = {"pre_outcome": pre_outcome, "susceptibility": susceptibility, "clusters": clusters}
    units, networks = inputs.gather(network, data, unit, by_id, drop_unknown)
    several = len(as_names(unit)) > 1
    if solver == "sdp":
        relaxation.require_small(len(units.ids))
    rivals = {
        name: units.clustering(given, name)[0] for name, given in choice.by_name(compare).items()
    }
    noise, missing = choice.read_noise(units, outcome_sd, correlation, pre_outcome)
    objective = Objective(
        [neighbour_shares(each.adjacency, radius) for each in networks],
        inputs.network_shares(network_weights, len(networks)),
        units.susceptibility(susceptibility),
        inputs.feedback_share(feedback),
    )
    criterion = choice.make_criterion(
        objective, noise, xi, spillover, bias_weight, share, min_clusters
    )

    if clusters is not None:
        found = choice.given(criterion, units, clusters)
    else:
        found = (choice.relaxed if solver == "sdp" else choice.searched)(criterion, seed, n_jobs)
    return ClusterDesign(
        title="Design of a cluster experiment",
        facts=wording.design_facts(
            networks, criterion, found.chosen, found.lower_bound, xi is None
        ),
        meanings=wording.DESIGN_MEANINGS,
        notes=wording.design_notes(criterion, found.chosen, missing, USABLE_CLUSTERS),
        assumptions=wording.design_assumptions(radius, feedback, noise),
        verdict="individual" if found.individuals_win else "cluster",
        flip_spillover=found.flip,
        lower_bound=found.lower_bound,
        _units=replace(units, frame=None),
        _unit_name=joined_name(unit or "unit"),
        _id_parts=units.frame[as_names(unit)] if units.frame is not None and several else None,
        _criterion=criterion,
        _chosen=found.chosen,
        _cluster_names=found.names,
        _rivals={name: criterion.expect(own, levels=found.levels) for name, own in rivals.items()},
        _levels=found.levels,
        _spillover_stated=xi is None,
        _seed=seed,
    )


@recorded
def cluster_effect(
    data: Table,
    *,
    outcome: str,
    treatment: str = "treatment",
    cluster: str | None = None,
    variance: Conley | None = None,
    covariates: str | Iterable[str] = (),
    pre_outcome: str | None = None,
    denominator: str | None = None,
    network: Any = None,
    unit: Names | None = None,
    spillover: float | None = None,
    radius: int = 1,
    steps: int = 2,
    strata: str | None = None,
    treated: object = None,
    weights: str | None = None,
    subset: Subset | None = None,
    level: float = 0.95,
    draws: int = 999,
    drop_unknown: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
) -> ClusterEffects:
    """Estimate the effect of treating everyone against no one, from randomised clusters.

    Ties between the arms bias the difference in means, so the interval is widened: by `spillover`
    if given, or else by what `network` shows. The spillover that the design expected, which the
    assignment carries in a column, limits the second and stands in when there is no network.

    Args:
        data: A table with a row for each unit.
        outcome: The outcome's column, or the numerator of a ratio.
        treatment: The treatment's column.
        cluster: The column of clusters that were randomised. By default "cluster", and if there is
            no such column, the units themselves.
        variance: `ko.Conley(...)`, to allow for shocks that nearby clusters share.
        covariates: Columns, measured before treatment, to adjust for.
        pre_outcome: The column of earlier outcomes, to adjust for.
        denominator: A column that makes the metric a ratio of sums, such as clicks over visits.
        network: The ties that spillover travels along.
        unit: The column of ids. By default "unit", or the name of the index.
        spillover: The most that a unit's outcome can move when all of its neighbours are treated.
        radius: How many steps away a neighbour may be, 1 or 2.
        steps: How many steps along the network spillover is followed when it is estimated.
        strata: The column of strata or matched pairs. By default "stratum", if it is there.
        treated: The value that means treated, if that is not obvious.
        weights: A column of observation weights.
        subset: The units to average over. The others still count as neighbours.
        level: The level of the interval.
        draws: Reassignments in the spillover test; 0 leaves it out.
        drop_unknown: Leave out ties to ids that are not in the table.
        seed: The seed of the spillover test.
        n_jobs: Threads to use; by default every core. The result does not depend on it.

    Returns:
        The term `overall`, with the cluster-robust interval as `.unwidened`.

    Example:
        >>> ties = ko.preferential_attachment(300)
        >>> design = ko.causal_clustering(ties, spillover=1.0, outcome_sd=1.0)
        >>> table = design.assign().assign(y=np.random.default_rng(0).normal(size=300))
        >>> fit = ko.cluster_effect(table, outcome="y", network=ties)
    """
    require_count("steps", steps, most=MOST_STEPS)
    require_count("draws", draws, least=0, most=MOST_DRAWS)
    bound = None if spillover is None else inputs.spillover_sizes(spillover)[-1]
    if bound and network is None:
        raise OptionError("`spillover` needs the network too, to count the ties between the arms.")
    data, covariates = as_frame(data), as_names([*as_names(covariates), *as_names(pre_outcome)])
    unit = default_unit(data) if unit is None and network is not None else unit
    named, cluster = cluster is not None, cluster or "cluster"
    if not named and cluster not in data.columns:
        column(data, treatment, "treatment")
        require_no_hidden_clusters(data.drop(columns=outcome, errors="ignore"), treatment)
        data = data.assign(cluster=range(len(data)))
    sample = Sample.from_table(**picked(locals(), ROLES))
    sample, blocks = as_stratified(sample, cluster, strata)
    below = read_denominator(sample, denominator)
    sample = replace(sample, outcome=np.where(np.isnan(below), np.nan, sample.outcome))
    require_enough(sample)
    ties = None if network is None else sample.network(network, drop_unknown)
    ties = ties and with_listed_ties(ties, "Spillover between clusters")
    scorer = ClusterScorer(
        sample=sample,
        support=Support.randomised(sample, sample.covariates),
        rule=variance_rule(sample),
        terms=[Term("overall")],
        level=level,
        label="Cluster experiment",
        denominator=below,
        pre_outcome=pre_outcome,
        shares=None if ties is None else neighbour_shares(ties.adjacency, radius),
        strata=None if sample.chance is None else blocks[sample.clusters],
        steps=steps,
        bound=bound,
    )
    test = partial(spillover_p_value, strata=blocks, draws=draws, seed=seed, n_jobs=n_jobs)
    metric = outcome if denominator is None else f"{outcome} per {denominator}"
    return ClusterEffects._describe(scorer, metric, ties, test)
