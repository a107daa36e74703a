"""The command line. The library loads only when a command runs, so that --help is instant."""

import sys
import warnings

from knockon.cli.output import tell
from knockon.errors import KnockonError


def main() -> None:
    from knockon.cli.app import app

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: tell(f"Note: {message}")  # type: ignore[assignment]
            app(prog_name="knockon")
    except KnockonError as error:
        tell(f"knockon: {error}")
        sys.exit(2)
