"""One current span for both libraries. OpenTelemetry's context does the work, so that our own spans pay nothing."""

from collections.abc import Mapping
from contextvars import ContextVar
from copy import copy
from functools import cache
from types import MappingProxyType
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry import context as their_context
from opentelemetry import trace
from opentelemetry.context import Context

from spanbook.sdk import context
from spanbook.sdk.otel.mirror import Mirror
from spanbook.sdk.process import if_tracing
from spanbook.sdk.span_state import SpanState

# A program may attach for ever and never detach. So that this holds no memory, the chain is cut at this length.
_MAX_DEPTH = 1000

# By span id. An original holds its mirror, for as long as it can still be someone's parent.
mirrors: "WeakValueDictionary[int, Mirror]" = WeakValueDictionary()
# The latest attachment. Any current span of ours but its own has been opened since, inside the attached context.
_latest: "ContextVar[_Attachment | None]" = ContextVar("spanbook.attachment", default=None)


@cache
def share_context() -> None:
    # Changed in place, since some instrumentors have imported the object itself.
    runtime = their_context._RUNTIME_CONTEXT
    shared = _SharedContext(copy(runtime))
    vars(runtime).update(get_current=shared.get_current, attach=shared.attach, detach=shared.detach)


def ours_for(span: trace.Span) -> SpanState | None:
    return span.ours if isinstance(span, _View) else mirrors.get(span.get_span_context().span_id)


def their_ids(ours: SpanState) -> trace.SpanContext:
    if (ids := ours.context) is None:
        return trace.INVALID_SPAN_CONTEXT
    state = trace.TraceState.from_header([ids.state]) if ids.state else None
    return trace.SpanContext(int(ids.trace_id, 16), int(ids.span_id, 16), False, trace.TraceFlags(ids.flags), state)


class _SharedContext:
    def __init__(self, theirs: Any) -> None:
        self._theirs = theirs

    def get_current(self) -> Context:
        attached: Context = self._theirs.get_current()
        here, latest = context.current(), _attachment_in_force()
        if here is None or here.record is None or (latest is not None and here is latest.span):
            return attached
        return trace.set_span_in_context(_View(here), attached)

    def attach(self, attached: Context) -> Any:
        """Attach a context. Returns OpenTelemetry's own token, which some instrumentors reset without `detach`."""
        attachment = _Attachment(self._theirs, attached)
        token = self._theirs.attach(attached)
        context.variable.set(attachment)
        _latest.set(attachment)
        return token

    def detach(self, token: Any) -> None:
        self._theirs.detach(token)
        # Only to let go of them: an attachment that has ended is passed over in any case.
        if (ours := _without_ended(context.variable.get())) is not False:
            context.variable.set(ours)
        _latest.set(_attachment_in_force())


class _Attachment:
    """Marks an attached OpenTelemetry context in our context variable, and needs no undoing afterwards.

    It has the shape of a suspended generator's span, so `context.current` passes on to its `previous`.
    """

    kind = "other"
    frame = True

    def __init__(self, theirs: Any, attached: Context) -> None:
        self._theirs = theirs
        self._attached = attached
        self._around = context.current()
        outer, enclosing = _without_ended(context.variable.get()), _attachment_in_force()
        self.depth: int = (enclosing.depth + 1) % _MAX_DEPTH if enclosing else 1
        self.outer = outer if self.depth and outer is not False else self._around
        self.enclosing = enclosing if self.depth else None

    @property
    def span(self) -> SpanState | None:
        """The attached span. It is looked up each time, since an instrumentor may attach a proxy and repoint it."""
        return ours_for(trace.get_current_span(self._attached)) or self._around

    @property
    def previous(self) -> Any:
        return self.span if self.is_in_force() else self.outer

    @property
    def hold(self) -> "_Attachment":
        return self

    def is_suspended(self) -> bool:
        return True

    def is_innermost(self) -> bool:
        return self._theirs.get_current() is self._attached

    def is_in_force(self) -> bool:
        attachment = self if self.is_innermost() else _attachment_in_force()
        while attachment is not None and attachment is not self:
            attachment = attachment.enclosing
        return attachment is self


def _attachment_in_force() -> _Attachment | None:
    """Return the innermost attachment that has not been detached."""
    attachment = _latest.get()
    while attachment is not None and not attachment.is_innermost():
        attachment = attachment.enclosing
    return attachment


def _without_ended(ours: Any) -> Any:
    while isinstance(ours, _Attachment) and not ours.is_in_force():
        ours = ours.outer
    return ours


class _View(trace.NonRecordingSpan):
    """One of our spans, as OpenTelemetry sees it."""

    def __init__(self, ours: SpanState) -> None:
        super().__init__(their_ids(ours))
        self.ours = ours
        # A span that says it is recording is taken for one of the SDK's, which has these.
        self.name = ours.record.name if ours.record else ""
        self.context, self.parent, self.kind = self.get_span_context(), None, trace.SpanKind.INTERNAL

    @property
    def attributes(self) -> Mapping[str, Any]:
        return MappingProxyType(self.ours.record.attributes if self.ours.record else {})

    def is_recording(self) -> bool:
        return self.ours._open_record() is not None

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    @if_tracing
    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        if (record := self.ours._open_record()) is not None:
            # Any library may be the caller, so they are foreign.
            record.attributes = record.attributes | self.ours.trace.tracer.redactor.attributes(
                attributes, record.trace_id, False
            )
            self.ours._changed(record)
