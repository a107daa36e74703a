"""R's saved data frames, with the classes of column that rdata leaves as bare numbers."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from knockon.errors import DataError


def read_r(file: Path, encoding: str | None) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The file's one data frame or labelled matrix, and the value labels that haven gave it."""
    from rdata import conversion, read_rds

    def data_frame(columns: dict[str, Any], about: Any) -> pd.DataFrame:
        for name, held in columns.items():
            if isinstance(held, tuple):
                columns[name], label_sets[name] = held
        return conversion.dataframe_constructor(columns, about)

    label_sets: dict[str, Any] = {}
    classes: Any = {**conversion.DEFAULT_CLASS_MAP, **_CLASSES, "data.frame": data_frame}
    with warnings.catch_warnings():  # a tibble is a data frame, and this reads .rda files too
        warnings.filterwarnings("ignore", "Missing constructor|Wrong extension")
        found = read_rds(file, constructor_dict=classes, default_encoding=encoding or "utf-8")
    objects = found.values() if isinstance(found, dict) else [found]
    tables = [each.to_pandas() if hasattr(each, "dims") else each for each in objects]
    frames = [table for table in tables if isinstance(table, pd.DataFrame)]
    if len(frames) != 1:
        raise DataError(f"{file.name} has {len(frames)} data frames. Save one, with saveRDS.")
    numbered = frames[0].index.dtype.kind == "i"
    return frames[0].reset_index(drop=numbered, names="row_name"), label_sets


def _times(counts: Any, about: Any, unit: str = "s") -> pd.DatetimeIndex:
    instants = pd.to_datetime(np.ma.filled(counts.astype(float), np.nan), unit=unit, utc=True)
    return instants.tz_convert(str(about.get("tzone", [""])[0]) or "UTC").tz_localize(None)


def _labelled(codes: Any, about: Any) -> Any:
    if codes.dtype.kind not in "if" or not hasattr(labels := about.get("labels"), "dims"):
        return codes
    codes, (low, high) = pd.Series(codes), about.get("na_range", (np.inf, np.inf))
    codes = codes.mask(codes.isin(about.get("na_values", ())) | codes.between(low, high))
    return codes.to_numpy(), {code: label for label, code in labels.to_pandas().items()}


_CLASSES = {
    "Date": lambda days, _: _times(days, {}, "D"),
    "POSIXct": _times,
    "integer64": lambda bits, _: pd.arrays.IntegerArray(n := bits.view("i8"), n == -(2**63)),
    "haven_labelled": _labelled,
}
