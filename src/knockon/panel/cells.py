"""Fitting every comparison of a rollout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, islice

import numpy as np

from knockon.arrays import Flags, Ints
from knockon.average.methods import IPW
from knockon.data.covariates import require_room
from knockon.errors import DataError, FitError, LimitError, OptionError, OverlapError
from knockon.inference.status import EXTRAPOLATED, WITHHELD, Verdict, withheld_for, worst
from knockon.inference.support import FEWEST_IN_GROUP, too_few
from knockon.models.learners.auto import Auto
from knockon.models.learners.linear import Linear
from knockon.panel.averages import COHORT, EVENT_TIME, TIME
from knockon.panel.effect import Effect, Fitted, FittedContrast, score
from knockon.panel.plan import Contrast, RolloutPlan
from knockon.panel.timing import ATT, DIRECT, SPILLOVER, TOTAL, TwoByTwo
from knockon.parallel import algebra_threads, map_tasks
from knockon.results.wording import FEW_EFFECTIVE, overlap_notes

MOST_COMPARISONS = 20_000
_ROWS_KEPT = 1_000_000  # in all comparisons; beyond this, models are fitted again when needed
_CONTROLS_PER_COEFFICIENT = 2
_FEW_TREATED = Verdict(EXTRAPOLATED, "the cohort is too small for a model of who is in it")
_NONE_CLEAN = "too few clean controls are left; a threshold as `exposure` would leave more"
_NO_CONTROLS = {
    ATT: "too few untreated units are left as controls",
    TOTAL: _NONE_CLEAN,
    DIRECT: "too few untreated units have the same history of exposure",
    SPILLOVER: _NONE_CLEAN,
}


@dataclass(frozen=True, eq=False)
class Cells:
    plan: RolloutPlan
    comparisons: Sequence[TwoByTwo]
    effects: Sequence[Effect]  # over the whole population
    kept: Sequence[Fitted] | None

    @classmethod
    def fit(cls, plan: RolloutPlan) -> "Cells":
        comparisons = _listed(plan)
        rows = int(plan.rollout.seen.sum(axis=1).max())
        require_room(rows, len(comparisons))
        keep, everyone = rows * len(comparisons) <= _ROWS_KEPT, plan.rollout.sample.subset
        plan.adjustment(0)  # so that a slip in a model is met once, and not on every thread

        def work(cohort: list[TwoByTwo]) -> list[tuple[Effect, Fitted]]:
            fits = _fit_cohort(plan, cohort)
            return [(score(fitted, everyone), fitted if keep else Fitted()) for fitted in fits]

        cohorts = [list(run) for _, run in groupby(comparisons, _cohort)]
        with algebra_threads():
            done = list(map_tasks(work, cohorts, plan.fitting.n_jobs, "Comparing cohorts"))
        effects, fits = zip(*(pair for cohort in done for pair in cohort), strict=True)
        cells = cls(plan, comparisons, effects, fits if keep else None)
        after = [effects[place] for place in np.flatnonzero(cells.after)]
        errors = [effect.error for effect in after if effect.error is not None]
        if errors and not any(each.vectors and each.verdict != _FEW_TREATED for each in after):
            raise errors[0]
        return cells

    def fitted(self, places: Sequence[int]) -> Iterator[Fitted]:
        if self.kept is not None:
            yield from (self.kept[place] for place in places)
            return
        for _, cohort in groupby((self.comparisons[place] for place in places), _cohort):
            yield from _fit_cohort(self.plan, list(cohort))

    @cached_property
    def keys(self) -> dict[str, Ints]:
        """Each field of the comparisons as a column, and their event times."""
        fields = map(np.array, zip(*self.comparisons, strict=True))
        keys = dict(zip(TwoByTwo._fields, fields, strict=True))
        return keys | {EVENT_TIME: self.plan.rollout.periods.since(keys[COHORT], keys[TIME])}

    @cached_property
    def after(self) -> Flags:
        """The comparisons that measure an effect, and not a trend or a reaction before it."""
        return self.keys[TIME] >= self.keys[COHORT]


def _listed(plan: RolloutPlan) -> list[TwoByTwo]:
    comparisons = list(islice(plan.timing.comparisons(), MOST_COMPARISONS + 1))
    if not comparisons:
        raise OptionError("No cohort has a period before its `anticipation` begins. Shorten it.")
    if len(comparisons) > MOST_COMPARISONS:
        raise LimitError(
            f"These cohorts and periods make over {MOST_COMPARISONS:,} comparisons, which is the "
            "limit. Group the periods, such as months into years."
        )
    return comparisons


def _cohort(comparison: TwoByTwo) -> tuple[str, int, int]:
    return comparison.term, comparison.cohort, comparison.onset


def _fit_cohort(plan: RolloutPlan, cohort: list[TwoByTwo]) -> Iterator[Fitted]:
    """Comparisons of the same units and covariates share their treatment model."""
    fitted, earlier = Fitted(), None
    for comparison in cohort:
        contrasts = plan.contrasts(comparison)
        key = plan.sharing_key(comparison, contrasts)
        if fitted.parts and key is not None and key == earlier:
            sign, units, scorer = fitted.parts[0]
            scorer = scorer.for_outcome(plan.outcome(comparison, units))
            fitted = fitted._replace(parts=[FittedContrast(sign, units, scorer)])
        else:
            fitted = _fit(plan, comparison, contrasts)
        earlier = key
        yield fitted


def _fit(plan: RolloutPlan, comparison: TwoByTwo, contrasts: list[Contrast]) -> Fitted:
    controls, clusters = np.flatnonzero(contrasts[0].others), plan.rollout.sample.clusters
    coefficients = 1 + plan.adjustment(comparison.base).covariates.width
    fewest = min(_CONTROLS_PER_COEFFICIENT * coefficients, FEW_EFFECTIVE)
    if len(controls) < fewest or (clusters is not None and np.ptp(clusters[controls]) == 0):
        return Fitted(verdict=Verdict(WITHHELD, _NO_CONTROLS[comparison.term]))
    if not all(each.target.any() and np.count_nonzero(each.others) > 1 for each in contrasts):
        return Fitted(verdict=Verdict(WITHHELD, "outcomes are lacking in one of the two periods"))
    try:
        parts, verdicts = zip(*(_fit_part(plan, comparison, c) for c in contrasts), strict=True)
    except (DataError, FitError, OverlapError) as error:
        return Fitted(verdict=withheld_for(error), error=error.with_traceback(None))
    notes = overlap_notes(parts[0].scorer) if comparison.time >= comparison.cohort else ()
    return Fitted(parts, worst(verdicts), tuple(notes))


def _fit_part(
    plan: RolloutPlan, comparison: TwoByTwo, contrast: Contrast
) -> tuple[FittedContrast, Verdict]:
    units = np.flatnonzero(contrast.target | contrast.others)
    sample, models = plan.sample(comparison, units, contrast.target)
    if sample.clusters is not None and too_few(sample, np.arange(len(units)), (0, 1), 2):
        # A cohort in one cluster has no interval of its own, but counts in an average.
        sample = replace(sample, clusters=None)
    # Cohorts are fitted side by side, which is enough for regressions.
    n_jobs = 1 if all(model.learner.parametric for model in models) else plan.fitting.n_jobs
    fitting, treated = replace(plan.fitting, models=models, n_jobs=n_jobs), sample.treatment.sum()
    evenly = replace(sample, chance=np.full(len(units), treated / len(units)))
    if not sample.covariates.names:  # plain means, which need no model
        fitting = replace(fitting, method=replace(fitting.method, name=IPW))
        return FittedContrast(contrast.sign, units, fitting.scorer(evenly, fewest=1)), Verdict()
    try:
        if treated >= FEWEST_IN_GROUP:
            return FittedContrast(contrast.sign, units, fitting.scorer(sample, fewest=1)), Verdict()
    except (FitError, OverlapError):
        clusters = plan.rollout.sample.clusters
        count = treated if clusters is None else len(np.unique(clusters[contrast.target]))
        if count >= FEW_EFFECTIVE:
            raise
    # So few units can stand apart by chance. A model of the controls' outcomes then adjusts alone.
    plain = [replace(m, learner=Linear()) if isinstance(m.learner, Auto) else m for m in models]
    fitting = replace(fitting, models=(plain[0], plain[1]), chosen_folds=fitting.folds)
    return FittedContrast(contrast.sign, units, fitting.scorer(evenly, fewest=1)), _FEW_TREATED
