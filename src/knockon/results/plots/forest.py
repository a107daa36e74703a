"""Plots of effects that vary from unit to unit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from knockon.arrays import Floats
from knockon.results.plots.canvas import MUTED, PALETTE, label, literal, new_figure

MOST_POINTS = 4_000
MOST_BARS = 20


def plot_spread(effects: Floats, average: pd.Series, outcome: str, level: float) -> Figure:
    """A histogram of the units' effects, with one row of a tidy table as their average."""
    figure, panel = new_figure()
    panel.hist(effects, bins=50, color=PALETTE[0], alpha=0.75, label="Units' estimated effects")
    if not np.isnan(average["estimate"]):
        name = f"{average['term'].upper()} and {level * 100:g}% interval"
        ends = average["conf_low"], average["conf_high"]
        panel.axvspan(*ends, color=PALETTE[1], alpha=0.2, linewidth=0, label=name)
        panel.axvline(average["estimate"], color=PALETTE[1])
    label(panel, f"Spread of the effects on {outcome}", "Effect", "Units")
    _legend(figure)
    return figure


def plot_against(
    positions: Floats,
    effects: Floats,
    groups: pd.DataFrame,
    names: tuple[str, str],
    level: float,
    ticks: Sequence[object] | None = None,
) -> Figure:
    """Units' effects by a covariate, under a tidy table of group averages with a `position`.

    `names` are the covariate's and the outcome's. `ticks` label positions 0, 1, ... as categories.
    """
    figure, panel = new_figure()
    rng = np.random.default_rng(0)
    shown = rng.permutation(len(effects))[:MOST_POINTS]
    across = positions[shown]
    if ticks is not None:
        across = across + rng.uniform(-0.3, 0.3, len(shown))
        slant = {"rotation": 40, "ha": "right"} if len(ticks) > 6 else {}
        panel.set_xticks(range(len(ticks)), [literal(tick, 20) for tick in ticks], **slant)
    panel.axhline(0, color=MUTED, linewidth=1)
    dots = {"s": 7, "alpha": 0.3, "linewidths": 0, "rasterized": True}
    panel.scatter(across, effects[shown], label="Units' estimated effects", **dots)
    panel.errorbar(
        groups["position"],
        groups["estimate"],
        groups["conf_high"] - groups["estimate"],
        fmt="o",
        color=PALETTE[1],
        label=f"Doubly robust average and {level * 100:g}% interval",
    )
    label(panel, f"Effect on {names[1]}, by {names[0]}", names[0], "Effect")
    _legend(figure)
    return figure


def plot_ranking(curve: pd.DataFrame, outcome: str, level: float) -> Figure:
    figure, panel = new_figure()
    percent = 100 * curve["fraction"]
    panel.axhline(0, color=MUTED, linewidth=1)
    panel.plot(percent, curve["estimate"], label="Estimate")
    name = f"{level * 100:g}% interval at each point"
    panel.fill_between(percent, curve["conf_low"], curve["conf_high"], alpha=0.2, label=name)
    title = f"Gain in the effect on {outcome} from targeting"
    label(panel, title, "Top percentage of units, by priority", "Their effect less the average")
    _legend(figure)
    return figure


def plot_importance(shares: pd.Series) -> Figure:
    """Bars for the first covariates of a sorted series."""
    shown = shares.head(MOST_BARS)
    figure, panel = new_figure(height=1.3 + 0.28 * len(shown))
    panel.barh(range(len(shown)), shown)
    panel.set_yticks(range(len(shown)), [literal(name) for name in shown.index])
    panel.invert_yaxis()
    panel.grid(False, axis="y")
    label(panel, "Covariates that the forest splits on", "Share of the splits near the roots")
    return figure


def _legend(figure: Any) -> None:
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
