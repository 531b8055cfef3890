"""Note what analysis needs from a model call's messages: its tool calls and results, and the size of its prompt."""

from typing import Any

import msgspec

from spanbook.ingest.dialects.editing import as_json
from spanbook.model import attrs
from spanbook.model.message_parts import Json, genai_message
from spanbook.model.records import Attributes
from spanbook.model.tool_sizes import tool_sizes
from spanbook.model.values import as_list, as_structure, as_text, decode_json

# Only the ends of a long conversation are looked at, so the rest is never built.
_UNREAD_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])


def note_conversation(attributes: Attributes, *, whole: bool) -> None:
    """Take what analysis needs from a model call's messages. Unless they are `whole`, a result may be missing."""
    if attrs.TOOL_REQUESTS not in attributes and attrs.OUTPUT_MESSAGES in attributes:
        first_choice = _items(attributes[attrs.OUTPUT_MESSAGES])[:1]
        if requests := [request for item in first_choice for request in _requests(genai_message(_message(item)))]:
            attributes[attrs.TOOL_REQUESTS] = requests
    if attrs.TOOL_ANSWERS not in attributes and (prompt := _items(attributes.get(attrs.INPUT_MESSAGES))):
        system, context = attributes.get(attrs.SYSTEM_INSTRUCTIONS), prompt
        if (first := _message(prompt[0])).get("role") in ("system", "developer"):
            system, context = prompt[0], prompt[1:]
            attributes.setdefault(attrs.SYSTEM_INSTRUCTIONS, first.get("parts") or first.get("content"))
        if whole:
            attributes.setdefault(attrs.SYSTEM_BYTES, _size(system) + _size(attributes.get(attrs.TOOL_DEFINITIONS)))
            attributes.setdefault(attrs.CONTEXT_BYTES, sum(map(_size, context)))
            _note_answers(attributes, prompt)
            _note_tool_sizes(attributes)


def _note_tool_sizes(attributes: Attributes) -> None:
    """Note the tools' sizes on a tool loop's first call. Without an answer, no tool is known to be unused."""
    tools = attributes.get(attrs.TOOL_DEFINITIONS)
    if tools and attrs.OUTPUT_MESSAGES in attributes and not attributes.get(attrs.TOOL_ANSWERS):
        text = tools if isinstance(tools, str) else as_json(tools)
        if isinstance(text, str) and (sizes := tool_sizes(text.encode(errors="replace"))):
            attributes.setdefault(attrs.TOOL_SIZES, sizes)


def _size(part: Any) -> int:
    if isinstance(part, dict | list):
        part = as_json(part)
    if isinstance(part, str):
        return len(part.encode(errors="replace"))
    return len(part) if type(part) is msgspec.Raw else 0


def _note_answers(attributes: Attributes, prompt: list[Any]) -> None:
    """Note the ids of the tool results that follow the model's last turn."""
    answers: list[str] = []
    for item in map(_message, reversed(prompt)):
        if not item:
            return
        message = genai_message(item)
        results = [as_text(part["id"]) or "" for part in message["parts"] if part.get("type") == "tool_call_response"]
        if not results and message["role"] == "assistant":
            # Where calls have no ids, or are not repeated as calls, their results are often written as plain text.
            ids = [identifier for identifier, _ in _requests(message)]
            if not answers and not (ids and all(ids)):
                return
            break
        answers += results
    else:
        if not answers:
            attributes[attrs.PROMPT_OPENS] = True
    attributes[attrs.TOOL_ANSWERS] = answers


def _items(messages: Any) -> list[Any]:
    if not isinstance(messages, str):
        return as_list(messages)
    try:
        return decode_json(messages, _UNREAD_ITEMS)
    except ValueError:
        return []


def _message(item: Any) -> dict[str, Any]:
    message = as_structure(str(item, "utf-8")) if isinstance(item, msgspec.Raw) else item
    return message if isinstance(message, dict) else {}


def _requests(message: Json) -> list[list[str]]:
    """The [id, name] of each tool call."""
    calls = (part for part in message["parts"] if part.get("type") == "tool_call")
    return [[as_text(call["id"]) or "", name] for call in calls if (name := as_text(call["name"]))]
