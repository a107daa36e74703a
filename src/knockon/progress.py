"""Progress bars on standard error, shown only for long steps and only to a person watching."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 1.5
_one_bar = threading.Lock()


def track(items: Iterable[T], total: int, label: str | None) -> Iterator[T]:
    """Yield the items, and draw a bar once they have taken long enough to need one."""
    remaining = iter(items)
    started = time.monotonic()
    for done, item in enumerate(remaining, start=1):
        yield item
        slow = time.monotonic() - started > QUIET_SECONDS
        if label and slow and done < total and _watched() and _one_bar.acquire(blocking=False):
            try:
                yield from _with_bar(remaining, done, total, label)
            finally:
                _one_bar.release()


def _watched() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def _with_bar(items: Iterator[T], done: int, total: int, label: str) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
