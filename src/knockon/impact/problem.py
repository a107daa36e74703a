"""From a series in the user's units to what the sampler takes, and back."""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Flags, Floats
from knockon.errors import DataError, LimitError
from knockon.impact.series import Series
from knockon.impact.structure import Specification, Structure, build_structure
from knockon.impact.timeline import show_time

MOST_CELLS = 500_000_000  # time steps times draws, at four bytes each
EVIDENCE_FOR_LOGS = 3.0


@dataclass(frozen=True)
class Problem:
    structure: Structure
    outcome: Floats  # the pre-period on the grid, from its first value and in units of its sd
    used: Flags  # the controls that vary in the pre-period
    control_sd: Floats
    origin: float
    sd: float
    log: bool

    def restore(self, values: Floats) -> Floats:
        """Standardised outcomes in the user's units."""
        values = values.astype(np.float64) * self.sd + self.origin
        return np.exp(np.minimum(values, 300)) if self.log else values


def pose(series: Series, spec: Specification) -> Problem:
    steps = int(series.positions[-1]) + 1
    if steps * spec.draws > MOST_CELLS:
        raise LimitError(
            f"{steps:,} time steps times {spec.draws:,} draws is over the limit of {MOST_CELLS:,}. "
            "Lower `draws`, or add the rows up by day or week."
        )
    before, (outcome, controls) = series.before, modelled(series, spec.log)
    seen = ~np.isnan(outcome)
    fitted, history = outcome[seen], controls[:before][seen]
    used = history.min(axis=0) < history.max(axis=0)
    history = history[:, used]
    sd, control_sd = float(fitted.std(ddof=1)), history.std(axis=0, ddof=1)

    x = np.full((steps, len(control_sd)), np.nan)
    x[series.positions] = (controls[:, used] - history.mean(axis=0)) / control_sd
    y = np.full(series.positions[before - 1] + 1, np.nan)
    y[series.positions[:before]] = (outcome - fitted[0]) / sd
    structure = build_structure(spec, x, series.clock[:steps], len(y))
    return Problem(structure, y, used, control_sd, fitted[0], sd, spec.log)


def modelled(series: Series, log: bool) -> tuple[Floats, Floats]:
    """The pre-period's outcomes and all the controls. With `log`, positive controls are logged."""
    outcome, controls = series.outcome[: series.before], series.controls
    if not log:
        return outcome, controls
    if (outcome <= 0).any():
        row = int((outcome <= 0).argmax())
        raise DataError(
            f"`log` needs positive outcomes, but {series.name!r} is {outcome[row]:g} at "
            f"{show_time(series.times[row])}. Fit it without `log`, or add rows up by week."
        )
    return np.log(outcome), np.log(controls, where=positive_columns(controls), out=controls.copy())


def spread_grows_with_level(series: Series, cycle: int) -> bool:
    """Whether the changes over a cycle are in proportion to the level, rather than constant.

    A steady trend can hide that, so the changes in those changes are tried too.
    """
    past = series.outcome[: series.before]
    if (past <= 0).any() or series.has_small_counts:
        return False
    lag, changes, level = cycle if len(past) >= 4 * cycle else 1, past, past
    for _ in range(2):
        changes, level = changes[lag:] - changes[:-lag], (level[lag:] + level[:-lag]) / 2
        if _evidence_for_logs(np.abs(changes), level) > EVIDENCE_FOR_LOGS:
            return True
    return False


def _evidence_for_logs(changes: Floats, level: Floats) -> float:
    """For Laplace changes d at levels m: n log(mean |d| / mean(|d| / m)) - sum(log m)."""
    relative = changes / level
    moved = relative > 1e-12
    if not moved.any():
        return 0.0
    ordinary = relative < 6 * np.median(relative[moved])  # one holiday must not decide it
    ratio = changes[ordinary].sum() / relative[ordinary].sum()
    return float(np.log(ratio / level[ordinary]).sum())


def positive_columns(controls: Floats) -> Flags:
    return np.count_nonzero(controls <= 0, axis=0) == 0
