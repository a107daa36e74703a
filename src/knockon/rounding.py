"""Numbers as they are shown to a reader."""

import math


def format_number(value: float, precision: float | None = None) -> str:
    """Write a number to the third significant digit of `precision`, by default its own."""
    if math.isnan(value):
        return ""
    scale = abs(value if precision is None or not precision > 0 else precision)
    if scale == 0 or not math.isfinite(scale):
        return f"{value:g}"
    decimals = 2 - math.floor(math.log10(scale))
    if decimals > 8 or abs(value) >= 1e15:
        return f"{value:.4g}"
    return f"{value:z,.{max(decimals, 0)}f}"
