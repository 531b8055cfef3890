"""Each HTTP library: what the program gets, and when."""

import asyncio
import gc
import importlib
import json

import pytest
from support.model_server import Turn
from support.wire import client_for, request_for

import spanbook
from spanbook.model import attrs
from spanbook.testing import capture

PATH, BODY = request_for("chat", stream=True)


def library(name):
    return pytest.importorskip(name, reason="needs the `frameworks` extra")


def through_httpx(name, url, on_chunk):
    with library(name).stream("POST", url, json=BODY, verify=False, timeout=60, follow_redirects=True) as response:
        for chunk in response.iter_bytes():
            if on_chunk(chunk):
                break


async def through_async_httpx(name, url, on_chunk):
    client = library(name).AsyncClient(verify=False, timeout=60, follow_redirects=True)
    async with client, client.stream("POST", url, json=BODY) as response:
        async for chunk in response.aiter_bytes():
            if on_chunk(chunk):
                break


async def through_aiohttp(name, url, on_chunk):
    async with library(name).ClientSession() as session, session.post(url, json=BODY) as response:
        async for chunk in response.content.iter_any():
            if on_chunk(chunk):
                break


def through_requests(name, url, on_chunk):
    with library(name).post(url, json=BODY, stream=True, timeout=60) as response:
        for chunk in response.iter_content(None):
            if on_chunk(chunk):
                break


@pytest.fixture(
    params=[
        ("httpx2", through_httpx),
        ("httpx2", through_async_httpx),
        ("httpx", through_httpx),
        ("httpx", through_async_httpx),
        ("aiohttp", through_aiohttp),
        ("requests", through_requests),
    ],
    ids=lambda each: f"{each[0]} {each[1].__name__}",
)
def post(request, model):
    """Makes a streamed call, and stops reading when `on_chunk` returns true."""
    name, through = request.param
    library(name)

    def send(on_chunk=lambda chunk: False):
        if (coroutine := through(name, model.url + PATH, on_chunk)) is not None:
            asyncio.run(coroutine)

    return send


@pytest.mark.parametrize("compress", [False, True])
def test_the_program_gets_each_chunk_before_the_next_is_sent(post, compress, model, captured):
    model.script(Turn(text="one, two, three", hold_after=2, compress=compress))
    received = []

    def on_chunk(chunk):
        received.append(chunk)
        if b"one, " in b"".join(received) and not model.released.is_set():
            assert b"two" not in b"".join(received)
            captured.clock.advance(3)
            model.released.set()

    post(on_chunk)
    assert b"".join(received).endswith(b"data: [DONE]\n\n")
    [span] = captured.spans()
    said = span.attributes
    assert said[attrs.TTFB_SECONDS] < said[attrs.TTFT_SECONDS] < 1
    assert (round(said[attrs.GENERATION_SECONDS]), said[attrs.OUTPUT_TOKENS]) == (3, 50)


def test_time_to_first_token_ends_at_content_and_not_at_an_empty_chunk(post, model, captured):
    model.script(Turn(hold_after=1))
    post(lambda chunk: _release_after(2, model, captured))
    said = captured.spans()[0].attributes
    assert (round(said[attrs.TTFB_SECONDS]), round(said[attrs.TTFT_SECONDS])) == (0, 2)


def _release_after(seconds, model, captured):
    if not model.released.is_set():
        captured.clock.advance(seconds)
        model.released.set()


def test_a_stream_that_the_program_leaves_has_unknown_usage_and_no_error(post, model, captured):
    model.script(Turn(hold_after=2))
    post(lambda chunk: True)
    [span] = captured.spans()
    assert (span.status, span.end_ns is None, span.attributes[attrs.CUT_SHORT]) == ("ok", False, True)
    assert attrs.INPUT_TOKENS not in span.attributes


def test_a_dropped_connection_raises_what_it_does_untraced(post, model):
    model.script(Turn(cut_after=2), Turn(cut_after=2))
    with pytest.raises(Exception) as untraced:
        post()
    with capture() as captured:
        with pytest.raises(untraced.type) as raised:
            post()
        assert str(raised.value) == str(untraced.value)
        [span] = captured.spans()
        assert (span.status, span.attributes[attrs.ERROR_CLASS]) == ("error", "transport")


def test_context_goes_only_to_listed_hosts_even_across_a_redirect(post, model):
    elsewhere = model.url.replace("127.0.0.1", "localhost") + PATH
    model.script(Turn(), Turn(status=307, headers={"location": elsewhere}))
    with capture(), spanbook.run("r"):
        post()
    with capture(propagate=["127.0.0.*"]) as captured:
        with spanbook.run("r"):
            post()
        [_, call] = captured.spans()
    parents = [each.headers.get("traceparent") for each in model.received]
    assert parents == [None, f"00-{call.trace_id}-{call.span_id}-03", None]


def test_a_fault_in_capture_does_not_reach_the_program(post, model, monkeypatch, capfd):
    spanbook.init()
    chat = importlib.import_module("spanbook.sdk.capture.apis.openai_chat").Chat
    for method in ("read_event", "read_request"):
        monkeypatch.setattr(chat, method, lambda *arguments: 1 / 0)
        received = []
        post(received.append)
        assert b"".join(received).endswith(b"data: [DONE]\n\n")
    assert spanbook.dropped() > 0


@pytest.mark.slow
def test_a_response_that_is_never_closed_ends_where_it_was_last_heard(model, captured):
    model.script(Turn(hold_after=2))
    with client_for(model) as client:
        response = client.send(client.build_request("POST", PATH, json=BODY), stream=True)
    captured.clock.advance(60)
    del response
    gc.collect()
    assert captured.digest().duration_ms < 1000


def test_a_body_that_is_streamed_is_not_used_up(model, captured):
    with client_for(model) as client:
        body = json.dumps(BODY).encode()
        client.post(PATH, content=iter([body]), headers={"content-length": str(len(body))})
    assert model.received[0].body == body


@pytest.mark.parametrize("name", ["httpx2", "httpx"])
def test_a_transports_stream_keeps_its_class(name, model):
    httpx = library(name)

    def stream_class():
        model.script(Turn(text="Hi"))
        with httpx.HTTPTransport(verify=False) as transport:
            response = transport.handle_request(httpx.Request("POST", model.url + PATH, json=BODY))
            found = response.stream.__class__
            assert isinstance(response.stream, httpx.SyncByteStream) and response.read()
            return found

    plain = stream_class()
    with capture() as captured:
        assert stream_class() is plain
        assert len(captured.spans()) == 1


def test_botocores_raw_response_is_still_urllib3s(model, captured):
    sessions, requests = library("botocore.httpsession"), library("botocore.awsrequest")
    path, body = request_for("bedrock", stream=True)
    model.script(Turn(text="Hi"))
    request = requests.AWSRequest("POST", model.url + path, data=json.dumps(body).encode(), stream_output=True)
    session = sessions.URLLib3Session(verify=False)
    with session.send(request.prepare()).raw as raw:
        raw.decode_content = False
        assert isinstance(raw, library("urllib3").HTTPResponse)
        assert b"Hi" in b"".join(raw.stream())
    session.close()
    assert len(captured.spans()) == 1
