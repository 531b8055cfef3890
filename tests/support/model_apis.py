"""A scripted turn, as each provider's API would send it."""

import json
import re
import struct
import uuid
import zlib


def render(path, request, turn):
    """The content type and the chunks of a reply."""
    path = path.partition("?")[0]
    api = next(api for ending, api in _APIS.items() if path.endswith(ending))
    model = request.get("model") or re.search(r"/models?/([^/:]+)", path)[1]
    calls = [(_new_id("call_"), name, arguments) for name, arguments in turn.tools]
    whole, events = api(model, turn, "" if calls else turn.text, calls, request)
    if path.endswith("converse-stream"):
        return "application/vnd.amazon.eventstream", [amazon_frame(*event) for event in events]
    if request.get("stream") or path.endswith("streamGenerateContent"):
        return "text/event-stream", [event_bytes(event) for event in events]
    return "application/json", [json.dumps(whole).encode()]


def event_bytes(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def _new_id(prefix):
    return prefix + uuid.uuid4().hex


def _pieces(text):
    return [text[at : at + 5] for at in range(0, len(text), 5)]


def _chat(model, turn, text, calls, request):
    head = {"id": _new_id("chatcmpl-"), "created": 1, "model": model}
    usage = {
        "prompt_tokens": turn.prompt,
        "completion_tokens": turn.output,
        "total_tokens": turn.prompt + turn.output,
        "prompt_tokens_details": {"cached_tokens": turn.cache_read, "cache_write_tokens": turn.cache_write},
        "completion_tokens_details": {"reasoning_tokens": turn.reasoning},
    }
    finish = "tool_calls" if calls else "stop"
    message = {"role": "assistant", "content": text or None}
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _pieces(text))]
    for index, (identifier, name, arguments) in enumerate(calls):
        call = {"id": identifier, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        message.setdefault("tool_calls", []).append(call)
        deltas.append({"tool_calls": [call | {"index": index, "function": {"name": name, "arguments": ""}}]})
        pieces = _pieces(json.dumps(arguments))
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in pieces]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunk = head | {"object": "chat.completion.chunk", "usage": None}
    events = [chunk | {"choices": [choice]} for choice in choices]
    if request.get("stream_options", {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, [*events, "[DONE]"]


def _embeddings(model, turn, text, calls, request):
    data = [{"object": "embedding", "index": 0, "embedding": [0.25, 0.5]}]
    usage = {"prompt_tokens": turn.prompt, "total_tokens": turn.prompt}
    return {"object": "list", "model": model, "data": data, "usage": usage}, []


def _ollama(model, turn, text, calls, request):
    requests = [{"function": {"name": name, "arguments": arguments}} for _, name, arguments in calls]
    message = {"role": "assistant", "content": text, "tool_calls": requests}
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": turn.prompt, "eval_count": turn.output}
    return {"model": model, "message": message, **end}, []


def _responses(model, turn, text, calls, request):
    head = {"id": _new_id("resp_"), "object": "response", "created_at": 1, "model": model, "tools": []}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto"}
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    output = [
        {
            "type": "function_call",
            "id": _new_id("fc_"),
            "call_id": id_,
            "name": name,
            "arguments": json.dumps(arguments),
        }
        for id_, name, arguments in calls
    ]
    part = {"type": "output_text", "text": text, "annotations": []}
    output = output or [{"type": "message", "id": _new_id("msg_"), "role": "assistant", "content": [part]}]
    for index, item in enumerate(output):
        item["status"] = "completed"
        place = {"output_index": index, "item_id": item["id"], "content_index": 0}
        empty = {"arguments": ""} if calls else {"content": []}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        if not calls:
            events.append({"type": "response.content_part.added", **place, "part": part | {"text": ""}})
        kind = "response.function_call_arguments.delta" if calls else "response.output_text.delta"
        events += [{"type": kind, **place, "delta": piece} for piece in _pieces(item.get("arguments", text))]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    usage = {
        "input_tokens": turn.prompt,
        "output_tokens": turn.output,
        "total_tokens": turn.prompt + turn.output,
        "input_tokens_details": {"cached_tokens": turn.cache_read, "cache_write_tokens": turn.cache_write},
        "output_tokens_details": {"reasoning_tokens": turn.reasoning},
    }
    whole = head | {"status": "completed", "output": output, "usage": usage}
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _anthropic(model, turn, text, calls, request):
    usage = {
        "input_tokens": turn.prompt - turn.cache_read - turn.cache_write,
        "cache_read_input_tokens": turn.cache_read,
        "cache_creation_input_tokens": turn.cache_write,
        "cache_creation": {
            "ephemeral_5m_input_tokens": turn.cache_write - turn.cache_write_1h,
            "ephemeral_1h_input_tokens": turn.cache_write_1h,
        },
        "output_tokens": turn.output,
    }
    head = {"id": _new_id("msg_"), "type": "message", "role": "assistant", "model": model}
    blocks = [{"type": "tool_use", "id": id_, "name": name, "input": arguments} for id_, name, arguments in calls]
    blocks = blocks or [{"type": "text", "text": text}]
    events = [{"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}}]
    for index, block in enumerate(blocks):
        if calls:
            deltas = [
                {"type": "input_json_delta", "partial_json": each} for each in _pieces(json.dumps(block["input"]))
            ]
        else:
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(text)]
        empty = {"input": {}} if calls else {"text": ""}
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    events += [
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": turn.output // 2}},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": turn.output, "input_tokens": None}},
        {"type": "message_stop"},
    ]
    return head | stop | {"content": blocks, "usage": usage}, events


def _gemini(model, turn, text, calls, request):
    head = {"responseId": _new_id(""), "modelVersion": model}
    usage = {
        "promptTokenCount": turn.prompt,
        "cachedContentTokenCount": turn.cache_read,
        "candidatesTokenCount": turn.output - turn.reasoning,
        "thoughtsTokenCount": turn.reasoning,
        "totalTokenCount": turn.prompt + turn.output,
    }

    def reply(parts, is_last):
        candidate = {"content": {"role": "model", "parts": parts}} | ({"finishReason": "STOP"} if is_last else {})
        return head | {
            "candidates": [candidate],
            "usageMetadata": usage | ({} if is_last else {"candidatesTokenCount": 1}),
        }

    asked = [{"functionCall": {"name": name, "args": arguments}} for _, name, arguments in calls]
    groups = [asked] if asked else [[{"text": piece}] for piece in _pieces(text)]
    return reply(asked or [{"text": text}], True), [reply(parts, parts is groups[-1]) for parts in groups]


def _bedrock(model, turn, text, calls, request):
    usage = {
        "inputTokens": turn.prompt - turn.cache_read - turn.cache_write,
        "cacheReadInputTokens": turn.cache_read,
        "cacheWriteInputTokens": turn.cache_write,
        "outputTokens": turn.output,
        "totalTokens": turn.prompt + turn.output,
    }
    events = [("messageStart", {"role": "assistant"})]
    events += [("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": piece}}) for piece in _pieces(text)]
    blocks = []
    for index, (identifier, name, arguments) in enumerate(calls):
        call, place = {"toolUseId": identifier, "name": name}, {"contentBlockIndex": index}
        blocks.append({"toolUse": call | {"input": arguments}})
        events.append(("contentBlockStart", place | {"start": {"toolUse": call}}))
        pieces = _pieces(json.dumps(arguments))
        events += [("contentBlockDelta", place | {"delta": {"toolUse": {"input": piece}}}) for piece in pieces]
    stop, metadata = {"stopReason": "tool_use" if calls else "end_turn"}, {"usage": usage, "metrics": {"latencyMs": 1}}
    message = {"role": "assistant", "content": blocks or [{"text": text}]}
    return {"output": {"message": message}} | stop | metadata, [*events, ("messageStop", stop), ("metadata", metadata)]


def amazon_frame(name, event):
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = json.dumps(event).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


_APIS = {
    "/chat/completions": _chat,
    "/api/chat": _ollama,
    "/embeddings": _embeddings,
    "/responses": _responses,
    "/messages": _anthropic,
    "enerateContent": _gemini,
    "/converse": _bedrock,
    "/converse-stream": _bedrock,
}
