"""Recording the call that made a result, so that a report can reproduce it."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar

from knockon.arguments import checked
from knockon.data.formulas import require_left_side
from knockon.version import __version__

P = ParamSpec("P")
R = TypeVar("R", bound=Any)


@dataclass(frozen=True)
class Call:
    text: str = ""
    seed: int | None = None
    version: str = __version__

    def then(self, method: str, *arguments: object, **keywords: object) -> "Call":
        """The call of a method on this call's result."""
        given = {name: value for name, value in keywords.items() if value is not None}
        parts = [_spell("values", value) for value in arguments]
        parts += [f"{name}={_spell(name, value)}" for name, value in given.items()]
        return replace(self, text=f"{self.text}.{method}({', '.join(parts)})")


def recorded(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a public function that returns a Result, to fill in the result's `call`.

    It also checks the arguments.
    """
    signature = inspect.signature(function)

    @checked
    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        given = signature.bind(*args, **kwargs).arguments
        for role in ("outcome", "treatment"):
            require_left_side(given.get(f"{role}_model"), role, given.get(role))
        result = function(*args, **kwargs)
        parts = []
        for name, value in given.items():
            parameter, spelled = signature.parameters[name], _spell(name, value)
            if parameter.kind is parameter.VAR_KEYWORD:
                parts += [f"{key}={_spell(key, item)}" for key, item in value.items()]
            elif parameter.kind is parameter.VAR_POSITIONAL:
                parts += [_spell(name, item) for item in value]
            elif parameter.kind is not parameter.KEYWORD_ONLY and spelled == name:
                parts.append(name)
            elif spelled != repr(parameter.default):
                parts.append(f"{name}={spelled}")
        seed = signature.parameters.get("seed")
        call = Call(
            text=f"ko.{function.__name__}({', '.join(parts)})",
            seed=None if seed is None else given.get("seed", seed.default),
        )
        return replace(result, call=call)

    return run


def takes_arguments_of(model: Callable[P, Any]) -> Callable[[Callable[..., R]], Callable[P, R]]:
    """Give a function another's signature. It receives those arguments as one dictionary."""
    signature = inspect.signature(model)

    def decorate(function: Callable[..., R]) -> Callable[P, R]:
        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> R:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return function(bound.arguments)

        run.__signature__ = signature  # type: ignore[attr-defined]
        return run

    return decorate


def picked(given: dict[str, Any], names: str) -> dict[str, Any]:
    """Some of a function's arguments, to pass on under the same names."""
    return {name: given[name] for name in names.split()}


def _spell(name: str, value: object) -> str:
    """Options by their value; data by the argument's name, so that none reaches a report."""
    if isinstance(value, str):
        return repr(value)
    if isinstance(call := getattr(value, "call", None), Call) and call.text:
        return call.text
    if isinstance(value, list | tuple):
        names = all(isinstance(item, str) for item in value)
        if not names and (len(value) > 25 or any(_spell(name, item) == name for item in value)):
            return name
    elif hasattr(value, "__len__") or hasattr(value, "call") or inspect.isroutine(value):
        return " ".join(repr(value).split()) if hasattr(value, "get_params") else name
    return " ".join(repr(value).split())
