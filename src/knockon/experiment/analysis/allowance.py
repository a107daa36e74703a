"""Which interval to report, by what is known about spillover between the arms."""

from dataclasses import dataclass
from math import inf

import pandas as pd

from knockon.data.columns import column, numbers, require_complete
from knockon.experiment.analysis.contact import summed_over_arms
from knockon.experiment.analysis.intervals import MARGIN, overlap
from knockon.experiment.analysis.known import EXPECTED_SPILLOVER
from knockon.experiment.analysis.metric import Experiment
from knockon.inference.intervals import Interval, spanning
from knockon.inference.least_squares import Coefficient
from knockon.rounding import format_number

# An interval this many times as wide as the cluster-robust one is mostly allowance.
DOMINANT = 2
REDESIGN = "Clusters that cut fewer ties would narrow it in another experiment."


@dataclass(frozen=True)
class Allowance:
    """An interval, and how it allows for spillover between the arms."""

    interval: Interval
    description: str
    assumption: str
    note: str = ""
    if_wide: str = ""  # why the widening would be large, and what to do about it

    def width_note(self, robust: Interval) -> str:
        """An explanation, if most of the interval is there for spillover."""
        width, least = self.interval.high - self.interval.low, robust.high - robust.low
        if not self.if_wide or not 0 < DOMINANT * least < width < inf:
            return ""
        return (
            f"The interval is {width / least:,.1f} times as wide as the cluster-robust one, which "
            f"holds only if nothing spills between the arms. {self.if_wide}"
        )


def allow_stated(
    plain: Coefficient, corrected: Coefficient | None, crossing: float, bound: float, level: float
) -> Allowance:
    bias, note = bound * crossing, ""
    if corrected is not None and exceeds(plain, corrected, bias):
        note = (
            f"The data point to a spillover larger than {bound:g}: correcting for it gives "
            f"{span(corrected.interval(level), plain)}. Leave out the spillover to estimate it."
        )
    return Allowance(
        plain.interval(level, bias),
        f"by {format_number(bias)} on each side, for a spillover of up to {bound:g}",
        f"Treating all of a unit's neighbours moves its outcome by at most {bound:g}.",
        note,
        f"With {crossing / 2:.0%} of ties joining the arms, the stated spillover could hide that "
        f"much. {REDESIGN}",
    )


def allow_estimated(
    plain: Coefficient, corrected: Coefficient | None, expected: float | None, level: float
) -> Allowance:
    """Allow for any bias that the data leave possible, up to a multiple of that `expected`."""
    interval = Interval(-inf, inf, 1.0)
    if corrected is not None:
        interval = spanning(plain.interval(level), corrected.interval(level))
    assumption = "Spillover is in proportion to the share treated among units at each step away."
    if corrected is plain:
        return Allowance(interval, "not at all: no tie joins the arms", assumption)
    description, note = "as the data set no limit on the bias", ""
    if_wide = (
        "This assignment says little about the size of spillover, so a large bias cannot be ruled "
        "out. To narrow it, state the largest `spillover` that you think possible."
    )
    if corrected is not None and exceeds(plain, corrected, 0):
        if_wide = f"The data show a bias from spillover, which it has to take in. {REDESIGN}"
    if corrected is not None:
        estimate = format_number(corrected.estimate, plain.std_error)
        description = (
            f"towards the estimate corrected for ties between the arms, {estimate} "
            f"({span(corrected.interval(level), plain)})"
        )
    if expected is None:
        if corrected is None:
            note = (
                "This assignment cannot tell spillover from a unit's own treatment. State the "
                "largest spillover that you think possible."
            )
    elif corrected is not None and exceeds(plain, corrected, MARGIN * expected):
        note = f"The data point to over {MARGIN} times the spillover that the design expected."
    else:
        interval = overlap(interval, plain.interval(level, MARGIN * expected))
        cap = format_number(MARGIN * expected)
        description += f", by at most {cap}, which is {MARGIN} times the bias that was expected"
        assumption += f" It is at most {MARGIN} times what the design expected."
    return Allowance(interval, description, assumption, note, if_wide)


def allow_without_network(plain: Coefficient, expected: float | None, level: float) -> Allowance:
    if expected is None:
        note = "With no network given, the interval holds only if nothing spills between clusters."
        assumption = "Treatment does not spill between clusters."
        return Allowance(plain.interval(level), "not at all", assumption, note)
    return Allowance(
        plain.interval(level, expected),
        f"by {format_number(expected)} on each side, for the spillover stated in the design",
        "Spillover is no larger than the design stated.",
        if_wide=f"The spillover stated in the design could hide that much. {REDESIGN}",
    )


def expected_bias(frame: pd.DataFrame, run: Experiment) -> float | None:
    """The bias from the spillover stated in the design, if the table still has that column."""
    if EXPECTED_SPILLOVER not in frame.columns:
        return None
    values = column(frame, EXPECTED_SPILLOVER, "from the design")
    require_complete(values, "from the design")
    sizes = abs(numbers(values, "from the design")) * run.mass
    return summed_over_arms(sizes[run.used], run.treatment)


def exceeds(plain: Coefficient, corrected: Coefficient, bias: float) -> bool:
    """Whether the data leave little doubt that the bias is larger than this."""
    shown = corrected.interval(0.99)
    return shown.low > plain.estimate + bias or shown.high < plain.estimate - bias


def span(interval: Interval, fit: Coefficient) -> str:
    return " to ".join(format_number(end, fit.std_error) for end in (interval.low, interval.high))
