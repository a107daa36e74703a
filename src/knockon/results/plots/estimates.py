"""Estimates with their intervals, one to a row."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from knockon.results.plots.canvas import MUTED, PALETTE, label, literal, new_figure


def plot_estimates(table: pd.DataFrame, outcome: str, level: float) -> Figure:
    """Draw a tidy table that has a `label` column."""
    # A mean is a level, and would squeeze the differences into a corner.
    differences = table[table["term"] != "mean"]
    table = differences if len(differences) else table
    figure, panel = new_figure(height=min(1.3 + 0.4 * len(table), 40))
    panel.axvline(0, color=MUTED, linewidth=1)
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
