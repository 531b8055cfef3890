"""Strands Agents."""

from spanbook.ingest.dialects.editing import as_seconds, discard, set_missing
from spanbook.ingest.dialects.message_events import is_message
from spanbook.model import attrs
from spanbook.model.records import Attributes, Span
from spanbook.model.values import as_structure, dig

MARKS = ()
SCOPES = ("strands.",)

# The provider that it names is itself.
_MISLEADING = ("gen_ai.system", attrs.PROVIDER, "gen_ai.event.start_time", "gen_ai.event.end_time")


def translate(span: Span) -> None:
    attributes = span.attributes
    discard(attributes, _MISLEADING)
    set_missing(attributes, {attrs.TTFT_SECONDS: as_seconds(attributes.pop("gen_ai.server.time_to_first_token", None))})
    operation = attributes.get(attrs.OPERATION)
    if operation == "execute_tool":
        if attributes.pop("gen_ai.tool.status", None) == "error" and span.status != "error":
            attributes[attrs.TOOL_OK] = False
        for event in span.events:
            set_missing(attributes, _tool_payload(event.name, event.attributes))
    elif "execute_event_loop_cycle" in (operation, span.name):
        span.kind = span.kind or "step"
    else:
        return
    # A cycle repeats the whole conversation of the model call inside it.
    span.events = tuple(event for event in span.events if not is_message(event.name))


def _tool_payload(name: str, fields: Attributes) -> Attributes:
    if name == "gen_ai.tool.message":
        return {attrs.TOOL_ARGUMENTS: fields.get("content")}
    if name == "gen_ai.choice":
        return {attrs.TOOL_RESULT: fields.get("message")}
    return {
        attrs.TOOL_ARGUMENTS: dig(as_structure(fields.get(attrs.INPUT_MESSAGES)), 0, "parts", 0, "arguments"),
        attrs.TOOL_RESULT: dig(as_structure(fields.get(attrs.OUTPUT_MESSAGES)), 0, "parts", 0, "response"),
    }
