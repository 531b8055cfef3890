"""The span processor that records OpenTelemetry's spans."""

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from spanbook.sdk import activities, process
from spanbook.sdk.otel.mirror import Mirror
from spanbook.sdk.otel.shared_context import mirrors, ours_for, share_context, their_ids
from spanbook.sdk.process import if_tracing

_REQUESTS = (trace.SpanKind.SERVER, trace.SpanKind.CONSUMER)


class JournalProcessor(SpanProcessor):
    """Writes each span when it starts and when it ends, so that a crash shows what was open."""

    def __init__(self) -> None:
        share_context()

    @if_tracing
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if (tracer := process.active) is not None:
            parent = ours_for(trace.get_current_span(parent_context))
            # A request that a server handles is a run of its own.
            if span.parent is None and span.kind not in _REQUESTS:
                parent = activities.enclosing_run(tracer) or (process.launch.run(tracer) if process.launch else None)
                if parent is not None:
                    _move_under(span, their_ids(parent))
            vars(span)["_spanbook_mirror"] = mirrors[span.context.span_id] = Mirror(tracer, span, parent)

    @if_tracing
    def on_end(self, span: ReadableSpan) -> None:
        if (mirror := mirrors.get(span.context.span_id)) is not None:
            mirror.write(span)


def _move_under(root: Span, parent: trace.SpanContext) -> None:
    """Make a root span a child of the run of its request or process, which opens on demand and so was not there yet."""
    own = root.context
    root._context = trace.SpanContext(parent.trace_id, own.span_id, False, own.trace_flags, own.trace_state)
    root._parent = parent
