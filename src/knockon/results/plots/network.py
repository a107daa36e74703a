"""Effects across policies, and the diagnostics of a network fit."""

import pandas as pd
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
