"""Measure how long asyncio's event loop was blocked by one callback that kept every other task waiting."""

import os
import time
from _thread import get_ident
from collections import deque
from functools import wraps
from time import monotonic_ns
from typing import Any

from spanbook.model.records import MILLISECOND
from spanbook.sdk.tracer import Tracer

# What asyncio's own debug mode calls slow.
_BLOCKED_NS = 100 * MILLISECOND

# The thread, start and end of the latest blocks, on the monotonic clock.
blocks: deque[tuple[int, int, int]] = deque(maxlen=1024)
# When the callback that each thread is in began.
running: dict[int, int] = {}


def patch(events: Any) -> None:
    run = events.Handle._run

    @wraps(run)
    def timed_run(handle: Any) -> None:
        thread = get_ident()
        running[thread] = began = monotonic_ns()
        try:
            run(handle)
        finally:
            # It is gone if the callback ran a loop of its own, and so blocked nothing.
            if running.pop(thread, None) and (ended := monotonic_ns()) - began >= _BLOCKED_NS:
                blocks.append((thread, began, ended))

    events.Handle._run = timed_run
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=running.clear)


def blocked_ms(tracer: Tracer, since_ns: int) -> int:
    """How long this thread's loop has been blocked since a time on the monotonic clock."""
    if tracer.clock is not time:
        return 0
    thread, now = get_ident(), monotonic_ns()
    began = running.get(thread, now)
    total = now - max(began, since_ns) if now - began >= _BLOCKED_NS else 0
    if blocks and blocks[-1][2] > since_ns:
        total += sum(max(0, end - max(start, since_ns)) for owner, start, end in blocks.copy() if owner == thread)
    return total // MILLISECOND if total >= _BLOCKED_NS else 0
