"""The cache of compiled code: a place for it where numba has none, and its failures in words."""

import atexit
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from knockon.errors import KnockonError


def ensure_cache() -> None:
    """numba caches beside the package or under the home folder, and fails if it can do neither."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~")
    usual = (os.path.dirname(__file__), user_cache)
    if "NUMBA_CACHE_DIR" in os.environ or any(os.access(place, os.W_OK) for place in usual):
        return
    import shutil
    import tempfile

    # A new private folder each time: cached code is run, so nobody else may be able to write it.
    folder = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="knockon-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()


@contextmanager
def cache_failures_explained() -> Iterator[None]:
    """A damaged or full cache fails in many ways, which share only the place that they arise."""
    try:
        yield
    except Exception as error:
        for frame, _ in traceback.walk_tb(error.__traceback__):
            folder = getattr(frame.f_locals.get("self"), "_cache_path", None)
            if folder and frame.f_globals["__name__"] == "numba.core.caching":
                raise KnockonError(
                    f"The cache of compiled code in {folder} is damaged or cannot be written "
                    f"({error}). Delete its .nbi and .nbc files, or set NUMBA_CACHE_DIR to another "
                    "folder."
                ) from error
        raise
