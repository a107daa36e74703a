"""Results to standard output, and notes to standard error."""

import json
import re
import sys
from enum import StrEnum
from pathlib import Path

import knockon as ko


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def emit(
    result: "ko.Result", *companions: "ko.Result", output_format: OutputFormat, report: Path | None
) -> None:
    """Print a result and write its report. In CSV, a column `result` tells several apart."""
    results = (result, *companions)
    if report is not None:
        ko.report(*results, path=report)
        tell(f"Wrote {report}")
    if output_format is OutputFormat.table:
        print(*results, sep="\n\n\n")
    elif output_format is OutputFormat.json:
        document = _as_json(result) | {"companions": [_as_json(other) for other in companions]}
        print(json.dumps(document, indent=2, default=str, allow_nan=False))
    else:
        import pandas as pd

        from knockon.files import csv_text

        tables = [each.tidy().assign(result=each.title) for each in results]
        print(csv_text(pd.concat(tables) if companions else result.tidy()), end="")
        for note in dict.fromkeys(note for each in results for note in each.notes):
            tell(f"Note: {note}")


def tell(message: str) -> None:
    # Messages quote an argument as `drop_unknown`; here it is --drop-unknown.
    print(re.sub(r"`([a-z_]+)`", lambda m: "--" + m[1].replace("_", "-"), message), file=sys.stderr)


def _as_json(result: "ko.Result") -> dict[str, object]:
    table = result.tidy().replace([float("inf"), -float("inf")], float("nan")).astype(object)
    return {
        "format_version": 1,
        "title": result.title,
        "finding": result.finding,
        "table": table.where(table.notna(), None).to_dict("records"),
        "facts": dict(result.facts),
        "notes": result.notes,
        "call": result.call.text,
        "seed": result.call.seed,
        "version": result.call.version,
    }
