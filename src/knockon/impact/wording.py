"""What a result says in words."""

from typing import Any

import pandas as pd

from knockon.impact.series import Series
from knockon.impact.structure import Specification
from knockon.impact.timeline import show_time
from knockon.inference.status import SOUND
from knockon.results import findings
from knockon.rounding import format_number

MEANINGS = {
    "average": "Observed minus predicted, for each time step of the post-period.",
    "cumulative": "The same, summed over the post-period.",
    "relative": "The cumulative effect as a fraction of the predicted total: 0.1 is 10%.",
}
ASSUMPTIONS = (
    "The intervention did not affect the controls, and nothing anticipated it in the pre-period.",
    "Without it, the outcome would have kept its relation to the controls and to its own past.",
    "Nothing else happened at the same time to the outcome alone.",
)
_SYNTHETIC = "synthetic difference-in-differences"


def summarise(series: Series, table: pd.DataFrame, level: float) -> str:
    """The verdict is read from the interval that is quoted, so the two cannot disagree."""
    average, _, relative = table.itertuples()
    observed = series.outcome[series.counted].mean()
    actual, expected, effect, low, high = (
        _figure(value, average)
        for value in (
            observed,
            observed - average.estimate,
            average.estimate,
            average.conf_low,
            average.conf_high,
        )
    )
    share = f", or {percent(relative.estimate)}" if relative.status == SOUND else ""
    if average.conf_low > 0:
        verdict = "The interval lies above zero: the data point to a rise."
    elif average.conf_high < 0:
        verdict = "The interval lies below zero: the data point to a fall."
    else:
        verdict = "The interval includes zero: the data cannot tell this from no effect."
    return (
        f"From {span(series, series.start, len(series.times))}, {series.name} averaged {actual}, "
        f"against {expected} predicted without the intervention. The average effect is {effect} "
        f"({level * 100:g}% interval {low} to {high}){share}. {verdict}"
    )


def estimates_as_text(table: pd.DataFrame, level: float) -> pd.DataFrame:
    """The usual table, rounded as the sentence is."""
    shown, rows = findings.as_text(table, level), list(table.itertuples())
    shown["estimate"] = [_figure(row.estimate, row) for row in rows]
    shown[f"{level * 100:g}% interval"] = [
        " to ".join(filter(None, (_figure(row.conf_low, row), _figure(row.conf_high, row))))
        for row in rows
    ]
    return shown


def _figure(value: float, row: Any) -> str:
    """Rounded to suit the shorter arm of the row's interval, and never to a zero with no side."""
    arm = min(row.estimate - row.conf_low, row.conf_high - row.estimate)
    precision = min(row.std_error, arm) if arm > 0 else row.std_error
    text = format_number(value, max(precision, abs(value) / 1e4))
    return f"{value:.1g}" if text and not text.strip("0.") else text


def percent(fraction: float) -> str:
    return f"{format_number(100 * fraction)}%"


def span(series: Series, first: int, stop: int) -> str:
    return f"{show_time(series.times[first])} to {show_time(series.times[stop - 1])}"


def describe_model(spec: Specification, controls: int, synthetic_share: float = 0.0) -> str:
    if synthetic_share == 1 or spec.model == "synthetic":
        return f"{spec.model}: {controls:,} controls; {_SYNTHETIC}, with intervals from placebos"
    parts = ["level"]
    if spec.trend:
        parts.append("trend")
    parts += [f"season of {season}" for season in spec.seasons]
    if controls:
        kind = "dynamic " if spec.dynamic else ""
        parts.append(f"{controls:,} {kind}control{'s' * (controls > 1)}")
    if spec.model == "robust":
        parts.append("autocorrelated noise")
    logs = "; on logs of the outcome and of positive controls" if spec.log else ""
    blend = f"; {synthetic_share:.0%} from {_SYNTHETIC}" if synthetic_share else ""
    return f"{spec.model}: {', '.join(parts)}{logs}{blend}"
