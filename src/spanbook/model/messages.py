"""A message of a conversation, and how to read messages from recorded content of any shape."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from spanbook.model.message_parts import Json, as_object, genai_message, genai_part
from spanbook.model.values import as_structure, as_text, dig

Role = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[object, Role] = {"system": "system", "developer": "system", "assistant": "assistant", "tool": "tool"}
# The roles of a message that is written as a pair, such as `["human", "Hello"]`.
_PAIR_ROLES = ("system", "user", "human", "assistant", "ai")
_TEXT_TYPES = ("text", "input_text", "output_text", "user-prompt", "system-prompt", "refusal")
# Words in the type of a part that holds or points to bytes, and what the note in its place calls it.
_MEDIA = {
    "image": "image", "audio": "audio", "video": "video", "document": "file", "file": "file", "blob": "file",
    "binary": "file", "inline": "file", "uri": "file", "media": "file",
}  # fmt: skip
_BYTES_KEYS = frozenset({"source", "data", "image_url", "file_data", "modality", "result"})
_MEDIA_LABELS = ("filename", "file_name", "title", "name", "mime_type", "mimeType", "media_type", "mediaType", "format")
# A JSON string that is base64, and too long to be an id or a hash.
_ENCODED = r'"(?:data:[\w/+.-]+;base64,)?(?=[^"]{0,999}\d)[A-Za-z0-9+/=_-]{1000,}"'
_SILENT_TYPES = ("redacted_thinking", "item_reference", "cachePoint", "step-start", "thoughtSignature", "")


class Message(Struct, omit_defaults=True, gc=False):
    """One thing that was said. In a run's conversation, a tool's call and its result are one message, of role `tool`.

    As `read_messages` gives them they are still two: the assistant's, with `tool` set, and the tool's.
    """

    role: Role
    # For a tool, its result, or None if that was not recorded. An image or file is a note, such as `[image: a.png]`.
    text: str | None = None
    reasoning: str | None = None
    tool: str | None = None
    arguments: Any = None
    call_id: str | None = None
    failed: bool = False
    # The span that it was first seen on, and when. A tool's is its own span, if it has one.
    span: str = ""
    time_ns: int = 0
    # The name and span of its agent. `depth` is 0 in the main conversation, 1 in a sub-agent's, and so on.
    agent: str | None = None
    agent_span: str = ""
    depth: int = 0
    # Said before this run, and only sent again in it.
    is_history: bool = False


class Chain(Struct, eq=False):
    """A recorded list, as the list that it extends and the items that it adds. Lists share their common start."""

    earlier: "Chain | None"
    added: list[Any]

    def items(self) -> list[Any]:
        links, link = [self], self
        while link.earlier is not None:
            links.append(link := link.earlier)
        return [item for link in reversed(links) for item in link.added]


def unchained(content: Any) -> Any:
    return content.items() if isinstance(content, Chain) else content


def read_messages(content: Any, role: Role = "user") -> list[Message]:
    """Read a message, a list of them or plain text. `role` is that of whatever names none."""
    if type(content) is not dict:
        content = as_structure(unchained(content))
    match content:
        case {"role": "system" | "developer" | "user" | "assistant" | "model" | "tool"}:
            return _read_message(content, role)
        case [str(named), str(text)] if named in _PAIR_ROLES:
            return _read_message({"role": named, "content": text}, role)
        case list() if any(map(_holds_messages, content)):
            return [message for item in content for message in read_messages(item, role)]
        case {"messages": list(inner)} | {"choices": [dict(inner), *_]} | {"candidates": [{"content": inner}, *_]}:
            return read_messages(inner, role)
        case dict() if _holds_messages(content):
            return _read_message(content, role)
    return [Message(role, text)] if content != [] and (text := plain_text(content)).strip() else []


def plain_text(value: Any) -> str:
    """A tool's result or other content as text: that of its blocks if it is made of blocks, or else JSON."""
    if value is None or (type(value) is str and not value.startswith('[{"type"')):
        return value or ""
    match structure := as_structure(value := unchained(value)):
        case {"type": "text" | "json" | "error-text" | "error-json" | "content", "value": inner} | [{"json": inner}]:
            return plain_text(inner)
        case {"content": [{"type": "text" | "image"}, *_] as inner}:
            return plain_text(inner)
    blocks = structure if type(structure) is list else [structure]
    if blocks and all(map(_is_block, blocks)):
        return "\n".join(_part_text(genai_part(block)) for block in blocks)
    return value if type(value) is str else _as_json(value)


