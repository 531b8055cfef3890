"""Convert any provider's or framework's message to the `role` and `parts` of OpenTelemetry's GenAI conventions.

The SDK fingerprints this form. What it gives for a provider's own message must not change, or stored runs would differ
from new ones.
"""

from typing import Any

from spanbook.model.values import as_structure

Json = dict[str, Any]

_ROLES = {"model": "assistant", "ai": "assistant", "AIMessageChunk": "assistant", "human": "user", "function": "tool"}
_LANGCHAIN_TYPES = ("human", "ai", "AIMessageChunk", "system", "tool")
_CALL_TYPES = ("tool_call", "tool_use", "tool-call", "function_call", "custom_tool_call", "function")
_RESULT_TYPES = ("tool_call_response", "tool_result", "tool-result", "tool-return", "tool-error", "retry-prompt")
_TOOL_DEFINITION = frozenset({"function", "input_schema", "parameters"})
_RESULT = "tool_call_response"
# In order of preference: an item of OpenAI's Responses API has an `id` of its own beside that of its call.
_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
_NAME_KEYS = ("name", "toolName", "tool_name")
_ARGUMENT_KEYS = ("arguments", "input", "args", "action", "operation")
_RESULT_KEYS = ("response", "result", "output", "content", "error")


def as_object(value: object) -> Json:
    """The value if it is a JSON object, or else an empty one."""
    return value if type(value) is dict else {}


def objects(value: object) -> list[Json]:
    """The JSON objects in a list, or none if the value is no list."""
    return [each for each in value if type(each) is dict] if type(value) is list else []


def text_part(text: Any, kind: str = "text") -> Json:
    return {"type": kind, "content": text}


def _call_part(identifier: Any, name: Any, arguments: Any) -> Json:
    return {"type": "tool_call", "id": identifier, "name": name, "arguments": as_structure(arguments) or {}}


def _result_part(identifier: Any, result: Any, failed: bool | None = None, name: Any = None) -> Json:
    """Build the part for a tool's result. `failed` is None unless the message says."""
    part = {"type": _RESULT, "id": identifier, "response": result}
    if failed is not None:
        part["is_error"] = bool(failed)
    if name:
        part["name"] = name
    return part


def genai_message(message: Json, default_role: str = "user") -> Json:
    """Convert a message, or an item of OpenAI's Responses API. A part that is of no known form stays as it is."""
    role = message.get("role")
    if type(role) is not str:
        role, message = _unwrap(message, default_role)
    role = _ROLES.get(role, role)
    content = message.get("parts") or message.get("content") or message.get("refusal")
    if (role == "tool" and "parts" not in message) or message.get("tool_call_id"):
        return {"role": "tool", "parts": _results(message, content)}
    parts = content_parts(content)
    if len(message) > 2 or not parts:
        _add_other_fields(parts, message)
    return {"role": role, "parts": parts}


def _results(message: Json, content: Any) -> list[Json]:
    if type(content) is dict and len(message) == 2 and not _TOOL_DEFINITION.isdisjoint(content):
        return []  # Langfuse appends the definitions of tools to a prompt
    if type(content) is list and (results := [p for p in content_parts(content) if p.get("type") == _RESULT]):
        return results
    identifier = message.get("tool_call_id") or _first(message, _ID_KEYS)
    return [_result_part(identifier, message.get("content"), message.get("status") == "error" or None)]


def _add_other_fields(parts: list[Json], message: Json) -> None:
    if thought := message.get("reasoning_content") or message.get("reasoning"):
        parts.insert(0, text_part(thought, "reasoning"))
    # LangChain lists a call both beside the content and in it.
    in_content = [part["id"] for part in parts if part.get("id")] if type(message.get("content")) is list else ()
    calls = message.get("tool_calls") or message.get("toolCalls") or [message.get("function_call")]
    for call in calls if type(calls) is list else objects(as_structure(calls)):
        if type(call) is dict and (part := tool_call_part(call))["id"] not in in_content:
            parts.append(part)


def content_parts(content: Any) -> list[Json]:
    """Convert text, or a list of blocks, to message parts."""
    if type(content) is str:
        return [{"type": "text", "content": content}] if content else []
    if type(content) is not list:
        return [genai_part(content)] if type(content) is dict else []
    return [genai_part(block) if type(block) is dict else text_part(block) for block in content]


def genai_part(block: Json) -> Json:
    """Convert one block of a message's content to a part."""
    kind = block.get("type") or block.get("part_kind")
    if "text" in block and (kind or block["text"] is not None):
        is_thought = kind == "reasoning" or ("thought" in block and block["thought"])
        return {"type": "reasoning" if is_thought else "text", "content": block["text"]}
    if kind is None:
        return _keyed_part(block)
    if kind == "thinking":
        return text_part(block.get("thinking", block.get("content")), "reasoning")
    if block.get("providerExecuted"):  # it needs no result from the program
        return block | {"type": f"server_{kind}"}
    if kind in _CALL_TYPES:
        return tool_call_part(block)
    if kind in _RESULT_TYPES:
        failed = kind in ("tool-error", "retry-prompt") or block.get("is_error")
        result = _first(block, _RESULT_KEYS)
        return _result_part(_first(block, _ID_KEYS), result, failed, _first(block, _NAME_KEYS))
    if "call_id" not in block:
        return block
    if str(kind).endswith("_output"):
        return _result_part(block["call_id"], block.get("output"))
    name = block.get("name") or str(kind).removesuffix("_call")
    return _call_part(block["call_id"], name, _first(block, _ARGUMENT_KEYS))


def _keyed_part(block: Json) -> Json:
    """Convert a part of Bedrock's or Gemini's, which wrap it in a key that names its type."""
    if call := as_object(block.get("toolUse") or block.get("functionCall") or block.get("function_call")):
        return tool_call_part(call)
    if answer := as_object(block.get("toolResult")):
        failed = answer["status"] == "error" if answer.get("status") else None
        return _result_part(answer.get("toolUseId"), answer.get("content"), failed)
    if answer := as_object(block.get("functionResponse") or block.get("function_response")):
        result = answer.get("response")
        # A lone `error` key is how Gemini says to report a failure.
        failed = as_object(result).keys() == {"error"} or None
        return _result_part(answer.get("id"), result, failed, answer.get("name"))
    return block


def _unwrap(message: Json, default_role: str) -> tuple[str, Json]:
    """Find the role and the fields of a message that has no `role`."""
    kind = message.get("type")
    if type(inner := message.get("kwargs") or message.get("data") or message.get("message")) is dict:
        return (inner["role"], inner) if type(inner.get("role")) is str else _unwrap(inner, default_role)
    if kind in _LANGCHAIN_TYPES:
        return kind, message
    if kind == "reasoning" and "summary" in message:
        return "assistant", {"parts": [text_part(each.get("text"), kind) for each in objects(message["summary"])]}
    if kind is None or kind == "message":
        return {"request": "user", "response": "assistant"}.get(str(message.get("kind")), default_role), message
    if kind in ("text", "input_text"):
        return default_role, {"parts": [message]}
    return "tool" if "call_id" in message and str(kind).endswith("_output") else "assistant", {"parts": [message]}


def tool_call_part(call: Json) -> Json:
    """Convert a tool call in any form to its part."""
    if type(function := call.get("function") or call.get("custom")) is dict:
        return _call_part(call.get("id"), function.get("name"), function.get("arguments") or function.get("input"))
    return _call_part(_first(call, _ID_KEYS), _first(call, _NAME_KEYS), _first(call, _ARGUMENT_KEYS))


def _first(fields: Json, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None
