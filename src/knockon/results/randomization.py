"""The result of a randomisation test."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from knockon.results import plots
from knockon.results.base import Result
from knockon.results.findings import p_text

if TYPE_CHECKING:
    from knockon.inference.randomization import Test

NULLS = {
    "no effect": "No unit's outcome depends on any unit's treatment.",
    "no spillover": "A unit's outcome may depend on its own treatment, but on no other's.",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RandomizationTest(Result):
    """How unusual the data are among the assignments that could have been drawn."""

    null: str
    exact: bool  # whether the p-value holds in a sample of any size
    outcome_name: str
    _test: "Test"

    @property
    def p_value(self) -> float:
        return float(self._test.p_value)

    @property
    def finding(self) -> str:
        kind = "An exact" if self.exact else "An approximate"
        return f"{kind} test of {self.null} on {self.outcome_name} gives p {self._p_text}."

    def tidy(self) -> pd.DataFrame:
        """The test as one row.

        Returns:
            The `null`, its `statistic`, the `assignments` compared, `p_value` and `exact`.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> row = ko.aaipw(sim.units, sim.network, **sim.roles).randomization_test().tidy()
        """
        found = {"statistic": self._test.observed, "assignments": len(self._test.redrawn)}
        return pd.DataFrame(
            [{"null": self.null, **found, "p_value": self.p_value, "exact": self.exact}]
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        count = f"{'' if self._test.chances is None else 'all '}{len(self._test.redrawn):,}"
        row = {"null": self.null, "statistic": f"{self._test.observed:.2f}", "assignments": count}
        return {"Test": pd.DataFrame([row | {"p": p_text(self.p_value)}])}

    def plot(self) -> "plots.Figure":
        """The statistic over the redrawn assignments, and where the real one fell.

        Returns:
            A matplotlib figure.

        Example:
            >>> sim = ko.simulate(n=400, outcome="continuous")
            >>> figure = ko.aaipw(sim.units, sim.network, **sim.roles).randomization_test().plot()
        """
        title = f"Under {self.null}: p {self._p_text}"
        return plots.estimates.plot_redrawn(
            self._test.redrawn, self._test.chances, self._test.observed, title
        )

    @property
    def _p_text(self) -> str:
        text = p_text(self.p_value)
        return text.replace("<", "< ") if text.startswith("<") else f"= {text}"
