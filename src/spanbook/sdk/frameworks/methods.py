"""Trace a framework's public methods, where it offers no callback that covers the whole process."""

import inspect
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import aclosing, closing
from functools import wraps
from types import AsyncGeneratorType, CoroutineType, GeneratorType, TracebackType
from typing import Any
from weakref import finalize

from spanbook.sdk import context, process
from spanbook.sdk.frameworks.reporter import FrameworkTool
from spanbook.sdk.process import catch_faults
from spanbook.sdk.spans import Span
from spanbook.sdk.wrappers import wrap

# Given a call's arguments, returns its unstarted span, or None if it is to have none.
Begin = Callable[..., Span | None]
# Given the span, the method's object, and what the method returned or one of the things that it yielded.
Note = Callable[[Any, Any, Any], None]


def trace_method(owner: type, name: str, begin: Begin, note: Note | None = None) -> None:
    """Give each call a span, which lasts until a generator or coroutine that the call returns has finished."""
    method, make_span, noted = getattr(owner, name), catch_faults(begin), note and catch_faults(note)

    @wraps(method)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if process.active is None or (span := started(make_span(self, *args, **kwargs))) is None:
            return method(self, *args, **kwargs)
        with Inside(span):
            result = method(self, *args, **kwargs)
        return finish(span, result, lambda value: noted and noted(span, self, value))

    @wraps(method)
    async def call_async(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await call(self, *args, **kwargs)

    setattr(owner, name, call_async if inspect.iscoroutinefunction(method) else call)


def note_result(call: FrameworkTool, tool: Any, result: Any) -> None:
    """The `Note` for a method that returns a tool's result."""
    call.returned(result)


def started(span: Span | None) -> Span | None:
    """Start a span, and return it if it is being recorded."""
    return span if span is not None and span.start().record is not None else None


def finish(span: Span, result: Any, note: Callable[[Any], object]) -> Any:
    """End a span with its result. A generator or coroutine is returned as one that runs inside the span."""
    lazy: Any
    if isinstance(result, GeneratorType):
        lazy = _generate(span, result, note)
    elif isinstance(result, AsyncGeneratorType):
        lazy = _generate_async(span, result, note)
    elif isinstance(result, CoroutineType):
        lazy = _await(span, result, note)
    else:
        note(result)
        span.end()
        return result
    # The program may drop it without ever starting it.
    finalize(lazy, span.end).atexit = False
    return lazy


class Inside:
    """Makes a started span current in a block, and ends it only if the block raises."""

    def __init__(self, span: Span) -> None:
        self._span = span

    def __enter__(self) -> None:
        self._outside = context.variable.get()
        context.variable.set(self._span)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # A coroutine that is collected unfinished is closed in some other context.
        if not isinstance(error, GeneratorExit):
            context.variable.set(self._outside)
        if error is not None:
            self._span.end(error)


def _in_given_span(function: Callable[..., Any]) -> Any:
    """Run a generator in the span that is its first argument, which is current only while the generator runs."""
    return wrap(function, lambda args, kwargs: args[0])


@_in_given_span
def _generate(span: Span, items: Generator[Any, Any, Any], note: Callable[[Any], object]) -> Generator[Any, Any, None]:
    with closing(items):
        for item in items:
            note(item)
            yield item


@_in_given_span
async def _generate_async(
    span: Span, items: AsyncGenerator[Any, Any], note: Callable[[Any], object]
) -> AsyncGenerator[Any, Any]:
    async with aclosing(items):
        async for item in items:
            note(item)
            yield item


async def _await(span: Span, work: Coroutine[Any, Any, Any], note: Callable[[Any], object]) -> Any:
    with Inside(span):
        result = await work
    return finish(span, result, note)
