"""One spelling for each id, so that 7, 7.0 and "7" are one unit and "007" is another."""

import numpy as np
import pandas as pd

from knockon.arrays import Ints
from knockon.data.columns import require_complete
from knockon.errors import DataError, listing

_INTEGER = r"0|-?[1-9][0-9]{0,17}"
_LARGEST_EXACT_FLOAT = 2.0**53


def factorize_ids(values: pd.Series) -> tuple[Ints, pd.Index]:
    """Codes (-1 where missing) and sorted distinct ids: integers if all are, or else text."""
    raw_codes, raw = pd.factorize(values)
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
            f"are repeated: {listing(repeated)}. Keep one row for each unit, or build an id that "
            "is unique, such as village and household together."
        )
    return index


def locate(wanted: pd.Index, among: pd.Index) -> Ints:
    """The position of each wanted id, or -1. Both come from this module."""
    if wanted.equals(among):
        return np.arange(len(wanted))
    if (wanted.dtype.kind == "i") != (among.dtype.kind == "i"):
        wanted, among = wanted.astype(str), among.astype(str)
    return among.get_indexer(wanted)


def _canonical(values: pd.Series) -> pd.Series:
    if values.dtype.kind == "i":
        return values.astype(np.int64)
    if values.dtype.kind == "f":
        if values.abs().max() >= _LARGEST_EXACT_FLOAT:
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
