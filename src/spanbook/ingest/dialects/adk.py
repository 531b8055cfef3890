"""Google's Agent Development Kit."""

from spanbook.ingest.dialects import payloads
from spanbook.ingest.dialects.editing import rename
from spanbook.model import attrs
from spanbook.model.records import Span

_OWN = "gcp.vertex.agent"
MARKS = ()
SCOPES = (_OWN,)

_TOOL_NAMES = {f"{_OWN}.tool_call_args": attrs.TOOL_ARGUMENTS, f"{_OWN}.tool_response": attrs.TOOL_RESULT}
_REQUEST, _RESPONSE = f"{_OWN}.llm_request", f"{_OWN}.llm_response"
# With content capture off it writes these, which would make every call look the same.
_PLACEHOLDERS = ("{}", "N/A", "<not serializable>", "<not specified>")


def translate(span: Span) -> None:
    attributes = span.attributes
    for name in (*_TOOL_NAMES, _REQUEST, _RESPONSE):
        if attributes.get(name) in _PLACEHOLDERS:
            del attributes[name]
    if attributes.get("gen_ai.system") == _OWN:
        del attributes["gen_ai.system"]
    if attributes.get(attrs.TOOL_NAME) == "(merged tools)":
        # It only bundles the results of parallel calls, which have spans of their own.
        span.kind = span.kind or "other"
    rename(attributes, _TOOL_NAMES)
    payloads.read_request(attributes, _REQUEST)
    payloads.read_response(attributes, _RESPONSE)
