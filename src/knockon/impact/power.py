"""How large an effect the pre-period lets us see.

The model's own forecast says how far the post-period's average may stray with no effect. An
effect is detected when it carries that average outside the interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knockon.errors import OptionError
from knockon.impact.forecast import planned_totals
from knockon.impact.posterior import band
from knockon.impact.series import Series
from knockon.impact.structure import Specification
from knockon.impact.wording import describe_model, percent
from knockon.results import plots
from knockon.results.base import Result
from knockon.rounding import format_number

_MULTIPLES = np.array([0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ImpactPower(Result):
    """The power to detect average effects of several sizes."""

    minimum_effect: float  # the least rise, on average, that is detected with the wanted power
    minimum_relative: float  # the same as a fraction of the prediction, or NaN if that may be zero
    power: float
    outcome_name: str
    rows: int

    @property
    def finding(self) -> str:
        share = "" if np.isnan(self.minimum_relative) else f" ({percent(self.minimum_relative)})"
        return (
            f"Over {self.rows:,} rows, an average rise in {self.outcome_name} of "
            f"{format_number(self.minimum_effect)}{share} would be detected {self.power:.0%} of "
            "the time."
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        table = self._table
        shown = {
            "average effect": [format_number(e, self.minimum_effect) for e in table["effect"]],
            "relative": ["" if np.isnan(share) else percent(share) for share in table["relative"]],
            "power": table["power"].map("{:.0%}".format),
        }
        return {"Power": pd.DataFrame(shown)}

    def plot(self) -> "plots.Figure":
        return plots.impact.plot_power(
            self._table, self.outcome_name, self.minimum_effect, self.power
        )


def power_of(
    series: Series,
    spec: Specification,
    effects: Sequence[float] | None,
    power: float,
    n_jobs: int | None,
) -> ImpactPower:
    if not 1 - spec.level < power < 1:
        raise OptionError(f"power must lie between {1 - spec.level:.2g} and 1, not {power!r}.")
    rows = int(series.counted.sum())
    totals, share = planned_totals(series, spec, n_jobs)
    averages = totals / rows
    expected, low, high = band(averages[None], spec)[0]
    minimum = float(high - np.quantile(averages, 1 - power))
    sizes = minimum * _MULTIPLES if effects is None else np.array(effects, dtype=float, ndmin=1)
    detected = [np.mean((averages + size > high) | (averages + size < low)) for size in sizes]
    base = abs(expected) if low > 0 or high < 0 else np.nan
    caution = "The classic model understates drift, and so overstates power. Run placebos in time."
    return ImpactPower(
        title="Power to detect an impact",
        facts={"Model": describe_model(spec, len(series.control_names), share)},
        notes=(caution,) if spec.model == "classic" else (),
        minimum_effect=minimum,
        minimum_relative=minimum / base,
        power=power,
        outcome_name=series.name,
        rows=rows,
        _table=pd.DataFrame({"effect": sizes, "relative": sizes / base, "power": detected}),
    )
