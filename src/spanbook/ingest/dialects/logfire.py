"""Pydantic Logfire, which sends its log lines as spans and a streamed call as two."""

from collections.abc import Iterator

from spanbook.ingest.dialects.editing import discard, rename, set_missing
from spanbook.model import attrs
from spanbook.model.records import Log, Record, Span, severity_level
from spanbook.model.values import as_count, as_structure, as_text, dig

SPAN_TYPE = "logfire.span_type"
MARKS = (SPAN_TYPE, "logfire.json_schema")
SCOPES = ()

_NAMES = {"code.filepath": "code.file.path", "code.lineno": "code.line.number", "code.function": "code.function.name"}
_PRESENTATION = (SPAN_TYPE, "logfire.msg_template", "logfire.json_schema", "logfire.level_num")


def is_work(span: Span) -> bool:
    """Whether a span is work, and not a log line or the notice that a span has begun."""
    kind = span.attributes[SPAN_TYPE]
    return kind != "pending_span" and (kind != "log" or _is_model_call(span))


def as_logs(span: Span) -> Iterator[Record]:
    attributes = span.attributes
    if attributes[SPAN_TYPE] == "log":
        number = min(max(as_count(attributes.get("logfire.level_num")) or 9, 1), 24)
        _tidy(span)
        for event in span.events:
            attributes |= event.attributes
        log = Log(span.start_ns, severity_level(number), span.name, attributes)
        log.body, log.resource = attributes.pop("logfire.msg", None), span.resource
        log.scope, log.origin = span.scope, span.origin
        if span.parent_id is not None:
            log.trace_id, log.span_id = span.trace_id, span.parent_id
        yield log


def translate(span: Span) -> None:
    if _is_model_call(span):
        _model_call(span)
    _tidy(span)


def _is_model_call(span: Span) -> bool:
    return "request_data" in span.attributes and span.scope.startswith("logfire.")


def _tidy(span: Span) -> None:
    rename(span.attributes, _NAMES)
    discard(span.attributes, _PRESENTATION)
    if span.attributes.get("logfire.msg") == span.name:
        del span.attributes["logfire.msg"]


def _model_call(span: Span) -> None:
    attributes = span.attributes
    if attrs.REQUEST_MODEL not in attributes:
        set_missing(attributes, {attrs.REQUEST_MODEL: as_text(dig(as_structure(attributes["request_data"]), "model"))})
    # Its own name is a template, and the filled-in message of any other span may hold private values.
    span.name = f"{attributes.get(attrs.OPERATION, 'chat')} {attributes.get(attrs.REQUEST_MODEL, '')}".strip()
    discard(attributes, ("logfire.msg", "logfire.tags", "async"))
    has_response = any(name in attributes for name in (attrs.RESPONSE_MODEL, attrs.INPUT_TOKENS, "response_data"))
    if attributes.get(SPAN_TYPE) == "log":
        attributes[attrs.END_ONLY] = True
    elif span.parent_id is None and span.status != "error" and not has_response:
        # With no span around them, the two halves of a stream are in separate traces. The second is the call.
        span.kind = span.kind or "other"
    span.kind = span.kind or "llm"
