"""Share out work among this process and one more for each further core."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from spanbook.errors import SpanbookError

if TYPE_CHECKING:
    from concurrent.futures import Executor

Share = TypeVar("Share")
Result = TypeVar("Result")

# A new process imports the main module again, which would run a user's script twice. So a query must be told.
queries_may_spawn = ContextVar("queries_may_spawn", default=False)


@contextmanager
def spawning_for_queries() -> Iterator[None]:
    """Let the queries in this block start processes."""
    token = queries_may_spawn.set(True)
    try:
        yield
    finally:
        queries_may_spawn.reset(token)


class WorkerPool:
    """The other processes start when they are first needed, and end with `close`. It can then be used again."""

    def __init__(self, most_processes: int) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        # With this process.
        self.size = min(cores or 1, most_processes)
        self.used_at = 0.0
        self._others: Executor | None = None

    def map(self, work: Callable[[Share], Result], shares: Sequence[Share]) -> Iterator[Result]:
        """Yield each share's result, in order. Each process takes the next share when it is free."""
        if (count := min(len(shares), self.size) - 1) < 1:
            yield from map(work, shares)
            return
        from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
        from multiprocessing import get_context

        # Not forked, because DuckDB has threads.
        others = self._others = self._others or ProcessPoolExecutor(self.size - 1, get_context("spawn"), _follow_parent)
        waiting, results, yielded = enumerate(shares), dict[int, Result](), 0

        def keep_another_busy() -> None:
            for number, share in waiting:
                results[number] = others.submit(work, share).result()

        with ThreadPoolExecutor(count) as threads:
            try:
                feeders = [threads.submit(keep_another_busy) for _ in range(count)]
                for number, share in waiting:
                    results[number] = work(share)
                    while yielded in results:
                        yield results.pop(yielded)
                        yielded += 1
                for feeder in feeders:
                    feeder.result()
            except BrokenExecutor:
                self.close()
                raise SpanbookError("a process that shared the work died; nothing was lost, so try again") from None
            finally:
                deque(waiting, maxlen=0)  # after a failure or Ctrl-C, the others are given no more
        self.used_at = time.monotonic()
        yield from (results[number] for number in sorted(results))

    def close(self) -> None:
        if self._others is not None:
            self._others.shutdown()
            self._others = None


def map_in_processes(work: Callable[[Share], Result], shares: Sequence[Share], most: int) -> Iterator[Result]:
    """Use a pool once."""
    pool = WorkerPool(most)
    try:
        yield from pool.map(work, shares)
    finally:
        pool.close()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent process, and exit when it does."""
    from multiprocessing import parent_process

    def leave_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
