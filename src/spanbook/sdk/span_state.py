"""What a span holds while it is open, and how it is tied to its trace and to a generator. `spans.py` adds the API."""

import sys
from _thread import get_ident
from collections.abc import Iterator
from types import FrameType

from spanbook.journal.writer import JournalWriter
from spanbook.model import records
from spanbook.model.w3c import RANDOM_TRACE_ID, SAMPLED, TraceContext
from spanbook.sdk.tracer import Tracer

# Each change writes the open span again, so that a crash loses nothing. Past this many, only every doubling does.
_EAGER_REVISIONS = 32
# The innermost span that each generator has open, by the generator's frame.
held: dict[FrameType, "SpanState"] = {}


class Trace:
    """What the spans of one trace share within a process."""

    __slots__ = (
        "clock_offset",
        "dropped_before",
        "ended",
        "flags",
        "id",
        "is_attempt",
        "state",
        "tracer",
        "unwinding",
        "worker",
    )

    def __init__(self, tracer: Tracer, trace_id: str, flags: int = SAMPLED | RANDOM_TRACE_ID, state: str = "") -> None:
        self.tracer = tracer
        self.id = trace_id
        self.flags = flags
        self.state = state
        # Times are the monotonic clock plus this, so a step of the wall clock changes no duration.
        self.clock_offset = tracer.clock.time_ns() - tracer.clock.monotonic_ns()
        self.dropped_before = tracer.journal.dropped + tracer.faults
        self.ended = False
        # Whether it is an experiment's attempt, of which any run that the task opens is a part.
        self.is_attempt = False
        # The exception that last ended a span, and the id of the span that it would leave next.
        self.unwinding: tuple[object, str | None] | None = None
        self.worker = worker()
        if tracer.launch is not None:
            tracer.launch.note_trace(tracer, trace_id)


class SpanState:
    __slots__ = ("__weakref__", "_journal", "hold", "kind", "parent", "previous", "record", "steps", "trace")

    kind: str
    # None unless it is being recorded.
    record: records.Span | None
    trace: Trace
    parent: "SpanState | None"
    # What was current before it. That is not its parent if it is a suspended generator's span.
    previous: "SpanState | None"
    hold: "Hold | None"
    # How many numbered steps it has had, once it has had one.
    steps: int
    _journal: JournalWriter

    @property
    def context(self) -> TraceContext | None:
        """The ids of this span, for `links` or `parent`. None if it is not being recorded."""
        if (record := self.record) is None:
            return None
        return TraceContext(record.trace_id, record.span_id, self.trace.flags, self.trace.state)

    def now(self) -> int:
        return self.trace.tracer.clock.monotonic_ns() + self.trace.clock_offset

    def lineage(self) -> "Iterator[SpanState]":
        """Yield this span, and then each one around it."""
        span: SpanState | None = self
        while span is not None:
            yield span
            span = span.parent

    def has_outlived_run(self) -> bool:
        """Whether both it and its run have ended, and only work that was left behind can still have it as current."""
        return self.trace.ended and self._open_record() is None

    def _open_record(self) -> records.Span | None:
        record = self.record
        return record if record is not None and record.end_ns is None else None

    def _changed(self, record: records.Span) -> None:
        revision = record.revision = record.revision + 1
        if revision <= _EAGER_REVISIONS or revision & (revision - 1) == 0:
            self._journal.append(record)


class Hold:
    """Ties a span to the generator that opened it."""

    __slots__ = ("frame", "outer", "worker")

    def __init__(self, frame: FrameType, span: SpanState) -> None:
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


def worker() -> tuple[int, int]:
    """Identify the current thread and asyncio task."""
    asyncio = sys.modules.get("asyncio")
    return get_ident(), id(asyncio.current_task()) if asyncio and asyncio._get_running_loop() else 0
