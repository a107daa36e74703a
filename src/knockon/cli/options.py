"""The options that commands share, each declared once. A command is a class that inherits them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, dataclass_transform

from typer import Argument, Option

import knockon as ko
from knockon.cli import values
from knockon.cli.output import OutputFormat, print_results, tell
from knockon.data.replacing import check_outputs, page_path, user_path
from knockon.errors import KnockonError, OptionError

if TYPE_CHECKING:
    import pandas as pd

Data = Annotated[Path, Argument(help="The table: text, Excel, Parquet, Stata, SPSS, SAS or R.")]
Text = str | None
DropUnknown = Annotated[
    bool, Option("--drop-unknown", help="Leave out ties to ids that are not in the table.")
]
Radius = Annotated[int, Option(help="How many steps a treatment can reach.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
UNIT = "The column of ids, or several that make one: village,id."
COORDINATES = "latitude longitude x y"
_MODEL = "auto, linear, forest, columns with commas between, or a formula with ~."


@dataclass_transform(kw_only_default=True)
class _Declared:
    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True, eq=False, repr=False)(cls)


class Command(_Declared):
    encoding: Annotated[str, Option(help="The encoding of text files.")] = "utf-8"
    seed: Annotated[int, Option(min=0, help="The seed of everything random.")] = 0
    output_format: Annotated[OutputFormat, Option("--format", help="How to print the result.")] = (
        OutputFormat.table
    )

    def run(self) -> None:
        raise NotImplementedError

    @cached_property
    def failures(self) -> list[str]:
        """Files that could not be written, which end the run once its results are printed."""
        return []

    @contextmanager
    def saving(self, path: Path, detail: str = "") -> Iterator[None]:
        try:
            yield
        except KnockonError as error:
            self.failures.append(str(error))
        else:
            tell(f"Wrote {path}{detail}")

    def write(self, table: "pd.DataFrame", path: Path, detail: str = "") -> None:
        with self.saving(path, detail):
            ko.write_table(table, path)

    @contextmanager
    def own_encoding(self, file: str) -> Iterator[str]:
        """The encoding of a second file. Messages about that file name its own option."""
        try:
            yield getattr(self, f"{file}_encoding") or self.encoding
        except KnockonError as error:
            raise type(error)(str(error).replace("`encoding`", f"`{file}_encoding`")) from None

    def given(self, names: str) -> dict[str, Any]:
        """Those of these options that are not at their defaults, as the library takes them."""
        defaults = {field.name: field.default for field in fields(self)}
        typed = {name: getattr(self, name) for name in names.split()}
        return {n: values.parse(n, value) for n, value in typed.items() if value != defaults[n]}

    def unused(self, names: str, why: str) -> None:
        for name in self.given(names):
            tell(f"Note: `{name}` plays no part {why}.")

    def call(self, function: Callable[..., Any], *arguments: Any, **settings: Any) -> Any:
        """Call the library. An option that this function does not take is an error."""
        for name in sorted(settings.keys() - signature(function).parameters.keys()):
            raise OptionError(f"`{name}` does not apply to {function.__name__}. Leave it out.")
        return function(*arguments, **settings)


class Reports(Command):
    """A command that reads a table and prints results."""

    sheet: Annotated[Text, Option(help="The sheet of an Excel table.")] = None
    decimal: Annotated[Text, Option(help="The decimal mark, . or , if a file leaves it open.")] = (
        None
    )
    labels: Annotated[bool, Option(help="Use value labels in place of their codes.")] = True
    level: Annotated[float, Option(help="The level of the intervals.")] = 0.95
    n_jobs: Annotated[int | None, Option(help="Threads to use; by default every core.")] = None
    report: Annotated[Path | None, Option(help="Also write an HTML report to this file.")] = None

    def check_outputs(
        self, inputs: Iterable[Path | None], table: Path | None, *others: Any
    ) -> None:
        """Refuse, before any work, a report, table or other file that could not be written."""
        from knockon.files import table_writer

        check_outputs([self.report, table, *others], inputs)
        if table is not None:
            table_writer(table)
        if self.report is not None:
            page_path(self.report)

    def read(
        self, path: Path, columns: Iterable[Text], ids: Iterable[Text], **options: Any
    ) -> "pd.DataFrame":
        named, text = [*filter(None, columns)], [*filter(None, ids)]
        options = self.given("sheet encoding decimal labels") | options
        # The method that misses a column knows its role, and a formula's names need not be any.
        return ko.read_table(path, columns=named, text_columns=text, required=False, **options)

    def emit(self, *results: "ko.Result") -> None:
        """Print the results and write their report. Neither's failure costs the other."""
        try:
            print_results(*results, output_format=self.output_format)
        finally:
            if self.report is not None:
                with self.saving(self.report):
                    ko.report(*results, path=self.report)


