"""The commands, gathered into one program."""

import re
from collections.abc import Callable
from inspect import get_annotations, signature
from typing import Annotated, Any

import typer

from knockon.cli.analyze import AnalyzeCommand
from knockon.cli.compare import CompareCommand
from knockon.cli.design import DesignCommand
from knockon.cli.effect import EffectCommand
from knockon.cli.forest import ForestCommand
from knockon.cli.impact import ImpactCommand
from knockon.cli.network import NetworkCommand
from knockon.cli.options import Command
from knockon.cli.reach import ReachCommand
from knockon.cli.rollout import RolloutCommand
from knockon.cli.saturation import SaturationCommand
from knockon.cli.simulate import SimulateCommand
from knockon.errors import DataError, OptionError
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


def _as_function(command: type[Command]) -> Callable[..., None]:
    """A function of the command's options for typer, which lists its own before those it shares."""

    def run(**options: Any) -> None:
        for name, value in options.items():
            if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
                raise OptionError(f"`{name}` is {value!a}, which was not typed in UTF-8.")
        chosen = command(**options)
        chosen.run()
        if chosen.failures:
            raise DataError(" ".join(chosen.failures))

    declared = signature(command)
    names = (name for kind in command.__mro__ for name in get_annotations(kind))
    options = [declared.parameters[name] for name in dict.fromkeys(names)]
    run.__signature__ = declared.replace(parameters=options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run


for _command in (
    NetworkCommand,
    ReachCommand,
    EffectCommand,
    RolloutCommand,
    ForestCommand,
    DesignCommand,
    SaturationCommand,
    AnalyzeCommand,
    ImpactCommand,
    CompareCommand,
    SimulateCommand,
):
    _name = _command.__name__.removesuffix("Command").lower()
    app.command(_name, help=_command.__doc__)(_as_function(_command))
