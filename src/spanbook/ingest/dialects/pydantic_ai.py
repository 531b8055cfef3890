"""pydantic-ai. It follows the GenAI conventions, but for these names in its older instrumentation versions."""

from spanbook.ingest.dialects.editing import rename
from spanbook.model import attrs
from spanbook.model.records import Span

MARKS = ()
SCOPES = ("pydantic-ai",)

_NAMES = {"tool_arguments": attrs.TOOL_ARGUMENTS, "tool_response": attrs.TOOL_RESULT, "agent_name": attrs.AGENT_NAME}


def translate(span: Span) -> None:
    if "agent_name" in span.attributes:
        span.kind = span.kind or "agent"
    rename(span.attributes, _NAMES)
