"""Writing a file whole or not at all, and never over an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from knockon.errors import DataError, OptionError


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if no error follows."""
    final = Path(path).resolve()
    draft = final.with_name(f".{uuid4().hex[:8]}.{final.name}")
    try:
        yield draft
        os.replace(draft, final)
    except OSError as error:
        raise DataError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, outputs that would destroy a file or cannot be written."""
    sources = [path for path in inputs if path is not None and path.exists()]
    seen = set()
    for path in filter(None, outputs):
        if path.exists() and any(path.samefile(source) for source in sources):
            raise OptionError(f"{str(path)!r} is an input. Choose another name for the output.")
        if path.resolve() in seen:
            raise OptionError(f"Two outputs are both {str(path)!r}. Give each its own name.")
        if path.is_dir():
            raise OptionError(f"{str(path)!r} is a folder. Name a file for the output.")
        if not path.resolve().parent.is_dir():
            raise OptionError(f"Cannot write {str(path)!r}: its folder does not exist.")
        seen.add(path.resolve())
