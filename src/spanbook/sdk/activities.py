"""Track the current activity, by which `forget` finds what a program did for a run but outside it."""

import os
import sys
import time
from _thread import get_ident
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

from spanbook.model import attrs, records
from spanbook.model.activities import AFTER_RUN, OF_RUN, OTHER, OUTSIDE_RUN, REQUEST, after_run, program_of
from spanbook.sdk import context, process
from spanbook.sdk.imports import when_imported
from spanbook.sdk.span_state import SpanState, Trace, worker
from spanbook.sdk.tracer import Tracer

# The attribute of a Thread that holds the request that started it.
INHERITED = "_spanbook_request"
# The key that marks an ASGI scope whose request has begun.
IN_REQUEST = "spanbook.request"

# Forked workers keep it, since one user's requests may reach any of them.
_program = os.urandom(8).hex()


class HeldInputs:
    """A request's recorded inputs, which wait in memory for its run. If it opens none, they are never written."""

    def __init__(self) -> None:
        self.entries: list[Any] = []
        self.size = 0
        # What writes them, once there are any.
        self.write: Callable[[], object] | None = None
        self.is_released = False

    def release(self) -> None:
        self.is_released = True
        if self.write is not None:
            self.write()


class Activity:
    """One line of a program's work. Only the subclass `AutoRun` has a run, and does anything with labels."""

    __slots__ = ("_after", "_id", "end_ns", "is_for_a_run", "kind", "worker")

    is_auto_run = False
    # Of an `AutoRun`: the ids of the queues that it has asked for an item, and hashes of what it has pushed to Redis.
    queues_read: set[int]
    redis_items_sent: set[int]
    # What it has read while it has no run, if a recording needs that only once it has one.
    held_inputs: "HeldInputs | None" = None
    # Whether this process has opened a run in a request.
    serves_runs = False

    def __init__(self, kind: str, run: str = "", is_for_a_run: bool = False) -> None:
        self.kind = kind
        self.is_for_a_run = is_for_a_run
        self.worker = worker()
        # On the monotonic clock, where its end is known.
        self.end_ns: int | None = None
        self._after = run
        self._id = "" if run else program() + kind + os.urandom(8).hex()[1:]

    @property
    def id(self) -> str:
        self._id = self._id or after_run(program(), self._after)
        return self._id

    def open_run(self, tracer: Tracer) -> SpanState | None:
        """Return the run for work outside any span, and open it if this is the first."""
        return None

    def opened_run(self) -> SpanState | None:
        return None

    def owns(self, trace: Trace) -> bool:
        return (run := self.opened_run()) is not None and run.trace is trace

    def label(self, labels: Mapping[str, Any]) -> bool:
        """Keep labels for its run, and say whether it can have one."""
        return False

    def note_own_run(self, tracer: Tracer, root: records.Span) -> None:
        """Hear that the program has opened a run in it."""


variable: ContextVar[Activity | None] = ContextVar("spanbook.activity")
# A process runs one test at a time, and all its work is that test's: a fixture's thread or loop may serve many.
running_test: Activity | None = None


def program() -> str:
    """Return the id of this program. Under `spanbook run`, it is how the id of the command's run begins."""
    return _program if process.launch is None else program_of(process.launch.run_id)


def known() -> Activity | None:
    if running_test is not None:
        return running_test
    try:
        return variable.get()
    except LookupError:
        threading = sys.modules.get("threading")
        return getattr(threading._active.get(get_ident()), INHERITED, None) if threading else None


def current() -> Activity:
    activity = known()
    # Work that nothing else explains is one activity only within one thread or task.
    if activity is None or (activity.kind == OTHER and activity.worker != worker()):
        variable.set(activity := Activity(OTHER))
    return activity


def enclosing_run(tracer: Tracer) -> SpanState | None:
    """Return the run for work outside any span: that of its request, test, task or cell, or else of the command."""
    activity = known()
    if activity is not None and (run := activity.open_run(tracer)) is not None:
        return run
    # Work that may be one user's stays out of the run that `spanbook run` shares among all.
    if process.launch is None or (activity is not None and activity.is_for_a_run):
        return None
    return process.launch.run(tracer)


