"""Which interval to report, by what is known about spillover between the arms."""

from dataclasses import dataclass

import pandas as pd

from knockon.core.columns import numbers, require_complete
from knockon.core.results import format_number
from knockon.design.experiment import Experiment
from knockon.design.exposure import Exposure, summed_over_arms
from knockon.design.intervals import Interval, spanning, widened
from knockon.design.known import BIAS_BOUND
from knockon.design.regression import Coefficient


@dataclass(frozen=True)
class Allowance:
    """An interval, and how it allows for spillover between the arms."""

    interval: Interval
    description: str
    assumption: str
    note: str = ""


def allow_on_network(
    plain: Coefficient,
    corrected: Coefficient | None,
    exposure: Exposure,
    bound: float | None,
    level: float,
) -> Allowance:
    if bound is not None:
        bias = bound * exposure.crossing
        doubt = ""
        if corrected is not None:
            shown = widened(corrected, level)
            if shown.low > plain.estimate + bias or shown.high < plain.estimate - bias:
                doubt = (
                    f"The data point to a spillover larger than {bound:g}: correcting for it "
                    f"gives {span(shown, plain)}. Leave out the spillover to have it estimated."
                )
        return Allowance(
            widened(plain, level, bias),
            f"by {format_number(bias)} on each side, for a spillover of up to {bound:g}",
            f"Treating all of a unit's neighbours moves its outcome by at most {bound:g}.",
            doubt,
        )
    interval = spanning(plain, corrected, level)
    assumption = "Spillover is in proportion to the share of neighbours treated" + (
        ", and of their neighbours." if exposure.steps == 2 else "."
    )
    if corrected is None:
        return Allowance(
            interval,
            "without limit",
            assumption,
            "This assignment cannot tell spillover from a unit's own treatment, so the data set "
            "no limit on the bias. State the largest spillover that you think possible.",
        )
    if corrected is plain:
        return Allowance(interval, "not at all: no tie joins the arms", assumption)
    estimate = format_number(corrected.estimate, plain.std_error)
    return Allowance(
        interval,
        f"to take in the estimate corrected for ties between the arms, {estimate} "
        f"({span(widened(corrected, level), plain)})",
        assumption,
    )


def allow_without_network(
    frame: pd.DataFrame, run: Experiment, plain: Coefficient, level: float, ignore: bool
) -> Allowance:
    if ignore or BIAS_BOUND not in frame.columns:
        note = "With no network given, the interval holds only if nothing spills between clusters."
        return Allowance(
            widened(plain, level),
            "not at all",
            "Treatment does not spill between clusters.",
            "" if ignore else note,
        )
    require_complete(frame[BIAS_BOUND], "from the design")
    bounds = abs(numbers(frame[BIAS_BOUND], "from the design")) * run.mass
    bias = summed_over_arms(bounds[run.used], run.treatment)
    return Allowance(
        widened(plain, level, bias),
        f"by {format_number(bias)} on each side, for the spillover stated in the design",
        "Spillover is no larger than the design stated.",
    )


def span(interval: Interval, fit: Coefficient) -> str:
    return " to ".join(format_number(end, fit.std_error) for end in (interval.low, interval.high))
