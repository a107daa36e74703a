"""How far confounders of each strength could move an effect."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from knockon.arrays import Floats
from knockon.results.plots.canvas import INK, MUTED, PALETTE, label, literal, new_figure


def plot_bounds(
    shares: Floats, bounds: Floats, null: float, robustness: float, marks: pd.DataFrame
) -> Figure:
    """Contours of `bounds`, whose rows follow the outcome's share and columns the treatment's."""
    figure, panel = new_figure(6.0, 5.2)
    panel.grid(False)
    style = {"colors": MUTED, "linewidths": 0.8, "linestyles": "-"}
    lines = panel.contour(shares, shares, bounds, contour_levels(bounds), **style)
    panel.clabel(lines, fmt=lambda value: f"{value:z,.10g}", fontsize=8)
    if bounds.min() < null < bounds.max():
        panel.contour(shares, shares, bounds, [null], colors=PALETTE[1], linewidths=2)
    points = [("robustness value", robustness, robustness, PALETTE[1])]
    points += [(m.confounder, m.treatment_r2, m.outcome_r2, PALETTE[0]) for m in marks.itertuples()]
    for name, x, y, colour in points:
        panel.plot(x, y, "o", color=colour, clip_on=False)
        # Names turn inwards near the top and the right.
        across, up = (-1 if place > 0.75 * shares[-1] else 1 for place in (x, y))
        offset = {"xytext": (5 * across, 5 * up), "textcoords": "offset points"}
        offset |= {"ha": "left" if across > 0 else "right", "va": "bottom" if up > 0 else "top"}
        panel.annotate(literal(name), (x, y), color=INK, size=9, **offset)
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    label(
        panel,
        "The effect under the worst confounding of each strength",
        "Confounders' share of the treatment",
        "Confounders' share of the outcome",
    )
    return figure


def contour_levels(bounds: Floats) -> Floats:
    """Round values that cross the diagonal at about even steps.

    The bound grows without limit as the treatment's share nears 1, so evenly spaced values would
    all lie along that edge.
    """
    diagonal = bounds.diagonal()
    values = diagonal[np.linspace(0, len(diagonal) - 1, 10).astype(int)[:-1]]
    gaps = np.abs(np.diff(values))
    steps = 10 ** np.floor(np.log10(np.where(gaps > 0, gaps, 1) / 2))
    return np.unique(np.round(values[1:] / steps) * steps)
