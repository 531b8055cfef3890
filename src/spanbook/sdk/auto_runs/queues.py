"""Keep a worker that one request started, and that then serves others from a queue, out of that request's run."""

from functools import cache, wraps
from typing import Any

from spanbook.sdk import activities, context
from spanbook.sdk.imports import when_imported

# The attribute of a queue that holds the activity that last put something on it.
_FED_BY = "_spanbook_fed_by"


@cache
def follow_shared_queues() -> None:
    when_imported("queue", _patch_queue)
    when_imported("asyncio.queues", _patch_async_queue)


def _patch_queue(module: Any) -> None:
    get = module.Queue.get

    @wraps(get)
    def take(queue: Any, /, *args: Any, **kwargs: Any) -> Any:
        item = get(queue, *args, **kwargs)
        # A stack holds connections, as urllib3's does, and not work.
        if not isinstance(queue, module.LifoQueue):
            _leave_if_shared(queue)
        return item

    module.Queue.get = take
    _note_feeder(module.Queue, "put")


def _patch_async_queue(module: Any) -> None:
    get = module.Queue.get

    @wraps(get)
    async def take(queue: Any, /) -> Any:
        item = await get(queue)
        _leave_if_shared(queue)
        return item

    module.Queue.get = take
    _note_feeder(module.Queue, "put_nowait")


def _note_feeder(queue_type: type, method: str) -> None:
    put = getattr(queue_type, method)

    @wraps(put)
    def feed(queue: Any, /, *args: Any, **kwargs: Any) -> Any:
        vars(queue)[_FED_BY] = activities.known()
        return put(queue, *args, **kwargs)

    setattr(queue_type, method, feed)


def _leave_if_shared(queue: Any) -> None:
    activity = activities.known()
    if activity is None or activity.end_ns is None or vars(queue).get(_FED_BY, activity) is activity:
        return
    activities.variable.set(None)
    if (span := context.current()) is not None and span.has_outlived_run():
        context.variable.set(None)
