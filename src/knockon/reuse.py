"""Work that the outcomes of one call have in common, done once."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

R = TypeVar("R")

_done: ContextVar[dict[tuple[Any, ...], Any] | None] = ContextVar("done", default=None)


@contextmanager
def reusing() -> Iterator[None]:
    """Around calls that differ in nothing but their outcome."""
    token = _done.set({})
    try:
        yield
    finally:
        _done.reset(token)


def once(work: Callable[[], R], *key: Any) -> R:
    """`key` names the work, and holds whatever could make it differ between those calls."""
    return once_when_called(work, *key)()


def once_when_called(work: Callable[[], R], *key: Any) -> Callable[[], R]:
    """The same, for work that will be done on another thread."""
    if (done := _done.get()) is None:
        return work
    name = tuple(map(_digest, key))
    return lambda: done[name] if name in done else done.setdefault(name, work())


def _digest(part: Any) -> Any:
    if not isinstance(part, np.ndarray):
        return part
    ordered = part.T if part.flags.f_contiguous else np.ascontiguousarray(part)
    return part.shape, hashlib.sha1(ordered.data, usedforsecurity=False).digest()
