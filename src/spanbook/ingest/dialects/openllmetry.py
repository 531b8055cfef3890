"""OpenLLMetry, from Traceloop. Its model calls follow the GenAI conventions, and its decorators do not."""

from contextlib import suppress
from urllib.parse import urlsplit

from spanbook.ingest.dialects import genai, langchain
from spanbook.ingest.dialects.editing import (
    as_json,
    discard,
    keyword_arguments,
    numbered,
    rename,
    set_kind,
    take_prefixed,
)
from spanbook.model import attrs
from spanbook.model.records import Attributes, Span
from spanbook.model.values import as_structure, dig
from spanbook.pricing.extras import OVERSTATED_OUTPUT, add_extras

_KIND = "traceloop.span.kind"
_PROPERTY = "traceloop.association.properties."
_API_BASE = "gen_ai.openai.api_base"
MARKS = (
    _KIND,
    _API_BASE,
    "traceloop.workflow.name",
    _PROPERTY + "session_id",
    _PROPERTY + "user_id",
    "llm.request.type",
    "gen_ai.prompt.0.role",
)
# It adds the count in a stream's first event to that in its last, which includes it.
_ANTHROPIC_SCOPE = "opentelemetry.instrumentation.anthropic"
SCOPES = (_ANTHROPIC_SCOPE,)

_KINDS = {"workflow": "agent", "agent": "agent", "tool": "tool"}
_NAMES = {
    _PROPERTY + "session_id": attrs.SESSION,
    _PROPERTY + "conversation_id": attrs.SESSION,
    _PROPERTY + "user_id": attrs.USER,
    "traceloop.workflow.name": attrs.WORKFLOW_NAME,
    "llm.usage.total_tokens": attrs.TOTAL_TOKENS,
}
_TOOL_NAMES = {
    "traceloop.entity.name": attrs.TOOL_NAME,
    "traceloop.entity.input": attrs.TOOL_ARGUMENTS,
    "traceloop.entity.output": attrs.TOOL_RESULT,
}
_REPEATS = ("gen_ai.task.input", "gen_ai.task.output", "gen_ai.task.name", "traceloop.entity.path")
# Releases before the GenAI conventions wrote one attribute per field of each message.
_FLATTENED = {"gen_ai.prompt.": attrs.INPUT_MESSAGES, "gen_ai.completion.": attrs.OUTPUT_MESSAGES}


def translate(span: Span) -> None:
    attributes = span.attributes
    rename(attributes, _NAMES)
    if _KIND in attributes:
        set_kind(span, _KINDS, attributes.pop(_KIND))
        discard(attributes, _REPEATS)
    elif request_type := attributes.pop("llm.request.type", None):
        span.kind = span.kind or "llm"
        attributes.setdefault(attrs.OPERATION, "embeddings" if request_type == "embedding" else "chat")
    if span.kind == "tool":
        _tool_call(span)
    if _PROPERTY + "ls_integration" in attributes or _PROPERTY + "langgraph_step" in attributes:
        names = [name for name in attributes if name.removeprefix(_PROPERTY).startswith(langchain.BOOKKEEPING)]
        langchain.note_metadata(span, {name.removeprefix(_PROPERTY): attributes.pop(name) for name in names})
        genai.rename_aliases(attributes)
        langchain.doubt_cache_writes(span)
    if span.scope == _ANTHROPIC_SCOPE and _was_streamed(attributes):
        add_extras(attributes, {OVERSTATED_OUTPUT: 1})
    if isinstance(base := attributes.pop(_API_BASE, None), str):
        with suppress(ValueError):
            attributes.setdefault(attrs.ROUTE, urlsplit(base).hostname)
    for prefix, name in _FLATTENED.items():
        if prefix + "0.role" in attributes:
            attributes[name] = as_json([_message(flat) for flat in numbered(take_prefixed(attributes, prefix))])


def _was_streamed(attributes: Attributes) -> bool:
    """Whether an Anthropic call streamed. `messages.stream` sets no flag, but only streams put usage before model."""
    order = [name for name in attributes if name in (attrs.OUTPUT_TOKENS, attrs.RESPONSE_MODEL)]
    return attrs.OUTPUT_TOKENS in order and (
        attributes.get("gen_ai.is_streaming") is True or order == [attrs.OUTPUT_TOKENS, attrs.RESPONSE_MODEL]
    )


def _tool_call(span: Span) -> None:
    attributes = span.attributes
    rename(attributes, _TOOL_NAMES)
    arguments = keyword_arguments(attributes.get(attrs.TOOL_ARGUMENTS))
    # Under LangChain, both come wrapped in the callback's own arguments, which differ on every call.
    if dig(arguments, "input_str") is not None:
        arguments = arguments.get("inputs") or arguments["input_str"]
        if (output := dig(as_structure(attributes.get(attrs.TOOL_RESULT)), "output")) is not None:
            attributes[attrs.TOOL_RESULT] = output
            langchain.unwrap_tool_result(span)
    attributes[attrs.TOOL_ARGUMENTS] = arguments


def _message(flat: Attributes) -> Attributes:
    if calls := numbered(take_prefixed(flat, "tool_calls.")):
        flat["tool_calls"] = [{"type": "tool_call"} | call for call in calls]
    if isinstance(content := as_structure(flat.get("content")), list):
        flat["content"] = content
    return flat
