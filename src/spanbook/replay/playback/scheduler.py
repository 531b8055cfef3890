"""Release answers in their recorded order, each once the program has done what it will with the one before."""

import sys
import threading
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from spanbook.replay.format.calls import Call

# How long past its recorded time an event is awaited: once nothing in the program moves, and at most.
_IDLE_SECONDS = 1
_PATIENCE_SECONDS = 30
_POLL_SECONDS = 0.1
# A thread that stays this long at one instruction is taken to be blocked there, in C.
_PARKED_SECONDS = 0.5
# Not in these, where it is only slow to wake.
_WAITS = ("wait", "select", "_worker")
_SETTLE_SECONDS = 2
_SETTLE_STEPS = 200


def running_loop() -> Any:
    asyncio = sys.modules.get("asyncio")
    return asyncio and asyncio._get_running_loop()


def is_alone() -> bool:
    """Whether nothing else in the program can move while the caller waits."""
    loop = running_loop()
    return threading.active_count() == 1 and (not loop or len(sys.modules["asyncio"].all_tasks(loop)) <= 1)


class Scheduler:
    def __init__(self, calls: list[Call], stalled: Callable[[Call, list[Call]], None]) -> None:
        """Order the calls. `stalled` gets a call and those due before it, which are passed over if it returns."""
        self._calls = {n: call for call in calls if call.required for n in call.events()}
        self._order = sorted(self._calls.keys() | {call.job_end.n for call in calls if call.job_end and call.required})
        self._stalled = stalled
        self._passed: set[int] = set()
        self._cursor = 0
        self._wakers: dict[int, Callable[[], Any]] = {}
        self._lock = threading.RLock()
        self._latest: Call | None = None
        # When the replay last moved, by its own clock and by the recording's.
        self._moved_at, self._recorded_ms = time.monotonic(), 0
        self._parked: set[tuple[Any, int]] = set()
        self._is_open = False

    def passed(self, *numbers: int, at: int = 0) -> None:
        """Mark events as having happened, and wake whoever waits for the next. `at` is their recorded time."""
        with self._lock:
            self._passed.update(numbers)
            self._moved_at, self._recorded_ms = time.monotonic(), max(at, self._recorded_ms)
            while self._cursor < len(self._order) and self._order[self._cursor] in self._passed:
                self._cursor += 1
            if self._wakers:
                due = [n for n in self._wakers if self._is_due(n)] if len(numbers) > 1 else self._next()
                for n in due:
                    if wake := self._wakers.get(n):
                        wake()

    def open(self) -> None:
        """Release every waiter, since the replay is over."""
        with self._lock:
            self._is_open = True
            for wake in list(self._wakers.values()):
                wake()

    def wait(self, call: Call, n: int, at: int) -> None:
        """Block until event `n` of a call is due, and then mark it as passed."""
        # To block an event loop would hold up the very tasks that are awaited.
        if not self._is_due(n) and (is_alone() or not running_loop()):
            self._wakers[n] = (woken := threading.Event()).set
            try:
                while not self._is_due(n) and not self._gives_up(call, n, at):
                    woken.wait(_POLL_SECONDS)
            finally:
                self._forget(n)
        if self._must_settle(call):
            self._settle_threads()
        self._latest = call
        self.passed(n, at=at)

    async def wait_async(self, call: Call, n: int, at: int) -> None:
        import asyncio

        loop: Any = asyncio.get_running_loop()
        while not self._is_due(n) and not self._gives_up(call, n, at):
            woken = loop.create_future()
            self._wakers[n] = lambda woken=woken: _wake(loop, woken)  # type: ignore[misc]
            try:
                if not self._is_due(n):
                    await asyncio.wait([woken], timeout=_POLL_SECONDS)
            finally:
                self._forget(n)
        if self._must_settle(call):
            for _ in range(_SETTLE_STEPS):
                await asyncio.sleep(0)
                if not getattr(loop, "_ready", True):
                    break
            self._settle_threads()
        self._latest = call
        self.passed(n, at=at)

    def is_overdue(self, at: int, seconds: float = _PATIENCE_SECONDS) -> bool:
        return self._is_open or time.monotonic() - self._moved_at > seconds + max(0, at - self._recorded_ms) / 1000

    def _next(self) -> list[int]:
        return self._order[self._cursor : self._cursor + 1]

    def _forget(self, n: int) -> None:
        with self._lock:
            self._wakers.pop(n, None)

    def _is_due(self, n: int) -> bool:
        return self._is_open or all(first >= n for first in self._next())

    def _gives_up(self, call: Call, n: int, at: int) -> bool:
        """Whether to stop waiting for the events before `n`. If so, they are reported and passed over."""
        is_stuck = is_alone() or self.is_overdue(at) or (self.is_overdue(at, _IDLE_SECONDS) and not self._busy())
        if is_stuck and not self._is_open:
            missed = [
                each for each in self._order[self._cursor : bisect_left(self._order, n)] if each not in self._passed
            ]
            self._stalled(call, [self._calls[each] for each in missed if each in self._calls])
            self.passed(*missed, n)
        return is_stuck

    def _must_settle(self, call: Call) -> bool:
        return call.concurrent and self._latest is not call and not self._is_open

    def _settle_threads(self) -> None:
        """Wait a while for the other threads to come to rest."""
        since: dict[tuple[Any, int], float] = {}
        deadline = time.monotonic() + _SETTLE_SECONDS
        while threading.active_count() > 1 and (now := time.monotonic()) < deadline:
            threading.Event().wait(0.0005)
            if not (busy := self._busy()):
                return
            since = {place: since.get(place, now) for place in busy}
            stuck = (place for place, began in since.items() if now - began > _PARKED_SECONDS)
            self._parked |= {place for place in stuck if place[0].co_name not in _WAITS}

    def _busy(self) -> set[tuple[Any, int]]:
        """Return the instructions at which other threads are, unless they are waiting."""
        others = (frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident())
        return {(frame.f_code, frame.f_lasti) for frame in others if not _is_waiting(frame)} - self._parked


def _is_waiting(frame: Any) -> bool:
    """Whether a thread is blocked. A woken one looks the same until it runs, so what it waits on is asked too."""
    place = frame.f_globals.get("__name__"), frame.f_code.co_qualname
    if place == ("threading", "Condition.wait"):
        return frame.f_locals.get("waiter") in list(frame.f_locals["self"]._waiters)
    if place == ("concurrent.futures.thread", "_worker"):
        return bool(frame.f_locals["work_queue"].empty())
    if place[0] == "selectors":
        return not (frame.f_back and getattr(frame.f_back.f_locals.get("self"), "_ready", None))
    return place in (("threading", "Thread.join"), ("threading", "Thread._wait_for_tstate_lock"))


def _wake(loop: Any, woken: Any) -> None:
    with suppress(RuntimeError):  # its loop has closed
        loop.call_soon_threadsafe(lambda: woken.done() or woken.set_result(None))
