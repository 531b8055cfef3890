"""An OpenTelemetry span as one of ours, so that each can be the other's parent."""

import time
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode, format_span_id, format_trace_id

from spanbook.ingest.dialects.translate import translate_records
from spanbook.journal.format import SENT_BY_PROGRAM
from spanbook.model import records
from spanbook.model.activities import OF_RUN, OUTSIDE_RUN
from spanbook.model.records import Attributes, Event, Link
from spanbook.sdk import activities
from spanbook.sdk.span_state import SpanState, Trace
from spanbook.sdk.spans import Span
from spanbook.sdk.tracer import Tracer


class Mirror(Span):
    def __init__(self, tracer: Tracer, original: ReadableSpan, parent: SpanState | None) -> None:
        super().__init__(original.name, "other", None)
        ids = original.context
        self.parent = self.previous = parent
        self.trace = (
            parent.trace
            if parent is not None
            else Trace(tracer, format_trace_id(ids.trace_id), ids.trace_flags, ids.trace_state.to_header())
        )
        self._journal = tracer.journal
        # What is added through Spanbook's own methods while this span is current.
        self._own: Attributes = {}
        self._start_ns = self._on_our_clock(original.start_time)
        self._is_exported = _is_exported(original, tracer)
        self.write(original)

    def set(self, attributes: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        before = self.record.attributes if self.record else {}
        super().set(attributes, **more)
        if self.record is not None:
            self._own |= {key: value for key, value in self.record.attributes.items() if before.get(key) != value}

    def write(self, original: ReadableSpan) -> None:
        """Journal the original as it is now."""
        redactor, earlier = self.trace.tracer.redactor, self.record
        span = self._converted(original)
        # A dialect may leave the span out, but its children here need it.
        others = [record for record in translate_records([span]) if record is not span]
        span.kind, span.run = span.kind or "other", ""
        redactor.record(span)
        if self.parent is None and earlier is None:
            activities.mark_root(self.trace.tracer, span, is_run=span.kind != "llm")
        elif earlier is not None:
            span.attributes |= {
                key: earlier.attributes[key] for key in (OF_RUN, OUTSIDE_RUN) & earlier.attributes.keys()
            }
        self._add_own(span, earlier)
        # The exporter never sees an open span, nor what was added through Spanbook.
        if self._is_exported and span.end_ns is not None and not self._own:
            span.attributes[SENT_BY_PROGRAM] = True
        self.record = span
        for record in (span, *map(redactor.record, others)):
            self._journal.append(record)

    def _converted(self, original: ReadableSpan) -> records.Span:
        scope = original.instrumentation_scope
        return records.Span(
            self.trace.id,
            format_span_id(original.context.span_id),
            format_span_id(original.parent.span_id) if original.parent else None,
            original.name,
            "",
            self._start_ns,
            _plain(original.attributes),
            end_ns=original.end_time and max(self._start_ns, self._on_our_clock(original.end_time)),
            status="error" if original.status.status_code is StatusCode.ERROR else "ok",
            message=original.status.description or "",
            events=tuple(Event(e.name, self._on_our_clock(e.timestamp), _plain(e.attributes)) for e in original.events),
            links=tuple(
                Link(format_trace_id(link.context.trace_id), format_span_id(link.context.span_id))
                for link in original.links
            ),
            # Never our own scope, whose attributes the redactor would keep.
            scope=scope.name if scope and scope.name not in ("", records.OWN_SCOPE) else "opentelemetry",
            remote_parent=self.parent is None and original.parent is not None and original.parent.is_remote,
            revision=self.record.revision + 1 if self.record else 0,
            dropped=original.dropped_attributes + original.dropped_events + original.dropped_links,
        )

    def _add_own(self, span: records.Span, earlier: records.Span | None) -> None:
        """Carry over what was added through Spanbook since the span was last written."""
        self.kind = span.kind
        span.attributes = self._own | span.attributes
        if earlier is None:
            self._first_events = len(span.events)
            return
        span.events += earlier.events[self._first_events :]
        if earlier.status == "error":
            span.status, span.message = "error", span.message or earlier.message
        if self.parent is None:
            self._end_trace(span)

    def _on_our_clock(self, wall_ns: int | None) -> int:
        return self.now() - (time.time_ns() - wall_ns if wall_ns else 0)


def _is_exported(original: ReadableSpan, tracer: Tracer) -> bool:
    """Whether the program's own exporter sends it where we deliver. No public API says; in doubt, we send it too."""
    target = None if tracer.exporter is None else tracer.exporter.traces_target
    if target is None or not original.context.trace_flags.sampled:
        return False
    processors = getattr(getattr(original, "_span_processor", None), "_span_processors", ())
    endpoints = (getattr(getattr(each, "span_exporter", None), "_endpoint", None) for each in processors)
    return any(isinstance(endpoint, str) and target.is_at(endpoint) for endpoint in endpoints)


def _plain(attributes: Mapping[str, Any] | None) -> Attributes:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in (attributes or {}).items()}
