"""The OpenAI Agents SDK's agents, hand-offs and tools, from its own spans."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from spanbook.model import attrs
from spanbook.model.values import as_structure
from spanbook.sdk import context
from spanbook.sdk.frameworks.reporter import FrameworkTool, Reporter
from spanbook.sdk.process import if_tracing

Callback = Callable[..., None]


def hook(spans: Any, reporter: Reporter) -> None:
    # A trace processor would be lost whenever the program sets its own, or turns off tracing to OpenAI.
    for span_type in (spans.SpanImpl, spans.NoOpSpan):
        for method, callback in (("start", _start), ("set_error", _note_error), ("finish", _finish)):
            setattr(span_type, method, _reporting(getattr(span_type, method), callback, reporter))


def hook_approvals(tool: Any, reporter: Reporter) -> None:
    tool.FunctionToolResult.__init__ = _reporting(tool.FunctionToolResult.__init__, _note_pause, reporter)


def _reporting(method: Callback, callback: Callback, reporter: Reporter) -> Callback:
    @wraps(method)
    def call_and_report(span: Any, *args: Any, **kwargs: Any) -> None:
        method(span, *args, **kwargs)
        callback(reporter, span, *args, *kwargs.values())

    return call_and_report


@if_tracing
def _start(reporter: Reporter, span: Any, *options: Any) -> None:
    if span.span_data.type == "agent":
        reporter.begin(span, reporter.agent(span.span_data.name))
    elif span.span_data.type == "function":
        reporter.begin(span, reporter.tool(span.span_data.name, None))


@if_tracing
def _note_error(reporter: Reporter, span: Any, error: dict[str, Any]) -> None:
    if (ours := reporter.find(span)) is not None:
        ours.fail(_exception_in_hand() or error["message"])


def _exception_in_hand() -> BaseException | None:
    """Return the exception that the SDK is handling, whose type its own account of the error leaves out."""
    error = sys.exception()
    handler = error and error.__traceback__ and error.__traceback__.tb_frame.f_globals.get("__name__")
    return error if str(handler).startswith("agents.") else None


@if_tracing
def _note_pause(reporter: Reporter, result: Any, *fields: Any) -> None:
    call = context.current()
    if isinstance(call, FrameworkTool) and getattr(result.run_item, "type", "") == "tool_approval_item":
        call.pause()


@if_tracing
def _finish(reporter: Reporter, span: Any, *options: Any) -> None:
    data = span.span_data
    if data.type == "handoff" and data.to_agent:
        reporter.handoff(data.to_agent)
    elif call := reporter.find_tool(span):
        call.set({attrs.TOOL_ARGUMENTS: as_structure(data.input)})
        if data.output is not None:
            call.returned(data.output)
    reporter.end(span)
