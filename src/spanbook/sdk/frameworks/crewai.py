"""CrewAI's agents, tools and retrieval, from its events."""

from functools import wraps
from typing import Any

from spanbook.model import attrs
from spanbook.model.values import as_structure
from spanbook.sdk.frameworks.reporter import FrameworkTool, Reporter
from spanbook.sdk.process import if_tracing
from spanbook.sdk.spans import Span


def hook(event_bus: Any, reporter: Reporter) -> None:
    # A listener would be called later and on another thread, where its span could not hold the model calls.
    emit = event_bus.CrewAIEventsBus.emit

    @wraps(emit)
    def emit_and_report(bus: Any, source: Any, event: Any) -> Any:
        pending = emit(bus, source, event)
        _report(reporter, source, event)
        return pending

    event_bus.CrewAIEventsBus.emit = emit_and_report


@if_tracing
def _report(reporter: Reporter, source: Any, event: Any) -> None:
    if (span := _span_begun_by(reporter, source, event)) is not None:
        reporter.begin(event.event_id, span)
        # CrewAI itself tries a failed tool again if the model asked for it in text.
        if getattr(event, "run_attempts", 0) > 1:
            span.set({attrs.ATTEMPT: event.run_attempts})
    elif (span := reporter.find(event.started_event_id)) is not None:
        if isinstance(span, FrameworkTool) and event.type == "tool_usage_finished":
            if event.failure is not None:
                span.fail(event.failure.message)
            span.returned(event.output)
        reporter.end(event.started_event_id, getattr(event, "error", None))


def _span_begun_by(reporter: Reporter, source: Any, event: Any) -> Span | None:
    match event.type:
        case "agent_execution_started" | "lite_agent_execution_started":
            # A role may be a template, and what a user filled it with is content.
            return reporter.agent((getattr(source, "_original_role", None) or source.role).strip())
        case "tool_usage_started":
            return reporter.tool(event.tool_name, as_structure(event.tool_args))
        case "knowledge_search_query_started":
            return reporter.retrieval("knowledge")
        case "memory_retrieval_started":
            return reporter.retrieval("memory")
    return None
