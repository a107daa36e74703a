"""The effect of treating everyone, from a finished cluster experiment."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from knockon.data.columns import Table, as_frame, as_names
from knockon.data.network import as_network
from knockon.data.sample import Sample, Subset
from knockon.errors import OptionError, listing, require_count, require_level
from knockon.experiment.analysis.allowance import (
    allow_estimated,
    allow_stated,
    allow_without_network,
    expected_bias,
    span,
)
from knockon.experiment.analysis.contact import MOST_STEPS, Contact
from knockon.experiment.analysis.intervals import Comparison, widened
from knockon.experiment.analysis.known import STRATUM
from knockon.experiment.analysis.metric import Experiment
from knockon.experiment.analysis.permutation import spillover_p_value
from knockon.experiment.planning.inputs import spillover_sizes
from knockon.experiment.planning.objective import neighbour_shares
from knockon.results.base import format_number
from knockon.results.calls import recorded
from knockon.results.effects import NO_INTERVAL, SOUND, Effects, effect_table

MOST_DRAWS = 1_000_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClusterEffects(Effects):
    """What `cluster_effect` returns. A figure that was not asked for, or has no meaning, is NaN."""

    degrees_of_freedom: float
    unwidened: tuple[float, float]  # the cluster-robust interval, with no room for spillover
    corrected: tuple[float, float]  # the estimate with no contact between arms, and its std error
    spillover_p_value: float


@recorded
def cluster_effect(
    data: Table,
    *,
    outcome: str,
    treatment: str = "treatment",
    cluster: str = "cluster",
    covariates: str | Iterable[str] = (),
    pre_outcome: str | None = None,
    denominator: str | None = None,
    network: Any = None,
    unit: str | None = None,
    spillover: float | None = None,
    radius: int = 1,
    steps: int = 2,
    strata: str | None = None,
    treated: object = None,
    weights: str | None = None,
    subset: "Subset | None" = None,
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
        cluster: The column of clusters that were randomised.
        covariates: Columns, measured before treatment, to adjust for.
        pre_outcome: The column of earlier outcomes, to adjust for.
        denominator: A column that makes the metric a ratio of sums, such as clicks over visits.
        network: The ties that spillover travels along.
        unit: The column of ids. By default "unit", or the name of the index.
        spillover: The most that a unit's outcome can move when all of its neighbours are treated.
        radius: How many steps away a neighbour may be, 1 or 2.
        steps: How many steps along the network spillover is followed when it is estimated.
        strata: The column of strata, for the spillover test. By default "stratum", if it is there.
        treated: The value that means treated, if that is not obvious.
        weights: A column of observation weights.
        subset: The units to average over. The others still count as neighbours.
        level: The level of the interval.
        draws: Reassignments in the spillover test; 0 leaves it out.
        drop_unknown: Leave out ties to ids that are not in the table.
        seed: The seed of the spillover test.
        n_jobs: Threads to use; by default every core. The result does not depend on it.
    """
    require_level(level)
    require_count("steps", steps, most=MOST_STEPS)
    require_count("draws", draws, least=0, most=MOST_DRAWS)
    require_count("seed", seed, least=0)
    bound = None if spillover is None else spillover_sizes(spillover)[-1]
    if bound and network is None:
        raise OptionError("`spillover` needs the network too, to count the ties between the arms.")
    frame = as_frame(data)
    adjusted = as_names([*as_names(covariates), *as_names(pre_outcome)])
    sample = Sample.from_table(
        frame,
        outcome=outcome,
        treatment=treatment,
        covariates=adjusted,
        treated=treated,
        unit=unit if network is None else unit or id_column(frame),
        cluster=cluster,
        weights=weights,
        subset=subset,
    )
    if strata is None and network is not None and STRATUM in frame.columns:
        strata = STRATUM
    run = Experiment.of(sample, cluster, strata, pre_outcome, denominator)
    comparison = Comparison(run.outcome, run.treatment, run.covariates, run.clusters)
    plain, facts = comparison.plain, experiment_facts(sample, run, adjusted)

    corrected, test, crossing = None, np.nan, 0.0
    if network is not None:
        assert sample.ids is not None
        ties = as_network(network).aligned(sample.ids, drop_unknown=drop_unknown)
        shares = neighbour_shares(ties.adjacency, radius)
        contact = Contact(shares, sample.treatment, run.labels, run.used, run.mass, steps)
        corrected, crossing = comparison.corrected(contact), contact.crossing
        facts["Network"] = f"{ties.describe()}; {crossing / 2:.1%} of ties join the arms"
        if draws:
            test = spillover_p_value(
                contact, run.outcome, run.covariates, run.strata, draws, seed, n_jobs
            )

    if bound is not None:
        allowance = allow_stated(plain, corrected, crossing, bound, level)
    elif network is not None:
        allowance = allow_estimated(plain, corrected, expected_bias(frame, run), level)
    else:
        allowance = allow_without_network(plain, expected_bias(frame, run), level)

    robust, interval = widened(plain, level), allowance.interval
    facts["Cluster-robust"] = f"{span(robust, plain)}, on {plain.freedom:,.1f} degrees of freedom"
    facts["Widened"] = allowance.description
    if not np.isnan(test):
        facts["Spillover test"] = f"p = {test:.3f} for no spillover between clusters"
    table = effect_table(["overall"], plain.estimate, plain.std_error, level=level)
    table[["conf_low", "conf_high", "p_value"]] = interval.low, interval.high, interval.p_value
    table["status"] = SOUND if np.isfinite(interval.low) else NO_INTERVAL
    notes = [allowance.note, allowance.width_note(robust), *missing_notes(sample, run)]
    return ClusterEffects(
        title="Effect in a cluster experiment",
        _table=table,
        level=level,
        outcome_name=outcome if denominator is None else f"{outcome} per {denominator}",
        meanings={"overall": "Everyone treated, against no one."},
        facts=facts,
        notes=tuple(filter(None, notes)),
        assumptions=("Whole clusters were assigned at random.", allowance.assumption),
        degrees_of_freedom=plain.freedom,
        unwidened=(robust.low, robust.high),
        corrected=(corrected.estimate, corrected.std_error) if corrected else (np.nan, np.nan),
        spillover_p_value=test,
    )


def id_column(frame: pd.DataFrame) -> str:
    if "unit" in frame.columns:
        return "unit"
    if frame.index.name is None:
        raise OptionError("Name the column of ids with `unit`, to match rows to the network.")
    return frame.index.name


def experiment_facts(sample: Sample, run: Experiment, adjusted: list[str]) -> dict[str, str]:
    count, treated = len(run.clusters.sizes), int((run.clusters.sums(run.treatment) > 0).sum())
    effective = run.clusters.effective_count
    means = [format_number(run.outcome[run.treatment == arm].mean()) for arm in (1, 0)]
    return {
        "Units": sample.by_arm(run.used),
        "Clusters": f"{count:,} ({treated:,} treated), in effect {effective:,.0f}",
        "Arms": f"{means[0]} treated, {means[1]} untreated",
        "Adjusted for": listing(adjusted, most=8) or "nothing",
    }


def missing_notes(sample: Sample, run: Experiment) -> list[str]:
    notes = []
    if run.missing.any():
        notes.append(
            f"Units with no outcome: {sample.by_arm(run.missing)}. They are left out of the "
            "comparison, which is biased if treatment changed who is missing."
        )
    if (gaps := sample.covariates.incomplete & run.used).any():
        notes.append(f"Units with a missing covariate, filled and flagged: {sample.by_arm(gaps)}.")
    return notes
