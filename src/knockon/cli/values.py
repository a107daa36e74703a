"""What was typed for an option, as the library takes it. One name is read one way everywhere."""

from collections.abc import Callable
from typing import Any

import knockon as ko
from knockon.errors import OptionError

DESIGNS = (
    "bernoulli:0.5, bernoulli:COLUMN, complete, stratified:COLUMN, cluster:COLUMN or "
    "two-stage:GROUP,SATURATION"
)
_LISTS = ("network_weights", "saturations", "shares")


def parse(name: str, value: Any) -> Any:
    if name in ("xi", "spillover", "within", *_LISTS) and isinstance(value, str):
        numbers = [_number_or_text(item) for item in split(value)]
        if not all(isinstance(number, float) for number in numbers):
            raise OptionError(f"`{name}` takes numbers with commas between, not {value!r}.")
        return numbers if name in _LISTS else _one_or_many(numbers)
    return _READERS[name](value) if name in _READERS and isinstance(value, str) else value


def split(text: str | None) -> list[str]:
    """The items of a list typed with commas."""
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def is_name(text: str) -> bool:
    return isinstance(_number_or_text(text), str)


def is_formula(text: str) -> bool:
    return any(symbol in text for symbol in "~+*:(")


def design(text: str) -> Any:
    kind, _, detail = text.partition(":")
    if kind == "bernoulli" and detail:
        return ko.Bernoulli(float(detail) if detail.replace(".", "", 1).isdecimal() else detail)
    if text == "complete" or (kind == "stratified" and detail):
        return ko.CompleteRandomization(detail or None)
    if kind == "cluster" and detail:
        return ko.ClusterRandomization(detail)
    if kind == "two-stage" and len(split(detail)) in (2, 3):
        return ko.TwoStage(*split(detail))
    raise OptionError(f"`design` cannot be {text!r}. Write {DESIGNS}.")


def _model(text: str) -> Any:
    named = text in ("auto", "linear", "forest") or is_formula(text)
    return text if named else split(text)


def _policies(text: str) -> Any:
    return _one_or_many([_number_or_text(item) for item in split(text)])


def _exposure(text: str) -> Any:
    return share if isinstance(share := _number_or_text(text), str) else ko.Threshold(share)


def _count_or_text(text: str) -> int | str:
    return int(text) if text.lstrip("-").isdecimal() else text


def _moment(text: str) -> str | dict[str, str]:
    """One time, or one for each series from NAME=TIME,NAME=TIME."""
    pairs = (item.rpartition("=") for item in split(text))
    return {name.strip(): moment.strip() for name, _, moment in pairs} if "=" in text else text


def _season(text: str) -> float | tuple[float, int]:
    parts, _, duration = text.partition("x")
    try:
        return (float(parts), int(duration)) if duration else float(parts)
    except ValueError:
        raise OptionError(f"`seasons` takes periods such as 7 or 7x24, not {text!r}.") from None


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _one_or_many(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values or None


_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(["covariates", "controls", "compare", "periods", "project", "target"], split),
    **dict.fromkeys(["negative_controls", "benchmark"], split),
    **dict.fromkeys(["outcome_model", "treatment_model"], _model),
    **dict.fromkeys(["policy", "baseline"], _policies),
    **dict.fromkeys(["folds", "bandwidth"], _count_or_text),
    **dict.fromkeys(["start", "end", "pre_end"], _moment),
    "exposure": _exposure,
    "unit": lambda text: _one_or_many(split(text)),
    "seasons": lambda text: [_season(item) for item in split(text)],
}
