"""Haystack. It has room for one tracer, which stays the program's: we listen at the proxy in front of that."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from spanbook.model import attrs
from spanbook.sdk import process
from spanbook.sdk.frameworks.methods import Inside, started
from spanbook.sdk.frameworks.reporter import FrameworkTool, Reporter, enclosing_record, note_step_limit
from spanbook.sdk.process import catch_faults, if_tracing
from spanbook.sdk.spans import Span


class _Listener:
    """Passes everything on to the span of the program's tracer, and reads the tags on their way."""

    def __init__(self, theirs: Any, ours: Span) -> None:
        self.theirs, self._ours = theirs, ours

    def __getattr__(self, name: str) -> Any:
        return getattr(self.theirs, name)

    def set_content_tag(self, key: str, value: Any) -> None:
        self._read(key, value)
        self.theirs.set_content_tag(key, value)

    @if_tracing
    def _read(self, key: str, value: Any) -> None:
        span = self._ours
        if key == "haystack.agent.step.tool.input":
            span.set({attrs.TOOL_ARGUMENTS: value})
        elif key == "haystack.agent.step.tool.output" and isinstance(span, FrameworkTool):
            # After a failure this tag is set while Haystack handles its wrapping of the tool's exception.
            error = sys.exception()
            if error is not None and isinstance(value, dict) and value == {"error": str(error)}:
                span.end(error.__cause__ or error)
            else:
                span.returned(value)
        elif key == "haystack.component.input" and span.kind == "retrieval":
            span.set({attrs.RETRIEVAL_QUERY: value.get("query")})
        elif key == "haystack.agent.output" and value.get("exit_reason") == "max_agent_steps":
            note_step_limit(span)


def hook(library: Any, reporter: Reporter) -> None:
    trace = library.ProxyTracer.trace

    @wraps(trace)
    def trace_both(proxy: Any, operation_name: str, tags: Any = None, parent_span: Any = None) -> Any:
        parent = parent_span.theirs if isinstance(parent_span, _Listener) else parent_span
        theirs = trace(proxy, operation_name, tags=tags, parent_span=parent)
        ours = None if process.active is None else _span_for(reporter, operation_name, tags)
        return theirs if ours is None else _listening(theirs, ours)

    library.ProxyTracer.trace = trace_both


@contextmanager
def _listening(theirs: Any, ours: Span) -> Iterator[Any]:
    with theirs as span:
        if started(ours) is None:
            yield span
            return
        with Inside(ours):
            yield _Listener(span, ours)
        ours.end()


@catch_faults
def _span_for(reporter: Reporter, operation: str, tags: Any) -> Span | None:
    if operation == "haystack.agent.step.tool":
        return reporter.tool(tags["haystack.tool.name"], None)
    if operation == "haystack.agent.run":
        return reporter.agent(_agent_name())
    if operation == "haystack.pipeline.run":
        return reporter.step("pipeline")
    if operation == "haystack.component.run":
        is_retriever = tags["haystack.component.type"].endswith("Retriever")
        return (reporter.retrieval if is_retriever else reporter.step)(tags["haystack.component.name"])
    return None


def _agent_name() -> str:
    """Name an agent after the component or tool that it is, since it has no name of its own."""
    around = enclosing_record()
    return "Agent" if around is None else str(around.attributes.get(attrs.TOOL_NAME) or around.name)
