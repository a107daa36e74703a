"""Effects by event time."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from knockon.results.plots.canvas import MUTED, PALETTE, label, literal, new_figure


def plot_event_study(table: pd.DataFrame, band: pd.DataFrame, outcome: str, level: float) -> Figure:
    """A panel for each term. `band` is the same table, with intervals that hold all at once."""
    terms = table["term"].unique()
    size = 7, 1.7 + 2.1 * len(terms)
    figure, panels = new_figure(*size, len(terms), sharex=True, squeeze=False)
    for panel, term in zip(panels.flat, terms, strict=True):
        rows, joint = table[table["term"] == term], band[band["term"] == term]
        time, sound = rows["event_time"], rows["status"] == "sound"
        colours = [PALETTE[0] if each >= 0 else MUTED for each in time]
        panel.axhline(0, color=MUTED, linewidth=1)
        panel.vlines(time, joint["conf_low"], joint["conf_high"], colours, linewidth=1)
        panel.vlines(time, rows["conf_low"], rows["conf_high"], colours, linewidth=3)
        faces = [colour if flag else "white" for colour, flag in zip(colours, sound, strict=True)]
        panel.scatter(time, rows["estimate"], 45, faces, edgecolors=colours, zorder=3)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        name = "Effect" if term == "att" else f"{term.capitalize()} effect"
        since = "first exposure" if term == "spillover" else "treatment began"
        label(panel, f"{name} on {outcome}", f"Time since {since}")
    key = f"Thick lines are {level * 100:g}% intervals, and thin ones hold all at once."
    key += "" if (table.dropna()["status"] == "sound").all() else " Open points are not sound."
    figure.supxlabel(literal(key, 110), size=8.5, color=MUTED)
    return figure
