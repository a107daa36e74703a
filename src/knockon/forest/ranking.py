"""Rank-weighted average effects (Yadlowsky, Fleming, Shah, Brunskill and Wager 2025).

The curve at q is the average effect in the top fraction q by priority, less the average effect in
all. AUTOC is the area under it, and Qini the area under q times it.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knockon.arrays import Flags, Floats, Ints
from knockon.errors import DataError
from knockon.forest.model import FEWEST_CLUSTERS, GrownForest, Part, training_rows
from knockon.forest.projection import Coefficients
from knockon.forest.scorer import ForestScorer
from knockon.inference.estimates import Estimates
from knockon.inference.status import Verdict
from knockon.inference.support import FEWEST_IN_GROUP, too_few
from knockon.models.trees.causal import SlopeForest
from knockon.models.trees.ensemble import Ensemble
from knockon.models.trees.sampling import SamplingUnits
from knockon.parallel import map_chunks
from knockon.results import plots
from knockon.results.findings import status_notes
from knockon.results.tabulation import effect_table

FRACTIONS = np.arange(1, 21) / 20
REPLICATES = 200
_RESAMPLING, _HALVING = 1, 2  # random streams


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
    complete = model.sample.observed.all()
    units = (model.ensemble.training if complete else training_rows(model.sample)).units
    if priority is None:
        held_out, priority = _held_out_effects(model, units)
        rows = rows[held_out[rows]]
        notes.append(
            "A forest grown on a random half of the units set the priorities, and the other half "
            "tested them."
        )
    if shortage := too_few(model.sample, rows, (0, 1), FEWEST_IN_GROUP):
        raise DataError(f"The rows that would test the ranking have {shortage}.")
    rows = rows[np.argsort(-priority[rows], kind="stable")]
    found = _bootstrapped(scorer, rows, np.unique(-priority[rows], return_inverse=True)[1], units)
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


def _bootstrapped(scorer: ForestScorer, rows: Ints, ties: Ints, units: SamplingUnits) -> Estimates:
    model, average = scorer.model, scorer.average(rows, normalize=False)
    mass, totals = average.target, average.contributions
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


def _held_out_effects(model: GrownForest, units: SamplingUnits) -> tuple[Flags, Floats]:
    """Half of the rows, and effects from a forest that was grown on the other half.

    Out-of-bag effects would not do: each depends on the scores of the rows that it is ranked with.
    """
    training, settings = model.ensemble.training, replace(model.settings, stream=Part.RANKING)
    count = len(units)
    if count < 2 * FEWEST_CLUSTERS:
        raise DataError(f"Only {count} units or clusters are too few to halve. Give a `priority`.")
    generator = np.random.default_rng([settings.seed, Part.RANKING, 0, _HALVING])
    held_out, own = units.to_rows(generator.permutation(count) % 2 == 1), training.units
    half = replace(training, units=own.select(~held_out[own.members[own.starts[:-1]]]))
    dose = model.treatment_residual
    ensemble = Ensemble.grow(half, model.outcome_residual, dose, settings, model.ensemble.n_jobs)
    return held_out, SlopeForest(ensemble, dose).predict(None)
