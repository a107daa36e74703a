"""The frontier between bias and variance, and a network coloured by cluster."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.results.plots.canvas import INK, MUTED, PALETTE, label, literal, new_figure

LAYOUT_STEPS, REPELLERS = 200, 40
MOST_TIES_DRAWN = 30_000


def plot_frontier(frontier: pd.DataFrame, designs: pd.DataFrame, units: str) -> Figure:
    """Both tables have `bias`, `std_error`, `rmse` and `effective_clusters`."""
    figure, (trade, total) = new_figure(10, 4, columns=2)
    for panel, x, y in ((trade, "bias", "std_error"), (total, "effective_clusters", "rmse")):
        panel.plot(frontier[x], frontier[y], ".-", color=MUTED, linewidth=1, label="best found")
        for number, (_, row) in enumerate(designs.iterrows()):
            panel.plot(
                row[x],
                row[y],
                "osD^v"[number % 5],
                color=PALETTE[number % len(PALETTE)],
                markersize=11 if number == 0 else 7,
                label=literal(f"{row['design']} ({row['clusters']:,})"),
            )
        panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
    trade.set_xlim(left=0)
    total.set_xscale("log")
    label(trade, "Larger clusters trade bias for noise", f"Bias{units}", "Standard error")
    label(total, "The two together", "Effective number of clusters", "Root mean squared error")
    lines = total.get_lines()
    names = [line.get_label() for line in lines]
    figure.legend(lines, names, frameon=False, fontsize=9, loc="outside right upper")
    return figure


def plot_clusters(ties: sparse.csr_array, clusters: Ints) -> Figure:
    """Draw the units by cluster, with the ties between clusters in grey."""
    rng = np.random.default_rng(0)
    pairs = np.column_stack(sparse.triu(ties + ties.T).nonzero())
    pairs = rng.permutation(pairs)[:MOST_TIES_DRAWN]
    places = spring_layout(pairs, clusters, rng)
    sizes = np.bincount(clusters)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    # Grey is kept for the units that are alone in their cluster.
    shades = colormaps["tab20"]([*range(0, 14, 2), 16, 18, *range(1, 14, 2), 17, 19])
    colours = np.where(sizes[:, None] > 1, shades[rank % len(shades)], (0.6, 0.6, 0.6, 1))[clusters]

    figure, panel = new_figure(7, 7)
    kept = clusters[pairs[:, 0]] == clusters[pairs[:, 1]]
    for drawn, colour, alpha in ((~kept, MUTED, 0.2), (kept, colours[pairs[kept, 0]], 0.5)):
        segments = list(places[pairs[drawn]])
        panel.add_collection(LineCollection(segments, colors=colour, linewidths=0.5, alpha=alpha))
    area = np.clip(8000 / len(clusters), 6, 80)
    panel.scatter(*places.T, s=area, c=colours, edgecolors=INK, linewidths=0.3, zorder=3)
    panel.set_aspect("equal")
    panel.set_axis_off()
    label(panel, f"{len(sizes):,} clusters of {len(clusters):,} units; grey ties are cut")
    return figure


def spring_layout(pairs: Ints, clusters: Ints, rng: np.random.Generator) -> Floats:
    """Ties pull, harder inside a cluster, and each unit is pushed by a fresh sample of others."""
    n = len(clusters)
    degree = np.bincount(pairs.ravel(), minlength=n)
    stiffness = (1 / degree[pairs]).sum(axis=1)
    stiffness *= np.where(clusters[pairs[:, 0]] == clusters[pairs[:, 1]], 1, 0.15)
    springs = sparse.csr_array((stiffness, pairs.T), shape=(n, n))
    springs = springs + springs.T
    held = springs.sum(axis=1)[:, None]
    places = rng.normal(size=(clusters.max() + 1, 2))[clusters] + rng.normal(0, 0.05, (n, 2))
    for step in np.geomspace(0.3, 0.005, LAYOUT_STEPS):
        away = places[:, None] - places[rng.integers(n, size=(n, REPELLERS))]
        push = (away / (np.square(away).sum(axis=2, keepdims=True) + 1e-3)).mean(axis=1)
        force = 3 * (springs @ places - held * places) + push - 0.5 * places
        places += step * force / np.maximum(np.linalg.norm(force, axis=1, keepdims=True), 1)
    return places


def plot_power(powers: pd.DataFrame) -> Figure:
    """A line for each column, against the sizes of effect in the index."""
    figure, panel = new_figure(8, 4.2)
    for position, (name, power) in enumerate(powers.items()):
        style = ("-", "--", ":", "-.")[position // len(PALETTE) % 4]
        panel.plot(powers.index, power, style, label=name)
    panel.axhline(0.8, color=MUTED, linewidth=1)
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center", frameon=False, fontsize=8)
    label(panel, "Power", "Size of the effect", "Chance of an interval clear of zero")
    return figure
