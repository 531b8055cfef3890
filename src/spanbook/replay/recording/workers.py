"""Who is reading an input: which job of a thread pool, and whether inside a tool that a replay will not run."""

import re
from _thread import _local
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from itertools import count
from typing import Any

from spanbook.model import attrs
from spanbook.privacy.keys import KEYED_HASH
from spanbook.sdk import context, interceptor, span_state
from spanbook.sdk.imports import when_imported
from spanbook.sdk.span_state import SpanState

# It is made with the store's key, which a recording must not depend on.
_PSEUDONYM = re.compile(rf"\[(\w+):{KEYED_HASH}\]")


class _Job(_local):
    # Its ordinal in its pool, from 1. Unlike the thread that takes it, that is the same in every run.
    number = 0
    # What its latest call wants done before it gives its result.
    at_end: Callable[[], object] | None = None


job = _Job()
# Set while a marked tool runs. Its span is marked too, for the threads that it starts.
in_tool: ContextVar[bool] = ContextVar("spanbook.in_tool", default=False)


def call_unseen(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function so that what it reads counts as read by Spanbook, and is not recorded a second time."""
    return function(*args, **kwargs)


def is_inside_tool(span: SpanState | None) -> bool:
    """Whether work under a span is inside a tool whose result is recorded, so that its own inputs need not be."""
    if in_tool.get():
        return True
    while span is not None:
        if span.kind == "tool" and span.record is not None:
            known = span.record.attributes
            # The second is an MCP server's side of a call.
            if getattr(span, "is_recorded", False) or (attrs.MCP_METHOD in known and attrs.NEARNESS in known):
                return True
        span = span.parent
    return False


def worker() -> tuple[int, int, int]:
    return (*span_state.worker(), job.number)


def place_of(span: SpanState | None) -> str:
    """Join the names of the spans around a call."""
    around = (each.record for each in span.lineage() if each.kind not in ("llm", "tool")) if span else ()
    names = [record.name for record in around if record is not None and record.name]
    return _PSEUDONYM.sub(r"[\1]", " > ".join(reversed(names[:8])))


@cache
def patch_pools() -> None:
    when_imported("concurrent.futures.thread", _patch_pool)


def _patch_pool(module: Any) -> None:
    submit = module.ThreadPoolExecutor.submit

    @wraps(submit)
    def submit_numbered(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A replay looks up no host and enters no tool, so such jobs must not take a number.
        is_lookup = getattr(getattr(function, "_function", function), "__name__", "") == "getaddrinfo"
        if interceptor.current is not None and not is_lookup and not is_inside_tool(context.current()):
            function = _numbered(function, next(vars(pool).setdefault("_spanbook_jobs", count(1))))
        return submit(pool, function, *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit_numbered


def _numbered(function: Callable[..., Any], number: int) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        job.number, job.at_end = number, None
        try:
            return function(*args, **kwargs)
        finally:
            job.number = 0
            if job.at_end is not None:
                job.at_end()

    return run
