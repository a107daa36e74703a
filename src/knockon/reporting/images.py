"""Figures as images that live inside the page."""

import base64
import io
import warnings
from typing import Any

from knockon.results import plots

_MOST_SVG_BYTES = 400_000
_PNG_DPI = 200


def data_url(figure: "plots.Figure") -> str:
    """SVG, which stays sharp in print, unless the figure has so many marks that PNG is smaller."""
    from matplotlib import rc_context

    # The browser draws the text, in whichever of its fonts has the script; the salt fixes the ids.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "knockon"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        kind, image = "svg+xml", _saved(figure, format="svg", metadata={"Date": None})
    if len(image) > _MOST_SVG_BYTES:
        kind, image = "png", _saved(figure, format="png", dpi=_PNG_DPI)
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _saved(figure: "plots.Figure", **options: Any) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, **options)
    return image.getvalue()
