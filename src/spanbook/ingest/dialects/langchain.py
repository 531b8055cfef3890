"""LangChain's objects and run metadata, as they turn up inside other instrumentations' attributes."""

from typing import Any

from spanbook.ingest.dialects.editing import set_missing
from spanbook.model import attrs
from spanbook.model.records import Span
from spanbook.model.values import as_count, as_structure, as_text, dig
from spanbook.pricing.extras import UNREPORTED_WRITES, add_extras

# LangGraph puts a dozen of these on every span. They repeat what the tree shows.
BOOKKEEPING = ("langgraph_", "lc_", "ls_", "checkpoint_ns", "thread_id")
_OWN_IDS = ("lc_", "run-")
# Claude caches no shorter prompt.
_LEAST_CACHED_TOKENS = 1024


def note_metadata(span: Span, metadata: Any) -> None:
    found = {attrs.SESSION: dig(metadata, "thread_id")}
    if span.kind == "llm":
        found[attrs.PROVIDER] = dig(metadata, "ls_provider")
        found[attrs.REQUEST_MODEL] = dig(metadata, "ls_model_name")
        span.attributes[attrs.BY_LANGCHAIN] = True
    elif span.kind == "tool":
        found[attrs.TOOL_CALL_ID] = dig(metadata, "lc_tool_call_id")
    set_missing(span.attributes, {name: as_text(value) for name, value in found.items()})


def doubt_cache_writes(span: Span) -> None:
    """Make a Claude call's cost an estimate if it shows no cache writes: LangChain's total of them can be a false 0."""
    attributes = span.attributes
    is_claude = "claude" in str(attributes.get(attrs.REQUEST_MODEL) or attributes.get(attrs.RESPONSE_MODEL))
    may_be_cached = is_claude and (as_count(attributes.get(attrs.INPUT_TOKENS)) or 0) >= _LEAST_CACHED_TOKENS
    if may_be_cached and not as_count(attributes.get(attrs.CACHE_WRITE_TOKENS)):
        attributes.pop(attrs.CACHE_WRITE_TOKENS, None)
        add_extras(attributes, {UNREPORTED_WRITES: 1})


def without_traceback(message: str) -> str:
    """Cut off the traceback that LangChain adds to an error's message."""
    return message.partition("Traceback (most recent")[0]


def unwrap_tool_result(span: Span) -> None:
    """Take the result out of a ToolMessage, whose ids would hide that two results are the same."""
    result = as_structure(span.attributes.get(attrs.TOOL_RESULT))
    message = dig(result, "data") or dig(result, "kwargs") or result
    if identifier := as_text(dig(message, "tool_call_id")):
        span.attributes[attrs.TOOL_RESULT] = message.get("content")
        span.attributes.setdefault(attrs.TOOL_CALL_ID, identifier)
        if message.get("status") == "error":
            span.attributes.setdefault(attrs.TOOL_OK, False)


def as_response(result: dict[str, Any]) -> dict[str, Any] | None:
    """An LLMResult in the shape of a provider's response."""
    message = dig(result, "generations", 0, 0, "message")
    message = dig(message, "kwargs") or message
    if not isinstance(message, dict):
        return None
    metadata, own_id = message.get("response_metadata"), str(message.get("id") or "")
    return {
        "id": dig(metadata, "id") or (None if own_id.startswith(_OWN_IDS) else own_id),
        "model": dig(metadata, "model_name"),
        "service_tier": dig(metadata, "service_tier"),
        "usage": dig(metadata, "token_usage") or dig(metadata, "usage"),
        "choices": [{"message": {"role": "assistant"} | {key: message.get(key) for key in ("content", "tool_calls")}}],
    }
