"""Work on several services at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 16


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """All of the work is over before a failure is raised."""
    if len(items) < 2:
        return [work(item) for item in items]
    from concurrent import futures

    pool = futures.ThreadPoolExecutor(_MOST_THREADS)
    try:
        jobs = [pool.submit(work, item) for item in items]
        futures.wait(jobs)
        return [job.result() for job in jobs]
    finally:
        # Only Ctrl-C gets here early, and should not have to wait.
        pool.shutdown(wait=False, cancel_futures=True)


def as_ready(work: Callable[[T], R], items: Sequence[T], at_once: int) -> Iterator[R]:
    """Each result as soon as it and those before it are there."""
    from concurrent import futures

    pool = futures.ThreadPoolExecutor(at_once)
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
