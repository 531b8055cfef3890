"""Keep a worker that one request started out of that request's run, once it takes somebody else's job from a queue.

It does not join the run of the job's sender either, since it may serve several jobs with one call.
"""

import gc
import inspect
import sys
from collections.abc import Callable
from contextvars import Context
from functools import cache, wraps
from typing import Any

from spanbook.sdk import activities, context
from spanbook.sdk.activities import Activity
from spanbook.sdk.imports import when_imported
from spanbook.sdk.span_state import worker

# The attribute of a queue that holds who sent each waiting item, by the item's id.
_SENDERS = "_spanbook_senders"
# The sender of what is put back by one who has asked that queue for an item: a pool's connection, which is no job.
_RETURNED = object()


@cache
def follow_shared_queues() -> None:
    when_imported("queue", _patch_queues)
    when_imported("asyncio.queues", _patch_async_queue)


def replace_simple_queue(module: Any) -> None:
    """Put a subclass in its place before the program makes one, since the built-in type cannot be patched."""

    class SimpleQueue(module.SimpleQueue):  # type: ignore[misc]
        def put_nowait(self, item: Any) -> None:
            self.put(item)

        def get_nowait(self) -> Any:
            return self.get(False)

    module.SimpleQueue = SimpleQueue


def _patch_queues(module: Any) -> None:
    for queue_type in (module.Queue, module.SimpleQueue):
        # gevent puts its own in their place.
        if queue_type.__module__ in ("queue", __name__):
            queue_type.put = _noting_sender(queue_type.put)
            queue_type.get = _checking_sender(queue_type.get)


def _patch_async_queue(module: Any) -> None:
    get = module.Queue.get

    async def wait(queue: Any, caller: Any) -> Any:
        request = activities.known()
        item = await get(queue)
        has_left = request is not None and request.is_auto_run and activities.known() is not request
        if has_left and caller is not None and caller is not _current_task():
            _context_of(caller).run(leave_request, request, (worker()[0], id(caller)))
        return item

    # A plain function, to see the task that calls it: `wait` and `wait_for` may run the coroutine in another.
    @wraps(get)
    def take(queue: Any, /) -> Any:
        return wait(queue, _current_task())

    if sys.version_info >= (3, 12):
        inspect.markcoroutinefunction(take)
    else:
        vars(take)["_is_coroutine"] = sys.modules["asyncio.coroutines"]._is_coroutine
    module.Queue.get = take
    # `put` and `get` end by calling these.
    module.Queue.put_nowait = _noting_sender(module.Queue.put_nowait)
    module.Queue.get_nowait = _checking_sender(module.Queue.get_nowait)


def _noting_sender(put: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(put)
    def send(queue: Any, /, item: Any, *args: Any, **kwargs: Any) -> Any:
        request = activities.known()
        if request is None or not request.is_auto_run or _is_stack(queue):
            return put(queue, item, *args, **kwargs)
        sender = _RETURNED if id(queue) in request.queues_read else request
        vars(queue).setdefault(_SENDERS, {}).setdefault(id(item), []).append(sender)
        try:
            return put(queue, item, *args, **kwargs)
        except BaseException:
            _pop_sender(queue, item, -1)
            raise

    return send


def _checking_sender(get: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(get)
    def take(queue: Any, /, *args: Any, **kwargs: Any) -> Any:
        request = activities.known()
        try:
            item = get(queue, *args, **kwargs)
        except Exception:  # it is empty, and a pool will now make an item
            if request is not None and request.is_auto_run:
                request.queues_read.add(id(queue))
            raise
        sender = _pop_sender(queue, item, 0)
        if request is not None and request.is_auto_run and not _is_stack(queue):
            if _is_anothers_job(request, sender):
                leave_request(request, worker())
            else:
                request.queues_read.add(id(queue))
        return item

    return take


def _pop_sender(queue: Any, item: Any, position: int) -> object:
    waiting = vars(queue).get(_SENDERS)
    try:
        senders = waiting[id(item)] if waiting else []
        sender = senders.pop(position)
    except LookupError:
        return None
    if waiting and not senders:
        waiting.pop(id(item), None)
    return sender


def _is_stack(queue: Any) -> bool:
    """Whether it is last in, first out. Such a queue holds connections, as urllib3's does, and not jobs."""
    return type(queue).__name__ == "LifoQueue"


def _is_anothers_job(request: Activity, sender: object) -> bool:
    if sender is request or sender is _RETURNED:
        return False
    if request.end_ns is not None:
        return True
    # What no request sent may be the reply that this one waits for. And its own thread or task is no shared worker.
    return sender is not None and request.worker != worker()


def leave_request(request: Activity | None, reader: tuple[int, int]) -> None:
    if request is None or (request.end_ns is None and request.worker == reader):
        return
    activities.variable.set(None)
    # A run that the reader itself has opened stays current.
    if (span := context.current()) is not None and (request.owns(span.trace) or span.trace.worker != reader):
        context.variable.set(None)


def _current_task() -> Any:
    asyncio = sys.modules["asyncio"]
    return asyncio.current_task() if asyncio._get_running_loop() else None


def _context_of(task: Any) -> Context:
    if sys.version_info >= (3, 12):
        return task.get_context()
    # The second is for a task that is written in Python, as nest_asyncio's are.
    return next(each for each in (*gc.get_referents(task), getattr(task, "_context", None)) if type(each) is Context)
