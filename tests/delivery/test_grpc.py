"""Our gRPC client against grpcio's server."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from spanbook.sdk.export.destination import find_target
from spanbook.sdk.export.transport import open_transport
from spanbook.settings import load_settings


@pytest.fixture
def serve():
    """Starts a server that answers with a function, and returns a transport to it."""
    servers = []

    def serve(export, options=(), compression=None):
        handlers = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", handlers)
        servers.append(server := grpc.server(ThreadPoolExecutor(2), [service], None, options, None, compression))
        endpoint = f"grpc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        return open_transport(find_target(load_settings(endpoint=endpoint, write_token="secret"), "traces"))

    yield serve
    for server in servers:
        server.stop(0).wait()


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_messages_of_any_size_arrive_whole_on_one_connection(compression, serve, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    bodies, peers = [], set()

    def export(body, context):
        assert ("authorization", "Bearer secret") in context.invocation_metadata()
        bodies.append(body)
        peers.add(context.peer())
        partial = {"rejected_spans": 2, "error_message": "long " * 30_000}
        return ExportTraceServiceResponse(partial_success=partial).SerializeToString()

    transport = serve(export, compression=grpc.Compression.Gzip if compression == "gzip" else None)
    sent = [os.urandom(size) for size in (3_000_000, 0, 1, 16_379, 16_380, 65_530, 65_531)]
    assert {(reply.outcome, reply.rejected) for reply in map(transport.send, sent)} == {("accepted", 2)}
    assert (bodies == sent, len(peers)) == (True, 1)


@pytest.mark.slow
def test_a_message_past_the_servers_limit_is_too_large(serve):
    transport = serve(lambda body, context: b"", [("grpc.max_receive_message_length", 1000)])
    assert [transport.send(bytes(size)).outcome for size in (6_000_000, 2000, 10)] == ["too_large"] * 2 + ["accepted"]


@pytest.mark.slow
def test_a_connection_that_the_server_has_retired_is_replaced_and_nothing_is_sent_twice(serve):
    bodies = []
    transport = serve(lambda body, context: bodies.append(body) or b"", [("grpc.max_connection_age_ms", 300)])
    assert transport.send(b"first").outcome == "accepted"
    time.sleep(0.6)
    assert transport.send(b"second").outcome == "accepted"
    assert bodies == [b"first", b"second"]


def test_a_call_that_takes_too_long_is_tried_again(serve, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "100")
    assert serve(lambda body, context: time.sleep(0.4) or b"").send(b"slow").outcome == "retry"


def test_a_wrong_token_keeps_the_records(serve):
    reply = serve(lambda body, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "who?")).send(b"x")
    assert (reply.outcome, reply.reason) == ("misdirected", "gRPC UNAUTHENTICATED")


def test_a_port_that_speaks_http_1_loses_nothing(receiver):
    settings = load_settings(endpoint=receiver.url.replace("http", "grpc"))
    assert open_transport(find_target(settings, "traces")).send(b"x").outcome == "retry"
