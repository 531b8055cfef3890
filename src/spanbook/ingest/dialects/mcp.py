"""The Model Context Protocol's conventions. A tool call has a client's span, and the server's inside it."""

from spanbook.model import attrs
from spanbook.model.records import OWN_SCOPE, Span

MARKS = (attrs.MCP_METHOD,)
SCOPES = ()


def translate(span: Span) -> None:
    attributes = span.attributes
    if attributes[attrs.MCP_METHOD] != attrs.MCP_TOOL_CALL or span.scope == OWN_SCOPE:
        return
    span.kind = span.kind or "tool"
    if name := span.name.partition(attrs.MCP_TOOL_CALL)[2].strip():
        attributes.setdefault(attrs.TOOL_NAME, name)
    if attributes.get(attrs.ERROR_TYPE) == attrs.MCP_TOOL_ERROR:
        attributes.setdefault(attrs.TOOL_OK, False)
