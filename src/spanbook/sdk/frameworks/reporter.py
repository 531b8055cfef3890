"""Turn what a framework reports into spans. Model calls are left to the wire, so that each counts once."""

import sys
from collections.abc import Hashable
from typing import Any, Self, TypeVar, cast

from spanbook.model import attrs, records
from spanbook.model.tool_errors import HANDED_OFF, PAUSED, error_in, reads_as_error
from spanbook.sdk import context
from spanbook.sdk.calls import ToolCall
from spanbook.sdk.process import if_tracing
from spanbook.sdk.span_state import SpanState
from spanbook.sdk.spans import Span

S = TypeVar("S", bound=Span)

# Loaded only by `spanbook.span_processor()`.
_BRIDGE = "spanbook.sdk.otel.processor"
# A framework may never report the end of work that was cancelled. Past this many open spans, the oldest is let go.
_MOST_OPEN = 10_000


class FrameworkTool(ToolCall):
    """A tool call whose outcome is unknown until it raises, is failed, or is seen to return."""

    is_version_known = True

    @if_tracing
    def returned(self, value: Any, *, in_pieces: bool = False) -> None:
        """Note the tool's result. Unless the framework has said otherwise, the tool succeeded."""
        super().returned(value, in_pieces=in_pieces)
        record = self._open_record()
        if record is None or record.status == "error" or attrs.TOOL_OK in record.attributes:
            return
        if reads_as_error(value, only_evidence=not self.is_version_known):
            self.set({attrs.TOOL_OK: False, attrs.FAILURE_INFERRED: True, **error_in(value)})
        elif self.is_version_known:
            record.attributes[attrs.TOOL_OK] = True

    @if_tracing
    def pause(self) -> None:
        """Make this an approval, since the tool only stopped to wait for a person. It gets a new span when it runs."""
        if (record := self._open_record()) is not None:
            self.kind = record.kind = "approval"
            record.name = record.name.replace("execute_tool", "approval")
            record.attributes.pop(attrs.OPERATION, None)
            self.decide(PAUSED)

    def end(self, error: BaseException | None = None) -> None:
        record = self._open_record()
        if record and error is None and record.status != "error" and attrs.TOOL_OK not in record.attributes:
            record.attributes[attrs.OUTCOME_UNKNOWN] = True
        super().end(error)


class _Unrecorded(FrameworkTool):
    """Stands in under the OpenTelemetry bridge, where ours would come between the program's own spans."""

    def __enter__(self) -> Self:
        return self

    def start(self, parent: Span | None = None) -> Self:
        return self


class _Ended:
    """The hold of a span that has ended. Contexts in which it is still current then pass on to what came before."""

    frame = None

    def is_suspended(self) -> bool:
        return True


_ENDED: Any = _Ended()


def enclosing_record() -> records.Span | None:
    """Return the current span's record, if a framework reported that span."""
    span = context.current()
    return span.record if span and span.record and attrs.FRAMEWORK in span.record.attributes else None


def note_step_limit(agent: SpanState | None) -> None:
    """Record that an agent was stopped, or made to answer, because its turns ran out."""
    if isinstance(agent, Span) and agent.kind == "agent":
        agent.set({attrs.STOP_REASON: "max_steps"})


class Reporter:
    """Makes one framework's spans. Use each in a `with` block or, from callbacks, with `begin` and `end`."""

    def __init__(self, framework: str, is_version_known: bool) -> None:
        self._framework = framework
        self._is_version_known = is_version_known
        self._open: dict[Hashable, Span] = {}

    def agent(self, name: str) -> Span:
        known = {attrs.OPERATION: "invoke_agent", attrs.AGENT_NAME: name}
        return self.span(Span, f"invoke_agent {name}", "agent", known)

    def step(self, name: str = "") -> Span:
        return self.span(Span, name, "step", {})

    def retrieval(self, name: str, query: Any = None) -> Span:
        known = {attrs.OPERATION: "retrieval", attrs.RETRIEVAL_QUERY: query}
        return self.span(Span, f"retrieval {name}", "retrieval", known)

    def tool(self, name: str, arguments: Any, call_id: str | None = None) -> FrameworkTool:
        known = {
            attrs.OPERATION: "execute_tool",
            attrs.TOOL_NAME: name,
            attrs.TOOL_ARGUMENTS: arguments,
            attrs.TOOL_CALL_ID: call_id,
        }
        call = self.span(FrameworkTool, f"execute_tool {name}", "tool", known)
        call.is_version_known = self._is_version_known
        return call

    def handoff(self, target: str, source: Span | None = None) -> None:
        """Record that an agent, by default the current one, hands the conversation to another."""
        self.span(Span, f"handoff {target}", "step", {attrs.DECISION: HANDED_OFF}).start(source).end()

    def begin(self, key: Hashable, span: Span, parent: Span | None = None, *, is_current: bool = True) -> None:
        """Start a span under `parent`, or else the current span, and make it current until `end` is given its key."""
        if span.start(parent).record is None:
            return
        if is_current:
            context.variable.set(span)
        self._open[key] = span
        if len(self._open) > _MOST_OPEN:
            self._open.pop(next(iter(self._open)), None)

    def find(self, key: Hashable) -> Span | None:
        return self._open.get(key)

    def find_tool(self, key: Hashable) -> FrameworkTool | None:
        return span if isinstance(span := self._open.get(key), FrameworkTool) else None

    def end(self, key: Hashable, error: BaseException | str | None = None) -> None:
        """End the span with this key, if there is one, from any thread or task. Text is a failure's message."""
        if (span := self._open.pop(key, None)) is None:
            return
        if isinstance(error, str):
            span.fail(error)
        span.end(None if isinstance(error, str) else error)
        span.hold = _ENDED
        if context.variable.get() is span:
            context.variable.set(context.current())

    def span(self, span_type: type[S], name: str, kind: str, known: dict[str, Any]) -> S:
        """Make an unstarted span with the `known` attributes."""
        if _BRIDGE in sys.modules:
            return cast(S, _Unrecorded(name, kind, None))
        return span_type(name, kind, {**known, attrs.FRAMEWORK: self._framework})
