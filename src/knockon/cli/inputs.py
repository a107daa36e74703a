"""Reading the table that a command works on."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knockon.cli.options import split

if TYPE_CHECKING:
    import pandas as pd


def read_units(
    path: Path,
    columns: Iterable[Any],
    *,
    ids: Iterable[str | None],
    categorical: str = "",
    **reading: Any,
) -> "pd.DataFrame":
    """`columns` holds names, lists of names and None, as options give them."""
    from knockon.tables import read_table

    nested = (item if isinstance(item, list) else [item] for item in [*columns, split(categorical)])
    names = [name for group in nested for name in group if name]
    table = read_table(path, columns=names, text_columns=[*filter(None, ids)], **reading)
    return table.astype(dict.fromkeys(split(categorical), "category"))


def model_columns(*models: Any) -> list[str]:
    """The columns of the models that are lists of them."""
    return [name for model in models if isinstance(model, list) for name in model]
