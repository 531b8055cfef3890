"""One current span for both libraries. OpenTelemetry's context does the work, so that our own spans pay nothing."""

from collections.abc import Mapping
from contextvars import ContextVar
from copy import copy
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry import context as their_context
from opentelemetry import trace
from opentelemetry.context import Context

from spanbook.sdk import context
from spanbook.sdk.otel.mirror import Mirror
from spanbook.sdk.process import guarded
from spanbook.sdk.spans import Span

# By span id. An original holds its mirror, for as long as it can still be someone's parent.
mirrors: "WeakValueDictionary[int, Mirror]" = WeakValueDictionary()
# Our current span at the time of the last attach. Any other has been opened since, inside the attached context.
_attached_in: ContextVar[Span | None] = ContextVar("spanbook.attached_in", default=None)


@cache
def share_context() -> None:
    # Changed in place, since some instrumentors have imported the object itself.
    runtime = their_context._RUNTIME_CONTEXT
    shared = _SharedContext(copy(runtime))
    vars(runtime).update(get_current=shared.get_current, attach=shared.attach, detach=shared.detach)


def ours_for(span: trace.Span) -> Span | None:
    return span.ours if isinstance(span, _View) else mirrors.get(span.get_span_context().span_id)


def their_ids(ours: Span) -> trace.SpanContext:
    if (ids := ours.context) is None:
        return trace.INVALID_SPAN_CONTEXT
    state = trace.TraceState.from_header([ids.state]) if ids.state else None
    return trace.SpanContext(int(ids.trace_id, 16), int(ids.span_id, 16), False, trace.TraceFlags(ids.flags), state)


class _SharedContext:
    def __init__(self, theirs: Any) -> None:
        self._theirs = theirs

    def get_current(self) -> Context:
        attached: Context = self._theirs.get_current()
        here = context.current()
        if here is None or here.record is None or here is _attached_in.get():
            return attached
        return trace.set_span_in_context(_View(here), attached)

    def attach(self, attached: Context) -> Any:
        here = ours_for(trace.get_current_span(attached)) or context.current()
        return self._theirs.attach(attached), context.variable.set(here), _attached_in.set(here)

    def detach(self, token: Any) -> None:
        # A token that is not a tuple was given out before the contexts were joined.
        theirs, *ours = token if isinstance(token, tuple) else (token,)
        self._theirs.detach(theirs)
        for each in ours:
            each.var.reset(each)


class _View(trace.NonRecordingSpan):
    """One of our spans, as OpenTelemetry sees it."""

    def __init__(self, ours: Span) -> None:
        super().__init__(their_ids(ours))
        self.ours = ours

    def is_recording(self) -> bool:
        return self.ours._open_record() is not None

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    @guarded
    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        if (record := self.ours._open_record()) is not None:
            # Any library may be the caller, so they are foreign.
            record.attributes = record.attributes | self.ours.trace.tracer.gate.attributes(
                attributes, record.trace_id, False
            )
            self.ours._changed(record)
