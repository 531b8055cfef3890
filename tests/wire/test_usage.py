"""Tokens and cost as each API reports them."""

import json
from base64 import b64encode
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.model_apis import amazon_frame, event_bytes, render
from support.model_server import Turn
from support.wire import QUESTION, ask, client_for, request_for

import spanbook
from spanbook.model import attrs
from spanbook.sdk.capture.framing import events_for

APIS = ("chat", "responses", "anthropic", "gemini", "bedrock")
CLOUD_CLAUDE = {"anthropic_version": "1", "max_tokens": 9, "messages": QUESTION}
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def buckets(digest):
    tokens = digest.tokens
    return tokens.uncached_input, tokens.cache_read, tokens.cache_write, tokens.output, tokens.reasoning


def chat_chunk(**fields):
    return event_bytes({"id": "c1", "model": "m", **fields})


@either_way
@pytest.mark.parametrize("api", APIS)
def test_cached_tokens_are_discounted_and_stream_totals_are_not_summed(api, stream, model, captured):
    model.script(Turn(output=40, compress=True))
    ask(model, api, stream)
    digest, [span] = captured.digest(), captured.spans()
    assert buckets(digest) == (200, 800, 0, 40, 0)
    assert digest.cost.usd == pytest.approx(0.00084 + 0.0006)
    said = span.attributes
    assert (said[attrs.ROUTE], len(said[attrs.FINISH_REASONS]), span.status) == ("127.0.0.1", 1, "ok")
    assert (attrs.RESPONSE_ID in said, attrs.TTFT_SECONDS in said) == (api != "bedrock", stream)


@either_way
@pytest.mark.parametrize(
    ("api", "turn", "expected", "usd"),
    [
        (
            "chat",
            Turn(prompt=130213, cache_read=128955, cache_write=1253, output=0),
            (5, 128955, 1253, 0, 0),
            0.04340025,
        ),
        ("bedrock", Turn(prompt=1210, cache_read=1000, cache_write=200, output=0), (10, 1000, 200, 0, 0), 0.00108),
        ("gemini", Turn(prompt=10, cache_read=0, output=120, reasoning=100), (10, 0, 0, 120, 100), 0.00183),
        (
            "anthropic",
            Turn(prompt=3000, cache_read=0, cache_write=3000, cache_write_1h=2000, output=0),
            (0, 0, 3000, 0, 0),
            0.01575,
        ),
    ],
    ids=["cache counted once", "cache added to input", "thinking billed", "hourly writes"],
)
def test_each_providers_convention_is_followed(api, turn, expected, usd, stream, model, captured):
    model.script(turn)
    ask(model, api, stream)
    digest = captured.digest()
    assert (buckets(digest), digest.cost.usd) == (expected, pytest.approx(usd))


def test_running_totals_in_a_stream_replace_each_other(model, captured):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 25, "output_tokens": 1}}}
    deltas = [
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": output}}
        for output, stop in ((7, None), (15, "end_turn"))
    ]
    model.script(Turn(chunks=[event_bytes(each) for each in (start, *deltas)]))
    ask(model, "anthropic", stream=True)
    assert buckets(captured.digest()) == (25, 0, 0, 15, 0)


def test_fifty_chunks_that_each_give_the_prompts_count_give_it_once(model, captured):
    model.script(Turn(text="words" * 50, prompt=10, cache_read=0))
    assert ask(model, "gemini", stream=True).text.count('"promptTokenCount": 10') == 50
    assert buckets(captured.digest())[0] == 10


def test_a_later_null_does_not_erase_usage_and_odd_chunks_are_passed_over(model, captured):
    chunks = [
        b": keep-alive\n\ndata: not json\n\n",
        chat_chunk(choices=[None]),
        chat_chunk(usage={"prompt_tokens": 25, "completion_tokens": 15}),
        chat_chunk(choices=[{"delta": {}, "finish_reason": "stop"}], usage=None),
    ]
    model.script(Turn(chunks=chunks))
    assert ask(model, stream=True).content == b"".join(chunks)
    assert buckets(captured.digest()) == (25, 0, 0, 15, 0)


@pytest.mark.parametrize("api", APIS)
def test_a_stream_that_is_cut_has_unknown_usage(api, model, captured):
    model.script(Turn(text="a long answer that never ends", cut_after=4))
    with pytest.raises(Exception, match="peer closed"):
        ask(model, api, stream=True)
    digest = captured.digest()
    assert (digest.llm_calls, digest.llm_errors, digest.cost.usd, buckets(digest)[0]) == (1, 1, None, None)


def test_a_stream_that_stops_early_without_an_error_has_failed(model, captured):
    model.script(Turn(chunks=render("/messages", request_for("anthropic", True)[1], Turn())[1][:3]))
    ask(model, "anthropic", stream=True)
    assert (captured.digest().llm_errors, captured.digest().cost.usd) == (1, None)


