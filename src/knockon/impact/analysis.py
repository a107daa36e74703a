"""The analysis of one series, from its table to its result."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knockon.errors import OptionError, listing, require_choice, require_count
from knockon.impact.convergence import check_convergence
from knockon.impact.holdout import USEFUL, held_out_errors
from knockon.impact.posterior import Posterior, effect_columns, fit_series, tail_draws
from knockon.impact.priors import MODELS
from knockon.impact.result import Impact
from knockon.impact.sampler import CHAINS
from knockon.impact.seasons import Season, Seasons, read_seasons
from knockon.impact.series import Series, read_series
from knockon.impact.shifts import shifted_controls
from knockon.impact.structure import Specification
from knockon.impact.timeline import Timeline, read_timeline
from knockon.impact.wording import ASSUMPTIONS, MEANINGS, describe_model, span
from knockon.inference.estimates import Estimates
from knockon.inference.status import WITHHELD
from knockon.results.base import format_number

LEAST_CYCLES = 2  # in the pre-period, for the calendar to suggest a season


@dataclass(frozen=True, kw_only=True)
class Options(Specification):
    """The arguments of `causal_impact` that all its series share, before defaults are filled in."""

    given_seasons: Seasons | None
    given_trend: bool | None
    date_order: str | None

    def __post_init__(self) -> None:
        require_choice("model", self.model, MODELS)
        require_count("draws", self.draws, least=100, most=1_000_000)
        if tail_draws(self.draws, self.level) < 1:
            raise OptionError(f"{self.draws:,} draws are too few for this level. Raise `draws`.")
        if not self.expected_controls > 0:
            raise OptionError(
                f"`expected_controls` must be positive, not {self.expected_controls}."
            )

    def settle(self, series: Series, timeline: Timeline) -> Specification:
        """Fill in the defaults that depend on the model or on the dates."""
        seasons = self._seasons(int(series.positions[series.before - 1]) + 1, timeline)
        trend = self.model == "robust" if self.given_trend is None else bool(self.given_trend)
        return replace(self, seasons=seasons, trend=trend)

    def _seasons(self, steps: int, timeline: Timeline) -> tuple[Season, ...]:
        if self.given_seasons is None:
            cycles = timeline.cycles if self.model == "robust" else ()
            return tuple(Season(cycle) for cycle in cycles if steps >= LEAST_CYCLES * int(cycle))
        seasons = read_seasons(self.given_seasons)
        if timeline.step == "weekday" and Season(7) in seasons:
            raise OptionError(
                "The data have no weekends, so a week is 5 steps. Set `seasons` to 5."
            )
        for season in seasons:
            if season.period > steps:
                raise OptionError(
                    f"A season of {season} is longer than the pre-period, which has {steps:,} "
                    "steps. Add earlier rows, or leave it out of `seasons`."
                )
        return seasons


@dataclass(frozen=True)
class Request:
    """One series, as the user described it."""

    frame: pd.DataFrame
    times: pd.Series
    outcome: str
    controls: list[str]
    start: object
    end: object = None
    pre_end: object = None


def analyse(request: Request, options: Options, n_jobs: int | None) -> Impact:
    timeline = read_timeline(request.times, options.date_order)
    series, notes = read_series(
        request.frame,
        timeline,
        request.outcome,
        request.controls,
        request.start,
        request.end,
        request.pre_end,
    )
    spec = options.settle(series, timeline)
    posterior = fit_series(series, spec, n_jobs)
    columns = effect_columns(series, spec, posterior)
    convergence = check_convergence(posterior.totals.reshape(CHAINS, -1))
    facts = {
        "Model": describe_model(spec, int(posterior.used.sum())),
        "Pre-period": f"{span(series, 0, series.before)}: {series.before:,} rows",
        "Post-period": f"{span(series, series.start, len(series.times))}: "
        f"{series.counted.sum():,} rows summed",
        "Time step": timeline.step,
        "Sampler": f"{len(posterior.totals):,} draws in {CHAINS} chains, worth "
        f"{convergence.effective_draws:,.0f} independent ones; R-hat {convergence.r_hat:.2f}",
    }
    if series.control_names:
        control_facts, control_notes = _review_controls(series, spec, posterior, timeline)
        facts, notes = facts | control_facts, control_notes + notes
    if not convergence.converged:
        notes.insert(0, "The chains have not settled, so another seed may differ. Raise draws.")
    if WITHHELD in columns["status"]:
        notes.append("The relative effect is withheld: the predicted total could be zero.")
    return Impact(
        title=f"Causal impact on {series.name}",
        facts=facts,
        meanings=dict(MEANINGS),
        notes=tuple(notes),
        assumptions=ASSUMPTIONS,
        level=spec.level,
        outcome_name=series.name,
        convergence=convergence,
        _table=pd.DataFrame(columns),
        # The three terms are one quantity on three scales, and so move as one.
        _given=Estimates.from_errors(columns["estimate"], columns["std_error"], np.ones((1, 3))),
        _series=series,
        _spec=spec,
        _posterior=posterior,
    )


def _review_controls(
    series: Series, spec: Specification, posterior: Posterior, timeline: Timeline
) -> tuple[dict[str, str], list[str]]:
    facts, notes = {}, []
    cycles = sorted({*(season.period for season in spec.seasons), *timeline.cycles})
    if shifted := shifted_controls(series, spec.log, cycles):
        notes.append(
            f"These controls shift at the start themselves: {listing(shifted)}. If the "
            "intervention moved them, the estimate is biased: leave them out."
        )
    if posterior.used.any() and (errors := held_out_errors(series, spec)):
        with_controls, without = map(format_number, errors)
        facts["Held-out error"] = f"{with_controls} with the controls, {without} without"
        if errors[0] > USEFUL * errors[1]:
            notes.append(
                "The controls predict the last quarter of the pre-period little or no better than "
                "no controls do. Look for series that move with the outcome."
            )
    if not posterior.used.all():
        constant = np.array(series.control_names)[~posterior.used].tolist()
        notes.append(f"Not used, being constant in the pre-period: {listing(constant)}.")
    return facts, notes