def _holds_messages(value: Any) -> bool:
    """Whether a value is a message or a list of them, and not data that a model gave as its answer."""
    match value:
        case Chain():
            return True
        case [str(named), str()]:
            return named in _PAIR_ROLES
        case list():
            return any(map(_holds_messages, value))
        case {"role": "system" | "developer" | "user" | "assistant" | "model" | "tool"} | {"parts": list()}:
            return True
        case {"role": str(), "content": _} | {"message": {}, "finish_reason": _} | {"message": {"role": _}}:
            return True
        case {"kwargs": {"content": _}} | {"type": str(), "data": {"content": _}} | {"type": str(), "content": _}:
            return True
        case {"type": str(kind)}:  # an item of OpenAI's Responses API, or a part by itself
            return kind.endswith(("_call", "_output", "_use")) or kind in (*_TEXT_TYPES, *_SILENT_TYPES, "reasoning")
    return type(value) is dict and bool(value) and value.keys() <= {"content", "tool_calls"}


def _read_message(item: Json, role: Role) -> list[Message]:
    message = genai_message(item, role)
    results, texts, thoughts, calls = [], [], [], []
    for part in _flattened(message["parts"]):
        kind = part.get("type")
        if kind == "tool_call":
            name = as_text(part["name"]) or "tool"
            calls.append(Message("assistant", tool=name, arguments=part["arguments"], call_id=as_text(part["id"])))
        elif kind == "tool_call_response":
            results.append(_result(part, item))
        elif kind == "reasoning" or "reasoningContent" in part:
            thoughts.append(plain_text(part.get("content") or dig(part, "reasoningContent", "reasoningText", "text")))
        else:
            texts.append(_part_text(part))
    if texts and calls:  # OpenLLMetry repeats each of LangChain's tool calls as text
        ids = [call.call_id for call in calls if call.call_id]
        texts = [text for text in texts if not text.startswith("{") or dig(as_structure(text), "id") not in ids]
    text, reasoning = "\n".join(filter(str.strip, texts)), "\n".join(filter(None, thoughts))
    said = [Message(_ROLES.get(message["role"], "user"), text, reasoning or None)] if text or reasoning else []
    return results + said + calls


def _result(part: Json, item: Json) -> Message:
    response, name = part["response"], as_text(part.get("name") or item.get("name"))
    failed = bool(part.get("is_error")) or as_object(response).get("type") in ("error-text", "error-json")
    text = None if response is None else plain_text(response)
    return Message("tool", text, tool=name, call_id=as_text(part["id"]), failed=failed)


def _flattened(parts: list[Json]) -> Iterator[Json]:
    """Replace a part that is itself a message, as the items of a reply from OpenAI's Responses API are, by its own."""
    for part in parts:
        is_message = "role" in part or "parts" in part or (part.get("type") == "reasoning" and "summary" in part)
        yield from genai_message(part)["parts"] if is_message else [part]


def _kind(part: Json) -> str:
    return str(part.get("type") or part.get("part_kind") or next((key for key in part if part[key]), ""))


def _is_block(value: Any) -> bool:
    if type(value) is not dict:
        return False
    if _kind(value) in _TEXT_TYPES:
        return "type" in value or len(value) == 1
    has_bytes = not _BYTES_KEYS.isdisjoint(value | as_object(value.get(_kind(value))))
    return has_bytes and _media_note(value) is not None


def _part_text(part: Json) -> str:
    kind = _kind(part)
    if kind in _TEXT_TYPES:
        return plain_text(part.get("content", part.get("refusal")))
    if kind in _SILENT_TYPES:
        return ""
    return _media_note(part) or _as_json(part)


def _as_json(value: Any) -> str:
    return re.sub(_ENCODED, '"[encoded data]"', msgspec.json.encode(value).decode())


def _media_note(part: Json) -> str | None:
    kind = _kind(part)
    words = f"{part.get('modality')} {kind}".lower()
    if (noun := next((noun for word, noun in _MEDIA.items() if word in words), None)) is None or "search" in words:
        return None
    fields = as_object(part.get("source")) | as_object(part.get(kind)) | part
    label = next((fields[key][:200] for key in _MEDIA_LABELS if type(fields.get(key)) is str), None)
    return f"[{noun}: {label}]" if label else f"[{noun}]"
