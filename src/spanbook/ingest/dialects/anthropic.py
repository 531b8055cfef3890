"""The spans that Anthropic's own client library makes."""

from spanbook.ingest.dialects.editing import rename
from spanbook.model import attrs
from spanbook.model.records import Span

MARKS = ()
SCOPES = ("com.anthropic.sdk.",)


def translate(span: Span) -> None:
    if span.attributes.get(attrs.OPERATION) == "chat":
        # It is made right at the HTTP request, and is right where a wrapper's copy disagrees.
        span.attributes.setdefault(attrs.NEARNESS, attrs.FIRST_HAND)
    rename(span.attributes, {"anthropic.tool_result.content": attrs.TOOL_RESULT})
