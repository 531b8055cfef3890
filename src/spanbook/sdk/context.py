"""Track the current span.

A context variable follows asyncio tasks by itself. Two cases need more: a new thread starts with an
empty context, and a generator that yields inside a `with` block leaves its span in its consumer's.
"""

import sys
from _thread import get_ident
from contextvars import ContextVar
from types import FrameType
from typing import Any

from spanbook.sdk.span_state import SpanState, held

# False means never set in this context; None means set to no span.
variable: ContextVar[Any] = ContextVar("spanbook.span", default=False)

# The attribute of a Thread that holds the span that started it.
INHERITED = "_spanbook_span"
# The code flags of generators and async generators.
GENERATOR_FLAGS = 0x20 | 0x200


def yields_to_consumer(frame: FrameType) -> bool:
    """Whether a generator yields to a consumer. One made into a context manager yields to code inside it."""
    while frame.f_back is not None and frame.f_back.f_code.co_flags & GENERATOR_FLAGS:
        frame = frame.f_back
        if frame.f_code.co_name != "<genexpr>":
            break
    driver = frame.f_back
    return driver is None or not driver.f_code.co_name.endswith(("__enter__", "__aenter__"))


def current() -> SpanState | None:
    span: SpanState | None = variable.get()
    if span is False:  # type: ignore[comparison-overlap]
        threading = sys.modules.get("threading")
        # Not `current_thread`, which registers threads that Python did not start.
        span = threading and getattr(threading._active.get(get_ident()), INHERITED, None)
    while span is not None and span.hold is not None and span.hold.is_suspended():
        # A run with nothing around it stays current: a test fixture, say, yields on purpose.
        if span.previous is None and span.kind == "run" and span.hold.frame is not None:
            break
        span = span.previous
    return _resumed(span) if held else span


def lineage() -> list[SpanState]:
    """List the current span, and then each one around it."""
    span = current()
    return [] if span is None else list(span.lineage())


def _resumed(span: SpanState | None) -> SpanState | None:
    """The span of a generator that is running now, if its consumer's context has lost sight of it."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame not in held:
        frame = frame.f_back
    holder = None if frame is None else held.get(frame)
    return span if holder is None or (span is not None and holder in span.lineage()) else holder
