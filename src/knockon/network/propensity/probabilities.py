"""The probability of each unit's observed exposure: under a model, a known design or a policy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit, xlog1py, xlogy

from knockon.arrays import Flags, Floats, Ints
from knockon.data.ties import entry_rows, with_values
from knockon.models.assignment import Draw
from knockon.network.counts import CountLaw
from knockon.network.exposure import Exposure, SaturationExposure
from knockon.network.policies import Policy
from knockon.network.propensity.neighbourhood_law import exposure_laws
from knockon.network.setting import Stream
from knockon.parallel import map_chunks

_ERROR_CHECKS = 100
_DRAWS_AT_ONCE = 50


@dataclass(frozen=True, eq=False)
class Law:
    """Log probabilities under an auto-logistic model, and their derivatives."""

    log_probability: Floats
    own_slope: Floats  # in the unit's own field
    member_slope: Floats  # in the field of each entry of the reach
    eta_slope: Floats
    approximate: Flags


def auto_logistic_law(
    exposure: Exposure,
    fields: Floats,
    eta: float,
    *,
    with_own: bool,
    units: Ints | None = None,
    reverse: bool = False,
) -> Law:
    """The law with P(A) proportional to exp(sum of field_i A_i + eta sum of t_ij A_i A_j)."""
    setting, levels = exposure.setting, exposure.levels
    size, reach = len(setting), setting.reach
    units = np.arange(size) if units is None else units
    results = (*(np.zeros(n) for n in (size, size, reach.nnz, size)), np.zeros(size, dtype=bool))
    none = np.empty(0, dtype=np.int64)
    arguments: tuple[Any, ...] = (
        (reach.indptr, reach.indices, exposure.classes),
        _ties_once(setting.ties, keep=eta != 0),
        (np.array(fields, dtype=np.float64), setting.sent, setting.ties @ setting.sent),
        float(eta),
        (none, none) if levels is None else (levels.starts, levels.table),
        (with_own, exposure.whole_vector, reverse),
        results,
    )
    map_chunks(
        lambda start, stop: exposure_laws(units[start:stop], *arguments),
        len(units),
        chunk=max(400, size // 500),
        n_jobs=setting.n_jobs,
        label="Neighbourhood propensities",
    )
    return Law(*results)


def approximation_error(exposure: Exposure, law: Law, fields: Floats, eta: float) -> float:
    """The typical relative error of the approximate probabilities, from redoing some in reverse."""
    units = np.flatnonzero(law.approximate)
    units = units[:: -(-len(units) // _ERROR_CHECKS)].copy()
    with_own = not exposure.setting.separate_spillover
    again = auto_logistic_law(exposure, fields, eta, with_own=with_own, units=units, reverse=True)
    return float(np.abs(again.log_probability - law.log_probability)[units].mean())


def log_policy_probability(exposure: Exposure, policy: Policy) -> Floats:
    """Of the others' observed exposure, when each is treated by an independent coin."""
    setting, chance = exposure.setting, policy.probability
    treated, size = setting.treated_in_reach, setting.reach_size
    if isinstance(exposure, SaturationExposure):
        return np.where(exposure.run.of_units == policy.label, 0, -np.inf)
    if setting.groups is not None and not exposure.whole_vector:
        law = CountLaw.of(exposure, policy)
        return law.log_mass[law.starts + treated]
    if exposure.levels is not None:
        if policy.level is not None:
            return np.where(exposure.levels.of(slice(None), treated) == policy.level, 0, -np.inf)
        fields = np.broadcast_to(np.clip(logit(chance), -100, 100), len(setting))
        log_chance = auto_logistic_law(exposure, fields, 0, with_own=False).log_probability
        return np.where(log_chance > -90, log_chance, -np.inf)
    if policy.by_unit is None:
        return exposure.log_arrangements + xlogy(treated, chance) + xlog1py(size - treated, -chance)
    return exposure.log_arrangements + setting.reach @ log_coin(setting.sent, chance)


def log_coin(outcome: Floats, chance: Floats | float) -> Floats:
    return xlogy(outcome, chance) + xlog1py(1 - outcome, -chance)


def log_design_probability(exposure: Exposure, draw: Draw, draws: int) -> Floats:
    """By running the design again.

    The observed assignment counts as one more draw. Then no probability is zero, and the weight,
    which is its inverse, is all but unbiased.
    """
    setting, signature = exposure.setting, _signature(exposure)
    levels = None if setting.groups else exposure.levels

    def exposures(assignments: Floats) -> Floats:
        totals = signature(assignments)
        return totals if levels is None else levels.table[levels.starts[:, None] + totals]

    sent = setting.sent.astype(np.int64)[:, None]
    observed = exposures(sent)

    def count_matches(start: int, stop: int) -> Ints:
        generator = setting.generator(Stream.DESIGN_DRAWS, start)
        assignments = np.column_stack([draw(generator) for _ in range(start, stop)])
        matches = exposures(assignments.astype(np.int64)) == observed
        return (matches & (assignments == sent)).sum(axis=1, dtype=np.uint8)

    batches = map_chunks(
        count_matches, draws, _DRAWS_AT_ONCE, setting.n_jobs, "Redrawing the design"
    )
    return np.log(sum(batches, np.ones(len(setting))) / (draws + 1))


def _signature(exposure: Exposure) -> Callable[[Ints], Ints]:
    """A function of assignments that is equal only where the exposure is."""
    setting, reach = exposure.setting, exposure.setting.reach
    generator = setting.generator(Stream.SIGNATURES)
    if setting.groups is not None:
        marks = generator.integers(1 << 30, size=(len(setting), 1)) if exposure.whole_vector else 1
        return lambda assignments: reach @ (marks * assignments)
    if exposure.levels is not None:
        return with_values(reach, np.ones(reach.nnz, dtype=np.int64)).dot
    kinds = reach.indices if exposure.whole_vector else exposure.classes
    return with_values(reach, generator.integers(1 << 62, size=kinds.max() + 1)[kinds]).dot


def _ties_once(ties: sparse.csr_array, *, keep: bool) -> tuple[Ints, Ints, Floats]:
    degree = np.diff(ties.indptr)
    if not keep:
        return np.zeros_like(ties.indptr), ties.indices[:0], ties.data[:0]
    rank = np.empty(len(degree), dtype=np.int32)
    rank[np.argsort(degree, kind="stable")] = np.arange(len(degree))
    kept = np.flatnonzero(rank[entry_rows(ties)] < rank[ties.indices])
    return np.searchsorted(kept, ties.indptr).astype(np.int32), ties.indices[kept], ties.data[kept]
