"""CrewAI's agents, tools and retrieval, from its events."""

from functools import wraps
from typing import Any

from spanbook.model import attrs
from spanbook.model.values import as_structure
from spanbook.sdk import context
from spanbook.sdk.frameworks.reporter import Reporter, note_step_limit
from spanbook.sdk.process import if_tracing
from spanbook.sdk.spans import Span

# The kind of span that each event ends. CrewAI's own pairing of events slips when it reports one failure twice.
_ENDS = {
    "agent_execution_completed": "agent",
    "agent_execution_error": "agent",
    "lite_agent_execution_completed": "agent",
    "lite_agent_execution_error": "agent",
    # Some failures pass through an agent without an event of its own.
    "task_failed": "agent",
    "tool_usage_finished": "tool",
    "tool_usage_error": "tool",
    "knowledge_search_query_completed": "retrieval",
    "knowledge_search_query_failed": "retrieval",
    "memory_query_completed": "retrieval",
    "memory_query_failed": "retrieval",
}


def hook(event_bus: Any, reporter: Reporter) -> None:
    # A listener would be called later and on another thread, where its span could not hold the model calls.
    emit = event_bus.CrewAIEventsBus.emit

    @wraps(emit)
    def emit_and_report(bus: Any, source: Any, event: Any) -> Any:
        pending = emit(bus, source, event)
        _report(reporter, source, event)
        return pending

    event_bus.CrewAIEventsBus.emit = emit_and_report


def hook_step_limit(executor: Any, reporter: Reporter) -> None:
    """Note when an agent is made to answer because its turns ran out, which no event tells."""
    force_answer = executor.handle_max_iterations_exceeded

    @wraps(force_answer)
    def note_and_force(*args: Any, **kwargs: Any) -> Any:
        note_step_limit(context.current())
        return force_answer(*args, **kwargs)

    executor.handle_max_iterations_exceeded = note_and_force


@if_tracing
def _report(reporter: Reporter, source: Any, event: Any) -> None:
    if event.type in _ENDS:
        _end(reporter, event)
    elif (span := _span_begun_by(reporter, source, event)) is not None:
        reporter.begin(span, span)
        # CrewAI itself tries a failed tool again if the model asked for it in text.
        if getattr(event, "run_attempts", 0) > 1:
            span.set({attrs.ATTEMPT: event.run_attempts})


def _span_begun_by(reporter: Reporter, source: Any, event: Any) -> Span | None:
    match event.type:
        case "agent_execution_started" | "lite_agent_execution_started":
            # A role may be a template, and what a user filled it with is content.
            return reporter.agent((getattr(source, "_original_role", None) or source.role).strip())
        case "tool_usage_started":
            return reporter.tool(event.tool_name, as_structure(event.tool_args))
        case "knowledge_search_query_started":
            return reporter.retrieval("knowledge")
        case "memory_query_started":
            return reporter.retrieval("memory", event.query)
    return None


def _end(reporter: Reporter, event: Any) -> None:
    """End the innermost of our spans, if it is of the kind that the event ends."""
    span = next(filter(reporter.find, context.lineage()), None)
    if span is None or span.kind != _ENDS[event.type]:
        return
    if event.type == "tool_usage_finished" and (call := reporter.find_tool(span)):
        if event.failure is not None:
            call.fail(event.failure.message)
        call.returned(event.output)
    reporter.end(span, getattr(event, "error", None))
