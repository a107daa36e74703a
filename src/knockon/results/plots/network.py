"""Effects across policies, and the diagnostics of a network fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from knockon.results.plots.canvas import MUTED, PALETTE, label, literal, new_figure


def plot_curves(table: pd.DataFrame, outcome: str, baseline: str) -> Figure:
    """Each effect against the policy. Solid lines mark the policies that the data support."""
    figure, panels = new_figure(8, 6, 2, 2, sharex=True)
    for panel, term in zip(panels.flat, ("direct", "spillover", "total", "overall"), strict=True):
        rows = table[table["term"] == term].sort_values("policy")
        policy, sound = rows["policy"].astype(float), rows["status"] == "sound"
        band = {"color": PALETTE[0], "linewidth": 0}
        panel.axhline(0, color=MUTED, linewidth=1)
        panel.fill_between(policy, rows["conf_low"], rows["conf_high"], alpha=0.1, **band)
        panel.fill_between(policy, rows["conf_low"], rows["conf_high"], sound, alpha=0.15, **band)
        panel.plot(policy, rows["estimate"], "--", color=PALETTE[0], linewidth=1)
        panel.plot(policy, rows["estimate"].where(sound), ".-", color=PALETTE[0], linewidth=2)
        panel.set_xlim(policy.min() - 0.02, policy.max() + 0.02)
        reach = f"{policy[sound].min():g} to {policy[sound].max():g}" if sound.any() else "nowhere"
        across = "Chance of treatment" if term in ("total", "overall") else ""
        label(panel, f"{term.capitalize()}: supported {reach}", across)
    figure.suptitle(literal(f"Effects on {outcome}, against a baseline of {baseline}", 80), size=11)
    return figure


def plot_overlap(table: pd.DataFrame) -> Figure:
    figure, panel = new_figure()
    shares, names = table["treated_share"], table.columns[1:]
    marks = [
        panel.bar(shares + offset, table[name], 0.04, color=colour, alpha=0.55)
        for name, offset, colour in zip(names, (-0.02, 0.02), (MUTED, PALETTE[0]), strict=False)
    ]
    for name, colour in zip(names[2:], PALETTE[1:], strict=False):
        marks += panel.plot(shares, table[name], "o-", color=colour, markersize=4)
    panel.legend(marks, [literal(name) for name in names], frameon=False, fontsize=8)
    panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    label(panel, "Exposure overlap", "Share of neighbours treated", "Units")
    return figure


def plot_dependence(table: pd.DataFrame) -> Figure:
    figure, panel = new_figure(height=3.2)
    panel.axhline(0, color=MUTED, linewidth=1)
    panel.errorbar(table["distance"], table["correlation"], 2 * table["std_error"], fmt="o-")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    label(panel, "Residual dependence", "Steps apart", "Correlation, with 2 standard errors")
    return figure


def plot_bandwidth(table: pd.DataFrame) -> Figure:
    figure, panel = new_figure(height=3.6)
    for term, rows in table.groupby("term", sort=False):
        panel.plot(rows["bandwidth"], rows["std_error"], "o-", markersize=4, label=term)
    used = table.loc[table["used"], "bandwidth"].iloc[0]
    panel.axvline(used, color=MUTED, linestyle="--", linewidth=1, label="used")
    panel.set_ylim(bottom=0)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right center", frameon=False, fontsize=8)
    label(panel, "Standard error by bandwidth", "Bandwidth, in steps", "Plain HAC standard error")
    return figure


def plot_map(table: pd.DataFrame) -> Figure:
    """Each unit at its place: a triangle if treated, and darker the more of its neighbours are."""
    figure, panel = new_figure(7, 6)
    across, up = table.columns[1:3]
    shades = colormaps["viridis_r"].with_extremes(bad="white")
    size = np.clip(12_000 / len(table), 1, 70)
    look = {"cmap": shades, "vmin": 0, "vmax": 1, "edgecolors": MUTED, "linewidths": size / 100}
    for treated, marker, name in ((False, "o", "untreated"), (True, "^", "treated")):
        rows = table[table["treated"] == treated]
        place = rows[across], rows[up], size, rows["treated_share"]
        marks = panel.scatter(*place, marker=marker, plotnonfinite=True, rasterized=True, **look)
        panel.scatter([], [], 40, MUTED, marker=marker, label=name)
    squeeze = np.cos(np.radians(table[up].median())) if up == "latitude" else 1
    panel.set_aspect(1 / squeeze, adjustable="datalim")
    scale = figure.colorbar(marks, format=PercentFormatter(1), shrink=0.7)
    scale.set_label("Share of neighbours treated (white: no neighbour)", size=9)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    label(panel, "Treatment and exposure", across.capitalize(), up.capitalize())
    return figure


def plot_reach(
    table: pd.DataFrame, band: pd.DataFrame, rings: list[str], outcome: str, level: float
) -> Figure:
    """Each ring's estimate and interval, over the band that holds for all rings at once."""
    figure, panel = new_figure()
    panel.use_sticky_edges = False
    places, sound = table["ring"], table["status"] == "sound"
    panel.axhline(0, color=MUTED, linewidth=1)
    widths = band["conf_high"] - band["conf_low"]
    look = {"color": PALETTE[0], "alpha": 0.15, "label": f"{level * 100:g}% band for all rings"}
    panel.bar(places, widths, 1, band["conf_low"], **look)
    for rows, colour in ((table[sound], PALETTE[0]), (table[~sound], PALETTE[1])):
        panel.vlines(rows["ring"], rows["conf_low"], rows["conf_high"], color=colour, linewidth=2)
        panel.plot(rows["ring"], rows["estimate"], "o", color=colour)
    statuses = np.where(sound, "", "\n" + table["status"])
    panel.set_xticks(places, [ring + status for ring, status in zip(rings, statuses, strict=True)])
    panel.set_xlim(0.5, len(table) + 0.5)
    panel.grid(False, axis="x")
    figure.legend(loc="outside lower center", frameon=False, fontsize=9)
    label(panel, f"Effect on {outcome} of one more treated neighbour", "Distance", "Per neighbour")
    return figure


def plot_missing(table: pd.DataFrame, marked: Sequence[float], outcome: str) -> Figure:
    """Each effect against the share of ties that is missing."""
    figure, panels = new_figure(8, 3.4, 1, 3, sharex=True)
    for panel, term in zip(panels, ("direct", "spillover", "overall"), strict=True):
        rows = table[table["term"] == term]
        panel.axhline(0, color=MUTED, linewidth=1)
        band = {"color": PALETTE[0], "alpha": 0.2, "linewidth": 0}
        panel.fill_between(rows["missing"], rows["conf_low"], rows["conf_high"], **band)
        panel.plot(rows["missing"], rows["estimate"], color=PALETTE[0], linewidth=2)
        for share in marked:
            panel.axvline(share, color=PALETTE[1], linestyle="--", linewidth=1)
        panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        label(panel, term.capitalize(), "Share of ties missing")
    figure.suptitle(literal(f"Effects on {outcome}, corrected for missing ties", 80), size=11)
    return figure
