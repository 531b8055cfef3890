"""MLflow Tracing, which writes every attribute as JSON."""

from typing import Any

from spanbook.ingest.dialects import langchain, payloads
from spanbook.ingest.dialects.editing import COMMON_KINDS, discard, rename, set_kind, set_missing
from spanbook.model import attrs
from spanbook.model.records import Attributes, Span
from spanbook.model.values import as_structure, decode_json, dig

MARKS = ("mlflow.spanType",)
SCOPES = ()

_KINDS = COMMON_KINDS | {"chat_model": "llm", "workflow": "agent"}
_QUOTED = {
    "mlflow.llm.model": attrs.RESPONSE_MODEL,
    "mlflow.llm.provider": attrs.PROVIDER,
    "session.id": attrs.SESSION,
    "user.id": attrs.USER,
}
# Despite Anthropic's names for the cache, the input includes it.
_COUNTS = {
    "input_tokens": attrs.INPUT_TOKENS,
    "output_tokens": attrs.OUTPUT_TOKENS,
    "total_tokens": attrs.TOTAL_TOKENS,
    "cache_read_input_tokens": attrs.CACHE_READ_TOKENS,
    "cache_creation_input_tokens": attrs.CACHE_WRITE_TOKENS,
    "cache_creation_input_tokens_above_1hr": attrs.CACHE_WRITE_1H_TOKENS,
}
_REPEATS = ("mlflow.traceRequestId", "mlflow.spanFunctionName", "mlflow.spanLogLevel")


def translate(span: Span) -> None:
    attributes = span.attributes
    set_kind(span, _KINDS, _unquoted(attributes, "mlflow.spanType"))
    is_langchain = _unquoted(attributes, "mlflow.message.format") == "langchain"
    discard(attributes, _REPEATS)
    usage = as_structure(attributes.pop("mlflow.chat.tokenUsage", None))
    set_missing(attributes, {ours: dig(usage, theirs) for theirs, ours in _COUNTS.items()})
    set_missing(attributes, {ours: _unquoted(attributes, theirs) for theirs, ours in _QUOTED.items()})
    if span.kind == "llm":
        rename(attributes, {"mlflow.chat.tools": attrs.TOOL_DEFINITIONS})
        discard(attributes, ("model", "tools"))
        payloads.read_request(attributes, "mlflow.spanInputs")
        if is_langchain:
            attributes[attrs.BY_LANGCHAIN] = True
            langchain.doubt_cache_writes(span)
        payloads.read_response(attributes, "mlflow.spanOutputs")
    elif span.kind == "tool":
        attributes.setdefault(attrs.TOOL_NAME, span.name)
        rename(attributes, {"mlflow.spanInputs": attrs.TOOL_ARGUMENTS, "mlflow.spanOutputs": attrs.TOOL_RESULT})
        langchain.unwrap_tool_result(span)


def _unquoted(attributes: Attributes, name: str) -> Any:
    value = attributes.pop(name, None)
    try:
        return decode_json(value) if isinstance(value, str) else value
    except ValueError:
        return value
