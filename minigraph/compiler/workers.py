"""The threads that share a large batch's tiles.

`concurrent.futures` will not serve. It holds a lock of its own across a fork, while the fork waits
for the run that needs that lock, and it takes no work once the main thread has ended.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from queue import SimpleQueue

from ..core.errors import InvalidArgumentError
from ..support import cores


def count() -> int:
    """`MINIGRAPH_THREADS`, or else the number of cores that this process may use."""
    chosen = os.environ.get("MINIGRAPH_THREADS")
    if not chosen:
        return cores.usable()
    if not chosen.isdecimal() or int(chosen) < 1:
        raise InvalidArgumentError(f"MINIGRAPH_THREADS is a whole number above 0, not {chosen!r}.")
    return int(chosen)


class _Job:
    """Done by whichever thread comes to it first. Any other waits for that one."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work: Callable[[], None] | None = work
        self.error: Exception | None = None
        self.lock = threading.Lock()

    def finish(self, wanted: bool = True) -> None:
        with self.lock:
            work, self.work = self.work, None
            try:
                if work is not None and wanted:
                    work()
            except Exception as error:
                self.error = error


@cache
def _queue(process: int, worker: int) -> SimpleQueue[_Job]:
    """One for each process, since a forked child inherits none of its parent's threads."""
    jobs: SimpleQueue[_Job] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get().finish()

    # If no thread can be started, the caller of `run_all` does the work.
    with suppress(RuntimeError):
        threading.Thread(target=serve, name=f"minigraph-{worker}", daemon=True).start()
    return jobs


def run_all(works: Sequence[Callable[[], None]]) -> None:
    """Run the first here, and the rest on other threads. None is still running afterwards."""
    jobs = [_Job(work) for work in works]
    try:
        for worker, job in enumerate(jobs[1:]):
            _queue(os.getpid(), worker).put(job)
        for job in jobs:
            job.finish()
            if job.error is not None:
                raise job.error
    finally:
        for job in jobs:
            job.finish(wanted=False)
            job.error = None  # Its traceback leads back to the job, and holds the run's arrays.
