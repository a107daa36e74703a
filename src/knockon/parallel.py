"""The two ways that work is spread: chunks of one kernel, and independent tasks.

Neither lets the number of workers decide how work is cut, so results do not depend on it.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from numbers import Integral
from typing import Any, Literal, TypeVar

from knockon.errors import require_count
from knockon.progress import track

T = TypeVar("T")
R = TypeVar("R")

MOST_WORKERS = 100_000
_worker = threading.local()


def worker_count(n_jobs: int | None) -> int:
    """The number of threads meant by `n_jobs`: None or -1 is every core that we may use."""
    if n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs == -1):
        return _cores()
    require_count("n_jobs", n_jobs, most=MOST_WORKERS)
    return n_jobs


@cache
def _cores() -> int:
    from joblib import cpu_count  # it knows affinity and a container's quota

    return cpu_count()


@contextmanager
def algebra_threads(count: int = 1) -> Iterator[None]:
    """BLAS's idle threads spin, and so slow both small products and our own threads."""
    with _blas().limit(limits=count):
        yield


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 - it brings a BLAS of its own
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def map_chunks(
    work: Callable[[int, int], R],
    total: int,
    chunk: int,
    n_jobs: int | None = None,
    label: str | None = None,
) -> list[R]:
    """Call `work(start, stop)` over `range(total)` on threads that share memory.

    `work` should release the GIL. Ctrl-C is noticed between chunks, so keep each under a second.
    """
    starts = range(0, total, chunk)

    def run(start: int) -> R:
        return work(start, min(start + chunk, total))

    workers = min(worker_count(n_jobs), len(starts))
    if workers <= 1:
        return list(track(map(run, starts), len(starts), label))
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=setattr, initargs=(_worker, "stop", abandoned))
    try:
        return list(track(pool.map(run, starts), len(starts), label))
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def stop_if_abandoned() -> None:
    """Lets Ctrl-C end a long chunk: call it between the chunk's steps."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise CancelledError


def map_tasks(
    work: Callable[[T], R],
    tasks: Sequence[T],
    n_jobs: int | None = None,
    label: str | None = None,
    prefer: Literal["threads", "processes"] = "threads",
) -> Iterator[R]:
    """Yield `work(task)` in order, through joblib, and so on any backend that the user chose.

    `work` may run on another machine: it must return its result, not write into shared arrays.
    """
    from joblib import Parallel, delayed

    workers = -1 if n_jobs is None else worker_count(n_jobs)
    run = Parallel(n_jobs=workers, prefer=prefer, return_as="generator")
    return track(run(delayed(work)(task) for task in tasks), len(tasks), label)
