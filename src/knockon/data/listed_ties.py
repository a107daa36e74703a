"""Checking and tidying ties as people list them: in a matrix, an edge list or a survey."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from knockon.arrays import Floats, Ints
from knockon.data.columns import column, numbers, require_complete
from knockon.data.ids import as_text, locate, unique_ids
from knockon.errors import DataError, listing, note

_ROWS_TRIED = 10_000


def labelled_matrix(table: pd.DataFrame) -> pd.DataFrame | None:
    """The table as a matrix, if its columns' names are its index, or its first or last column."""
    if 0 <= len(table.columns) - len(table) <= 1 and table.columns.is_unique:
        for matrix in (table, *(table.set_index(table.columns[end]) for end in (0, -1))):
            if _has_matching_labels(matrix):
                return matrix
    return None


def _has_matching_labels(table: pd.DataFrame) -> bool:
    rows, columns = (set(as_text(labels.to_series())) for labels in table.axes)
    # Two ties under pandas' own labels, 0 and 1, would pass for a matrix.
    return rows == columns and 1 < len(rows) == len(table) and rows != {"0", "1"}


def in_row_order(matrix: pd.DataFrame) -> pd.DataFrame:
    if not _has_matching_labels(matrix):
        numbered = matrix.columns.equals(pd.RangeIndex(len(matrix.columns)))
        if not numbered and matrix.columns.isin(matrix.index).any():
            raise DataError("The matrix has other ids along its top than down its side.")
        return matrix
    rows, columns = (unique_ids(labels.to_series()) for labels in matrix.axes)
    return matrix.iloc[:, locate(rows, columns)].fillna(0)


def unequal_pairs(matrix: sparse.coo_array) -> int:
    """How many ties differ by direction. A triangle lists each tie once, so has none."""
    upper, lower = sparse.triu(matrix, 1).tocsr(), sparse.tril(matrix, -1).T.tocsr()
    if not (upper.count_nonzero() and lower.count_nonzero()):
        return 0
    return (abs(upper - lower) > 1e-9 * upper.maximum(lower)).nnz


def refuse_lists(sources: pd.Series, targets: pd.Series) -> None:
    """A cell such as '2;3' would otherwise become a unit of its own."""
    starts, ends = (end.iloc[:_ROWS_TRIED].dropna().astype(str) for end in (sources, targets))
    lists = ends[ends.str.fullmatch(r"[^(]*[,;].*")]
    if len(lists) and not starts.str.contains("[,;]").any():
        raise DataError(
            f"The ties seem to list several ids in a cell, such as {lists.iloc[0]!r}. Give each "
            "its own row, or its own column: friend1, friend2 and so on."
        )


def without_placeholders(frame: pd.DataFrame, unit: str, friends: list[str]) -> pd.DataFrame:
    """Surveys fill an unused nomination with 0 or -99, which would become everyone's friend."""
    frame, codes = frame.copy(deep=False), set[str]()
    respondents = as_text(column(frame, unit, "unit"))
    for name in friends:
        answers = as_text(column(frame, name, "friend"))
        low = answers[answers.str.fullmatch(r"(0|-\d+)", na=False)].unique()
        unused = set(low) - set(respondents[respondents.isin(low)])
        frame[name], codes = answers.mask(answers.isin(unused)), codes | unused
    if codes:
        shown = listing(sorted(map(int, codes)))
        note(f"No respondent has the id {shown}, so it is read as naming nobody.")
    return frame


def tie_weights(values: pd.Series) -> Floats:
    require_complete(values, "weight")
    return numbers(values, "weight")


def merge_repeats(size: int, rows: Ints, columns: Ints, weights: Floats | None) -> Any:
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    if weights is None:
        flags = np.ones(len(rows), dtype=bool)
        return sparse.csr_array((flags, (rows, columns)), shape=(size, size))
    largest = pd.Series(weights).groupby(rows.astype(np.int64) * size + columns).max()
    pairs = np.divmod(largest.index.to_numpy(), size)
    return sparse.csr_array((largest.to_numpy(), pairs), shape=(size, size))


def joined_ids(parts: list[pd.Series]) -> pd.Series:
    parts = [part for part in parts if len(part)] or parts[:1]
    if len({str(part.dtype) for part in parts}) > 1:
        # Mixing integers with floats would round long ids.
        parts = [as_text(part) for part in parts]
    return pd.concat(parts, ignore_index=True)
