"""The OpenTelemetry GenAI conventions: their current names, their older ones and those seen in the wild."""

from spanbook.ingest.dialects import message_events, payloads
from spanbook.ingest.dialects.editing import WITHHELD, rename
from spanbook.ingest.dialects.kinds import infer_kind
from spanbook.ingest.dialects.messages import note_conversation
from spanbook.ingest.dialects.usage import note_usage
from spanbook.model import attrs
from spanbook.model.records import Attributes, Span
from spanbook.model.values import as_count, as_structure
from spanbook.pricing.usage_reader import reconcile

_USAGE = "gen_ai.usage."
_ALIASES_BY_NAME = {
    attrs.PROVIDER: ["gen_ai.system"],
    attrs.SESSION: ["session.id"],
    attrs.USER: ["enduser.id"],
    "db.system.name": ["db.system"],
    attrs.HTTP_STATUS: ["http.status_code"],
    attrs.TTFT_SECONDS: ["gen_ai.client.operation.time_to_first_chunk"],
    attrs.ASKED_TIER: ["openai.request.service_tier", "gen_ai.openai.request.service_tier"],
    attrs.SERVICE_TIER: [
        "openai.response.service_tier",
        "gen_ai.openai.response.service_tier",
        "anthropic.response.service_tier",
    ],
    attrs.INPUT_TOKENS: [_USAGE + "prompt_tokens"],
    attrs.OUTPUT_TOKENS: [_USAGE + "completion_tokens"],
    attrs.CACHE_READ_TOKENS: [
        _USAGE + "cache_read_input_tokens",
        _USAGE + "cache_read_tokens",
        _USAGE + "input_cached_tokens",
        _USAGE + "cached_tokens",
        _USAGE + "details.cache_read_tokens",
        _USAGE + "details.cache_read_input_tokens",
    ],
    attrs.CACHE_WRITE_TOKENS: [
        _USAGE + "cache_creation.input_tokens",
        _USAGE + "cache_creation_input_tokens",
        _USAGE + "cache_write_input_tokens",
        _USAGE + "cache_write_tokens",
        _USAGE + "input_cache_creation",
        _USAGE + "details.cache_write_tokens",
        _USAGE + "details.cache_creation_input_tokens",
    ],
    attrs.CACHE_WRITE_1H_TOKENS: [
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        _USAGE + "details.ephemeral_1h_input_tokens",
    ],
    attrs.REASONING_TOKENS: [
        _USAGE + "reasoning_tokens",
        _USAGE + "details.reasoning_tokens",
        _USAGE + "details.thinking_tokens",
        _USAGE + "details.thoughts_tokens",
    ],
}
# In order of preference, should a span carry several.
_ALIASES = {alias: name for name, aliases in _ALIASES_BY_NAME.items() for alias in aliases}
_ALIAS_NAMES = frozenset(_ALIASES)

_RAW_USAGE = _USAGE + "raw"


def translate(span: Span) -> None:
    attributes = span.attributes
    if span.events:
        message_events.gather(span)
    rename_aliases(attributes)
    for event in span.events:
        rename_aliases(event.attributes)
    if "deployment.environment" in span.resource:
        span.resource.setdefault(attrs.ENVIRONMENT, span.resource.pop("deployment.environment"))
    span.kind = span.kind or infer_kind(span)
    if span.kind == "llm":
        _note_model_call(span)
    elif span.kind == "tool":
        _note_tool_call(attributes)
    if span.kind != "llm" and attrs.TOTAL_TOKENS in attributes:
        reconcile(attributes, as_count(attributes[attrs.TOTAL_TOKENS]))
    if span.status == "error" and span.events:
        _note_exception(span)


def rename_aliases(attributes: Attributes) -> None:
    if not _ALIAS_NAMES.isdisjoint(attributes):
        rename(attributes, _ALIASES)


def _note_model_call(span: Span) -> None:
    attributes = span.attributes
    if _RAW_USAGE in attributes:
        payloads.add_raw_usage(attributes, attributes.pop(_RAW_USAGE))
    note_usage(attributes)
    if isinstance(reasons := attributes.get(attrs.FINISH_REASONS), str):
        attributes[attrs.FINISH_REASONS] = as_structure(reasons) if reasons.startswith("[") else [reasons]
    if attrs.INPUT_MESSAGES in attributes or attrs.OUTPUT_MESSAGES in attributes:
        note_conversation(attributes, whole=not span.dropped)


def _note_tool_call(attributes: Attributes) -> None:
    for name in (attrs.TOOL_ARGUMENTS, attrs.TOOL_RESULT):
        if attributes.get(name) in WITHHELD:
            del attributes[name]
    if attrs.TOOL_ARGUMENTS in attributes:
        # Decoded, the same arguments have the same fingerprint however they were spaced or ordered.
        attributes[attrs.TOOL_ARGUMENTS] = as_structure(attributes[attrs.TOOL_ARGUMENTS])


def _note_exception(span: Span) -> None:
    details = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    if isinstance(kind := details.get(attrs.EXCEPTION_TYPE), str):
        span.attributes.setdefault(attrs.ERROR_TYPE, kind)
    if isinstance(message := details.get(attrs.EXCEPTION_MESSAGE), str):
        span.message = span.message or message
