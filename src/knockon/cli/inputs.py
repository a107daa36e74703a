"""Reading the table and the ties that a command works on."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knockon.cli.options import split

if TYPE_CHECKING:
    import pandas as pd

    from knockon.data.network import Network


def read_units(
    path: Path,
    columns: Iterable[Any],
    *,
    ids: Iterable[str | None],
    categorical: str = "",
    **reading: Any,
) -> "pd.DataFrame":
    """`columns` holds names, lists of names and None, as options give them."""
    from knockon.files import read_table

    nested = (item if isinstance(item, list) else [item] for item in [*columns, split(categorical)])
    names = [name for group in nested for name in group if name]
    table = read_table(path, columns=names, text_columns=[*filter(None, ids)], **reading)
    return table.astype(dict.fromkeys(split(categorical), "category"))


def read_ties(path: Path, **reading: Any) -> "Network":
    from knockon.files import read_network

    reading["target"] = split(reading["target"]) or None
    return read_network(path, **reading)


def model_columns(*models: Any) -> list[str]:
    """The columns of the models that are lists of them."""
    return [name for model in models if isinstance(model, list) for name in model]
