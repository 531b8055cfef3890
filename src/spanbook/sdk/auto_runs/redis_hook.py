"""Keep a worker that one request started out of that request's run, once it takes another's job from a Redis list.

A list holds jobs if requests here push to it. An item from any other list may be the reply that the request waits for.
"""

from collections.abc import Sequence
from functools import cache, wraps
from typing import Any

from spanbook.sdk import activities
from spanbook.sdk.auto_runs.queues import leave_request
from spanbook.sdk.imports import when_imported
from spanbook.sdk.span_state import worker

_PUSHES = frozenset({"LPUSH", "RPUSH"})
# These answer with the list's name and an item. The others answer with an item, or several, of their first list.
_POPS_OF_ANY = frozenset({"BLPOP", "BRPOP"})
_POPS = _POPS_OF_ANY | {"LPOP", "RPOP", "LMOVE", "BLMOVE", "RPOPLPUSH", "BRPOPLPUSH"}
# A program may have a list for each user. Past this many, they are learnt afresh.
_MOST_LISTS = 1024
_job_lists: dict[bytes, None] = {}


@cache
def follow_redis_lists() -> None:
    when_imported("redis.client", _patch_client)
    when_imported("redis.asyncio.client", _patch_async_client)


def _patch_client(module: Any) -> None:
    execute = module.Redis.execute_command

    @wraps(execute)
    def execute_command(client: Any, *args: Any, **options: Any) -> Any:
        _note_push(args)
        reply = execute(client, *args, **options)
        _note_pop(args, reply)
        return reply

    module.Redis.execute_command = execute_command


def _patch_async_client(module: Any) -> None:
    execute = module.Redis.execute_command

    @wraps(execute)
    async def execute_command(client: Any, *args: Any, **options: Any) -> Any:
        _note_push(args)
        reply = await execute(client, *args, **options)
        _note_pop(args, reply)
        return reply

    module.Redis.execute_command = execute_command


def _note_push(args: Sequence[Any]) -> None:
    request = activities.known() if len(args) > 2 and args[0] in _PUSHES else None
    if request is not None and request.is_auto_run and request.end_ns is None:
        name = _as_bytes(args[1])
        request.redis_items_sent.update(hash((name, _as_bytes(item))) for item in args[2:])
        if len(_job_lists) >= _MOST_LISTS:
            _job_lists.clear()
        # What is put back by one who took from that list, such as a pool's token, is no job.
        if hash(name) not in request.queues_read:
            _job_lists[name] = None


def _note_pop(args: Sequence[Any], reply: Any) -> None:
    if reply is not None and args[0] in _POPS and (request := activities.known()) and request.is_auto_run:
        name, taken = reply if args[0] in _POPS_OF_ANY else (args[1], reply)
        name, items = _as_bytes(name), taken if isinstance(taken, list) else [taken]
        request.queues_read.add(hash(name))
        is_own = request.redis_items_sent.issuperset(hash((name, _as_bytes(item))) for item in items)
        if name in _job_lists and not is_own:
            leave_request(request, worker())


def _as_bytes(value: object) -> bytes:
    return bytes(value) if isinstance(value, bytes | bytearray | memoryview) else str(value).encode(errors="replace")
