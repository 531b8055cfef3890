from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from spanbook.sdk import tracer as process
from spanbook.sdk.otel.mirror import Mirror
from spanbook.sdk.otel.shared_context import mirrors, ours_for, share_context
from spanbook.sdk.tracer import guarded


class JournalProcessor(SpanProcessor):
    """Writes each span when it starts and when it ends, so that a crash shows what was open."""

    def __init__(self) -> None:
        share_context()

    @guarded
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if (tracer := process.active) is not None:
            parent = ours_for(trace.get_current_span(parent_context))
            vars(span)["_spanbook_mirror"] = mirrors[span.context.span_id] = Mirror(tracer, span, parent)

    @guarded
    def on_end(self, span: ReadableSpan) -> None:
        if (mirror := mirrors.get(span.context.span_id)) is not None:
            mirror.write(span)
