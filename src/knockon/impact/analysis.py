"""The analysis of one series, from its table to its result."""

import numpy as np
import pandas as pd

from knockon.errors import listing
from knockon.impact.convergence import Convergence, check_convergence
from knockon.impact.forecast import forecast
from knockon.impact.holdout import USEFUL, held_out, structural_error
from knockon.impact.posterior import Posterior, allow_for_accidents, effect_columns
from knockon.impact.preparation import Prepared
from knockon.impact.result import Impact
from knockon.impact.sampler import CHAINS
from knockon.impact.shifts import shifted_controls
from knockon.impact.wording import ASSUMPTIONS, MEANINGS, describe_model, span
from knockon.inference.estimates import Estimates
from knockon.inference.status import WITHHELD
from knockon.rounding import format_number


def analyse(prepared: Prepared, n_jobs: int | None) -> Impact:
    series, spec = prepared.series, prepared.spec
    posterior = allow_for_accidents(series, forecast(series, spec, n_jobs), prepared.doubtful)
    columns = effect_columns(series, posterior)
    facts = {
        "Model": describe_model(spec, int(posterior.used.sum()), posterior.synthetic_share),
        "Pre-period": f"{span(series, 0, series.before)}: {series.before:,} rows",
        "Post-period": f"{span(series, series.start, len(series.times))}: "
        f"{series.counted.sum():,} rows summed",
        "Time step": prepared.timeline.step,
    }
    convergence = Convergence(1.0, len(posterior.totals))  # a synthetic forecast has no chains
    if posterior.synthetic_share < 1:
        convergence = check_convergence(posterior.totals.reshape(CHAINS, -1))
        facts["Sampler"] = (
            f"{len(posterior.totals):,} draws in {CHAINS} chains, worth "
            f"{convergence.effective_draws:,.0f} independent ones; R-hat {convergence.r_hat:.2f}"
        )
    control_facts, notes = _review_controls(prepared, posterior)
    notes += prepared.notes
    if not convergence.converged:
        notes.insert(0, "The chains have not settled, so another seed may differ. Raise draws.")
    if WITHHELD in columns["status"]:
        notes.append("The relative effect is withheld: the predicted total could be zero.")
    return Impact(
        title=f"Causal impact on {series.name}",
        facts=facts | control_facts,
        meanings=dict(MEANINGS),
        notes=tuple(notes),
        assumptions=ASSUMPTIONS,
        level=spec.level,
        outcome_name=series.name,
        convergence=convergence,
        _table=pd.DataFrame(columns),
        # The three terms are one quantity on three scales, and so move as one.
        _given=Estimates.from_errors(columns["estimate"], columns["std_error"], np.ones((1, 3))),
        _prepared=prepared,
        _posterior=posterior,
    )


def _review_controls(prepared: Prepared, posterior: Posterior) -> tuple[dict[str, str], list[str]]:
    series, spec = prepared.series, prepared.spec
    if not series.control_names:
        return {}, []
    facts, notes = {}, []
    cycles = sorted({*(season.period for season in spec.seasons), *prepared.timeline.cycles})
    if shifted := shifted_controls(series, spec.log, cycles):
        notes.append(
            f"These controls shift at the start themselves: {listing(shifted)}. If the "
            "intervention moved them, the estimate is biased: leave them out."
        )
    if posterior.used.any() and posterior.synthetic_share < 1 and (trial := held_out(series)):
        alone = trial.with_controls(np.zeros_like(posterior.used))
        errors = structural_error(trial, spec), structural_error(alone, spec)
        with_controls, without = map(format_number, errors)
        facts["Held-out error"] = f"{with_controls} with the controls, {without} without"
        unwanted = spec.model == "robust" and posterior.inclusion.sum() < 0.5
        if unwanted or errors[0] > USEFUL * errors[1]:
            notes.append(
                "The controls predict the last quarter of the pre-period little or no better than "
                "no controls do. Look for series that move with the outcome."
            )
    if not posterior.used.all():
        unused = np.array(series.control_names)[~posterior.used].tolist()
        kind = "constant or 0/1" if posterior.synthetic_share == 1 else "constant"
        notes.append(f"Not used, being {kind} in the pre-period: {listing(unused)}.")
    return facts, notes
