"""What a column is, whichever file or library it came from: an amount, a category or a date.

Ids are a role and not a kind: `ids.py` gives each one spelling.
"""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knockon.arrays import Floats
from knockon.data.dates import is_date, parse_dates
from knockon.errors import DataError, listing, note

EXACT_FLOATS = 2**53
_FEW_NUMBERS = 10
_VALUES_TRIED = 25
_TYPED_OBJECTS = ("decimal", "integer", "floating", "mixed-integer-float", "boolean", "timedelta")


class Kind(StrEnum):
    AMOUNT = "amount"
    CATEGORY = "category"
    DATE = "date"


def kind_of(values: pd.Series) -> Kind:
    """Numbers, truth values and durations are amounts. Text is a category, unless it is dates."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return Kind.CATEGORY
    if pd.api.types.is_numeric_dtype(values) or values.dtype.kind == "m":
        return Kind.AMOUNT
    if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
        return Kind.DATE
    text = pd.Series(values.dropna().unique()).astype(str).str.strip().sort_values()
    tried = text.iloc[:: len(text) // _VALUES_TRIED + 1]
    if 2 * sum(map(is_date, tried)) > len(tried):
        return Kind.DATE
    _refuse_amounts_in_text(text, values.name)
    return Kind.CATEGORY


def days(values: pd.Series) -> Floats:
    """Dates as days since 1970, with NaN for missing."""
    stamps = parse_dates(values, str(values.name), remedy="Write")
    # Arrow stays clear of nanoseconds, which end in 2262.
    instants = np.asarray(pa.array(stamps).cast(pa.timestamp("us"), safe=False))
    return (instants - np.datetime64(0, "D")) / np.timedelta64(1, "D")


def from_days(counts: Floats) -> np.ndarray:
    return (counts * 86_400e6).round().astype("datetime64[us]")


def plain(values: pd.Series) -> pd.Series:
    """The column in pandas' usual types, with one way to be missing: no NaN beside null, no ''."""
    if values.dtype == object:
        held = pd.api.types.infer_dtype(values)
        if held in _TYPED_OBJECTS:
            try:
                return _through_arrow(values)
            except (pa.ArrowException, OverflowError, TypeError):  # too long for any number
                return values
    elif isinstance(values.dtype, pd.ArrowDtype):
        return plain(_through_arrow(values))
    elif isinstance(values.dtype, pd.Float32Dtype | pd.Float64Dtype):
        return values.astype(float)
    elif isinstance(values.dtype, pd.CategoricalDtype) and "" in values.cat.categories:
        return values.cat.remove_categories("")
    if pd.api.types.is_string_dtype(values.dtype) and (blank := _blank(values)).any():
        return values.mask(blank)
    return values


def from_arrow(values: Any) -> pd.Series:
    """Gaps turn integers into floats, as pandas users expect, unless that would lose digits."""
    if isinstance(values.type, pa.BaseExtensionType):  # such as UUIDs
        if values.type.extension_name.startswith("pandas."):
            return values.to_pandas()
        return pd.Series(values.to_pylist()).map(str, na_action="ignore")
    if pa.types.is_decimal(values.type):  # databases export ids and money alike as decimals
        values = _from_decimal(values)
    if pa.types.is_integer(values.type) and values.null_count and _beyond_floats(values):
        values = values.cast(pa.string())
    if pa.types.is_boolean(values.type) and values.null_count:
        return values.to_pandas().astype("boolean")
    return values.to_pandas(date_as_object=False)


def labelled(codes: pd.Series, labels: Mapping[Any, str] | None, where: str | None) -> pd.Series:
    """Categories if every code has a value label. Codes that share a label stay apart.

    Otherwise the codes stay, with a warning about `where` if that is given.
    """
    if not labels:
        return codes
    present = sorted(codes.dropna().unique())
    known = [code for code in present if code in labels]
    if not known or known != present:
        if known and where:
            note(
                f"{where} has labels for only some values, so it keeps its codes, with "
                f"{labels[known[-1]]!r} as {level_text(known[-1])}. Recode any that mean missing."
            )
        return codes
    uses = Counter(labels[code] for code in present)
    names = {
        code: labels[code] if uses[labels[code]] == 1 else f"{labels[code]} ({level_text(code)})"
        for code in present
    }
    return codes.map(names).astype(pd.CategoricalDtype(list(names.values())))


def level_text(value: object) -> str:
    """A category's name, in which 2, 2.0 and ' 2' agree."""
    whole = isinstance(value, float | np.floating) and value.is_integer()
    return (f"{value:z.0f}" if whole else str(value)).strip()


def _through_arrow(values: pd.Series) -> pd.Series:
    return from_arrow(pa.array(values)).set_axis(values.index).rename(values.name)


def _from_decimal(values: Any) -> Any:
    text = values.cast(pa.string())
    if values.type.scale > 0:
        return text.cast(pa.float64())
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return text


def _beyond_floats(integers: Any) -> bool:
    return any(abs(end or 0) > EXACT_FLOATS for end in pc.min_max(integers).as_py().values())


def _blank(text: pd.Series) -> pd.Series:
    if text.dtype == object:
        return text.map(lambda value: isinstance(value, str) and not value)
    return text.eq("").fillna(False)


def _refuse_amounts_in_text(distinct: pd.Series, name: object) -> None:
    """Digits alone are codes. Many fractions, or many numbers and a word, may be amounts."""
    numbers = pd.to_numeric(distinct, errors="coerce")
    mostly_numbers = numbers.count() > max(_FEW_NUMBERS, 0.8 * len(distinct))
    if not mostly_numbers or distinct.str.match(r"0\d").any():
        return
    if numbers.hasnans:
        raise DataError(
            f"Covariate {name!r} mixes numbers with {listing(distinct[numbers.isna()])}. "
            "Correct those cells or empty them, or make the column categorical."
        )
    if not distinct.str.isdecimal().all():
        raise DataError(
            f"Covariate {name!r} is text such as {listing(distinct, 3)}, which could be amounts or "
            "codes. Convert the column to numbers, or make it categorical."
        )
