"""Assemble a model's states, regressors and priors from the options and the data."""

from dataclasses import dataclass

import numpy as np

from knockon.arrays import Floats, Ints
from knockon.errors import LimitError
from knockon.impact.priors import Component, Priors, Sd, classic_priors, classic_slab, robust_priors
from knockon.impact.seasons import Season, waves
from knockon.impact.statespace import NOISE_SD, Layout

MOST_STATES = 200
MOST_DYNAMIC_CONTROLS = 50


@dataclass(frozen=True)
class Specification:
    """What the user chose, with every default filled in."""

    model: str
    seasons: tuple[Season, ...]
    trend: bool
    dynamic: bool
    expected_controls: float
    log: bool
    draws: int
    level: float
    seed: int


@dataclass(frozen=True)
class Structure:
    """A model ready for the sampler."""

    layout: Layout
    priors: Floats  # an `Sd` for each parameter
    scale: Sd | None
    regressors: Floats  # rows by columns: the static controls come first
    slab: Floats
    log_odds: Floats


def build_structure(
    spec: Specification, controls: Floats, clock: Ints, fitted_rows: int
) -> Structure:
    """`controls` are standardised, with NaN on the rows that are absent from the data."""
    rows, count = controls.shape
    classic = spec.model == "classic"
    priors = classic_priors(count, spec.dynamic) if classic else robust_priors(fitted_rows)
    present = ~np.isnan(controls.sum(axis=1))
    controls = np.where(present[:, None], controls, 0.0)
    none = controls[:, :0]
    moving, static = (controls, none) if spec.dynamic else (none, controls)
    rings = [season for season in spec.seasons if not season.is_smooth(spec.model)]
    _require_few_states(moving.shape[1], rings)

    if classic and static.size:
        static = np.column_stack([static, np.ones(rows)])
    chance = min(1.0 if classic else 0.5, spec.expected_controls / max(static.shape[1], 1))
    smooth = [waves(s.period, clock) for s in spec.seasons if s.is_smooth(spec.model)]
    regressors = np.hstack([static, *smooth])
    log_odds = np.zeros(regressors.shape[1])
    log_odds[: static.shape[1]] = np.inf if chance == 1 else np.log(chance / (1 - chance))

    sds, start_of, step_of = _parameters(spec, priors, moving.shape[1], rings)
    return Structure(
        layout=_layout(spec, moving, rings, clock, start_of, step_of, priors.least_drift),
        priors=np.array(sds, dtype=float),
        scale=priors.scale,
        regressors=regressors,
        slab=classic_slab(regressors[present]) if classic else np.eye(len(log_odds)),
        log_odds=log_odds,
    )


def _require_few_states(dynamic_controls: int, rings: list[Season]) -> None:
    if dynamic_controls > MOST_DYNAMIC_CONTROLS:
        raise LimitError(
            f"Dynamic regression takes up to {MOST_DYNAMIC_CONTROLS} controls, not "
            f"{dynamic_controls:,}. Choose among them with a static fit first."
        )
    parts = sum(int(season.parts) for season in rings)
    if parts > MOST_STATES:
        raise LimitError(
            f"The seasons have {parts:,} parts in all, and the limit is {MOST_STATES}. A period "
            "with a fraction, such as 365.25, is fitted as smooth waves and has no limit."
        )


def _parameters(
    spec: Specification, priors: Priors, dynamic_controls: int, rings: list[Season]
) -> tuple[list[Sd], Ints, Ints]:
    """The parameters' priors, and each state's two places among them."""
    sds = [priors.autocorrelation, priors.noise]
    places = [(NOISE_SD, NOISE_SD)]

    def add(component: Component, states: int = 1) -> None:
        places.extend([(len(sds), len(sds) + 1)] * states)
        sds.extend(component)

    add(priors.level)
    if spec.trend:
        add(priors.slope)
    if spec.model == "classic":
        for _ in range(dynamic_controls):
            add(priors.coefficient)
    elif dynamic_controls:
        add(priors.coefficient, dynamic_controls)
    for season in rings:
        add(priors.season, int(season.parts) - 1)
    start_of, step_of = np.array(places).T.copy()
    return sds, start_of, step_of


def _layout(
    spec: Specification,
    moving: Floats,
    rings: list[Season],
    clock: Ints,
    start_of: Ints,
    step_of: Ints,
    least_drift: float,
) -> Layout:
    rows, size = len(moving), len(start_of)
    first_moving, robust = 2 + spec.trend, spec.model == "robust"
    bounds = np.cumsum([first_moving + moving.shape[1], *(int(s.parts) - 1 for s in rings)])
    loading = np.zeros((rows, size))
    loading[:, :2] = 1
    loading[:, first_moving : bounds[0]] = moving
    renewed = np.full((rows, len(rings)), -1)
    start_root = np.eye(size)
    for index, season in enumerate(rings):
        first, last = bounds[index : index + 2]
        part = np.append(clock, clock[-1] + 1) // season.duration
        # When the clocks go back, rows reuse parts that are still in the ring.
        latest = np.maximum.accumulate(part)
        state = first + np.maximum(part, latest - (last - first - 1)) % (last - first)
        loading[np.arange(rows), state[:-1]] = 1
        renewed[:, index] = np.where(np.diff(latest) > 0, state[1:], -1)
        if robust:
            # Make the parts alike: otherwise the one left out varies as much as all the rest.
            start_root[first:last, first:last] -= (1 - season.parts**-0.5) / (last - first)
    return Layout(
        loading, renewed, bounds, spec.trend, robust, start_root, start_of, step_of, least_drift
    )