class Assigns(Reports):
    """A command that draws who is treated, and writes that down."""

    effect: Annotated[float | None, Option(help="An effect to give the power for.")] = None
    output: Annotated[Path, Option(help="The file for the assignment.")] = Path("assignment.csv")
    overwrite: Overwrite = False
    seed: Annotated[int, Option(min=0, help="The seed of the assignment.")] = 0

    def check_assignment(self, inputs: Iterable[Path | None]) -> None:
        self.check_outputs(inputs, self.output)
        if user_path(self.output).exists() and not self.overwrite:
            raise OptionError(
                f"{str(self.output)!r} exists, and may be the only record of who was treated. "
                "Choose another `output`, or set `overwrite`."
            )

    def write_assignment(self, table: "pd.DataFrame") -> None:
        treated = f": {table['treatment'].sum():,} of {len(table):,} units treated"
        self.write(table, self.output, treated)


class Ties(Command):
    """A command that can read a network."""

    source: Annotated[Text, Option(help="The column of each tie's first end.")] = None
    target: Annotated[Text, Option(help="The column of each tie's second end, or several.")] = None
    tie_weight: Annotated[Text, Option(help="The column of tie weights.")] = None
    directed: Annotated[
        bool | None,
        Option("--directed/--undirected", help="Directed: the target affects the source only."),
    ] = None
    edges_sheet: Annotated[Text, Option(help="The sheet of the ties, in an Excel file.")] = None
    edges_encoding: Annotated[Text, Option(help="The ties' encoding, if it is another.")] = None

    def read_ties(self, path: Path | None) -> "ko.Network | None":
        if path is None:
            own = "source target tie_weight directed edges_sheet edges_encoding"
            self.unused(own, "without `edges`")
            return None
        options = self.given("source target directed")
        options |= {"sheet": self.edges_sheet, "decimal": getattr(self, "decimal", None)}
        groups = values.split(getattr(self, "unit", None))[:-1]
        with self.own_encoding("edges") as encoding:
            return ko.read_network(
                path, weight=self.tie_weight, within=groups, encoding=encoding, **options
            )


