"""An https endpoint gets TLS or nothing, whatever the program has patched and whatever fails on the way."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from support.cli import run_python
from support.receiver import spans_in

TOKEN = "token-that-must-stay-secret"
PATCH = "from gevent import monkey; monkey.patch_all()"
PROGRAM = """
{before}
import os, sys, time, spanbook
spanbook.init("green")
spanbook.span("first").start().end()
{between}
spanbook.span("second", attributes={{"padding": ["x" * 900] * 100}}).start().end()
results = [spanbook.flush(float(os.environ["WAIT"])) for _ in range(3)]
if os.environ.get("FORK"):
    if (child := os.fork()) == 0:
        spanbook.span("child").start().end()
        os._exit(not spanbook.flush(30))
    assert os.waitpid(child, 0)[1] == 0
spanbook.span("at exit").start().end()
print(all(results))
"""
PATCHINGS = {
    "never": ("", ""),
    "before": (PATCH, ""),
    "after": ("", PATCH),
    "after a request": ("", f"spanbook.flush(float(os.environ['WAIT'])); {PATCH}"),
}


@pytest.fixture(params=PATCHINGS)
def run(request, monkeypatch, tls):
    """Runs the program against an endpoint, and returns whether its flushes succeeded."""
    if request.param != "never":
        pytest.importorskip("gevent")
    before, between = PATCHINGS[request.param]

    def run(endpoint, wait=30, **variables):
        variables |= {"SPANBOOK_ENDPOINT": endpoint, "SPANBOOK_WRITE_TOKEN": TOKEN, "WAIT": str(wait)}
        for name, value in {"OTEL_EXPORTER_OTLP_CERTIFICATE": "cert", **variables}.items():
            monkeypatch.setenv(name, value)
        finished = run_python(PROGRAM.format(before=before, between=between))
        assert "Traceback" not in finished.stderr
        return finished.stdout == "True\n"

    return run


@pytest.fixture
def listen():
    """Serves each connection with a function, on a loopback port that it returns."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def accept(serve):
            with suppress(OSError):
                while True:
                    threading.Thread(target=serve, args=server.accept()[:1], daemon=True).start()

        def listen(serve):
            threading.Thread(target=accept, args=(serve,), daemon=True).start()
            return server.getsockname()[1]

        yield listen
        server.shutdown(socket.SHUT_RDWR)


def copy(source, target, seen):
    with suppress(OSError):
        while data := source.recv(65536):
            seen.append(data)
            target.sendall(data)


def test_https_delivers(run, stopped, tls):
    stopped.start(tls)
    assert run(stopped.url.replace("http", "https"), FORK="1")
    assert stopped.names() == ["at exit", "child", "first", "second"]
    assert {request.headers["authorization"] for request in stopped.requests} == {f"Bearer {TOKEN}"}


@pytest.mark.slow
def test_https_goes_through_a_proxy_encrypted(run, stopped, tls, listen):
    stopped.start(tls)
    seen = []

    def tunnel(client):
        with client, socket.create_connection(("127.0.0.1", int(stopped.url.rpartition(":")[2]))) as server:
            seen.append(client.recv(1000))
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=copy, args=(server, client, []), daemon=True).start()
            copy(client, server, seen)

    assert run("https://collector.test", https_proxy=f"127.0.0.1:{listen(tunnel)}", no_proxy="")
    assert stopped.names() == ["at exit", "first", "second"]
    assert stopped.requests[0].headers["host"] == "collector.test"
    assert seen[0].startswith(b"CONNECT collector.test:443 ")
    assert TOKEN.encode() not in b"".join(seen)


@pytest.mark.parametrize("peer", ["https", "grpcs", "proxy"])
@pytest.mark.slow
def test_nothing_is_sent_in_the_clear_after_a_failure(peer, run, listen):
    seen = []

    def refuse_and_keep_listening(client):
        with client, suppress(OSError):
            while data := client.recv(65536):
                seen.append(data)
                client.sendall(b"HTTP/1.1 502 Bad Gateway\r\ncontent-length: 0\r\n\r\n")

    address = f"127.0.0.1:{listen(refuse_and_keep_listening)}"
    if peer == "proxy":
        assert not run("https://collector.test", 0.2, https_proxy=address, no_proxy="")
    else:
        assert not run(f"{peer}://{address}", 0.2)
    assert seen
    assert not any(secret in b"".join(seen) for secret in (TOKEN.encode(), b"first", b"POST"))


@pytest.mark.slow
def test_grpc_delivers_over_tls(run):
    grpc = pytest.importorskip("grpc")
    bodies = []
    export = grpc.unary_unary_rpc_method_handler(lambda body, context: bodies.append(body) or b"")
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler(service, {"Export": export})])
    credentials = grpc.ssl_server_credentials([(Path("key").read_bytes(), Path("cert").read_bytes())])
    port = server.add_secure_port("127.0.0.1:0", credentials)
    server.start()
    try:
        assert run(f"grpcs://127.0.0.1:{port}")
    finally:
        server.stop(0).wait()
    assert [span.name for span in spans_in(b"".join(bodies))] == ["first", "second", "at exit"]
