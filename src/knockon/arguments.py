"""Checking a public function's arguments against its signature, before it does any work."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import islice
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np

from knockon.caching import cache_failures_explained
from knockon.errors import (
    LimitError,
    OptionError,
    listing,
    require_count,
    require_date_order,
    require_level,
    suggestion,
)
from knockon.parallel import worker_count

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound=type)

_ITEMS_TRIED = 1000
_SHARED_CHECKS: dict[str, Callable[[Any], object]] = {
    "level": require_level,
    "seed": lambda seed: require_count("seed", seed, least=0),
    "n_jobs": worker_count,
    "date_order": require_date_order,
}
_WEIGHTED = "a result that has outcome weights, such as that of aipw, aaipw or causal_forest"
_BETTER_THAN_TYPES = {
    "seasons": "a number of time steps, such as 7, or a list of them",
    "fit": _WEIGHTED,
    "fits": _WEIGHTED,
}
# Other options that take text may name a column, and pandas lets a number be a name.
_TEXT_ONLY = {"path", "encoding", "separator", "decimal", "title", "labels", "kind", "model"}
_TEXT_ONLY |= {"columns", "text_columns", "within", "outcome_model", "treatment_model"}
_IN_WORDS: dict[Any, str] = {
    str: "text",
    int: "a whole number",
    float: "a finite number",
    bool: "True or False",
    NoneType: "None",
    os.PathLike: "a path",
    Callable: "a function",
    Mapping: "a dict",
}


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a public function, so that a wrong name or type is an `OptionError`."""
    signature, name = inspect.signature(function), function.__qualname__.removesuffix(".__init__")

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        _require_known(name, signature, kwargs)
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise OptionError(f"{name} cannot be called so: {error}.") from None
        for option, value in given.items():
            _check(signature.parameters[option], value)
        with cache_failures_explained():
            return function(*args, **kwargs)

    return run


def check_passed_on(name: str, options: Mapping[str, Any], owner: Callable[..., Any]) -> None:
    """Check the `**options` of the function `name`, which are those of `owner`."""
    signature = inspect.signature(owner)
    _require_known(name, signature, options)
    for option, value in options.items():
        _check(signature.parameters[option], value)


def checked_class(kind: C) -> C:
    """Check the arguments of a class's own constructor and public methods."""
    for name, member in list(vars(kind).items()):
        if name == "__init__" or not name.startswith("_"):
            if isinstance(member, classmethod):
                setattr(kind, name, classmethod(checked(member.__func__)))
            elif inspect.isfunction(member):
                setattr(kind, name, checked(member))
    return kind


def _require_known(name: str, signature: inspect.Signature, options: Iterable[str]) -> None:
    known = signature.parameters
    for option in options:
        if option not in known and not any(p.kind is p.VAR_KEYWORD for p in known.values()):
            hint = suggestion(option, (key for key in known if key != "self"))
            raise OptionError(f"{name} has no option {option!r}. {hint}")


def _check(parameter: inspect.Parameter, value: Any) -> None:
    option, wanted = parameter.name, parameter.annotation
    if value is parameter.default or parameter.kind is parameter.VAR_KEYWORD:
        return
    if option in _SHARED_CHECKS:
        _SHARED_CHECKS[option](value)
    elif wanted not in (Any, object):
        _require_moderate(option, value)
    for each in value if parameter.kind is parameter.VAR_POSITIONAL else [value]:
        if not _fits(each, wanted, option):
            # Data are named by their type, so that no rows reach a message.
            brief = isinstance(each, str | Real | NoneType | list | tuple) and len(repr(each)) < 50
            shown = repr(each) if brief else f"a {type(each).__name__}"
            words = [word for part in (wanted, *get_args(wanted)) for word in _choices(part)]
            hint = f" {suggestion(each, words)}" if words and isinstance(each, str) else ""
            expected = _BETTER_THAN_TYPES.get(option) or _described(wanted)
            raise OptionError(f"`{option}` must be {expected}, not {shown}.{hint}")


def _require_moderate(option: str, value: Any) -> None:
    """Larger counts overflow compiled code, and more extreme amounts their squares."""
    for each in value[:_ITEMS_TRIED] if isinstance(value, list | tuple) else [value]:
        most = 1e18 if isinstance(each, int) else 1e50
        if isinstance(each, int | float) and (most < abs(each) < np.inf or 0 < abs(each) < 1e-300):
            raise LimitError(f"`{option}` is {each}, which is too extreme to compute with.")


def _choices(wanted: Any) -> tuple[Any, ...]:
    return get_args(wanted) if get_origin(wanted) is Literal else ()


def _fits(value: Any, wanted: Any, option: str) -> bool:
    kind, parts = get_origin(wanted) or wanted, get_args(wanted)
    if kind in (Union, UnionType):
        return any(_fits(value, part, option) for part in parts)
    if kind is Literal:
        return isinstance(value, str | int | NoneType) and value in parts
    if kind in (Any, inspect.Parameter.empty) or not isinstance(kind, type):
        return True
    if kind is bool:
        return isinstance(value, np.bool_ | Integral) and value in (0, 1)
    if kind in (int, float):
        number: Any = Integral if kind is int else Real
        return isinstance(value, number) and not isinstance(value, bool) and abs(value) < np.inf
    if kind is str:
        return isinstance(value, str) or (option not in _TEXT_ONLY and _fits(value, int, option))
    if kind is Mapping and isinstance(value, Mapping) and parts:
        return all(_fits(item, parts[1], option) for item in value.values())
    if _is_list(kind):
        if isinstance(value, str | bytes | Mapping) or not np.iterable(value):
            return isinstance(value, str) and parts == (str,)
        if getattr(value, "ndim", 1) != 1 or (kind is Sequence and isinstance(value, Set)):
            return False
        if len(parts) != 1 or parts == (bool,) or isinstance(value, Iterator):
            return True
        alike = parts[0] in (Any, object) or getattr(value, "dtype", None) == np.int64
        items = islice(value, 1 if alike else _ITEMS_TRIED)
        return all(_fits(item, parts[0], option) for item in items)
    return isinstance(value, kind)


def _is_list(kind: type) -> bool:
    return kind in (list, tuple) or (
        kind.__module__ == "collections.abc" and issubclass(kind, Iterable) and kind is not Mapping
    )


def _described(wanted: Any) -> str:
    kind, parts = get_origin(wanted) or wanted, get_args(wanted)
    if kind in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(_described, parts)))
    if kind is Literal:
        return listing(parts, most=len(parts))
    if _is_list(kind):
        items = {(str,): " of names", (float,): " of numbers"}
        return "a list" + items.get(parts, "")
    if kind is Mapping and parts:
        return f"a dict, each value {_described(parts[1])}"
    return _IN_WORDS.get(kind, f"a {kind.__name__}")
