"""Delivery beside a proxy, and beside the program's own exporter."""

import socket

import pytest
from support.cli import run_python
from support.receiver import Receiver

import spanbook

OWN_EXPORTER = """
import sys, spanbook
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

spanbook.init("svc")
provider = TracerProvider()
provider.add_span_processor(spanbook.span_processor())
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(ENDPOINT)))
with spanbook.run("ours"), provider.get_tracer("library").start_as_current_span("theirs"):
    pass
"""


@pytest.fixture
def other():
    receiver = Receiver().start()
    yield receiver
    receiver.close()


@pytest.fixture
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def refuse_names(host, *rest):
        if host != "127.0.0.1":
            raise socket.gaierror
        return resolve(host, *rest)

    monkeypatch.setattr(socket, "getaddrinfo", refuse_names)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


def send(timeout=10, **settings):
    spanbook.init("svc", **settings)
    with spanbook.span("work"):
        pass
    return spanbook.flush(timeout)


@pytest.mark.parametrize("is_same", [True, False])
@pytest.mark.slow
def test_a_span_that_the_programs_own_exporter_sends_arrives_once(receiver, other, monkeypatch, is_same):
    monkeypatch.delenv("SPANBOOK_ENDPOINT")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    run_python(OWN_EXPORTER.replace("ENDPOINT", repr(None if is_same else f"{other.url}/v1/traces")))
    assert receiver.names() == ["invoke_agent ours", "theirs"]


def test_a_proxy_is_used_with_its_credentials(receiver, loopback_only, monkeypatch):
    monkeypatch.setenv("http_proxy", receiver.url.replace("//", "//ann:p%40ss@"))
    assert send(endpoint="http://collector.test:4318")
    [request] = receiver.requests
    assert request.path == "http://collector.test:4318/v1/traces"
    assert request.headers["proxy-authorization"] == "Basic YW5uOnBAc3M="


def test_https_asks_the_proxy_for_a_tunnel(stopped, loopback_only, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{proxy.getsockname()[1]}")
        send(0, endpoint="https://collector.test")
        proxy.settimeout(10)
        with proxy.accept()[0] as connection:
            assert connection.recv(100).startswith(b"CONNECT collector.test:443 ")


@pytest.mark.slow
def test_loopback_and_the_hosts_in_no_proxy_are_reached_directly(receiver, other, loopback_only, monkeypatch):
    monkeypatch.setenv("http_proxy", other.url)
    assert send()
    monkeypatch.setenv("no_proxy", ".test")
    assert not send(0.3, endpoint="http://collector.test")
    assert other.requests == []
