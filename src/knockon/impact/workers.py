"""How to spread many fits over the cores."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from knockon.parallel import map_tasks

T = TypeVar("T")
R = TypeVar("R")

# A short series spends its time in the interpreter, where threads only get in each other's way.
# Processes take a second or two to start, so they pay only for many such fits.
ROWS_FOR_THREADS = 500
FITS_FOR_PROCESSES = 100


def map_fits(
    fit: Callable[[T], R], tasks: Sequence[T], rows: int, n_jobs: int | None, label: str
) -> list[R]:
    if rows >= ROWS_FOR_THREADS:
        return list(map_tasks(fit, tasks, n_jobs, label))
    n_jobs = n_jobs if len(tasks) >= FITS_FOR_PROCESSES else 1
    return list(map_tasks(fit, tasks, n_jobs, label, prefer="processes"))
