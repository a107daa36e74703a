"""Rank-weighted average effects (Yadlowsky, Fleming, Shah, Brunskill and Wager 2025).

The curve at q is the average effect in the top fraction q by priority, less the average effect in
all. AUTOC is the area under it, and Qini the area under q times it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.arrays import Floats, Ints
from knockon.errors import DataError
from knockon.forest import priorities
from knockon.forest.centring import Part
from knockon.forest.projection import Coefficients
from knockon.forest.scorer import ForestScorer
from knockon.inference.estimates import Estimates
from knockon.inference.status import Verdict
from knockon.inference.support import FEWEST_IN_GROUP, too_few
from knockon.parallel import map_chunks
from knockon.results import plots
from knockon.results.findings import status_notes
from knockon.results.tabulation import effect_table

FRACTIONS = np.arange(1, 21) / 20
REPLICATES = 200
_RESAMPLING = 1  # a random stream


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ranking(Coefficients):
    """The gain from treating units in order of priority."""

    _curve: pd.DataFrame

    @property
    def curve(self) -> pd.DataFrame:
        """For each top `fraction` of units, how far its effect exceeds the average."""
        return self._curve.copy()

    def _plot(self) -> "plots.Figure":
        return plots.forest.plot_ranking(self._curve, self.outcome_name, self.level)


def rank(scorer: ForestScorer, priority: Floats | None, verdict: Verdict) -> Ranking:
    model, rows, level, notes = scorer.model, scorer.population, scorer.level, []
    if priority is None:
        priority = np.zeros(len(model.sample))
        priority[rows], notes = priorities.held_out_ranks(model, rows), [priorities.HOW]
    if shortage := too_few(model.sample, rows, (0, 1), FEWEST_IN_GROUP):
        raise DataError(f"The rows to rank have {shortage}.")
    rows = rows[np.argsort(-priority[rows], kind="stable")]
    found = _bootstrapped(scorer, rows, np.unique(-priority[rows], return_inverse=True)[1])
    terms = ["autoc", "qini", *["toc"] * len(FRACTIONS)]
    table = effect_table(terms, found, level, [verdict] * len(terms))
    curve = table[2:].assign(fraction=FRACTIONS).reset_index(drop=True)
    size = "no clearly different"
    if table["p_value"][0] < 1 - level:
        size = "larger" if table["estimate"][0] > 0 else "smaller"
    outcome = model.sample.outcome_name
    return Ranking(
        title="Rank-weighted average effects",
        _table=table[:2],
        _given=found.combine(np.eye(len(terms), 2)),
        _curve=curve[["fraction", "estimate", "std_error", "conf_low", "conf_high"]],
        level=level,
        outcome_name=outcome,
        _finding=f"By the AUTOC, units of higher priority have {size} effects on {outcome}.",
        meanings={
            "autoc": "the gain from targeting, stressing the very top; 0 for a random order",
            "qini": "the same gain, stressing the top and the bottom alike",
        },
        notes=(*status_notes(table[:2]), *notes),
    )


def _bootstrapped(scorer: ForestScorer, rows: Ints, ties: Ints) -> Estimates:
    model, average = scorer.model, scorer.average(rows, normalize=False)
    mass, totals, units = average.target, average.contributions, model.units
    owners, dof = units.to_rows(np.arange(len(units)))[rows], scorer.estimates(rows, average).dof[0]

    def replicate(number: int, _: int) -> Floats:
        rng = np.random.default_rng([model.settings.seed, Part.RANKING, number, _RESAMPLING])
        factors = rng.standard_exponential(len(units))[owners]
        return areas_and_curve(mass * factors, totals * factors, ties)

    draws = np.array(map_chunks(replicate, REPLICATES, 1, model.ensemble.n_jobs, "Resampling"))
    # The Bayesian bootstrap of G clusters is short by (G - 1) / (G + 1).
    errors = draws.std(axis=0, ddof=1) * np.sqrt(1 + 2 / dof)
    values = areas_and_curve(mass, totals, ties)
    return Estimates.from_errors(values, errors, draws - draws.mean(axis=0), dof)


def areas_and_curve(mass: Floats, totals: Floats, ties: Ints) -> Floats:
    """AUTOC, Qini and the curve, from rows in order of priority. Tied rows share their scores."""
    sizes = np.bincount(ties) * mass.sum()
    mass, totals = ((np.bincount(ties, values) / sizes)[ties] for values in (mass, totals))
    reached, gained = np.cumsum(mass), np.cumsum(totals)
    excess = gained - reached * gained[-1]
    autoc = excess @ np.divide(mass, reached, out=np.zeros(len(mass)), where=mass > 0)
    curve = np.interp(FRACTIONS, np.append(0, reached), np.append(0, excess)) / FRACTIONS
    curve[-1] = 0
    return np.array([autoc, excess @ mass, *curve])
