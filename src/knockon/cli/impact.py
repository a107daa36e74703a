"""knockon impact: what an intervention did to a time series."""

from pathlib import Path
from typing import Annotated

from typer import Option

import knockon as ko
from knockon.cli.options import Data, Reports, Text
from knockon.cli.values import split
from knockon.errors import OptionError, require_choice

_PLACEBOS = ("time", "controls")
_PASSED_ON = (
    "time by controls pre_end model seasons trend dynamic expected_controls log keep_outliers "
    "date_order draws level seed n_jobs"
)


class ImpactCommand(Reports):
    """Estimate what an intervention did to a time series."""

    data: Data
    outcome: Annotated[str, Option(help="The affected series, or several with commas between.")]
    time: Annotated[str, Option(help="The column of dates, or of numbers such as years.")]
    start: Annotated[
        Text, Option(help="The first affected time. For many series: NAME=TIME,... or a column.")
    ] = None
    end: Annotated[Text, Option(help="The last time to count.")] = None
    pre_end: Annotated[Text, Option(help="The last time to fit, to leave a gap.")] = None
    controls: Annotated[
        Text, Option(help="Unaffected series; '' for none. By default all numeric columns.")
    ] = None
    by: Annotated[Text, Option(help="The column naming each series of a long table.")] = None
    model: Annotated[str, Option(help="robust, synthetic, or classic for R's.")] = "robust"
    seasons: Annotated[
        Text, Option(help="Periods in time steps, such as 7,365.25 or 7x24; '' for none.")
    ] = None
    trend: Annotated[bool | None, Option(help="By default on for robust only.")] = None
    dynamic: Annotated[bool, Option("--dynamic", help="Let the coefficients drift.")] = False
    expected_controls: Annotated[float, Option(help="How many controls may matter.")] = 3
    log: Annotated[bool | None, Option(help="Fit logs. By default if the spread grows.")] = None
    keep_outliers: Annotated[bool, Option("--keep-outliers", help="Keep outages and spikes.")] = (
        False
    )
    pooled: Annotated[bool, Option("--pooled", help="Take many series as one test.")] = False
    date_order: Annotated[Text, Option(help="dmy, mdy or ymd, for 01/02/2024.")] = None
    placebo: Annotated[str, Option(help="Placebos to run: time, controls or both.")] = ""
    power: Annotated[bool, Option("--power", help="Add the detectable effect.")] = False
    periods: Annotated[
        int | None,
        Option(help="In place of --start: find the power of a test this many rows long."),
    ] = None
    treated: Annotated[Text, Option(help="With --periods and --by: the series to pool.")] = None
    draws: Annotated[int, Option(help="Posterior draws to keep.")] = 2000
    output: Annotated[Path | None, Option(help="Write each time's effect to this table.")] = None
    discounted: Annotated[Path | None, Option(help="Write outages and spikes to this table.")] = (
        None
    )

    def run(self) -> None:
        self.check_outputs([self.data], self.output, self.discounted)
        outcomes = split(self.outcome)
        placebos = list(_PLACEBOS) if self.placebo == "both" else split(self.placebo)
        for kind in placebos:
            require_choice("`placebo`", kind, _PLACEBOS)
        if (self.start is None) == (self.periods is None):
            raise OptionError("Give `start` to estimate an effect, or `periods` to plan for one.")
        many = bool(self.by) or len(outcomes) != 1
        if self.pooled and not many:
            raise OptionError("`pooled` needs several outcomes, or a long table and `by`.")
        if many and not self.pooled and self.given("placebo power"):
            raise OptionError("`placebo` and `power` take one series, or many with `pooled`.")
        if self.periods is not None and self.given("placebo output discounted end"):
            raise OptionError("`placebo`, `output`, `discounted` and `end` need a `start`.")
        if self.periods is None and self.treated:
            raise OptionError(
                "`treated` is for planning. Name the series in `start`: NAME=TIME,..."
            )

        # In a long table a control may be a group, not a column.
        controls = [] if self.by else split(self.controls)
        table = self.read(self.data, [*outcomes, self.time, *controls], [self.by])
        settings = self.given(_PASSED_ON)
        settings["outcome"] = outcomes[0] if len(outcomes) == 1 else outcomes
        if self.periods is not None:
            settings |= {"periods": self.periods, "treated": split(self.treated) or None}
            self.emit(ko.impact_power(table, **settings))
            return
        fit = ko.causal_impact(table, **self.given("start end"), **settings)
        fit = fit.pooled() if self.pooled else fit
        others = [fit.placebo_in_time(n_jobs=self.n_jobs)] if "time" in placebos else []
        others += (
            [fit.placebo_across_controls(n_jobs=self.n_jobs)] if "controls" in placebos else []
        )
        others += [fit.power(n_jobs=self.n_jobs)] if self.power else []
        if self.output is not None:
            self.write(fit.pointwise(), self.output)
        if self.discounted is not None:
            self.write(fit.discounted(), self.discounted)
        self.emit(fit, *others)
