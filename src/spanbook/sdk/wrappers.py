"""Wrap a function in a span, keeping it the kind of function that it was."""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from functools import cached_property, partial, wraps
from types import TracebackType, coroutine
from typing import Any, Protocol, Self, TypeVar

from spanbook.model import records
from spanbook.sdk import context, process
from spanbook.sdk.callables import traced_object
from spanbook.sdk.interceptor import ToolDescriber, callee


class Traced(Protocol):
    """What a wrapper needs of a span."""

    wants_result: bool
    record: records.Span | None

    def __enter__(self) -> Self: ...
    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None: ...
    def start(self) -> Self: ...
    def end(self, error: BaseException | None = None) -> None: ...
    def returned(self, value: Any, *, in_pieces: bool = False) -> None: ...


F = TypeVar("F", bound=Callable[..., Any])
# Makes the span for one call from its positional and keyword arguments.
SpanMaker = Callable[[tuple[Any, ...], dict[str, Any]], Traced]

# A generator that yields more than this has no result on record, so that an endless one holds no memory.
_MAX_YIELDS_KEPT = 1000


def wrap(function: Callable[..., Any], make_span: SpanMaker, tool: ToolDescriber | None = None) -> Any:
    """Trace each call of a function. With `tool`, its results can be recorded, and it does not run in a replay."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(wrap(function.__func__, make_span, tool))
    if isinstance(function, property):
        return function if function.fget is None else function.getter(wrap(function.fget, make_span, tool))
    if isinstance(function, cached_property):
        return type(function)(wrap(function.func, make_span, tool))
    traced = _wrap_call(function, make_span, tool)
    is_function = inspect.isfunction(function) or inspect.ismethod(function) or inspect.isbuiltin(function)
    return traced if is_function or isinstance(function, partial) else traced_object(function, traced)


def _wrap_call(function: Callable[..., Any], make_span: SpanMaker, tool: ToolDescriber | None) -> Any:
    if inspect.isasyncgenfunction(function):
        return _wrap_async_generator(function, make_span, tool)
    if inspect.isgeneratorfunction(function):
        generate = _wrap_generator(function, make_span, tool)
        is_awaitable = inspect.isfunction(function) and function.__code__.co_flags & inspect.CO_ITERABLE_COROUTINE
        return coroutine(generate) if is_awaitable else generate

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if process.active is None:
            return callee(function, tool)(*args, **kwargs)
        with make_span(args, kwargs) as span:
            result = callee(function, tool)(*args, **kwargs)
            span.returned(result)
            return result

    @wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if process.active is None:
            return await callee(function, tool)(*args, **kwargs)
        with make_span(args, kwargs) as span:
            result = await callee(function, tool)(*args, **kwargs)
            span.returned(result)
            return result

    return call_async if is_async(function) else call


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


class _Resumption:
    """Makes a generator's span current while it runs, and gives the consumer its own back at each yield."""

    def __init__(self, span: Traced) -> None:
        self._span = span if span.record else span.start()
        self._inside: Any = span if span.record else context.current()
        self._yielded: list[Any] | None = [] if span.wants_result else None

    def __enter__(self) -> None:
        self._outside = context.variable.get()
        context.variable.set(self._inside)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._inside = context.variable.get()
        context.variable.set(self._outside)
        if isinstance(error, StopIteration | StopAsyncIteration) and self._yielded is not None:
            self._span.returned(self._yielded, in_pieces=True)
        if error is not None:
            self._span.end(error)

    def keep(self, item: Any) -> Any:
        if self._yielded is not None:
            # Holding anything else would delay its release, which the program could notice.
            if len(self._yielded) < _MAX_YIELDS_KEPT and isinstance(item, str | int | float | dict | list | tuple):
                self._yielded.append(item)
            else:
                self._yielded = None
        return item


def _wrap_generator(function: Callable[..., Any], make_span: SpanMaker, tool: ToolDescriber | None) -> Any:
    @wraps(function)
    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = callee(function, tool)(*args, **kwargs)
        if process.active is None:
            return (yield from generator)
        resumption = _Resumption(make_span(args, kwargs))
        advance, value = generator.send, None
        while True:
            try:
                with resumption:
                    item = advance(value)
            except StopIteration as stop:
                return stop.value
            try:
                advance, value = generator.send, (yield resumption.keep(item))
            except BaseException as thrown:
                advance, value = generator.throw, thrown

    return generate


def _wrap_async_generator(function: Callable[..., Any], make_span: SpanMaker, tool: ToolDescriber | None) -> Any:
    @wraps(function)
    async def generate(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = callee(function, tool)(*args, **kwargs)
        resumption = _Resumption(make_span(args, kwargs))
        step = _first_step(generator)
        while True:
            try:
                with resumption:
                    item = await step
            except StopAsyncIteration:
                return
            try:
                sent = yield resumption.keep(item)
            except BaseException as thrown:
                step = generator.athrow(thrown)
            else:
                step = generator.asend(sent)

    return generate


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Start a generator unseen by the event loop, which at shutdown would close it while its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda abandoned: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
