"""Whatever a path leads to, as a plain file of a size that can be held in memory."""

import bz2
import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from knockon.data.replacing import user_path
from knockon.errors import DataError, KnockonError, LimitError, listing

MOST_BYTES = 4_000_000_000
_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Path]:
    """The file itself, or a private copy of what a pipe or a compressed file holds."""
    file = user_path(path)
    try:
        require_size(file.stat().st_size, MOST_BYTES, file.name)
        if (file.is_file() or file.is_dir()) and file.suffix.lower() not in (*_UNPACKERS, ".zip"):
            yield file
            return
        name, stream = _contents(file)
        with TemporaryDirectory() as folder:
            with stream, Path(folder, name).open("wb") as copy:
                while copy.write(stream.read(1 << 24)):
                    require_size(copy.tell(), MOST_BYTES, name)
            yield Path(folder, name)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {file}: {reason}.") from None


@contextmanager
def read_as(file: Path, kind: str, remedy: str = "") -> Iterator[None]:
    """Around a library's reader, which a damaged file makes fail in many ways."""
    try:
        yield
    except (KnockonError, MemoryError):
        raise
    except Exception as error:
        raise DataError(f"{file.name} cannot be read as {kind} ({error}).{remedy}") from None


def require_size(size: int, most: int, name: str) -> None:
    if size > most:
        raise LimitError(
            f"{name} is larger than the limit of {most // 10**6:,} MB for its kind of file. "
            "Save only the columns that you need, or load it yourself and pass the table."
        )


def _contents(file: Path) -> tuple[str, Any]:
    if file.suffix.lower() != ".zip":
        unpack = _UNPACKERS.get(file.suffix.lower())
        return (file.stem, unpack(file)) if unpack else (file.name, file.open("rb"))
    with read_as(file, "a zip file"), zipfile.ZipFile(file) as archive:
        names = [n for n in archive.namelist() if n[-1] != "/" and Path(n).name[:1] != "."]
        if len(names) != 1:
            raise DataError(f"{file.name} must hold one file, not [{listing(names)}]. Unzip it.")
        return Path(names[0]).name, archive.open(names[0])
