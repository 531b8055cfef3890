"""requests, urllib3 and urllib: each way to read a reply gives one call, the same bytes, and a replay."""

import json
import socket
import urllib.error
import urllib.request

import pytest
from support.model_server import Turn
from support.replaying import program, record, replay
from support.wire import request_for

import spanbook
from spanbook.testing import capture

requests = pytest.importorskip("requests", reason="needs the `frameworks` extra")
urllib3 = pytest.importorskip("urllib3")


def into_buffer(response):
    buffer, parts = bytearray(11), []
    while size := response.readinto(buffer):
        parts.append(bytes(buffer[:size]))
    return b"".join(parts)


def unread(url, data):
    return urllib3.request("POST", url, body=data, preload_content=False)


READERS = {
    "requests": lambda url, data: requests.post(url, data=data.decode()).content,
    "requests in pieces": lambda url, data: b"".join(requests.post(url, data=data, stream=True).iter_content(7)),
    "urllib3": lambda url, data: urllib3.request("POST", url, body=data).data,
    "urllib3 read": lambda url, data: unread(url, data).read(),
    "urllib3 lines": lambda url, data: b"".join(unread(url, data)),
    "urllib3 readinto": lambda url, data: into_buffer(unread(url, data)),
    "urllib": lambda url, data: urllib.request.urlopen(url, data).read(),
    "urllib lines": lambda url, data: b"".join(urllib.request.urlopen(url, data)),
    "urllib readinto": lambda url, data: into_buffer(urllib.request.urlopen(url, data)),
}


def question(model, stream=False):
    path, body = request_for("chat", stream)
    return model.url + path, json.dumps(body).encode()


@pytest.mark.mostly_slow
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reader", READERS)
def test_a_call_is_counted_once_however_it_is_read(reader, stream, compress, model, captured):
    model.script(Turn(compress=compress))
    received = READERS[reader](*question(model, stream))
    digest = captured.digest()
    assert (digest.llm_calls, digest.tokens.prompt, digest.tokens.output, digest.findings) == (1, 1000, 50, [])
    is_left_compressed = compress and reader.split()[0] == "urllib"
    assert received.startswith(b"\x1f\x8b" if is_left_compressed else b"data: " if stream else b"{")


def test_urllib3s_own_retries_are_attempts_of_one_call(model, captured):
    model.script(Turn(status=503), Turn(status=503))
    session, (url, data) = requests.Session(), question(model)
    retry = urllib3.Retry(3, allowed_methods=None, status_forcelist=[503])
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
    with spanbook.run("agent"):
        session.post(url, data=data)
    digest = captured.digest()
    assert (digest.llm_calls, digest.retries, digest.tokens.output) == (1, 2, 50)


def test_urllibs_error_keeps_its_body(model, captured):
    model.script(Turn(status=400))
    with pytest.raises(urllib.error.HTTPError) as raised:
        urllib.request.urlopen(*question(model))
    assert json.load(raised.value)["error"]["code"] == 400
    assert [each.status for each in captured.spans()] == ["error"]


@pytest.mark.parametrize("reader", ["requests", "urllib3", "urllib"])
def test_the_context_is_sent_to_listed_hosts(reader, model):
    with capture(propagate=["127.0.0.1"]) as captured:
        READERS[reader](*question(model))
        assert captured.spans()[0].span_id in model.received[0].headers["traceparent"]


@pytest.mark.slow
def test_they_replay_with_their_streams_and_failures(model, cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        source = f"""
            import requests, urllib.error, urllib.request, urllib3
            data = lambda **more: json.dumps(body("Hello", **more)).encode()
            print(requests.post(URL, data=data()).json()["choices"])
            print([len(line) for line in requests.post(URL, data=data(stream=True), stream=True).iter_lines()])
            with requests.post(URL, data=data(stream=True), stream=True) as left:
                print(next(left.iter_lines())[:6])
            print(urllib3.request("POST", URL, body=data()).json()["usage"])
            print(json.load(urllib.request.urlopen(URL, data()))["usage"])
            print([len(line) for line in urllib.request.urlopen(URL, data(stream=True))])
            for send in (requests.post, urllib.request.urlopen):
                for url in (URL, "http://127.0.0.1:{closed.getsockname()[1]}/v1/chat/completions"):
                    try:
                        send(url, data())
                    except OSError as error:
                        print(type(error).__name__)
        """
        model.script(Turn(compress=True), *[Turn()] * 5, Turn(cut_after=1), Turn(status=429))
        printed = record(command := program(source))
    assert printed.split()[-4:] == ["ChunkedEncodingError", "ConnectionError", "HTTPError", "URLError"]
    assert printed in replay(cli, command).output
    assert len(model.received) == 8
