"""The largest files that are read. A table is held in memory, several times over while it loads."""

from knockon.errors import LimitError

MOST_BYTES = 4_000_000_000
MOST_WORKBOOK_BYTES = 250_000_000
MOST_COLUMNS = 20_000


def require_size(size: int, most: int, name: str) -> None:
    if size > most:
        raise LimitError(
            f"{name} is larger than the limit of {most // 10**6:,} MB for its kind of file. "
            "Save only the columns that you need, or load it yourself and pass the table."
        )


def require_width(width: int, name: str) -> None:
    if width > MOST_COLUMNS:
        raise LimitError(f"{name} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
