"""The commands, gathered into one program."""

from typing import Annotated

import typer

from knockon.cli import analyze, design, effect, forest, impact, network, simulate
from knockon.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"knockon {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Causal effects when people affect one another."""


for module in (network, effect, forest, design, analyze, impact, simulate):
    app.command(module.__name__.rpartition(".")[2])(module.command)
