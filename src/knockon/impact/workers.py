"""How to spread many fits over the cores."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from knockon.parallel import map_tasks

T = TypeVar("T")
R = TypeVar("R")

# A short series spends its time in the interpreter, where threads only get in each other's way.
# Processes take a few seconds to start, so they pay only for many such fits.
ROWS_FOR_THREADS = 500
DRAWS_FOR_PROCESSES = 400_000


def map_fits(
    fit: Callable[[T], R], tasks: Sequence[T], rows: int, draws: int, n_jobs: int | None, label: str
) -> list[R]:
    if rows >= ROWS_FOR_THREADS:
        return list(map_tasks(fit, tasks, n_jobs, label))
    n_jobs = n_jobs if len(tasks) * draws >= DRAWS_FOR_PROCESSES else 1
    return list(map_tasks(fit, tasks, n_jobs, label, prefer="processes"))
