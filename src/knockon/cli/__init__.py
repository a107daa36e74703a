"""The command line. The library loads only when a command runs, so that --help is instant."""

import io
import os
import sys
import warnings

from knockon.caching import cache_failures_explained
from knockon.cli.output import tell
from knockon.errors import KnockonError


def main() -> None:
    from knockon.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), cache_failures_explained():
            warnings.showwarning = lambda message, *_: tell(f"Note: {message}")  # type: ignore[assignment]
            app(prog_name="knockon")
    except KnockonError as error:
        tell(f"knockon: {error}")
    except MemoryError:
        tell("knockon: The memory ran out. Use fewer rows, columns or trees.")
    except OSError as error:
        tell(f"knockon: Cannot use {error.filename or 'the output'}: {error.strerror or error}.")
        if error.filename is None:  # Python would try to print the rest as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(2)