def is_background_work(span: SpanState | None) -> bool:
    """Whether work under this span has outlived its request, test, task or cell, and any span of that."""
    activity = known()
    has_ended = activity is not None and activity.is_auto_run and activity.end_ns is not None
    return has_ended and (span is None or span.has_outlived_run())


def span_or_run(span: SpanState | None) -> SpanState | None:
    """Return the span or, outside any, the run of this request, test, task or cell if it has one yet."""
    if span is not None and not (span.trace.ended and is_background_work(span)):
        return span
    return None if (activity := known()) is None else activity.opened_run()


def current_span() -> SpanState | None:
    return span_or_run(context.current())


def owns(trace: Trace) -> bool:
    return (activity := known()) is not None and activity.owns(trace)


def mark_root(tracer: Tracer, root: records.Span, *, is_run: bool, is_caused: bool = False) -> None:
    """Put the activity on a trace's first span. Other work that a span caused has a link to it, or a parent."""
    if tracer.clock is not time or (not is_run and (is_caused or root.remote_parent)):
        return
    activity = current()
    if activity.kind == REQUEST:
        if root.kind == "run":
            activity.is_for_a_run = Activity.serves_runs = True
            activity.note_own_run(tracer, root)
    elif is_caused:
        activity = Activity(OTHER)
    elif is_run:
        is_named = attrs.USER in root.attributes or attrs.SESSION in root.attributes
        variable.set(Activity(AFTER_RUN, root.trace_id, is_named))
    root.attributes[OF_RUN if is_run else OUTSIDE_RUN] = activity.id


def mark_log(tracer: Tracer, log: records.Log) -> None:
    if tracer.clock is time and not log.trace_id:
        log.attributes[OUTSIDE_RUN] = current().id


def follow_requests() -> None:
    when_imported("http.server", _patch_http_server)
    when_imported("starlette.applications", _patch_starlette)
    when_imported("aiohttp.web_app", _patch_aiohttp)


@cache
def follow_queues() -> None:
    """End the current activity when a job is taken from a queue: a worker may serve everyone's jobs."""
    when_imported("queue", partial(_patch_queue, False))
    when_imported("asyncio.queues", partial(_patch_queue, True))


def _begin_request() -> None:
    if process.active is not None:
        _leave_ended_run()
        variable.set(Activity(REQUEST, is_for_a_run=Activity.serves_runs))


def _leave_ended_run() -> None:
    # A connection that is kept alive can hand one request's context on to the next.
    if (span := context.current()) is not None and span.has_outlived_run():
        context.variable.set(None)


def _patch_http_server(module: Any) -> None:
    parse = module.BaseHTTPRequestHandler.parse_request

    @wraps(parse)
    def parse_request(handler: Any) -> Any:
        _begin_request()
        return parse(handler)

    module.BaseHTTPRequestHandler.parse_request = parse_request


def _patch_starlette(module: Any) -> None:
    serve = module.Starlette.__call__

    # The same parameters: uvicorn tells an application from its factory by calling it without any.
    @wraps(serve)
    async def call(self: Any, scope: Any, receive: Any, send: Any) -> None:
        if scope.get("type") != "lifespan" and IN_REQUEST not in scope:
            _begin_request()
        await serve(self, scope, receive, send)

    module.Starlette.__call__ = call


def _patch_aiohttp(module: Any) -> None:
    serve = module.Application._handle

    @wraps(serve)
    async def handle(application: Any, request: Any) -> Any:
        _begin_request()
        return await serve(application, request)

    module.Application._handle = handle


def _patch_queue(is_async: bool, module: Any) -> None:
    get = module.Queue.get

    @wraps(get)
    def take(*args: Any, **kwargs: Any) -> Any:
        job = get(*args, **kwargs)
        _begin_job()
        return job

    @wraps(get)
    async def take_async(*args: Any, **kwargs: Any) -> Any:
        job = await get(*args, **kwargs)
        _begin_job()
        return job

    module.Queue.get = take_async if is_async else take


def _begin_job() -> None:
    activity = known()
    if activity is not None and activity.is_auto_run:
        return  # `auto_runs.queues` decides when work leaves it
    if process.active is not None and process.active.settings.record is True:
        _leave_ended_run()
        if activity is not None and (activity.kind != REQUEST or activity.worker != worker()):
            variable.set(None)
