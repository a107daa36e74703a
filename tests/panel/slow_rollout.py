"""A slow and obvious event study, as a function of the units' weights.

Its derivative in a unit's weight is that unit's influence, which checks the standard errors.
"""

import numpy as np
import pandas as pd
from scipy.special import expit


def adjusted_gap(outcome, design, target, others, weights):
    """The target's mean outcome less the others', doubly robust for the target's covariates."""
    design = np.column_stack([np.ones(len(outcome)), design])
    root = np.sqrt(weights[others])
    slopes = np.linalg.lstsq(design[others] * root[:, None], outcome[others] * root, rcond=None)[0]
    residual, both = outcome - design @ slopes, target | others
    x, w, slopes = design[both], weights[both], np.zeros(design.shape[1])
    for _ in range(30 if target.sum() >= 5 else 0):
        chance = expit(x @ slopes)
        information = x.T @ (x * (w * chance * (1 - chance))[:, None])
        slopes += np.linalg.pinv(information) @ (x.T @ (w * (target[both] - chance)))
    odds = weights * np.exp(design @ slopes)
    treated = np.average(residual[target], weights=weights[target])
    return treated - np.average(residual[others], weights=odds[others])


def change_cell(outcomes, design, target, controls, base, time, weights):
    change = outcomes[:, time] - outcomes[:, base]
    target, controls = target & ~np.isnan(change), controls & ~np.isnan(change)
    return adjusted_gap(change, design, target, controls, weights), weights[target].sum()


def by_event_time(cells):
    """From rows of term, event time, estimate and size: each term overall, then by event time."""
    cells = pd.DataFrame(cells, columns=["term", "event_time", "estimate", "size"])
    cells["sum"] = cells.estimate * cells["size"]
    overall = cells.groupby("term", sort=False)[["sum", "size"]].sum()
    timed = cells.groupby(["term", "event_time"])[["sum", "size"]].sum().loc[overall.index]
    return np.concatenate([each["sum"] / each["size"] for each in (overall, timed)])


def panel_study(outcomes, x, start, weights, anticipation=0, never=False):
    """`outcomes` and `x` have a column for each period, and `start` is infinite for never."""
    cells, periods = [], outcomes.shape[1]
    for cohort in range(1 + anticipation, periods):
        for time in range(cohort, periods):
            base = cohort - 1 - anticipation
            controls = np.isinf(start) if never else start > time + anticipation
            cell = change_cell(outcomes, x[:, base], start == cohort, controls, base, time, weights)
            cells.append(("att", time - cohort, *cell))
    return by_event_time(cells)


def cross_section_study(outcome, x, start, period, weights):
    cells, periods = [], period.max() + 1
    for cohort in range(1, periods):
        for time in range(cohort, periods):
            now, before = period == time, period == cohort - 1
            treated, controls = start == cohort, start > time
            one, two, three = (
                adjusted_gap(outcome, x, treated & now, others, weights)
                for others in (controls & now, treated & before, controls & before)
            )
            cells.append(("att", time - cohort, one + two - three, weights[treated & now].sum()))
    return by_event_time(cells)


def network_study(outcomes, x, start, ties, weights):
    """`ties` is a dense matrix in which every unit has a neighbour."""
    cells, periods, degree = [], outcomes.shape[1], ties.sum(axis=1)
    exposed = np.array([start[row > 0].min() for row in ties])
    onset = np.minimum(start, exposed)
    design = np.column_stack([x, degree, np.log1p(degree), ties @ x / degree])
    pairs = [(first, time) for first in range(1, periods) for time in range(first, periods)]

    def add(term, first, time, base, target, controls, design=design):
        if target.any():
            cell = change_cell(outcomes, design, target, controls, base, time, weights)
            cells.append((term, time - first, *cell))

    for first, time in pairs:
        for began in range(1, first + 1):
            add("total", first, time, began - 1, (start == first) & (onset == began), onset > time)
    for first, time in pairs:
        history = np.minimum(exposed, time + 1)
        newly = ties @ ((start >= first) & (start <= time))
        dummies = history[:, None] == np.arange(1, time + 1)
        wider = np.column_stack([design, dummies, newly, newly / degree])
        controls = (start > time) & np.isin(history, history[start == first])
        add("direct", first, time, first - 1, start == first, controls, wider)
    for first, time in pairs:
        add("spillover", first, time, first - 1, (exposed == first) & (start > time), onset > time)
    return by_event_time(cells)
