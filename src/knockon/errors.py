"""Errors raised on purpose. Each message names the cause and the remedy."""

import re
import warnings
from collections.abc import Collection, Hashable, Iterable
from difflib import get_close_matches
from itertools import islice
from numbers import Integral, Real

DATE_ORDERS = ("dmy", "mdy", "ymd")


class KnockonError(ValueError):
    """Base class of every error that knockon raises on purpose."""


class DataError(KnockonError):
    """A table, file or network cannot be used as it is."""


class OptionError(KnockonError):
    """An argument is out of range, or conflicts with another."""


class OverlapError(KnockonError):
    """The data hold no comparable treated and untreated units."""


class FitError(KnockonError):
    """A model has no usable fit on these data."""


class LimitError(KnockonError):
    """The input is past a stated size limit."""


class FileWarning(UserWarning):
    """Part of a file was left out, or was read in one of two possible ways."""


def note(message: str) -> None:
    """Tell the user of something in their input that was left out or decided for them."""
    warnings.warn(message, FileWarning, stacklevel=2)


def printable(text: str, keep: str = "") -> str:
    """The text with its control characters written out, so that a terminal does not obey them."""
    controls = "[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(controls, lambda c: c[0] if c[0] in keep else ascii(c[0])[1:-1], text)


def listing(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values, for a message."""
    first = list(islice(values, most + 1))
    shown = ", ".join(repr(v) if isinstance(v, str) else str(v) for v in first[:most])
    return shown + (", ..." if len(first) > most else "")


def suggestion(wanted: object, known: Iterable[object]) -> str:
    """A sentence naming the nearest known name, or else listing them."""
    by_lowercase = {str(name).lower(): str(name) for name in known}
    nearest = get_close_matches(str(wanted).lower(), by_lowercase, n=1)
    if nearest:
        return f"Did you mean {by_lowercase[nearest[0]]!r}?"
    return f"Choose from {listing(by_lowercase.values(), most=12)}."


def require_choice(option: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, Hashable) or value not in list(choices):
        raise OptionError(f"{option} cannot be {value!r}. {suggestion(value, choices)}")


def require_count(option: str, value: object, least: int = 1, most: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{option} must be a whole number, {least} or more, not {value!r}.")
    if most is not None and int(value) > most:
        raise LimitError(f"{option} is {value:,}, and the limit is {most:,}.")


def require_clip(clip: float) -> None:
    if not (isinstance(clip, Real) and 0 <= clip < 0.5):
        raise OptionError(f"clip must be 0 or more and under 0.5, not {clip!r}.")


def require_date_order(order: str | None) -> None:
    if order is not None:
        require_choice("date_order", order, DATE_ORDERS)


def require_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise OptionError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
