"""Options that mean the same in every command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from knockon.errors import OptionError


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


Data = Annotated[Path, Argument(help="The table: CSV, TSV, Excel, Parquet or Stata.")]
Sheet = Annotated[str | None, Option(help="The sheet of an Excel table.")]
Encoding = Annotated[str, Option(help="The encoding of text files.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, . or , if a file leaves it open.")]

Outcome = Annotated[str, Option(help="The outcome's column.")]
Treatment = Annotated[str, Option(help="The treatment's column.")]
Treated = Annotated[str | None, Option(help="The value that means treated, if not obvious.")]
Covariates = Annotated[str, Option(help="Columns to adjust for, with commas between; '' for none.")]
Categorical = Annotated[str, Option(help="Covariates whose numbers are category codes.")]
Unit = Annotated[str | None, Option(help="The column of ids.")]
Cluster = Annotated[str | None, Option(help="A column of groups whose members may be dependent.")]
Weights = Annotated[str | None, Option(help="A column of observation weights.")]
Subset = Annotated[str | None, Option(help="A yes/no column: the units to average over.")]
By = Annotated[str | None, Option(help="A column of subgroups to estimate effects for.")]
NuisanceModel = Annotated[
    str | None, Option(help="linear, forest, columns with commas between, or a formula with ~.")
]
_DESIGNS = "bernoulli:0.5, bernoulli:COLUMN, complete, stratified:COLUMN or cluster:COLUMN"
KnownDesign = Annotated[str | None, Option(help=f"How an experiment was randomised: {_DESIGNS}.")]

Edges = Annotated[Path, Option(help="The ties: an edge list, or columns friend1, friend2, ...")]
EdgesSheet = Annotated[str | None, Option(help="The sheet of the ties, in an Excel file.")]
Source = Annotated[str | None, Option(help="The column of each tie's first end.")]
Target = Annotated[str | None, Option(help="The column of each tie's second end, or several.")]
TieWeight = Annotated[str | None, Option(help="The column of tie weights.")]
Directed = Annotated[
    bool, Option("--directed", help="A tie lets the target affect the source, and not back.")
]
DropUnknown = Annotated[
    bool, Option("--drop-unknown", help="Leave out ties to ids that are not in the table.")
]

Level = Annotated[float, Option(help="The level of the intervals.")]
Seed = Annotated[int, Option(min=0, help="The seed of everything random.")]
Jobs = Annotated[int | None, Option(help="Threads to use; by default every core.")]
Format = Annotated[OutputFormat, Option("--format", help="How to print the result.")]
Report = Annotated[Path | None, Option(help="Also write an HTML report to this file.")]


def split(text: str | None) -> list[str]:
    """The items of a list typed with commas."""
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def split_numbers(text: str, option: str) -> list[float]:
    try:
        return [float(item) for item in split(text)]
    except ValueError:
        raise OptionError(f"`{option}` takes numbers with commas between, not {text!r}.") from None


def model(text: str | None) -> Any:
    """A --outcome-model or --treatment-model, as the library takes it."""
    if text is None or text in ("linear", "forest") or any(symbol in text for symbol in "~+*:("):
        return text
    return split(text)


def treatment_model(text: str | None, design: str | None) -> Any:
    """A --treatment-model, or the known --design that takes its place."""
    if design is None:
        return model(text)
    from knockon.models import assignment

    if text is not None:
        raise OptionError("Give `treatment_model` or `design`, not both.")
    kind, _, detail = design.partition(":")
    if kind == "bernoulli" and detail:
        is_number = detail.replace(".", "", 1).isdecimal()
        return assignment.Bernoulli(float(detail) if is_number else detail)
    if design == "complete" or (kind == "stratified" and detail):
        return assignment.CompleteRandomization(detail or None)
    if kind == "cluster" and detail:
        return assignment.ClusterRandomization(detail)
    raise OptionError(f"`design` cannot be {design!r}. Write {_DESIGNS}.")
