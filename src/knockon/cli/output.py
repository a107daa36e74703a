"""Results to standard output, and notes to standard error."""

import io
import json
import re
import sys
from enum import StrEnum
from typing import Any

import knockon as ko
from knockon.errors import printable

FORMAT_VERSION = 1


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def print_results(
    result: "ko.Result", *companions: "ko.Result", output_format: OutputFormat
) -> None:
    """In CSV, a column `result` tells several apart."""
    results = (result, *companions)
    if output_format is OutputFormat.table:
        print(*results, sep="\n\n\n", flush=True)
    elif output_format is OutputFormat.json:
        document = _as_json(result) | {"companions": [_as_json(other) for other in companions]}
        print(json.dumps(document, indent=2, default=str, allow_nan=False), flush=True)
    else:
        import pandas as pd

        tables = [each.tidy().assign(result=each.title) for each in results]
        print_csv(pd.concat(tables) if companions else result.tidy())
        for note in dict.fromkeys(note for each in results for note in each.notes):
            tell(f"Note: {note}")


def print_csv(table: Any) -> None:
    """A terminal gets what it can show safely. A file or a pipe gets every character, as UTF-8."""
    from knockon.files import csv_text

    text = csv_text(table)
    if sys.stdout.isatty():
        text = printable(text, keep="\n")
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(text, end="", flush=True)


def tell(message: str) -> None:
    # Messages quote an argument as `drop_unknown`; here it is --drop-unknown.
    spelt = re.sub(r"`([a-z_]+)`", lambda m: "--" + m[1].replace("_", "-"), message)
    print(printable(spelt, keep="\n"), file=sys.stderr)


def _as_json(result: "ko.Result") -> dict[str, object]:
    from knockon.results.wording import named_settings

    table = result.tidy().replace([float("inf"), -float("inf")], float("nan")).astype(object)
    return {
        "format_version": FORMAT_VERSION,
        "title": result.title,
        "finding": result.finding,
        "table": table.where(table.notna(), None).to_dict("records"),
        "facts": dict(result.facts),
        "settings": named_settings(result),
        "notes": result.notes,
        "call": result.call.text,
        "seed": result.call.seed,
        "version": result.call.version,
    }
