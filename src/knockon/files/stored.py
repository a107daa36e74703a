"""Parquet, Stata, SPSS, SAS and R files, whose columns already have names and types."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from knockon.data.columns import to_pandas, with_saved_index
from knockon.data.kinds import labelled, plain
from knockon.files.header import column_names
from knockon.files.opening import read_as
from knockon.files.r_tables import read_r

Stored = tuple[pd.DataFrame, dict[str, Any]]  # the table, and its columns' value labels


def is_stored(file: Path) -> bool:
    return file.suffix.lower() in _FORMATS or (file.is_dir() and any(file.rglob("*.parquet")))


def read_stored(file: Path, wanted: Sequence[str], encoding: str, labels: bool) -> pd.DataFrame:
    kind, read = _FORMATS[".parquet" if file.is_dir() else file.suffix.lower()]
    with read_as(file, kind):
        frame, label_sets = read(file, None if encoding == "utf-8" else encoding)
    table, names = {}, column_names(list(map(str, frame.columns)), wanted, file.name)
    for name, (stored_name, values) in zip(names, frame.items(), strict=True):
        where = f"{file.name}: column {name!r}" if not wanted or name in wanted else None
        table[name] = labelled(
            plain(values), label_sets.get(stored_name) if labels else None, where
        )
    return pd.DataFrame(table, copy=False)


def _parquet(file: Path, _: str | None) -> Stored:
    from pyarrow.dataset import dataset

    found = dataset(file, partitioning="hive")
    padded = re.findall(r"([^/]+)=0\d", "/".join(found.files))  # Arrow would read id=007 as 7
    fields = [f.with_type(pa.string()) if f.name in padded else f for f in found.schema]
    whole = dataset(file, pa.schema(fields), partitioning="hive")
    # Each part of a folder has its own saved index.
    parts = [
        part.to_table(whole.schema).replace_schema_metadata(part.physical_schema.metadata)
        for part in whole.get_fragments()
    ]
    return to_pandas(pa.concat_tables(map(with_saved_index, parts)).replace_schema_metadata()), {}


def _stata(file: Path, _: str | None) -> Stored:
    from pandas.io.stata import StataReader

    with StataReader(file, convert_categoricals=False, preserve_dtypes=False) as reader:
        frame, sets = reader.read(), reader.value_labels()
        # pandas' own labelling fails if two codes share a label.
        return frame, {n: sets.get(key, {}) for n, key in zip(frame, reader._lbllist, strict=True)}


def _spss_or_sas(file: Path, encoding: str | None) -> Stored:
    import pyreadstat

    readers = {".sas7bdat": pyreadstat.read_sas7bdat, ".xpt": pyreadstat.read_xport}
    read: Any = readers.get(file.suffix.lower(), pyreadstat.read_sav)
    frame, about = read(str(file), encoding=encoding, dates_as_pandas_datetime=True)
    return frame, about.variable_value_labels


_FORMATS = {
    **dict.fromkeys([".parquet", ".pq"], ("a Parquet file", _parquet)),
    ".dta": ("a Stata file", _stata),
    **dict.fromkeys([".sav", ".zsav"], ("an SPSS file", _spss_or_sas)),
    **dict.fromkeys([".sas7bdat", ".xpt"], ("a SAS file", _spss_or_sas)),
    **dict.fromkeys([".rds", ".rda", ".rdata"], ("an R file", read_r)),
}
