"""The command line. Its modules import the library inside functions, so that --help is instant."""

import re
import sys
import warnings

from knockon.errors import KnockonError


def main() -> None:
    from knockon.cli.app import app

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _tell(f"Note: {message}")  # type: ignore[assignment]
            app(prog_name="knockon")
    except KnockonError as error:
        _tell(f"knockon: {error}")
        sys.exit(2)


def _tell(message: str) -> None:
    # Messages quote an argument as `drop_unknown`; here it is --drop-unknown.
    print(re.sub(r"`([a-z_]+)`", lambda m: "--" + m[1].replace("_", "-"), message), file=sys.stderr)
