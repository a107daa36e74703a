"""Parquet and Stata files, whose columns already have names and types."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from knockon.errors import DataError
from knockon.files.grid import Cells, note
from knockon.files.header import column_names


def read_parquet(path: Path, wanted: Sequence[str]) -> dict[str, Cells]:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(path)
    except pa.ArrowException as error:
        raise DataError(f"{path.name} cannot be read as a Parquet file: {error}") from None
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"]:  # evenly spaced, so saved as a range
            steps = range(index["start"], index["stop"], index["step"])
            table = table.add_column(0, str(index["name"]), pa.array(steps))
    columns = zip(column_names(table.column_names, wanted, path.name), table.columns, strict=True)
    return {
        name: _from_decimal(values) if pa.types.is_decimal(values.type) else values
        for name, values in columns
        # pandas saves the row numbers of a filtered table under this name.
        if not (name.startswith("__index_level_") and pa.types.is_integer(values.type))
    }


def _from_decimal(values: Cells) -> Cells:
    """Databases export ids and money alike as decimals."""
    if values.type.scale > 0:
        return values.cast(pa.string()).cast(pa.float64())
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return values.cast(pa.string())


def read_stata(path: Path, wanted: Sequence[str], labels: bool) -> dict[str, Cells]:
    from pandas.io.stata import StataReader

    try:
        with StataReader(path, convert_categoricals=False, preserve_dtypes=False) as reader:
            frame = reader.read()
            label_sets = reader.value_labels() if labels else {}
            # pandas applies labels itself, but fails if two codes share one, and mixes labels
            # with numbers if only some codes have one.
            set_names = reader._lbllist
    except OSError:
        raise
    except Exception as error:  # a damaged file fails in many ways
        raise DataError(f"{path.name} cannot be read as a Stata file: {error}") from None
    frame.columns = column_names(list(frame.columns), wanted, path.name)
    table = {}
    for (name, values), set_name in zip(frame.items(), set_names, strict=True):
        if pd.api.types.is_string_dtype(values):
            values = values.mask(values == "")
        elif set_name in label_sets:
            values = _labelled(values, label_sets[set_name], wanted, path.name)
        table[name] = pa.chunked_array([pa.array(values)])
    return table


def _labelled(
    codes: pd.Series, labels: Mapping[int, str], wanted: Collection[str], file: str
) -> pd.Series:
    """Categories if every value has a label. Otherwise the column is a quantity, and stays one."""
    present = sorted(codes.dropna().unique())
    known = [code for code in present if code in labels]
    if len(known) == len(present):
        categories = list(dict.fromkeys(labels[code] for code in known))
        return codes.map(labels).astype(pd.CategoricalDtype(categories))
    if known and (not wanted or codes.name in wanted):
        note(
            f"{file}: only some values of {codes.name!r} have labels, so it is read as numbers, "
            f"with {labels[known[-1]]!r} as {known[-1]:g}. Recode any that mean missing."
        )
    return codes
