"""The love plot, the overlap of propensities, and the spread of weights."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from knockon.inference.balance import UNADJUSTED, least_balanced
from knockon.results.plots.canvas import GRID, MUTED, PALETTE, label, literal, new_figure


def plot_balance(table: pd.DataFrame, threshold: float = 0.1) -> Figure:
    """Draw a row for each covariate and a mark for each method, the unadjusted ones first."""
    differences, total = least_balanced(table), table["covariate"].nunique()
    gaps = differences.abs().sort_values(differences.columns[0], ascending=False)
    figure, panel = new_figure(height=1.7 + 0.34 * len(gaps))
    panel.axvspan(0, threshold, color=GRID, alpha=0.55, linewidth=0)
    panel.axvline(threshold, color=MUTED, linewidth=1, linestyle="--")
    adjusted = [name for name in gaps.columns if not str(name).startswith(UNADJUSTED)]
    colours, markers, hollow = cycle(PALETTE), cycle("osD^vP"), cycle("osD^")
    marks = []
    for name in gaps.columns:
        if name in adjusted:
            # Each method has a lane of its own, so that equal values do not hide each other.
            lane = (adjusted.index(name) - (len(adjusted) - 1) / 2) * 0.5 / len(adjusted)
            style = {"marker": next(markers), "color": next(colours), "markersize": 5}
        else:
            lane, style = 0, {"marker": next(hollow), "color": MUTED, "fillstyle": "none"}
        rows = np.arange(len(gaps)) + lane
        marks += panel.plot(gaps[name], rows, linestyle="", clip_on=False, **style)
    panel.set_yticks(range(len(gaps)), [literal(name, 32) for name in gaps.index])
    panel.set_ylim(len(gaps) - 0.5, -0.5)
    panel.set_xlim(left=0)
    panel.grid(False, axis="x")
    part = f": the worst {len(gaps)} of {total:,}" if len(gaps) < total else ""
    label(panel, f"Covariate balance{part}", "Absolute standardised difference between the arms")
    names = [literal(name) for name in gaps.columns]
    figure.legend(marks, names, loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    return figure


def plot_overlap(table: pd.DataFrame, name: str, limits: tuple[float, float]) -> Figure:
    """Mirrored histograms, each a share of its own arm, with the extreme ranges shaded."""
    chance, treated = table["propensity"].clip(0, 1), table["treated"]
    # A rare arm would otherwise fill a single bar.
    low = 1 - min(1.0, 2 * (1 - chance.min()) + 1e-3)
    high = min(1.0, 2 * chance.max() + 1e-3)
    edges = np.linspace(low, high, 51)
    figure, panel = new_figure()
    for rows, sign, colour, text in (
        (treated, 1, PALETTE[0], "yes"),
        (~treated, -1, PALETTE[1], "no"),
    ):
        shares = np.histogram(chance[rows], edges)[0] / rows.sum()
        legend = f"{text} ({rows.sum():,})"
        panel.stairs(sign * shares, edges, fill=True, color=colour, alpha=0.85, label=legend)
    for start, stop in ((0, limits[0]), (limits[1], 1)):
        panel.axvspan(start, stop, color=MUTED, alpha=0.25, linewidth=0)
    panel.axhline(0, color=MUTED, linewidth=0.8)
    panel.set_xlim(low, high)
    panel.yaxis.set_major_formatter(lambda value, _: f"{abs(value) * 100:g}%")
    panel.legend(title=literal(name, 24), frameon=False, fontsize=9, title_fontsize=9)
    label(panel, "Overlap", f"Chance of {name}, given the covariates", "Share of the arm")
    return figure


def plot_weights(table: pd.DataFrame) -> Figure:
    figure, panel = new_figure()
    # Weights far below 1 play no part, and would stretch the axis over many powers of ten.
    weights = table["weight"].clip(lower=1e-3)
    bins = np.geomspace(weights.min() / 1.1, weights.max() * 1.1, 40)
    steps, names = [], []
    for arm, rows in table.groupby("arm", sort=False):
        counts = np.histogram(weights[rows.index], bins)[0]
        steps.append(panel.stairs(counts, bins, linewidth=1.6))
        capped = f" ({rows['capped'].sum():,} capped)" if "capped" in rows else ""
        names.append(literal(f"{arm}{capped}", 60))
    panel.set_xscale("log")
    figure.legend(steps, names, loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    label(panel, "Weights", "Weight (any under 0.001 shown there)", "Units")
    return figure
