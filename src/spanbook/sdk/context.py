"""Which span is current.

A context variable follows asyncio tasks by itself. Two cases need more: a new thread starts with an
empty context, and a generator that yields inside a `with` block leaves its span in its consumer's.
"""

import sys
from _thread import get_ident
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spanbook.sdk.spans import Span

# False means never set in this context; None means set to no span.
variable: ContextVar[Any] = ContextVar("spanbook.span", default=False)

# The attribute of a Thread that holds the span that started it.
INHERITED = "_spanbook_span"
# The code flags of generators and async generators.
GENERATOR_FLAGS = 0x20 | 0x200

# The innermost span that each generator has open, by the generator's frame.
held: dict[FrameType, "Span"] = {}


class Hold:
    """Ties a span to the generator that opened it."""

    __slots__ = ("frame", "outer", "worker")

    def __init__(self, frame: FrameType, span: "Span") -> None:
        self.frame: FrameType | None = frame
        self.outer = held.get(frame)
        self.worker = worker()
        held[frame] = span

    def release(self) -> None:
        frame, self.frame = self.frame, None
        if frame is not None and self.outer is not None:
            held[frame] = self.outer
        elif frame is not None:
            held.pop(frame, None)

    def is_suspended(self) -> bool:
        """Whether the caller is the generator's consumer, rather than code that the generator runs."""
        return (self.frame is None or self.frame.f_back is None) and self.worker == worker()


def yields_to_consumer(frame: FrameType) -> bool:
    """False for a generator made into a context manager, which yields to code that it means to contain."""
    while frame.f_back is not None and frame.f_back.f_code.co_flags & GENERATOR_FLAGS:
        frame = frame.f_back
        if frame.f_code.co_name != "<genexpr>":
            break
    driver = frame.f_back
    return driver is None or not driver.f_code.co_name.endswith(("__enter__", "__aenter__"))


def current() -> "Span | None":
    span: Span | None = variable.get()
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


def _resumed(span: "Span | None") -> "Span | None":
    """The span of a generator that is running now, if its consumer's context has lost sight of it."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame not in held:
        frame = frame.f_back
    holder = None if frame is None else held.get(frame)
    if holder is None:
        return span
    ancestor = span
    while ancestor is not None and ancestor is not holder:
        ancestor = ancestor.parent
    return holder if ancestor is None else span


def worker() -> tuple[int, int]:
    asyncio = sys.modules.get("asyncio")
    in_loop = asyncio is not None and asyncio._get_running_loop() is not None
    return get_ident(), id(asyncio.current_task()) if asyncio and in_loop else 0
