"""knockon forest: each unit's effect, from a causal forest."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import knockon as ko
from knockon.cli.options import Averages, Data, Designed, FitsEffect, Text
from knockon.cli.output import OutputFormat, print_csv, tell
from knockon.cli.values import split
from knockon.data.replacing import archive_path
from knockon.errors import OptionError

if TYPE_CHECKING:
    import pandas as pd

_FITTING = "outcome treatment covariates time cluster weights subset estimand by project test save"
_FURTHER = "negative_controls means ratios lift sensitivity benchmark"


class ForestCommand(FitsEffect, Averages, Designed):
    """Estimate how an effect varies from unit to unit."""

    data: Data
    outcome: Annotated[Text, Option(help="The outcome's column.")] = None  # type: ignore[assignment]
    treatment: Annotated[Text, Option(help="The treatment: yes/no or a dose.")] = None  # type: ignore[assignment]
    covariates: Annotated[Text, Option(help="Columns, with commas between.")] = None  # type: ignore[assignment]
    outcome_model: Annotated[Text, Option(help="What centres the outcome: auto or forest.")] = None
    treatment_model: Annotated[Text, Option(help="The same for the treatment.")] = None
    by_effect: Annotated[
        int | None, Option(help="Compare this many groups of predicted effect.")
    ] = None
    project: Annotated[str, Option(help="Columns for a best linear projection.")] = ""
    test: Annotated[bool, Option("--test", help="Test whether the effects really vary.")] = False
    leaf_size: Annotated[
        int | None, Option(help="The fewest units of each arm in a leaf; by default chosen.")
    ] = None
    output: Annotated[Path | None, Option(help="Write each unit's effect to this table.")] = None
    save: Annotated[Path | None, Option(help="Write the fitted forest to this file.")] = None
    load: Annotated[
        Path | None, Option(help="Fit nothing: predict the table's rows with this saved forest.")
    ] = None

    def run(self) -> None:
        self.check_outputs(
            [self.data, self.load], self.output, self.save and archive_path(self.save)
        )
        if {"estimate", "std_error", "conf_low", "conf_high"} & set(split(self.unit)):
            raise OptionError(f"The effects have their own column {self.unit!r}. Rename the ids'.")
        if self.load is not None:
            self._predict(self.load)
            return
        if None in (self.outcome, self.treatment, self.covariates):
            raise OptionError(
                "Give `outcome`, `treatment` and `covariates`, or a forest to `load`."
            )
        settings = self.roles | self.averaging | self.models | self.given("leaf_size")
        named, others = [self.time, *split(self.project), *self.model_columns], []
        table = self.read_units(self.data, *named)
        fit = self.call(ko.causal_forest if self.time is None else ko.did_forest, table, **settings)
        if self.time is not None and self.output_format is OutputFormat.json:
            others.append(fit.unadjusted)
        elif self.time is not None and self.output_format is OutputFormat.csv:
            tell(f"Note: {fit.unadjusted.title}. {fit.unadjusted.finding}")
        others += [fit.best_linear_projection(split(self.project))] if self.project else []
        others += [] if self.by_effect is None else [fit.by_effect(self.by_effect)]
        others += [fit.calibration(), fit.rank_effects()] if self.test else []
        results = self.results(fit, *others)
        if self.output is not None:
            self.write(self._labelled(fit.predict(), fit.sample.frame), self.output)
        if self.save is not None:
            with self.saving(self.save):
                fit.save(self.save)
        self.emit(*results)

    def _predict(self, saved: Path) -> None:
        if self.given(f"{_FITTING} report design balance simultaneous by_effect conley {_FURTHER}"):
            raise OptionError("`load` only predicts. Give it the table, `unit` and `output`.")
        if self.output_format is OutputFormat.json:
            raise OptionError("`load` prints its effects as CSV, or writes them to `output`.")
        settings = "trees leaf_size outcome_model treatment_model clip seed"
        self.unused(f"categorical treated periods {settings}", "with `load`")
        fit = ko.load_forest(saved, n_jobs=self.n_jobs)
        codings = fit.sample.covariates.codings
        text = [coding.name for coding in codings if coding.levels is not None]
        table = self.read(
            self.data, fit.sample.covariates.names, [*text, *split(self.unit)], others=False
        )
        effects = self._labelled(fit.predict(table, level=self.level), table)
        if self.output is None:
            print_csv(effects)
        else:
            self.write(effects, self.output)

    def _labelled(self, effects: "pd.DataFrame", table: "pd.DataFrame") -> "pd.DataFrame":
        """Effects beside their ids as the user wrote them, or else beside their row numbers."""
        from knockon.data.columns import column
        from knockon.data.ids import joined_name

        names = split(self.unit)
        if names and joined_name(names) in table and not set(names) <= set(table):
            names = [joined_name(names)]  # all that a table of changes keeps of them
        labels: Any = {name: column(table, name, "unit").array for name in names}
        labels = labels or {"row": range(1, len(table) + 1)}
        return effects.reset_index(drop=True).assign(**labels)[[*labels, *effects]]
