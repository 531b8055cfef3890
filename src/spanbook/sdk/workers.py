"""Carry the current span into threads, greenlets and pools. None of the program's own context variables is touched."""

from collections.abc import Callable
from contextvars import Context
from functools import cache, wraps
from typing import Any

from spanbook.model.activities import REQUEST
from spanbook.model.w3c import TraceContext
from spanbook.sdk import activities, context, process
from spanbook.sdk.imports import when_imported
from spanbook.sdk.span_state import SpanState
from spanbook.sdk.spans import remote_span


@cache
def follow_workers() -> None:
    activities.follow_requests()
    when_imported("threading", _patch_threads)
    when_imported("gevent", lambda module: module.Greenlet.add_spawn_callback(_carry_into_greenlet))
    when_imported("concurrent.futures.thread", lambda module: _patch_pool(module.ThreadPoolExecutor, "submit"))
    when_imported("concurrent.futures._base", lambda module: _patch_pool(module.Future, "add_done_callback"))
    when_imported("concurrent.futures.process", lambda module: _patch_pool(module.ProcessPoolExecutor, "submit"))
    when_imported(
        "multiprocessing.pool",
        lambda module: _patch_pool(module.Pool, "apply_async", "_map_async", "imap", "imap_unordered"),
    )


def _patch_threads(threading: Any) -> None:
    start = threading.Thread.start

    @wraps(start)
    def start_in_span(self: Any) -> None:
        if (span := context.current()) is not None:
            vars(self)[context.INHERITED] = span
        if (activity := activities.known()) is not None and activity.kind == REQUEST:
            vars(self)[activities.INHERITED] = activity
        start(self)

    threading.Thread.start = start_in_span


def _carry_into_greenlet(greenlet: Any) -> None:
    """Copy the current span and request into a greenlet, unless the program has given it a context."""
    if greenlet.gr_context is not None:
        return
    carried = greenlet.gr_context = Context()
    if (span := context.current()) is not None:
        carried.run(context.variable.set, span)
    if (activity := activities.known()) is not None and activity.kind == REQUEST:
        carried.run(activities.variable.set, activity)


def _patch_pool(pool_type: type, *names: str) -> None:
    def carrying(submit: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(submit)
        def submit_in_span(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
            if process.active is not None and args:
                args = (_Task(args[0], context.current()), *args[1:])
            elif process.active is not None and "func" in kwargs:
                kwargs["func"] = _Task(kwargs["func"], context.current())
            return submit(pool, *args, **kwargs)

        return submit_in_span

    for name in names:
        setattr(pool_type, name, carrying(getattr(pool_type, name)))


class _Task:
    """A pool's job that runs under the span that submitted it, whichever span started the worker."""

    def __init__(self, function: Callable[..., Any], span: SpanState | None) -> None:
        self._function = function
        self._span = span
        self._activity = activities.known()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outside, its_own = context.variable.get(), activities.known()
        context.variable.set(self._span)
        activities.variable.set(self._activity)
        try:
            return self._function(*args, **kwargs)
        finally:
            context.variable.set(outside)
            activities.variable.set(its_own)

    def __getattr__(self, name: str) -> Any:
        """Pass on the function's attributes: another library's wrapper of the pool may ask for its name."""
        return getattr(object.__getattribute__(self, "_function"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        span = self._span or (self._activity.opened_run() if self._activity else None)
        return _task_in_process, (self._function, span and span.context)


class _TaskInProcess(_Task):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        finally:
            # The pool may kill this worker as soon as it has the result.
            if (tracer := process.active) is not None and tracer.exporter is not None:
                tracer.exporter.empty_memory()


def _task_in_process(function: Callable[..., Any], parent: TraceContext | None) -> _Task:
    tracer = process.active
    return _TaskInProcess(function, None if tracer is None or parent is None else remote_span(tracer, parent))
