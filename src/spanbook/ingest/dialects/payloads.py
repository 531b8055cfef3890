"""A provider's own request, response and usage objects, which several instrumentations copy into an attribute."""

from typing import Any

import msgspec

from spanbook.ingest.dialects import langchain
from spanbook.ingest.dialects.editing import as_json, set_missing
from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.model.values import as_count, as_list, as_structure, as_text, decode_json, dig
from spanbook.pricing.extras import INNER_CALLS, add_extras
from spanbook.pricing.replies import reply_attributes

_ABSENT = msgspec.Raw(b"null")
_OF_THE_OUTPUT = (attrs.OUTPUT_TOKENS, attrs.REASONING_TOKENS, attrs.REPORTED_USD)


class _Request(msgspec.Struct):
    model: Any = None
    messages: msgspec.Raw = _ABSENT
    input: msgspec.Raw = _ABSENT
    contents: msgspec.Raw = _ABSENT
    system: msgspec.Raw = _ABSENT
    instructions: msgspec.Raw = _ABSENT
    tools: msgspec.Raw = _ABSENT


_REQUEST = msgspec.json.Decoder(_Request)


def read_request(attributes: Attributes, name: str) -> None:
    """Replace the attribute that holds a request, or only its messages, with ours. Anything else stays."""
    payload = attributes.get(name)
    if not isinstance(payload, str):
        return
    if payload.startswith("["):
        attributes.setdefault(attrs.INPUT_MESSAGES, attributes.pop(name))
        return
    try:
        request = decode_json(payload, _REQUEST)
    except ValueError:
        return
    if messages := _first_text(request.messages, request.input, request.contents):
        del attributes[name]
        prompt = messages if messages.startswith("[") else f'[{{"role":"user","content":{messages}}}]'
        found = {
            attrs.INPUT_MESSAGES: prompt,
            attrs.SYSTEM_INSTRUCTIONS: _first_text(request.system, request.instructions),
            attrs.TOOL_DEFINITIONS: _first_text(request.tools),
            attrs.REQUEST_MODEL: as_text(request.model),
        }
        set_missing(attributes, found)


def read_response(attributes: Attributes, name: str) -> None:
    """Replace the attribute that holds a response, or only its message, with ours. Call it once counts are in place."""
    response = as_structure(attributes.get(name))
    if isinstance(response, dict) and "generations" in response:
        response = langchain.as_response(response)
    if not isinstance(response, dict):
        return
    usage = response.get("usage") or response.get("usage_metadata")
    # A bare message or a structured answer may have an `id` or a `model` too, and those are content.
    if isinstance(usage, dict) or dig(response, "choices", 0, "message") or response.get("object") == "response":
        found = {
            attrs.RESPONSE_ID: as_text(response.get("id") or response.get("response_id") or response.get("responseId")),
            attrs.RESPONSE_MODEL: as_text(response.get("model") or response.get("model_version")),
            attrs.SERVICE_TIER: as_text(response.get("service_tier")),
        }
        set_missing(attributes, found)
        add_raw_usage(attributes, usage, response)
    if (message := _message_of(response)) is not None:
        del attributes[name]
        attributes[attrs.OUTPUT_MESSAGES] = as_json([message])


def add_raw_usage(attributes: Attributes, raw: Any, reply: dict[str, Any] | None = None) -> None:
    """Read the provider's own usage, which has splits that instrumentations leave out, such as 1-hour writes."""
    try:
        found = reply_attributes(reply or {}, as_structure(raw))
    except ValueError:
        return
    output, prompt = (as_count(attributes.get(name)) for name in (attrs.OUTPUT_TOKENS, attrs.INPUT_TOKENS))
    reported = found.get(attrs.OUTPUT_TOKENS, 0)
    same_output = output in (None, reported, reported - found.get(attrs.REASONING_TOKENS, 0))
    cached = found.get(attrs.CACHE_READ_TOKENS, 0) + found.get(attrs.CACHE_WRITE_TOKENS, 0)
    if prompt not in (None, found.get(attrs.INPUT_TOKENS), found.get(attrs.INPUT_TOKENS, 0) - cached):
        return
    if not same_output:
        found = {name: value for name, value in found.items() if name not in _OF_THE_OUTPUT}
    add_extras(attributes, found.pop(attrs.USAGE_EXTRAS, {}))
    attributes |= {name: value for name, value in found.items() if value or name not in attributes}
    # The sender's total was of its own counts.
    attributes.pop(attrs.TOTAL_TOKENS, None)


def read_usage_again(attributes: Attributes) -> None:
    """Correct a stored call's counts from the usage object that was kept with it."""
    if isinstance(raw := attributes.get(attrs.RAW_USAGE), dict):
        # Only its numbers were kept, so the kinds of its inner calls are no longer known.
        add_raw_usage(attributes, {name: value for name, value in raw.items() if name != "iterations"})
        attributes[attrs.RAW_USAGE] = raw
        inner = sum(as_count(dig(each, "output_tokens")) or 0 for each in as_list(raw.get("iterations")))
        # At the wire, each has a span of its own.
        if inner > (as_count(raw.get("output_tokens")) or inner) and attrs.NEARNESS not in attributes:
            add_extras(attributes, {INNER_CALLS: 1})


def _first_text(*values: msgspec.Raw) -> str | None:
    return next((bytes(value).decode() for value in values if value != _ABSENT), None)


def _message_of(response: dict[str, Any]) -> Any:
    if "role" in response:
        return response
    if isinstance(response.get("output"), list):
        return {"role": "assistant", "content": response["output"]}
    return dig(response, "choices", 0, "message") or dig(response, "candidates", 0, "content")
