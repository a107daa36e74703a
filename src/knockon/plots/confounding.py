"""How far confounders of each strength could move an effect."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from knockon.arrays import Floats
from knockon.plots.canvas import INK, MUTED, PALETTE, label, literal, new_figure


def plot_bounds(
    shares: Floats, bounds: Floats, null: float, robustness: float, marks: pd.DataFrame
) -> Figure:
    """Contours of `bounds`, whose rows follow the outcome's share and columns the treatment's."""
    figure, panel = new_figure(6.0, 5.2)
    panel.grid(False)
    lines = panel.contour(shares, shares, bounds, 8, colors=MUTED, linewidths=0.8, linestyles="-")
    panel.clabel(lines, fmt=lambda value: f"{value:z,g}", fontsize=8)
    if bounds.min() < null < bounds.max():
        panel.contour(shares, shares, bounds, [null], colors=PALETTE[1], linewidths=2)
    points = [("robustness value", robustness, robustness, PALETTE[1])]
    points += [(m.confounder, m.treatment_r2, m.outcome_r2, PALETTE[0]) for m in marks.itertuples()]
    for name, x, y, colour in points:
        panel.plot(x, y, "o", color=colour, clip_on=False)
        offset = {"xytext": (5, 5), "textcoords": "offset points"}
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
