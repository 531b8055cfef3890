"""Skip the sleeps that only pass time. Others are kept, since a race or a heartbeat may depend on them."""

import time
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from spanbook.replay.playback.scheduler import is_alone, running_loop
from spanbook.replay.recording.sources import replace_function
from spanbook.sdk import interceptor
from spanbook.sdk.imports import when_imported

_backing_off: ContextVar[bool] = ContextVar("spanbook.backing_off", default=False)
# For one sleep, since `wait_for` and pools make the call in another context than the one that then backs off.
_just_failed = False


def note_failure() -> None:
    global _just_failed
    _just_failed = True
    _backing_off.set(True)


def note_call() -> None:
    global _just_failed
    _just_failed = False
    _backing_off.set(False)


@cache
def patch_sleeps() -> None:
    sleep = time.sleep
    replace_function(time, "sleep", lambda seconds: sleep(_shortened(seconds)), in_libraries=True)
    when_imported("asyncio.tasks", _patch_asyncio)


def _patch_asyncio(tasks: Any) -> None:
    sleep = tasks.sleep

    @wraps(sleep)
    async def shortened_sleep(delay: float, result: Any = None) -> Any:
        return await sleep(_shortened(delay), result)

    replace_function(tasks, "sleep", shortened_sleep, in_libraries=True)


def _shortened(seconds: float) -> float:
    global _just_failed
    if not interceptor.is_replaying() or not 0 < seconds < float("inf"):
        return seconds
    after_failure, _just_failed = _just_failed or _backing_off.get(), False
    # A timer on the loop is a timeout, which this sleep may be meant to run into.
    timers = getattr(running_loop(), "_scheduled", ())
    return 0 if after_failure or (is_alone() and all(timer.cancelled() for timer in timers)) else seconds
