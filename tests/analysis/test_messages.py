"""Every provider's and framework's form of message reads as the same messages."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples

from spanbook.model.messages import Message, plain_text, read_messages

ARGUMENTS = {"city": "Oslo"}
TEXT = json.dumps(ARGUMENTS)
BYTES = "iVBORw0KGgo" * 20


def langchain(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema"], "kwargs": {"type": kind, **fields}}


# Each is: the user asks, the model thinks, speaks and calls a tool, and the tool answers.
# fmt: off
SHAPES = {
    "openai chat": [
        {"role": "user", "content": "Ask"},
        {"role": "assistant", "content": "Say", "reasoning_content": "Think", "tool_calls": [
            {"id": "c", "type": "function", "function": {"name": "weather", "arguments": TEXT}}]},
        {"role": "tool", "tool_call_id": "c", "content": [{"type": "text", "text": "Rain"}]},
    ],
    "openai responses": [
        {"role": "user", "content": [{"type": "input_text", "text": "Ask"}]},
        {"role": "assistant", "content": [
            {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "Think"}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Say"}]}]},
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "weather", "arguments": TEXT},
        {"type": "function_call_output", "call_id": "c", "output": "Rain"},
    ],
    "anthropic": [
        {"role": "user", "content": [{"type": "text", "text": "Ask", "cache_control": {"type": "ephemeral"}}]},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Think", "signature": BYTES}, {"type": "redacted_thinking", "data": BYTES},
            {"type": "text", "text": "Say"}, {"type": "tool_use", "id": "c", "name": "weather", "input": ARGUMENTS}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Rain"}]},
    ],
    "gemini": [
        {"parts": [{"text": "Ask"}]},
        {"role": "model", "parts": [
            {"text": "Think", "thought": True}, {"text": "Say"},
            {"functionCall": {"id": "c", "name": "weather", "args": ARGUMENTS}, "thoughtSignature": BYTES}]},
        {"role": "user", "parts": [{"functionResponse": {"id": "c", "name": "weather", "response": "Rain"}}]},
    ],
    "gemini's python objects": [
        {"role": "user", "parts": [{"function_call": None, "text": "Ask"}]},
        {"role": "model", "parts": [
            {"text": "Think", "thought": True}, {"text": "Say", "thought": None},
            {"text": None, "function_call": {"id": "c", "name": "weather", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"text": None, "function_response": {"id": "c", "response": "Rain"}}]},
    ],
    "bedrock": [
        {"role": "user", "content": [{"text": "Ask"}, {"cachePoint": {"type": "default"}}]},
        {"role": "assistant", "content": [
            {"reasoningContent": {"reasoningText": {"text": "Think"}}}, {"text": "Say"},
            {"toolUse": {"toolUseId": "c", "name": "weather", "input": ARGUMENTS}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "Rain"}]}}]},
    ],
    "genai parts": [
        {"role": "user", "parts": [{"type": "text", "content": "Ask"}]},
        {"role": "assistant", "parts": [
            {"type": "reasoning", "content": "Think"}, {"type": "text", "content": "Say"},
            {"type": "tool_call", "id": "c", "name": "weather", "arguments": TEXT}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "Rain"}]},
    ],
    "langchain": [[
        langchain("human", content="Ask"),
        langchain("ai", tool_calls=[{"id": "c", "name": "weather", "args": ARGUMENTS}], content=[
            {"type": "thinking", "thinking": "Think"}, {"type": "text", "text": "Say"},
            {"type": "tool_use", "id": "c", "name": "weather", "input": ARGUMENTS}]),
        {"type": "tool", "data": {"type": "tool", "content": "Rain", "tool_call_id": "c"}},
    ]],
    "vercel": [
        {"role": "user", "content": [{"type": "text", "text": "Ask"}]},
        {"role": "assistant", "content": [
            {"type": "reasoning", "text": "Think"}, {"type": "text", "text": "Say"},
            {"type": "tool-call", "toolCallId": "c", "toolName": "weather", "input": ARGUMENTS}]},
        {"role": "tool", "content": [
            {"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "Rain"}}]},
    ],
    "pydantic-ai": [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Ask"}]},
        {"kind": "response", "parts": [
            {"part_kind": "thinking", "content": "Think"}, {"part_kind": "text", "content": "Say"},
            {"part_kind": "tool-call", "tool_call_id": "c", "tool_name": "weather", "args": TEXT}]},
        {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_call_id": "c", "content": "Rain"}]},
    ],
}
MEDIA = [
    ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{BYTES}"}}, "[image]"),
    ({"type": "input_audio", "input_audio": {"data": BYTES, "format": "wav"}}, "[audio: wav]"),
    ({"type": "input_file", "filename": "a.pdf", "file_data": BYTES}, "[file: a.pdf]"),
    ({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": BYTES}}, "[image: image/png]"),
    ({"type": "image", "mimeType": "image/png", "data": BYTES}, "[image: image/png]"),
    ({"inlineData": {"mimeType": "image/png", "data": BYTES}}, "[file: image/png]"),
    ({"image": {"format": "png", "source": {"bytes": BYTES}}}, "[image: png]"),
    ({"type": "blob", "modality": "image", "mime_type": "image/png", "content": BYTES}, "[image: image/png]"),
    ({"type": "image_generation_call", "result": BYTES}, "[image]"),
]
# fmt: on


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_reads_the_same(shape):
    read = [(m.role, m.text, m.reasoning, m.arguments, m.call_id) for m in read_messages(json.dumps(SHAPES[shape]))]
    assert read == [
        ("user", "Ask", None, None, None),
        ("assistant", "Say", "Think", None, None),
        ("assistant", None, None, ARGUMENTS, "c"),
        ("tool", "Rain", None, None, "c"),
    ]


@pytest.mark.parametrize(("part", "note"), MEDIA)
def test_an_image_or_file_is_a_note_in_a_message_and_in_a_result(part, note):
    blocks = [{"type": "text", "text": "See"}, part]
    assert read_messages({"role": "user", "content": blocks}) == [Message("user", f"See\n{note}")]
    assert plain_text(blocks) == plain_text(json.dumps(blocks)) == f"See\n{note}"


def test_bytes_in_a_form_that_is_not_known_are_left_out_too():
    assert plain_text({"page": 1, "screenshot": BYTES * 10}) == '{"page":1,"screenshot":"[encoded data]"}'


@pytest.mark.parametrize(
    "data",
    [
        {"type": "refund", "amount": 3},
        {"type": "file", "path": "a.txt"},
        {"content": "A post", "title": "News"},
        {"role": "admin", "user": "ann"},
        {"text": "Hello", "language": "en"},
        [{"id": 1}, {"id": 2}],
        ["a", "b"],
    ],
)
def test_a_structured_answer_is_kept_whole(data):
    [answer] = read_messages(data, "assistant")
    assert (answer.role, json.loads(answer.text)) == ("assistant", data)
    assert json.loads(plain_text(data)) == data


WORDS = st.sampled_from(
    "role parts content type text name arguments response tool_calls function id call_id summary kwargs message "  # noqa: SIM905
    "messages choices source value tool user assistant tool_call tool_call_response reasoning image [1] {".split()
)
ANYTHING = st.recursive(
    st.none() | st.integers(0, 2) | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner), max_leaves=12
)


@pytest.mark.slow
@examples(1000)
@given(ANYTHING)
def test_content_of_any_shape_gives_text(content):
    assert type(plain_text(content)) is str
    for message in read_messages(content):
        assert {type(each) for each in (message.text, message.reasoning, message.tool)} <= {str, type(None)}
