"""A place for compiled code where numba has none, as in a locked-down container."""

import atexit
import os
import sys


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
