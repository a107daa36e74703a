"""A series against its prediction, its placebos and its power."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from knockon.results.plots.canvas import GRID, INK, MUTED, PALETTE, label, literal, new_figure

_MOST_NAMES = 60


def plot_impact(table: pd.DataFrame, outcome: str, level: float) -> Figure:
    """Three panels from a pointwise table."""
    figure, (series, effect, cumulative) = new_figure(8, 7.5, rows=3, sharex=True)
    time, period = table["time"], table["period"]
    if time.dtype.kind == "M":
        time = time.dt.tz_localize(None)
        locator = AutoDateLocator()
        cumulative.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    series.plot(time, table["observed"], color=INK, linewidth=1.1, label="Observed", zorder=3)
    _band(series, time, table, "predicted", f"Predicted, with {level * 100:g}% interval")
    _band(effect, time, table, "effect")
    counted = table["cumulative"].notna()
    _band(cumulative, time[counted], table[counted], "cumulative")
    start = time[period == "post"].iloc[0]
    for panel in (series, effect, cumulative):
        panel.axvline(start, color=MUTED, linestyle="--", linewidth=1)
        if (period == "gap").any():
            panel.axvspan(time[period == "pre"].iloc[-1], start, color=GRID, alpha=0.6, zorder=0)
        if panel is not series:
            panel.axhline(0, color=INK, linewidth=0.7)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    label(series, f"{outcome}, observed and predicted without the intervention")
    label(effect, "Effect: observed minus predicted")
    label(cumulative, "Cumulative effect")
    return figure


def _band(panel: Any, time: pd.Series, table: pd.DataFrame, name: str, legend: str = "") -> None:
    low, high = table[f"{name}_low"], table[f"{name}_high"]
    panel.fill_between(time, low, high, color=PALETTE[0], alpha=0.2, linewidth=0)
    panel.plot(time, table[name], color=PALETTE[0], linewidth=1.1, label=legend)
    if len(table) == 1:  # a band needs two points
        panel.vlines(time, low, high, color=PALETTE[0], alpha=0.4, linewidth=3)
        panel.plot(time, table[name], "o", color=PALETTE[0])


def plot_residuals(table: pd.DataFrame) -> Figure:
    figure, panel = new_figure(height=3.2)
    panel.axhline(0, color=MUTED, linewidth=1)
    panel.plot(table["time"], table["residual"], ".-", linewidth=0.7)
    label(panel, "Before the start: observed minus fitted")
    return figure


def plot_placebos(placebos: pd.DataFrame, actual: pd.DataFrame, title: str, level: float) -> Figure:
    """The real effect above its placebos, each in its own standard errors."""
    table = pd.concat([actual, placebos], ignore_index=True)
    centre, low, high = (
        table[name] / table["std_error"] for name in ("estimate", "conf_low", "conf_high")
    )
    colours = np.where((low > 0) | (high < 0), PALETTE[1], MUTED)
    colours[0] = PALETTE[0]
    figure, panel = new_figure(height=1.4 + 0.2 * min(len(table), _MOST_NAMES))
    panel.axvline(0, color=INK, linewidth=0.7)
    panel.hlines(table.index, low, high, colors=colours, linewidth=1.5)
    panel.scatter(centre, table.index, c=colours, s=16, zorder=3)
    named = table["group"] if len(table) <= _MOST_NAMES else table["group"].head(1)
    panel.set_yticks(named.index, [literal(name) for name in named])
    panel.set_ylim(len(table) - 0.4, -0.6)
    panel.grid(False, axis="y")
    label(panel, title, f"Average effect and {level * 100:g}% interval, in standard errors")
    return figure


def plot_power(table: pd.DataFrame, outcome: str, minimum: float, wanted: float) -> Figure:
    figure, panel = new_figure()
    table = table.sort_values("effect")
    panel.plot(table["effect"], table["power"], marker="o", markersize=4)
    panel.axhline(wanted, color=MUTED, linestyle="--", linewidth=1)
    panel.axvline(minimum, color=MUTED, linestyle="--", linewidth=1)
    panel.set_ylim(0, 1.02)
    label(panel, "Power to detect an impact", f"Average effect on {outcome}", "Chance of detection")
    return figure
