"""The ids of tool calls in GenAI messages, taken before the gate drops the messages themselves."""

from typing import Any

import msgspec

from spanbook.model.values import decode_json


class _Part(msgspec.Struct):
    type: str | None = None
    id: str | None = None
    name: str | None = None


class _Message(msgspec.Struct):
    role: str | None = None
    parts: list[_Part] | None = None


# A typed decoder skips the text of a long conversation without building it.
_MESSAGES = msgspec.json.Decoder(list[_Message])


def requested_tool_calls(output_messages: Any) -> list[list[str]]:
    """The [id, name] of each tool call in the first choice of a response."""
    first = _read(output_messages)[:1]
    parts = [part for message in first for part in message.parts or ()]
    return [[part.id or "", part.name] for part in parts if part.type == "tool_call" and part.name]


def answered_tool_calls(input_messages: Any) -> list[str] | None:
    """The ids of the tool results that follow the model's last turn. None if the prompt cannot be read."""
    messages = _read(input_messages)
    if not any(message.parts for message in messages):
        return None
    answers: list[str] = []
    for message in reversed(messages):
        results = [part.id or "" for part in message.parts or () if part.type == "tool_call_response"]
        if message.role == "assistant" and not results:
            break
        answers += results
    return answers


def _read(messages: Any) -> list[_Message]:
    try:
        if isinstance(messages, str):
            return decode_json(messages, _MESSAGES)
        return msgspec.convert(messages or [], list[_Message])
    except ValueError:
        return []
