"""The look that all plots share. Figures are made without pyplot, so nothing global changes."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure

INK = "#1f2933"
MUTED = "#7b8794"
GRID = "#e4e7eb"
# Told apart in every common kind of colour blindness.
PALETTE = ("#0b6fa4", "#d95f02", "#1b9e77", "#8e5ea2", "#c9a100", "#52606d")


class Canvas(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure though pyplot never saw it."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(
    width: float = 7.0, height: float = 4.0, rows: int = 1, columns: int = 1, **layout: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `subplots` returns them."""
    figure = Canvas(figsize=(width, height), dpi=120, layout="constrained")
    axes = figure.subplots(rows, columns, **layout)
    for panel in np.ravel(axes):
        panel.spines[["top", "right"]].set_visible(False)
        panel.spines[["left", "bottom"]].set_color(MUTED)
        panel.tick_params(color=MUTED, labelcolor=INK, labelsize=9)
        panel.set_prop_cycle(color=PALETTE)
        panel.set_axisbelow(True)
        panel.grid(color=GRID, linewidth=0.7)
    return figure, axes


def label(panel: Any, title: str = "", x: str = "", y: str = "") -> None:
    panel.set_title(literal(title, 80), loc="left", fontsize=10.5, fontweight="bold", color=INK)
    panel.set_xlabel(literal(x, 80), fontsize=9.5, color=INK)
    panel.set_ylabel(literal(y, 40), fontsize=9.5, color=INK)


def literal(text: object, width: int = 40) -> str:
    """Users' text for a plot: wrapped, and never read as mathematics."""
    return textwrap.fill(str(text), width).replace("$", r"\$")
