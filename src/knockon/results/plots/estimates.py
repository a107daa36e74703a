"""Estimates with their intervals, one to a row."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from knockon.arrays import Floats
from knockon.results.plots.canvas import MUTED, PALETTE, label, literal, new_figure


def plot_estimates(table: pd.DataFrame, outcome: str, level: float, null: float = 0) -> Figure:
    """Draw a tidy table that has a `label` column."""
    # A mean is a level, and would squeeze the differences into a corner.
    differences = table[table["term"] != "mean"]
    table = differences if len(differences) else table
    figure, panel = new_figure(height=min(1.3 + 0.4 * len(table), 40))
    panel.axvline(null, color=MUTED, linewidth=1)
    for position, row in enumerate(table.itertuples()):
        if np.isnan(row.estimate):
            across = panel.get_yaxis_transform()
            panel.text(0.02, position, row.status, transform=across, color=MUTED, va="center")
            continue
        colour = PALETTE[0] if row.status == "sound" else PALETTE[1]
        panel.hlines(position, row.conf_low, row.conf_high, color=colour, linewidth=2)
        panel.plot(row.estimate, position, "o", color=colour)
        if row.status != "sound":
            offset = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
            panel.annotate(row.status, (row.estimate, position), color=colour, size=8, **offset)
    panel.set_yticks(range(len(table)), [literal(text) for text in table["label"]])
    panel.set_ylim(len(table) - 0.5, -0.7)
    panel.grid(False, axis="y")
    label(panel, f"Effects on {outcome}", f"Estimate and {level * 100:g}% interval")
    return figure


def plot_comparison(table: pd.DataFrame) -> Figure:
    """Tidy tables with a `label` for each row, in a colour for each `fit`."""
    differences = table[table["term"] != "mean"]
    table = differences if len(differences) else table
    labels, fits = pd.Index(table["label"].unique()), table["fit"].unique()
    figure, panel = new_figure(height=min(1.6 + len(labels) * (0.25 + 0.14 * len(fits)), 40))
    panel.axvline(0, color=MUTED, linewidth=1)
    marks = []
    for place, fit in enumerate(fits):
        rows, colour = table[table["fit"] == fit], PALETTE[place % len(PALETTE)]
        heights = labels.get_indexer(rows["label"]) + 0.7 * ((place + 0.5) / len(fits) - 0.5)
        panel.hlines(heights, rows["conf_low"], rows["conf_high"], color=colour, linewidth=2)
        filled = np.where(rows["status"] == "sound", colour, "white")
        panel.scatter(rows["estimate"], heights, c=filled, edgecolors=colour, zorder=3)
        marks += panel.plot([], [], "o-", color=colour)
    panel.set_yticks(range(len(labels)), [literal(text) for text in labels])
    panel.set_ylim(len(labels) - 0.5, -0.5)
    panel.grid(False, axis="y")
    names = [literal(fit) for fit in fits]
    figure.legend(marks, names, loc="outside lower center", ncols=min(len(fits), 3), frameon=False)
    hollow = "" if (table["status"] == "sound").all() else " (hollow: not sound)"
    label(panel, "Fits compared", f"Estimate and interval{hollow}")
    return figure


def plot_redrawn(redrawn: Floats, chances: Floats | None, observed: float, title: str) -> Figure:
    figure, panel = new_figure(height=3.2)
    panel.hist(redrawn, 40, weights=chances, density=True, color=MUTED, alpha=0.6)
    panel.axvline(observed, color=PALETTE[1], linewidth=2, label="as assigned")
    panel.legend(frameon=False, fontsize=9)
    label(panel, title, "Statistic, over the assignments that could have been drawn", "Density")
    return figure
