"""What an event study says of its terms, its data and what it had to leave out."""

from collections.abc import Iterator

import numpy as np

from knockon.average.result import CROWDED
from knockon.errors import listing
from knockon.models.choice import idle_trees_notes
from knockon.panel.cells import Cells
from knockon.panel.plan import RolloutPlan
from knockon.panel.timing import ATT, DIRECT, SPILLOVER, TOTAL
from knockon.results.wording import NO_INTERFERENCE, POSITIVITY

MEANINGS = {
    ATT: "the average effect on treated units, over their treated periods",
    TOTAL: "the effect on treated units of their own and their neighbours' treatment",
    DIRECT: "the effect on treated units of their own treatment, with their exposure as it was",
    SPILLOVER: "the effect of neighbours' treatment on exposed units that are not yet treated",
}
_PARALLEL_TRENDS = (
    "Without the rollout, each cohort would have changed as its controls with the same covariates "
    "did, and nobody reacted earlier than `anticipation` allows."
)
_EITHER_MODEL = "In each comparison, at least one of the outcome and treatment models is right."
_CLEAN = "A unit that is neither treated nor exposed is not affected, and no tie is missing."


def assumptions(plan: RolloutPlan) -> tuple[str, ...]:
    others = _CLEAN if plan.timing.spills else NO_INTERFERENCE
    return _PARALLEL_TRENDS, _EITHER_MODEL, POSITIVITY, others


def facts(plan: RolloutPlan) -> dict[str, str]:
    rollout, timing, fitting = plan.rollout, plan.timing, plan.fitting
    periods, treated = rollout.periods, rollout.start[rollout.start < timing.periods]
    kind = "units" if rollout.rows is not None else "rows of repeated cross-sections"
    waiting = "never" if timing.never_only else "not yet"
    found = {
        "periods": f"{len(periods):,}, from {periods.name(0)} to {periods.name(-1)}",
        "units": f"{len(rollout.sample):,} {kind}, of which {len(treated):,} are in "
        f"{np.count_nonzero(np.bincount(treated)):,} treated cohorts",
        "controls": f"{waiting} treated" + (" or exposed" if timing.spills else ""),
    }
    if timing.anticipation:
        found["anticipation"] = f"{timing.anticipation} periods"
    if timing.spills and (neighbours := plan.neighbours):
        share = neighbours.threshold and f"{neighbours.threshold.share:.0%} or more of neighbours"
        rings = f", in {len(neighbours.sizes)} rings" if len(neighbours.sizes) > 1 else ""
        found["network"] = neighbours.setting.network.describe()
        found["exposure"] = f"{share or 'any neighbour'} treated{rings}"
    for role, model in zip(("outcome", "treatment"), plan.models, strict=True):
        found[f"{role} model"] = model.describe(rollout.sample).removesuffix(": ")
    folds = fitting.folds if plan.adjustment(0).covariates.names else 1
    plain = "none" if folds == 1 else f"{folds} folds"
    return found | {"cross-fitting": f"by {folds}" if isinstance(folds, str) else plain}


def notes(cells: Cells) -> Iterator[str]:
    plan, rollout = cells.plan, cells.plan.rollout
    if (gaps := rollout.seen.size - np.count_nonzero(rollout.seen)) and rollout.rows is not None:
        yield (
            f"{gaps:,} of {rollout.seen.size:,} unit-periods have no outcome. Each comparison uses "
            "the units that have one in both of its periods."
        )
    for term in plan.timing.dates:
        yield from _left_out(cells, term)
    after = np.flatnonzero(cells.after).tolist()
    flagged = [place for place in after if cells.effects[place].notes]
    if flagged:
        first, name = cells.comparisons[flagged[0]], rollout.periods.name
        yield (
            f"{len(flagged):,} of {len(after):,} comparisons have notes on overlap, such as "
            f"{first.term!r} for cohort {name(first.cohort)} in {name(first.time)}. "
            + " ".join(cells.effects[flagged[0]].notes)
        )
    if any(effect.crowded for effect in cells.effects):
        yield CROWDED
    yield from idle_trees_notes(*plan.fitting.models)


def _left_out(cells: Cells, term: str) -> Iterator[str]:
    """Every affected unit and period is in the term's average, or is counted here."""
    timing, rollout = cells.plan.timing, cells.plan.rollout
    wanted = rollout.sample.subset & (rollout.sample.weights > 0)
    affected = np.array([timing.affected(term, t) & wanted for t in range(timing.periods)])
    affected &= rollout.seen
    if (early := affected.any(axis=0) & ~timing.has_base(term)).any():
        yield (
            f"{early.sum():,} units have no period before their onset, so {term!r} leaves them "
            f"out ({listing(rollout.sample.labels[early])})."
        )
    missed, reasons = affected & ~early, []
    for comparison, effect in zip(cells.comparisons, cells.effects, strict=True):
        if comparison.term == term and comparison.time >= comparison.cohort:
            missed[comparison.time, effect.members] = False
            reasons += [] if len(effect.members) else [effect.verdict.reason]
    if 0 < (count := np.count_nonzero(missed)) < (total := np.count_nonzero(affected & ~early)):
        when = listing(rollout.periods.labels[missed.any(axis=1)].astype(str))
        reason = reasons[0] if reasons else "they lack a base period or comparable controls"
        yield (
            f"{term!r} leaves out {count:,} of its {total:,} unit-periods (in {when}), and is the "
            f"effect on the rest, since {reason}."
        )
