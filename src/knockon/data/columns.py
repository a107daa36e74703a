"""Getting checked arrays out of a user's table."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from knockon.arrays import Floats, Ints
from knockon.data.kinds import from_arrow, plain
from knockon.errors import DataError, OptionError, listing, suggestion

Table: TypeAlias = Any  # a pandas, polars or Arrow table
Names: TypeAlias = str | Iterable[str]  # one column, or several

_YES = frozenset({"1", "yes", "y", "true", "t", "treated", "treatment", "exposed"})
_NO = frozenset({"0", "no", "n", "false", "f", "control", "untreated", "placebo", "unexposed"})


def as_frame(data: Table, what: str = "table") -> pd.DataFrame:
    """The table as pandas, refusing an empty one. The caller must not change it."""
    frame = to_pandas(data, what)
    if len(frame) == 0:
        raise DataError(f"The {what} has no rows.")
    return frame


def to_pandas(data: Table, what: str = "table") -> pd.DataFrame:
    if not isinstance(data, pd.DataFrame):
        import narwhals

        try:
            wrapped = narwhals.from_native(data).lazy()
        except TypeError:
            raise DataError(
                f"The {what} must be a pandas, polars or Arrow table, not a "
                f"{type(data).__name__}. Read a file with ko.read_table."
            ) from None
        table = with_saved_index(
            data if isinstance(data, pa.Table) else wrapped.collect().to_arrow()
        )
        columns = dict(enumerate(map(from_arrow, table.columns)))
        return pd.DataFrame(columns, copy=False).set_axis(table.column_names, axis="columns")
    return data


def with_saved_index(table: pa.Table) -> pa.Table:
    """A table that pandas wrote, with its named index as a column and without its row numbers."""
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):  # evenly spaced, so saved as a range
            steps = range(index["start"], index["stop"], index["step"])
            if index["name"] and index["name"] not in table.column_names:
                # After a filter, the range no longer says which row is which.
                fits = len(steps) == len(table)
                table = table.add_column(0, str(index["name"]), pa.array(steps)) if fits else table
        elif index.startswith("__index_level_") and index in table.column_names:
            numbered = pa.types.is_integer(table[index].type)
            table = table.drop_columns(index) if numbered else table
    return table


def private_copy(frame: pd.DataFrame) -> pd.DataFrame:
    """Results keep the table, so later edits to the user's own must not reach it."""
    return frame.copy(deep=int(pd.__version__.split(".")[0]) < 3)


def as_names(names: Names | None) -> list[str]:
    """One name or several, as a list without repeats."""
    if names is None:
        return []
    listed: list[Any] = [names] if isinstance(names, str | int | np.integer) else list(names)
    for name in listed:
        if not pd.api.types.is_scalar(name):
            raise OptionError(f"A list of columns must hold names, not a {type(name).__name__}.")
    return list(dict.fromkeys(listed))


def column(frame: pd.DataFrame, name: str, role: str) -> pd.Series:
    """The named column, or level of the index."""
    if not pd.api.types.is_scalar(name):
        raise OptionError(f"{role} must be the name of a column, not a {type(name).__name__}.")
    if name not in frame.columns:
        if name is not None and name in frame.index.names:
            return plain(pd.Series(frame.index.get_level_values(name), frame.index, name=name))
        raise DataError(
            f"There is no column {name!r} ({role}) in the table. {suggestion(name, frame.columns)}"
        )
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise DataError(f"{values.shape[1]} columns are named {name!r}. Rename all but one.")
    if values.dtype == object and not all(map(pd.api.types.is_hashable, values[:1000])):
        raise DataError(f"Column {name!r} ({role}) holds lists or records, not single values.")
    return plain(values)


def for_rows(index: pd.Index, given: Any, role: str) -> pd.Series:
    """Values that were given beside a table, in the order of its rows."""
    if not isinstance(given, pd.Series):
        if np.shape(given) != (len(index),):
            raise OptionError(f"{role} has {np.size(given):,} entries for {len(index):,} rows.")
        return pd.Series(np.asarray(given), index, name=getattr(given, "name", None) or role)
    if not given.index.equals(index):
        if not (given.index.is_unique and index.is_unique and index.isin(given.index).all()):
            raise OptionError(f"{role} is a Series whose index is not the table's. Align them.")
        given = given.reindex(index)
    return plain(given.rename(role) if given.name is None else given)


