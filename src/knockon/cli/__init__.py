"""The command line. Its modules import the library inside functions, so that --help is instant."""

import re
import sys

from knockon.errors import KnockonError


def main() -> None:
    from knockon.cli.app import app

    try:
        app(prog_name="knockon")
    except KnockonError as error:
        # Messages quote an argument as `drop_unknown`; here it is --drop-unknown.
        message = re.sub(r"`([a-z_]+)`", lambda m: "--" + m[1].replace("_", "-"), str(error))
        print(f"knockon: {message}", file=sys.stderr)
        sys.exit(2)