class FitsEffect(Reports):
    """A command that estimates an effect from a table of units."""

    outcome: Annotated[str, Option(help="The outcome's column, or several with commas between.")]
    treatment: Annotated[str, Option(help="The treatment's column.")]
    covariates: Annotated[str, Option(help="Columns to adjust for, with commas; '' for none.")]
    categorical: Annotated[str, Option(help="Covariates whose numbers are category codes.")] = ""
    treated: Annotated[Text, Option(help="The value that means treated, if not obvious.")] = None
    unit: Annotated[Text, Option(help=UNIT)] = None
    cluster: Annotated[Text, Option(help="A column of groups whose members may be dependent.")] = (
        None
    )
    conley: Annotated[float | None, Option(help="Let units this near on the map be dependent.")] = (
        None
    )
    latitude: Annotated[Text, Option(help="With --longitude: degrees, and distances in km.")] = None
    longitude: Annotated[Text, Option(help="The column of longitudes.")] = None
    x: Annotated[Text, Option("--x", help="With --y: columns of plane coordinates.")] = None
    y: Annotated[Text, Option("--y", help="The second of them.")] = None
    conley_kernel: Annotated[Text, Option(help="uniform (the default) or bartlett.")] = None
    weights: Annotated[Text, Option(help="A column of observation weights.")] = None
    subset: Annotated[Text, Option(help="A yes/no column: the units to average over.")] = None
    by: Annotated[Text, Option(help="Columns of subgroups, with commas between.")] = None
    bins: Annotated[int | None, Option(help="Cut the last of them into this many groups.")] = None
    differences: Annotated[
        bool, Option("--differences", help="Also compare the subgroups, with a joint test.")
    ] = False
    simultaneous: Annotated[
        bool, Option("--simultaneous", help="Make each table's intervals hold all at once.")
    ] = False
    balance: Annotated[bool, Option("--balance", help="Also show covariate balance.")] = False
    negative_controls: Annotated[Text, Option(help="Outcomes that should show no effect.")] = None
    means: Annotated[bool, Option("--means", help="Also show each arm's mean.")] = False
    ratios: Annotated[bool, Option("--ratios", help="Also show effects as ratios.")] = False
    lift: Annotated[bool, Option("--lift", help="Also show effects in percent.")] = False
    sensitivity: Annotated[
        bool, Option("--sensitivity", help="Also bound the effect of unmeasured confounding.")
    ] = False
    benchmark: Annotated[Text, Option(help="Covariates to measure such a confounder by.")] = None

    def __post_init__(self) -> None:
        if self.by is None and self.given("bins differences"):
            raise OptionError("`bins` and `differences` need `by`, the column of subgroups.")
        for name in self.given("conley_kernel" if self.on_map else f"{COORDINATES} conley_kernel"):
            if self.conley is None:
                raise OptionError(f"`{name}` needs a distance, such as `conley`.")

    @property
    def on_map(self) -> bool:
        return self.conley is not None

    @property
    def roles(self) -> dict[str, Any]:
        names = "outcome treatment covariates treated unit cluster weights subset negative_controls"
        roles = self.given(f"{names} level seed n_jobs")
        if self.conley is None:
            return roles
        options: dict[str, Any] = self.given(COORDINATES) | {
            "kernel": self.conley_kernel or "uniform"
        }
        return roles | {"variance": ko.Conley(self.conley, **options)}

    @property
    def labelling(self) -> list[Text]:
        """The columns of ids that these options name."""
        return [*values.split(self.unit), self.cluster]

    @property
    def measured(self) -> list[Text]:
        """The columns that these options name, ids aside."""
        lists = values.split(f"{self.covariates},{self.categorical},{self.by or ''}")
        lists += [
            *self.given(COORDINATES).values(),
            *values.split(f"{self.outcome},{self.negative_controls or ''}"),
        ]
        return [self.outcome, self.treatment, self.weights, self.subset, *lists]

    def call(self, function: Callable[..., Any], *arguments: Any, **settings: Any) -> Any:
        """Commas in `outcome` part several, unless they are in a column's name."""
        if self.outcome not in arguments[0] and len(names := values.split(self.outcome)) > 1:
            settings["outcome"] = names
        return super().call(function, *arguments, **settings)

    def read_units(self, path: Path, *named: Text, others: bool = False) -> "pd.DataFrame":
        named = (*self.measured, *named)
        return self.categorised(self.read(path, named, self.labelling, others=others))

    def categorised(self, table: "pd.DataFrame") -> "pd.DataFrame":
        from knockon.data.columns import column

        names = values.split(self.categorical)
        return table.assign(
            **{n: column(table, n, "categorical").astype("category") for n in names}
        )

    def results(self, fit: "ko.WeightedEffects", *others: "ko.Result") -> list["ko.Result"]:
        """The fit, its subgroups and its balance, and any other results."""
        results: list[ko.Result] = [fit]
        if names := values.split(self.by):
            groups = fit
            for name in names:
                groups = groups.by(name, bins=self.bins if name == names[-1] else None)
            results += [groups, groups.differences()] if self.differences else [groups]
        results += [getattr(fit, name)() for name in self.given("means ratios lift")]
        results += [ko.balance(fit), *others] if self.balance else others
        if self.sensitivity or self.benchmark:
            results += [
                ko.sensitivity(each, **self.given("benchmark")) for each in each_outcome(fit)
            ]
        if self.simultaneous:
            results = [r.simultaneous() if isinstance(r, ko.Effects) else r for r in results]
        return results


