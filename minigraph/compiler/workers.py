"""The threads that share a large batch's tiles."""

import os
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import cache

from ..errors import InvalidArgumentError


def count() -> int:
    """`MINIGRAPH_THREADS`, or else the number of cores that this process may use."""
    chosen = os.environ.get("MINIGRAPH_THREADS")
    if not chosen:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
    if not chosen.isdecimal() or int(chosen) < 1:
        raise InvalidArgumentError(f"MINIGRAPH_THREADS is a whole number above 0, not {chosen!r}.")
    return int(chosen)


@cache
def _pool(process: int, threads: int) -> futures.Executor:
    """One for each process, since a forked child inherits none of its parent's threads."""
    return futures.ThreadPoolExecutor(threads, thread_name_prefix="minigraph")


def _offer(job: Callable[[], None]) -> futures.Future[None]:
    try:
        return _pool(os.getpid(), count() - 1).submit(job)
    except RuntimeError:
        # Pools take no work once the main thread has ended, though others may still be training.
        return futures.Future()


def run_all(jobs: Sequence[Callable[[], None]]) -> None:
    """Run the first job here, and any other that the pool has not begun by then.

    None is still running when this returns or raises.
    """
    offered = [_offer(job) for job in jobs[1:]]
    try:
        jobs[0]()
        for future, job in zip(offered, jobs[1:]):
            if future.cancel():
                job()
            else:
                future.result()
    finally:
        for future in offered:
            if not future.cancel():
                future.exception()