def test_an_error_event_fails_the_call(model, captured):
    model.script(
        Turn(chunks=[event_bytes({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}})])
    )
    ask(model, "anthropic", stream=True)
    [span] = captured.spans()
    assert (span.status, span.message, span.attributes[attrs.ERROR_TYPE]) == ("error", "Busy", "overloaded_error")


def test_a_stream_without_usage_has_no_counts_and_the_request_is_not_changed_to_get_it(model, captured):
    body = json.dumps({"model": "m", "messages": QUESTION, "stream": True}).encode()
    with client_for(model) as client:
        sent = client.post("/gateway/team/chat/completions", content=body).request
    assert (model.received[0].body, model.received[0].headers) == (body, dict(sent.headers))
    digest = captured.digest()
    assert (digest.llm_calls, digest.llm_errors, digest.tokens.output) == (1, 0, None)


@pytest.mark.parametrize(
    ("fields", "expected", "usd"),
    [
        ({"usage": {"prompt_tokens": 563, "prompt_cache_hit_tokens": 512, "completion_tokens": 1}}, (51, 512), None),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.5}}, (9, 0), 0.5),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 1}, "system_fingerprint": "fp_ollama"}, (9, 0), 0),
        ({"usage": {"prompt_tokens": 9, "completion_tokens": 1}, "system_fingerprint": "vllm-0.20"}, (9, 0), 0),
    ],
    ids=["deepseek", "openrouter", "ollama", "vllm"],
)
def test_compatible_servers(fields, expected, usd, model, captured):
    model.script(Turn(chunks=[chat_chunk(**fields, model="other"), b"data: [DONE]\n\n"]))
    ask(model, stream=True)
    digest = captured.digest()
    assert buckets(digest)[:2] == expected
    assert digest.cost.estimated_usd > 0 if usd is None else digest.cost.usd == usd


@pytest.mark.parametrize(
    ("path", "body", "api"),
    [
        ("/openai/deployments/m/chat/completions?api-version=1", {"messages": QUESTION}, "chat"),
        ("/v1/completions", {"model": "m", "prompt": "Hello"}, "chat"),
        ("/v1/projects/p/publishers/anthropic/models/m:streamRawPredict", CLOUD_CLAUDE, "anthropic"),
        ("/model/m/invoke-with-response-stream", CLOUD_CLAUDE, "anthropic"),
    ],
)
def test_other_paths_to_the_same_apis(path, body, api, model, captured):
    content_type, chunks = render(*request_for(api, True), Turn())
    if "invoke" in path:
        content_type = "application/vnd.amazon.eventstream"
        chunks = [amazon_frame("chunk", {"bytes": b64encode(each.split(b"data: ")[1]).decode()}) for each in chunks]
    model.script(Turn(chunks=chunks, headers={"content-type": content_type}))
    with client_for(model) as client:
        client.post(path, json=body)
    assert captured.spans()[0].attributes[attrs.REQUEST_MODEL] == "m"
    assert buckets(captured.digest()) == (200, 800, 0, 50, 0)


def test_embeddings_are_counted(model, captured):
    with client_for(model) as client:
        client.post("/v1/embeddings", json={"model": "m", "input": ["a", "b"]})
    assert (buckets(captured.digest()), captured.digest().cost.usd) == ((1000, 0, 0, 0, 0), 0.003)


def test_other_requests_are_left_alone(model, captured):
    model.script(*[Turn(chunks=[b"fine"])] * 4)
    with spanbook.run("r"), client_for(model) as client:
        client.post("/v1/messages/count_tokens", json=request_for("anthropic")[1])
        client.post("/channels/7/messages", json={"text": "hello"})
        client.post("/survey/responses", json={"input": "yes"})
        client.post("/upload", content=b"\xff not json")
    assert [span.kind for span in captured.spans()] == ["run"]


def test_a_call_inside_its_own_llm_span_counts_once_and_a_cached_one_costs_nothing(model, captured):
    with spanbook.run("r"):
        with spanbook.llm("m") as call:
            reply = ask(model).json()
            call.usage(input=1, output=1)
        with spanbook.llm("m") as call:
            call.usage(reply["usage"])
            call.response(id=reply["id"], cached=True)
    assert buckets(captured.digest()) == (200, 800, 0, 50, 0)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.sampled_from(APIS), st.lists(st.integers(0, 3000), max_size=12), st.booleans())
def test_events_do_not_depend_on_where_chunks_end(api, cuts, crlf):
    content_type, chunks = render(*request_for(api, True), Turn(text="naïve 回答 \u2028 ok"))
    whole = b"".join(chunks)
    whole = whole.replace(b"\n", b"\r\n") if crlf and api != "bedrock" else whole
    edges = [0, *sorted(cuts), len(whole) + 3000]
    in_pieces, at_once = events_for(content_type), events_for(content_type)
    events = [event for start, end in pairwise(edges) for event in in_pieces.feed(whole[start:end])]
    assert events == list(at_once.feed(whole))
    assert len(events) == len(chunks)