def each_outcome(fit: Any) -> list[Any]:
    return list(fit.fits.values()) if isinstance(fit, ko.SeveralOutcomes) else [fit]


class WritesWeights(FitsEffect):
    """A command whose estimate is a weighted sum of the table's outcomes."""

    outcome_weights: Annotated[
        Path | None, Option(help="Write the table, with each row's outcome weight, to this file.")
    ] = None

    def read_weighed(self, path: Path, *named: Text) -> "pd.DataFrame":
        table = self.read_units(path, *named, others=self.outcome_weights is not None)
        if self.outcome_weights is not None and "outcome_weight" in table:
            raise OptionError("The table already has a column 'outcome_weight'. Rename it first.")
        return table

    def write_weights(self, table: "pd.DataFrame", fit: "ko.WeightedEffects") -> None:
        if self.outcome_weights is not None:
            self.write(table.assign(outcome_weight=fit.outcome_weights), self.outcome_weights)


class Designed(Command):
    """A command that models the outcome, and the treatment unless it is told the design."""

    design: Annotated[Text, Option(help=f"How it was randomised: {values.DESIGNS}.")] = None
    trees: Annotated[int | None, Option(help="The size of each forest.")] = None
    outcome_model: Annotated[Text, Option(help=_MODEL)] = None
    treatment_model: Annotated[Text, Option(help=_MODEL)] = None

    @property
    def models(self) -> dict[str, Any]:
        if self.design is not None and self.treatment_model is not None:
            raise OptionError("Give `treatment_model` or `design`, not both.")
        design = {} if self.design is None else {"treatment_model": values.design(self.design)}
        return design | self.given("trees outcome_model treatment_model")

    @property
    def model_columns(self) -> list[str]:
        """The columns that the design, the folds and the models name."""
        from knockon.data.formulas import names_in

        names = []
        for option, model in self.models.items():
            if isinstance(model, list):
                names += model
            elif isinstance(model, str) and option == "folds":
                names.append(model)
            elif isinstance(model, str) and values.is_formula(model):
                names += names_in(model.split("~", 1)[-1])
            elif is_dataclass(model):
                names += [part for part in vars(model).values() if isinstance(part, str)]
        return names


class Models(Designed):
    """A command whose two models are cross-fitted on folds that the user may set."""

    folds: Annotated[Text, Option(help="For cross-fitting: a number, 1 for none, or a column.")] = (
        None
    )
    repeats: Annotated[int, Option(help="How many times to draw the folds.")] = 1

    @property
    def models(self) -> dict[str, Any]:
        return super().models | self.given("folds repeats")


class Averages(Command):
    """A command that averages an effect, of a cross-section or of changes."""

    estimand: Annotated[
        Text, Option(help="ate (the default), att (with --time), atc or overlap.")
    ] = None
    clip: Annotated[float, Option(help="How near to 0 or 1 a propensity may come.")] = 0.01
    time: Annotated[Text, Option(help="With --unit, the column of periods: compare changes.")] = (
        None
    )
    periods: Annotated[Text, Option(help="The two periods, the earlier first.")] = None

    @property
    def averaging(self) -> dict[str, Any]:
        if self.time is not None and getattr(self, "unit", None) is None:
            raise OptionError("`time` needs `unit`, the column that says whose rows are whose.")
        if self.periods is not None and self.time is None:
            raise OptionError("`periods` needs `time`, the column that holds them.")
        return self.given("estimand clip time periods")
