"""Writing a file whole or not at all, never over an input, and no more open than it was."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from knockon.errors import DataError, OptionError

PAGES = (".html", ".htm")
_OTHER_FORMATS = (
    *(*PAGES, ".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet", ".json", ".pkl"),
    *(".pickle", ".joblib", ".dta", ".sav", ".rds", ".pdf", ".docx", ".png", ".npy"),
)


def user_path(path: str | os.PathLike[str]) -> Path:
    """The path with ~ expanded. Path.expanduser fails on a file called ~copy.csv."""
    if "\0" in os.fspath(path):
        raise OptionError(f"A file's name cannot hold the character NUL, as {str(path)!r} does.")
    return Path(os.path.expanduser(path))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if no error follows."""
    try:
        final = _real(path)
        _require_writable(final, path)
        draft, replaces = final.with_name(f".{uuid4().hex[:8]}{final.suffix}"), final.exists()
        draft.touch(0o600 if replaces else 0o666, exist_ok=False)
        try:
            yield draft
            if replaces:
                _copy_access(final, draft)
            os.replace(draft, final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from None


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, outputs that would destroy a file or cannot be written."""
    sources = [source for source in map(_real, filter(None, inputs)) if os.path.exists(source)]
    seen = set()
    for path in filter(None, outputs):
        final = _real(path)
        if final.exists() and any(final.samefile(source) for source in sources):
            raise OptionError(f"{str(path)!r} is an input. Choose another name for the output.")
        if any(final.is_relative_to(source) for source in sources):
            raise OptionError(f"{str(path)!r} is inside an input. Choose another folder for it.")
        if final in seen:
            raise OptionError(f"Two outputs are both {str(path)!r}. Give each its own name.")
        _require_writable(final, path)
        seen.add(final)


def page_path(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() not in PAGES:
        raise OptionError(f"A report is a web page, so {str(path)!r} must end in .html.")
    return user_path(path)


def archive_path(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() in _OTHER_FORMATS:
        raise OptionError(
            f"A saved forest is a NumPy archive, so {str(path)!r} should end in .npz."
        )
    return user_path(path)


def _real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(user_path(path)))


def _require_writable(final: Path, typed: str | os.PathLike[str]) -> None:
    if final.is_dir():
        reason = "it is a folder. Name a file"
    elif not final.parent.is_dir():
        reason = "its folder does not exist"
    elif final.is_symlink():
        reason = "it is a link that leads back to itself"
    elif final.exists() and not final.is_file():
        reason = "it is a pipe or a device. Name a file"
    elif final.exists() and not (final.stat().st_mode & 0o200 and os.access(final, os.W_OK)):
        reason = "it is write-protected"
    elif not os.access(final.parent, os.W_OK):
        reason = "its folder is write-protected"
    else:
        return
    raise DataError(f"Cannot write {str(typed)!r}: {reason}.")


def _copy_access(old: Path, new: Path) -> None:
    before = old.stat()
    if new.stat().st_gid != before.st_gid:
        with suppress(PermissionError):
            shutil.chown(new, group=before.st_gid)
    # Rights that were meant for one group must not pass to another.
    same_group = new.stat().st_gid == before.st_gid
    new.chmod(before.st_mode & (0o777 if same_group else 0o707))
