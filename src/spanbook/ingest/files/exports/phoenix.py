"""Phoenix's spans: rows of its data frame, or objects from its API and pages. They hold OpenInference's attributes."""

from collections.abc import Iterator
from typing import Any

from spanbook.ingest.dialects import langchain
from spanbook.ingest.files.exports import building
from spanbook.ingest.files.exports.building import Source, as_payload, first, structure
from spanbook.model.message_parts import Json, as_object, objects
from spanbook.model.records import Attributes, Record

SHAPES = (
    "context.span_id context.trace_id", "context/span_id span_kind status_code", "context/spanId spanKind",
    "span_kind attributes/openinference/span",
)  # fmt: skip

# Their keys are the user's, so they stay one value.
_WHOLE = ("metadata", ".value", "_parameters", ".parameters", ".json_schema", ".arguments", ".variables", ".content")
# In a CSV file, the columns that hold lists or objects. Any other may be text that only looks like one.
_NESTED = ("_messages", "documents", ".tools", ".embeddings", ".prompts", ".choices", ".token_count", "_details")
_DEEPEST = 12


def read(item: Json, _: Source) -> Iterator[Record]:
    context = as_object(item.get("context")) or item
    span = building.new_span(
        first(context, "context.trace_id", "trace_id", "traceId"),
        first(context, "context.span_id", "span_id", "spanId"),
        first(item, "parent_id", "parentId", "parent_span_id"),
        item.get("name"),
        first(item, "start_time", "startTime"),
        first(item, "end_time", "endTime"),
    )
    span.origin = "phoenix"
    given = {key.removeprefix("attributes."): value for key, value in item.items() if key.startswith("attributes.")}
    for name, value in (given | as_object(structure(item.get("attributes")))).items():
        _flatten(name, structure(value) if name.endswith(_NESTED) or "." not in name else value, span.attributes)
    if (kind := str(first(item, "span_kind", "spanKind")).upper()) not in ("UNKNOWN", "NONE"):
        span.attributes.setdefault("openinference.span.kind", kind)
    span.events = tuple(
        building.new_event(each.get("name"), each.get("timestamp"), each.get("attributes"))
        for each in objects(structure(item.get("events")))
    )
    building.note_status(span, first(item, "status_code", "statusCode"), first(item, "status_message", "statusMessage"))
    # As the dialect does when it can see that the span is LangChain's.
    span.message = langchain.without_traceback(span.message) or span.message
    yield span


def _flatten(name: str, value: Any, flat: Attributes, depth: int = 0) -> None:
    """Undo the nesting that Phoenix gives to dotted names."""
    if name.endswith(_WHOLE) or depth == _DEEPEST:
        value = as_payload(value)
    if isinstance(value, dict) or objects(value):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _flatten(f"{name}.{key}", inner, flat, depth + 1)
    elif value is not None:
        flat[name] = value
