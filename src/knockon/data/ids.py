"""One spelling for each id, so that 7, 7.0 and "7" are one unit and "007" is another."""

from functools import reduce

import numpy as np
import pandas as pd

from knockon.arrays import Ints
from knockon.data.columns import Names, as_names, column, require_complete
from knockon.data.kinds import EXACT_FLOATS, plain
from knockon.errors import DataError, OptionError, listing

_INTEGER = r"0|-?[1-9][0-9]{0,17}"


def factorize_ids(values: pd.Series) -> tuple[Ints, pd.Index]:
    """Codes (-1 where missing) and sorted distinct ids: integers if all are, or else text."""
    try:
        raw_codes, raw = pd.factorize(values)
    except TypeError as error:
        raise DataError(f"Ids must be numbers or text, but some are not ({error}).") from None
    codes, ids = pd.factorize(_canonical(pd.Series(raw, name=values.name)), sort=True)
    return np.append(codes, -1)[raw_codes], pd.Index(ids)


def unique_ids(values: pd.Series) -> pd.Index:
    """The id of each row. Missing and repeated ids are refused."""
    require_complete(values, "unit")
    ids = _canonical(values)
    require_complete(ids, "unit")
    index = pd.Index(ids)
    if not index.is_unique:
        repeated = index[index.duplicated()].unique()
        raise DataError(
            f"Column {values.name!r} (unit) must name each unit once, but {len(repeated):,} ids "
            f"are repeated: {listing(repeated)}. Keep one row for each unit. If ids restart in "
            "each village, name both columns as `unit`."
        )
    return index


def as_text(values: pd.Series) -> pd.Series:
    """Ids as text, in their one spelling."""
    codes, ids = factorize_ids(values)
    text = ids.astype("string[pyarrow]").array.take(codes, allow_fill=True)
    return pd.Series(text, values.index, name=values.name)


def joined_name(names: Names) -> str:
    parts = as_names(names)
    return parts[0] if len(parts) == 1 else "+".join(map(str, parts))


def id_column(frame: pd.DataFrame, names: Names, role: str) -> pd.Series:
    """Ids from one column, or from several as text such as '3+17': village 3, household 17."""
    parts = [column(frame, name, role) for name in as_names(names)]
    if not parts:
        raise OptionError(f"`{role}` must name at least one column.")
    if len(parts) == 1:
        return parts[0]
    for group in parts[:-1]:
        require_complete(group, role)
    first, *rest = (as_text(part).str.replace(r"([+\\])", r"\\\1", regex=True) for part in parts)
    joined = reduce(lambda left, right: left + "+" + right.array, rest, first)
    return joined.rename(joined_name(names))


def with_ids(frame: pd.DataFrame, unit: Names) -> tuple[pd.DataFrame, str]:
    """The table with its ids in one column, and that column's name."""
    names = as_names(unit)
    if len(names) == 1:
        return frame, names[0]
    ids = id_column(frame, names, "unit")
    return frame.assign(**{ids.name: ids.array}), ids.name


def locate(wanted: pd.Index, among: pd.Index) -> Ints:
    """The position of each wanted id, or -1. Both come from this module."""
    if wanted.equals(among):
        return np.arange(len(wanted))
    if (wanted.dtype.kind == "i") != (among.dtype.kind == "i"):
        wanted, among = wanted.astype(str), among.astype(str)
    return among.get_indexer(wanted)


def _canonical(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.cat.categories.dtype)
    values = plain(values)
    if values.dtype.kind == "i":
        return values.astype(np.int64)
    if values.dtype.kind == "f":
        if values.abs().max() >= EXACT_FLOATS:
            raise DataError(
                f"The ids in column {values.name!r} are too long for floating-point numbers and "
                "have lost digits. Read the column as text."
            )
        if (values.astype(float) % 1 == 0).all():
            return values.astype(np.int64)
    text = values.astype("string[pyarrow]").str.strip()
    if text.str.contains(".", regex=False).any():
        text = text.str.replace(rf"^({_INTEGER})\.0+$", r"\1", regex=True)
    if text.str.fullmatch(f"(?:{_INTEGER})").all():
        return text.astype("int64[pyarrow]").astype(np.int64)
    return text.mask(text == "")
