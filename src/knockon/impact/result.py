"""The results of `causal_impact`, for one series and for many."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knockon.errors import OptionError, suggestion
from knockon.impact.convergence import Convergence
from knockon.impact.outliers import Discounted
from knockon.impact.placebos import Placebos, placebos_across_controls, placebos_in_time
from knockon.impact.posterior import Posterior
from knockon.impact.power import ImpactPower, power_of
from knockon.impact.preparation import Prepared
from knockon.impact.series import Series
from knockon.impact.structure import Specification
from knockon.impact.wording import estimates_as_text, summarise
from knockon.results import plots
from knockon.results.effects import Diagnostic, Effects
from knockon.rounding import format_number

_CONTROLS_SHOWN = 8
_PANELS_IN_REPORT = 6


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Impact(Effects):
    """What an intervention did to one series."""

    convergence: Convergence  # of the predicted total
    _prepared: Prepared
    _posterior: Posterior

    @property
    def _series(self) -> Series:
        return self._prepared.series

    @property
    def _spec(self) -> Specification:
        return self._prepared.spec

    @property
    def finding(self) -> str:
        return summarise(self._series, self._table, self.level)

    def pointwise(self) -> pd.DataFrame:
        """For each time: the outcome, its prediction, the effect and the effect so far.

        Returns:
            A table with a row for each time, and intervals.

        Example:
            >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
            >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
            >>> fit = ko.causal_impact(days, outcome="sales", start=70, draws=400)
            >>> so_far = fit.pointwise()["cumulative"]
        """
        series, posterior = self._series, self._posterior
        counted, rows = series.counted, np.arange(len(series.outcome))
        cumulative = np.full_like(posterior.prediction, np.nan)
        cumulative[counted] = series.outcome[counted].cumsum()[:, None] - posterior.running_total
        observed, reversed_ends = self._prepared.recorded.outcome, [0, 2, 1]
        bands = {
            "predicted": posterior.prediction,
            "effect": observed[:, None] - posterior.prediction[:, reversed_ends],
            "cumulative": cumulative[:, reversed_ends],
        }
        period = np.select([rows < series.before, rows < series.start], ["pre", "gap"], "post")
        columns = {"time": series.times, "period": period, "observed": observed}
        for name, band in bands.items():
            columns |= dict(zip([name, f"{name}_low", f"{name}_high"], band.T, strict=True))
        return pd.DataFrame(columns, copy=True)

    def inclusion(self) -> pd.DataFrame:
        """Each control's chance of being in the model and its mean coefficient, likeliest first.

        Returns:
            A table with a row for each control.

        Example:
            >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
            >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
            >>> fit = ko.causal_impact(days, outcome="sales", start=70, draws=400)
            >>> likeliest = fit.inclusion()["control"][0]
        """
        posterior, names = self._posterior, list(self._series.control_names)
        values = {"probability": posterior.inclusion, "coefficient": posterior.coefficients}
        table = pd.DataFrame({"control": names, **values})
        return table.sort_values(list(values), ascending=False, ignore_index=True)

    def discounted(self) -> pd.DataFrame:
        """The outages and spikes that the default model set aside.

        Returns:
            The `time`, `series` and `value` of each, and the value `used` in its place. That is
            NaN for the outcome, whose row is left out.

        Example:
            >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
            >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
            >>> days.loc[30, "sales"] = 0
            >>> ko.causal_impact(days, outcome="sales", start=70).discounted()["time"].tolist()
            [30]
        """
        return pd.DataFrame(self._prepared.discounted, columns=Discounted._fields)

    def placebo_in_time(self, runs: int = 10, *, n_jobs: int | None = None) -> Placebos:
        """Refit with false starts inside the pre-period, where there is nothing to find.

        Returns:
            The average effect of each run, and the count of false alarms.

        Example:
            >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
            >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
            >>> fit = ko.causal_impact(days, outcome="sales", start=70, draws=400)
            >>> alarms = fit.placebo_in_time(3).false_alarms
        """
        found = placebos_in_time(self._series, self._spec, self._table, runs, n_jobs)
        return replace(found, call=self.call.then("placebo_in_time", runs))

    def placebo_across_controls(self, *, n_jobs: int | None = None) -> Placebos:
        """Refit with each control as the outcome, and the real outcome left out.

        Returns:
            The average effect on each control, and the rank of the real one.

        Example:
            >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
            >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
            >>> fit = ko.causal_impact(days, outcome="sales", start=70, draws=400)
            >>> p_value = fit.placebo_across_controls().rank_p_value
        """
        found = placebos_across_controls(self._series, self._spec, self._table, n_jobs)
        return replace(found, call=self.call.then("placebo_across_controls"))

    def power(
        self,
        effects: Sequence[float] | None = None,
        *,
        power: float = 0.8,
        n_jobs: int | None = None,
    ) -> ImpactPower:
        """The chance of detecting average effects of given sizes, from the pre-period.

        Returns:
            The power at each of `effects`, and the least effect that is found with `power`.

        Example:
            >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
            >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
            >>> fit = ko.causal_impact(days, outcome="sales", start=70, draws=400)
            >>> least = fit.power().minimum_effect
        """
        found = power_of(self._series, self._spec, effects, power, n_jobs)
        return replace(found, call=self.call.then("power", effects, power=power))

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"Estimates": estimates_as_text(self._table, self.level)}
        if self._posterior.used.any() and not self._spec.dynamic:
            shown = self.inclusion().head(_CONTROLS_SHOWN)
            shown["probability"] = shown["probability"].map("{:.2f}".format)
            shown["coefficient"] = shown["coefficient"].map(format_number)
            count = len(self._series.control_names)
            caption = f"Likeliest {len(shown)} of {count:,} controls"
            tables["Controls" if count == len(shown) else caption] = shown
        return tables

    def _diagnostics(self) -> dict[str, Diagnostic]:
        return {"residuals": Diagnostic(self._residuals, plots.impact.plot_residuals)}

    def _residuals(self) -> pd.DataFrame:
        """What the model leaves unexplained before the start."""
        before = self.pointwise().query("period == 'pre'")
        return before[["time", "effect"]].rename(columns={"effect": "residual"})

    def _plot(self) -> "plots.Figure":
        """Three panels: the series against its prediction, the effect, and the effect so far."""
        return plots.impact.plot_impact(self.pointwise(), self.outcome_name, self.level)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Impacts(Effects):
    """Many series, told apart by `group`. `fit[name]` is the whole result for one of them."""

    _fits: Mapping[object, Impact]
    _analyse_pool: Callable[[], Impact]

    def __getitem__(self, name: object) -> Impact:
        if name not in self._fits:
            raise OptionError(f"There is no series {name!r}. {suggestion(name, self._fits)}")
        return replace(
            self._fits[name], call=replace(self.call, text=f"{self.call.text}[{name!r}]")
        )

    @property
    def finding(self) -> str:
        average = self._average()
        rose, fell = (average["conf_low"] > 0).sum(), (average["conf_high"] < 0).sum()
        return (
            f"Of {len(average):,} series, the {self.level * 100:g}% interval for the average "
            f"effect lies above zero in {rose:,} and below zero in {fell:,}. With no effects at "
            f"all, about {(1 - self.level) * len(average):.1f} would exclude zero by chance."
        )

    def pointwise(self) -> pd.DataFrame:
        """Every series' `pointwise()`, one after another.

        Returns:
            That table, with a column `group`.

        Example:
            >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
            >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
            >>> fits = ko.causal_impact(days, outcome=["sales", "north"], start=70, draws=400)
            >>> table = fits.pointwise()
        """
        return self._stacked(Impact.pointwise)

    def discounted(self) -> pd.DataFrame:
        """Every series' `discounted()`, one after another.

        Returns:
            That table, with a column `group`.

        Example:
            >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
            >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
            >>> fits = ko.causal_impact(days, outcome=["sales", "north"], start=70, draws=400)
            >>> table = fits.discounted()
        """
        return self._stacked(Impact.discounted)

    def pooled(self) -> Impact:
        """All the series as one test: a new fit of their sum, which allows for shared errors.

        Returns:
            An `Impact`, whose `relative` term is the pool's lift.

        Example:
            >>> walks = np.random.default_rng(0).normal(size=(90, 3)).cumsum(axis=0)
            >>> days = pd.DataFrame(50 + walks, columns=["sales", "north", "south"])
            >>> fits = ko.causal_impact(days, outcome=["sales", "north"], start=70, draws=400)
            >>> least = fits.pooled().power().minimum_relative
        """
        return replace(self._analyse_pool(), call=self.call.then("pooled"))

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Estimates": estimates_as_text(self._table, self.level)}

    def _stacked(self, table: Callable[[Impact], pd.DataFrame]) -> pd.DataFrame:
        tables = {name: table(fit) for name, fit in self._fits.items()}
        filled = {name: rows for name, rows in tables.items() if len(rows)} or tables
        return pd.concat(filled, names=["group"]).reset_index(level=0).reset_index(drop=True)

    def _plot(self) -> "plots.Figure":
        """Each series' average effect with its interval."""
        average = self._average()
        labelled = average.assign(label=average["group"].astype(str))
        return plots.estimates.plot_estimates(labelled, self.outcome_name, self.level)

    def figures(self) -> dict[str, "plots.Figure"]:
        few = self._fits if len(self._fits) <= _PANELS_IN_REPORT else {}
        return super().figures() | {str(name): fit.plot() for name, fit in few.items()}

    def _average(self) -> pd.DataFrame:
        return self._table[self._table["term"] == "average"]