def is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def require_complete(values: pd.Series, role: str) -> None:
    missing = np.flatnonzero(values.isna().to_numpy())
    if missing.size:
        raise DataError(
            f"Column {values.name!r} ({role}) is empty in {missing.size:,} of {len(values):,} "
            f"rows (data rows {listing(missing + 1)}). Fill in or remove those rows."
        )


def numbers(values: pd.Series, role: str) -> Floats:
    """A fresh float array, with NaN for missing. Text and infinities are refused."""
    if values.dtype.kind in "Mmc":
        raise DataError(f"Column {values.name!r} ({role}) must hold numbers, not {values.dtype}.")
    if not pd.api.types.is_numeric_dtype(values):
        parsed = pd.to_numeric(values.astype(object), errors="coerce")
        text = values[parsed.isna().to_numpy() & values.notna().to_numpy()]
        if len(text):
            raise DataError(
                f"Column {values.name!r} ({role}) must hold numbers, but has "
                f"{listing(text.unique())}. Correct those cells, or empty them if missing."
            )
        values = parsed
    result = values.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    infinite = np.flatnonzero(np.isinf(result))
    if infinite.size:
        raise DataError(
            f"Column {values.name!r} ({role}) is infinite in data rows {listing(infinite + 1)}. "
            "Correct those cells, or empty them if missing."
        )
    return result


def numbers_or_answers(values: pd.Series, role: str) -> Floats:
    """Like `numbers`, and also reads yes/no and true/false as 1 and 0."""
    if not pd.api.types.is_numeric_dtype(values):
        codes, words = _words(values)
        if set(words) <= _YES | _NO:
            return np.array([*(word in _YES for word in words), np.nan])[codes]
    return numbers(values, role)


def indicator(values: pd.Series, role: str, treated: object = None) -> Floats:
    """A complete two-valued column as 1 and 0. `treated` names the value that means 1."""
    require_complete(values, role)
    codes, words = _words(values)
    distinct = sorted(set(words))
    if treated is None and set(distinct) <= _YES | _NO:
        is_one = np.array([word in _YES for word in words])
        if len(distinct) == 1 or is_one.any() != is_one.all():
            return is_one[codes].astype(np.float64)
    if len(distinct) > 2:
        raise DataError(
            f"Column {values.name!r} ({role}) must have two values, but has {len(distinct):,}: "
            f"{listing(values.unique())}. Recode it as 1 and 0, or keep the rows of two groups."
        )
    if treated is None and len(distinct) == 2:
        remedy = "Name it with `treated`." if role == "treatment" else "Recode it as 1 and 0."
        raise DataError(
            f"Column {values.name!r} ({role}) has the values {listing(values.unique())}, and it "
            f"is not obvious which one means yes. {remedy}"
        )
    wanted = distinct[0] if treated is None else _word(treated)
    if wanted not in distinct:
        raise DataError(
            f"treated is {treated!r}, but column {values.name!r} has only "
            f"{listing(values.unique())}."
        )
    return np.array([word == wanted for word in words], dtype=np.float64)[codes]


def probabilities(values: pd.Series, role: str) -> Floats:
    require_complete(values, role)
    result = numbers_or_answers(values, role)
    outside = result[(result < 0) | (result > 1)]
    if outside.size:
        raise DataError(
            f"Column {values.name!r} ({role}) must lie between 0 and 1, but has {listing(outside)}."
        )
    return result


def group_codes(values: pd.Series, role: str) -> tuple[Ints, pd.Index]:
    """Codes from 0 and their labels, sorted so that row order does not matter."""
    require_complete(values, role)
    codes, labels = pd.factorize(values, sort=True)
    return codes.astype(np.int64), pd.Index(labels, name=values.name)


def _words(values: pd.Series) -> tuple[Ints, list[str]]:
    codes, distinct = pd.factorize(values)
    return codes, [_word(value) for value in distinct]


def _word(value: object) -> str:
    return str(value).strip().lower().removesuffix(".0")
