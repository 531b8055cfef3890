"""What one span says about the call that it describes."""

from spanbook.model import attrs
from spanbook.model.records import OWN_SCOPE, Span
from spanbook.model.values import as_count, as_flag, as_text

# The numbers of the spans that are copies of one attempt, and the attempts of one call in order.
Copies = list[int]
Group = list[Copies]


def has_failed(span: Span) -> bool:
    return span.status == "error" or (
        attrs.TOOL_OK in span.attributes and as_flag(span.attributes[attrs.TOOL_OK]) is False
    )


def is_cached(span: Span) -> bool:
    """Whether a local cache or a replay gave the answer."""
    return attrs.CACHED_LOCALLY in span.attributes and bool(as_flag(span.attributes[attrs.CACHED_LOCALLY]))


def provider_id(span: Span) -> str | None:
    """The id that the provider gave to this response or tool call. A cached answer only repeats another's."""
    if is_cached(span):
        return None
    identifier = span.attributes.get(attrs.RESPONSE_ID if span.kind == "llm" else attrs.TOOL_CALL_ID)
    return identifier if isinstance(identifier, str) and identifier else None


def tool_name(span: Span) -> str:
    return as_text(span.attributes.get(attrs.TOOL_NAME)) or span.name.removeprefix("execute_tool ")


def nearness(span: Span) -> int:
    return as_count(span.attributes[attrs.NEARNESS]) or 0 if attrs.NEARNESS in span.attributes else 0


def is_inferred(span: Span) -> bool:
    return attrs.INFERRED in span.attributes and bool(as_flag(span.attributes[attrs.INFERRED]))


def reports_outcome(tool: Span) -> bool:
    """Whether a span was made around the tool itself, by code that reports whether the tool failed."""
    if is_inferred(tool) or attrs.FAILURE_INFERRED in tool.attributes:
        return False
    return tool.scope == OWN_SCOPE or tool.status == "error" or tool.attributes.get(attrs.TOOL_OK) is not None


def source_of(span: Span) -> tuple[str, int]:
    """Identify a span's source: the result is equal for spans that one instrumentation made in one way."""
    return str(span.attributes.get(attrs.FRAMEWORK, span.scope)), nearness(span)
