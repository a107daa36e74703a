"""knockon compare: results that were saved as JSON, side by side."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from knockon.cli.options import Command, Text
from knockon.cli.output import FORMAT_VERSION, print_results
from knockon.cli.values import split
from knockon.data.replacing import check_outputs, user_path
from knockon.errors import DataError

if TYPE_CHECKING:
    from knockon.reporting.comparison import Column

_NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]


class CompareCommand(Command):
    """Put results side by side, and write the table for a paper."""

    results: Annotated[list[Path], Argument(help="Files that --format json wrote.")]
    labels: Annotated[Text, Option(help="A heading for each, with commas between.")] = None
    output: Annotated[Path | None, Option(help="A .tex, .docx, .xlsx, .md or .html file.")] = None

    def run(self) -> None:
        from knockon.reporting.comparison import Comparison, column_labels
        from knockon.reporting.documents import document_writer

        check_outputs([self.output], self.results)
        if self.output is not None:
            document_writer(self.output)
        labels = column_labels(
            None if self.labels is None else split(self.labels), len(self.results)
        )
        comparison = Comparison._of(list(map(self._column, labels, self.results)))
        if self.output is not None:
            with self.saving(self.output):
                comparison.write(self.output)
        print_results(comparison, output_format=self.output_format)

    def _column(self, label: str, path: Path) -> "Column":
        import pandas as pd

        from knockon.reporting.comparison import Column

        try:
            saved = json.loads(user_path(path).read_text(encoding=self.encoding))
            table = pd.DataFrame(saved["table"]).astype(dict.fromkeys(_NUMBERS, float))
            known = saved["format_version"] <= FORMAT_VERSION and {"term", "status"} <= set(table)
            facts = {"estimator": saved["title"], **saved["facts"], **saved.get("settings", {})}
        except OSError as error:
            raise DataError(f"Cannot read {str(path)!r}: {error.strerror or error}.") from None
        except (ValueError, LookupError, TypeError):
            known = False
        if not known:
            raise DataError(
                f"{path.name} does not hold effects that --format json wrote, in that `encoding`."
            )
        return Column(label, table, facts)
