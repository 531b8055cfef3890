"""Large content is scrubbed and written by a thread of its own, in order, so that the program does not wait for it.

The thread exists only while there is work. It is no daemon, so an orderly exit lets it finish.
"""

import atexit
import os
from _thread import RLock
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from spanbook.descriptors import pause_on_closerange
from spanbook.sdk.process import catch_faults
from spanbook.sdk.stderr import warn

if TYPE_CHECKING:
    from threading import Thread

# Scrubbing this much takes some tens of milliseconds. Anything smaller is on the disk before its call returns.
LARGE_BYTES = 256 * 1024
# Of all that waits for the thread, and all the streams that are held until they end.
MAX_BYTES = 256 * 1024 * 1024
NO_ROOM = f"over {MAX_BYTES >> 20} MiB would have been waiting to be scrubbed"

_lock = RLock()
_jobs: deque[tuple[int, Callable[[], object]]] = deque()
_held = 0
_thread: "Thread | None" = None


def hold(size: int) -> bool:
    """Reserve memory for content that is kept for later. False, and nothing is reserved, if there is no room."""
    global _held
    with _lock:
        if _held + size > MAX_BYTES:
            return False
        _held += size
        return True


def release(size: int) -> None:
    global _held
    with _lock:
        _held -= size


def is_busy() -> bool:
    return bool(_jobs)


def add(size: int, job: Callable[[], object]) -> None:
    """Queue a job for the thread. `size` must have been held, and is released when the job is done."""
    from threading import Thread

    global _thread
    pause_on_closerange(_when_finished)
    with _lock:
        _jobs.append((size, job))
        if _thread is not None:
            return
        _thread = Thread(target=_work, name="spanbook-recording", daemon=False)
        try:
            _thread.start()
            return
        except RuntimeError:  # the interpreter is exiting, or the process may have no more threads
            pass
    _work()


@atexit.register
def finish(timeout: float | None = None) -> bool:
    """Wait for the work so far, and say whether it is done."""
    with _lock:
        thread = _thread
    if thread is not None and thread.is_alive():
        thread.join(timeout)
    return not _jobs


def _when_finished() -> AbstractContextManager[object]:
    return nullcontext(finish())


def _work() -> None:
    global _thread
    while True:
        with _lock:
            if not _jobs:
                _thread = None
                return
        size, job = _jobs[0]
        try:
            catch_faults(job)()
        except Exception as error:  # raised under `strict`, and this thread has no caller to take it
            warn(f"content could not be recorded ({type(error).__name__})")
        _jobs.popleft()
        release(size)
        del job


def _forget_parents_work() -> None:
    global _lock, _held, _thread
    _held -= sum(size for size, _ in _jobs)
    _lock, _thread = RLock(), None
    _jobs.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_work)
