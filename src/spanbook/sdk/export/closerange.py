"""Keep `os.closerange` from running while the delivery thread has a file open for a moment."""

import _thread
import os
from collections.abc import Iterator
from contextlib import contextmanager

from spanbook.sdk.export.unpatched import unpatched

# A hung disk or name server must not hang the program.
_LONGEST_WAIT_SECONDS = 5

opening_files = unpatched(_thread, "allocate_lock")()


@contextmanager
def pause_delivery() -> Iterator[None]:
    is_held = opening_files.acquire(timeout=_LONGEST_WAIT_SECONDS)
    try:
        yield
    finally:
        if is_held:
            opening_files.release()


@contextmanager
def no_file_open() -> Iterator[None]:
    """Let go of `opening_files` while the delivery thread waits for the network, so that the program need not wait."""
    opening_files.release()
    try:
        yield
    finally:
        opening_files.acquire()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=opening_files._at_fork_reinit)
