"""Replies, variables and transports, as the OTLP specification has them."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from support.cli import run_python
from support.receiver import spans_in
from support.server import eventually

import spanbook
from spanbook.errors import SpanbookError
from spanbook.sdk.export.destination import find_target
from spanbook.settings import load_settings


def send(count=1, timeout=30):
    for _ in range(count):
        with spanbook.span("work"):
            pass
    return spanbook.flush(timeout)


def in_turn(*answers):
    waiting = list(answers)
    return lambda request: waiting.pop(0) if waiting else 200


@pytest.mark.slow
def test_only_the_retryable_statuses_are_retried(receiver, capfd):
    spanbook.init("s")
    receiver.answer = in_turn(429, 502, 503, 504)
    assert send()
    assert (len(receiver.requests), len(receiver.spans())) == (5, 1)
    for dropped, status in enumerate((400, 408, 500), 1):
        receiver.answer = in_turn(status)
        assert not send()
        assert (len(receiver.requests), spanbook.dropped()) == (5 + dropped, dropped)
    assert capfd.readouterr().err.count("refused traces (HTTP 400)") == 1


@pytest.mark.slow
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_even_a_flush_back(receiver, as_date):
    spanbook.init("s")
    receiver.answer = lambda request: (503, {"Retry-After": formatdate(time.time() + 200) if as_date else "200"}, b"")
    send(timeout=0)
    eventually(lambda: receiver.requests)
    assert not spanbook.flush(0.3)
    spanbook.shutdown()
    assert len(receiver.requests) == 1


def test_a_partial_success_is_counted_and_not_retried(receiver):
    spanbook.init("s")
    partial = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    receiver.answer = in_turn((200, {}, partial))
    assert not send()
    assert (len(receiver.requests), spanbook.dropped()) == (1, 1)


def test_a_wrong_token_loses_nothing(receiver, monkeypatch, capfd):
    receiver.answer = lambda request: 200 if request.headers.get("authorization") == "Bearer right" else 401
    monkeypatch.setenv("SPANBOOK_WRITE_TOKEN", "wrong")
    spanbook.init("s")
    send(3, timeout=0)
    spanbook.shutdown()
    assert "check the endpoint and its token" in capfd.readouterr().err
    monkeypatch.setenv("SPANBOOK_WRITE_TOKEN", "right")
    spanbook.init("s")
    eventually(lambda: len(receiver.spans()) == 3)


def test_init_takes_the_settings_of_delivery(receiver):
    spanbook.init("s", endpoint=receiver.url, write_token="given", queue_mb=8, exit_seconds=1)
    send()
    assert {request.headers["authorization"] for request in receiver.requests} == {"Bearer given"}


def test_a_back_end_without_logs_still_gets_the_traces(receiver, capfd):
    receiver.answer = lambda request: 404 if request.path == "/v1/logs" else 200
    spanbook.init("s")
    spanbook.log("started")
    spanbook.flush(30)
    send()
    assert (len(receiver.spans()), spanbook.dropped()) == (1, 1)
    assert "OTEL_LOGS_EXPORTER=none" in capfd.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("limit", [2**20, 20_000])
def test_a_huge_span_is_cut_and_marked_and_no_refused_body_is_sent_again(receiver, limit):
    receiver.answer = lambda request: 413 if len(request.body) > limit else 200
    spanbook.init("s")
    for number in range(21):
        huge = {"file": "lorem ipsum " * 900_000, "pages": ["dolor sit " * 300] * 50, "kept": 1}
        with spanbook.span("work", attributes=huge if number == 10 else {}):
            pass
    assert spanbook.flush(30)
    [big] = [span for span in receiver.spans() if "kept" in (each.key for each in span.attributes)]
    values = {each.key: each.value for each in big.attributes}
    assert values["file"].string_value.endswith("[cut]")
    assert (len(receiver.spans()), values["kept"].int_value) == (21, 1)
    assert (values["pages"].string_value, big.dropped_attributes_count) == (("", 0), ("[cut]", 1))[limit < 2**20]
    assert len({request.body for request in receiver.requests}) == len(receiver.requests)


def test_the_standard_variables_choose_the_url_headers_and_encoding(receiver, monkeypatch):
    monkeypatch.delenv("SPANBOOK_ENDPOINT")
    monkeypatch.setenv("SPANBOOK_WRITE_TOKEN", "ours-alone")
    given = {
        "ENDPOINT": f"{receiver.url}/base/",
        "LOGS_ENDPOINT": f"{receiver.url}/as/given",
        "HEADERS": "x-team=a%20b, api-key=k=",
        "COMPRESSION": "gzip",
        "TRACES_PROTOCOL": "http/json",
    }
    for name, value in given.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    spanbook.init("s")
    with spanbook.run("r") as run:
        spanbook.log("started")
    assert spanbook.flush(30)
    requests = {request.path: request for request in receiver.requests}
    traces, logs = requests["/base/v1/traces"], requests["/as/given"]
    assert json.loads(traces.body)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"] == run.id
    names = ("x-team", "api-key", "content-encoding", "content-type", "authorization")
    assert [logs.headers.get(name) for name in names] == ["a b", "k=", "gzip", "application/x-protobuf", None]


@pytest.mark.parametrize(
    ("endpoint", "variables", "shown"),
    [
        ("https://user:pass@host/otlp/", {}, "https://host:443/otlp/v1/traces"),
        ("http://[::1]:9/v1/traces", {}, "http://[::1]:9/v1/traces"),
        ("grpcs://host", {}, "grpcs://host:443"),
        (None, {"ENDPOINT": "http://host:4317"}, "grpc://host:4317"),
        (None, {"ENDPOINT": "host:1", "PROTOCOL": "grpc", "INSECURE": "true"}, "grpc://host:1"),
        (None, {"ENDPOINT": "host:1", "PROTOCOL": "GRPC", "INSECURE": "TRUE"}, "grpc://host:1"),
        (None, {"ENDPOINT": "HTTP://host:1", "PROTOCOL": "HTTP/JSON"}, "http://host:1/v1/traces"),
        (None, {"ENDPOINT": "host:4317"}, "grpcs://host:4317"),
        (None, {"ENDPOINT": "host:4318"}, "https://host:4318/v1/traces"),
        (None, {"ENDPOINT": "localhost:4317"}, "grpc://localhost:4317"),
        (None, {"ENDPOINT": "localhost:4317", "INSECURE": "false"}, "grpcs://localhost:4317"),
        ("[::1]:4318/base", {}, "http://[::1]:4318/base/v1/traces"),
        (None, {"LOGS_ENDPOINT": "http://host"}, None),
        ("", {"TRACES_ENDPOINT": "http://host/as/given"}, "http://host:80/as/given"),
        ("off", {"ENDPOINT": "http://host"}, None),
    ],
)
def test_where_traces_go(monkeypatch, endpoint, variables, shown):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    target = find_target(load_settings(endpoint=endpoint), "traces")
    assert (target and target.shown) == shown


@pytest.mark.parametrize(
    ("endpoint", "exporters", "protocol"),
    [
        (None, "Console, OTLP", "http/protobuf"),
        (None, "console,otlp_proto_grpc", "grpc"),
        (None, "console,zipkin", None),
        ("http://host", "console", "http/protobuf"),
        ("http://host", "NONE", None),
    ],
)
def test_a_list_of_exporters_says_whether_to_send(monkeypatch, endpoint, exporters, protocol):
    monkeypatch.delenv("SPANBOOK_ENDPOINT", raising=False)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", exporters)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT" if endpoint is None else "SPANBOOK_ENDPOINT", "http://host")
    target = find_target(load_settings(), "traces")
    assert (target and target.protocol) == protocol


def test_a_bare_address_with_no_timeout_gets_the_spans_with_the_conventions_names(receiver, monkeypatch):
    monkeypatch.delenv("SPANBOOK_ENDPOINT")
    given = {"ENDPOINT": receiver.url.removeprefix("http://"), "TIMEOUT": "0", "PROTOCOL": "Http/Json"}
    for name, value in given.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    spanbook.init("s", strict=True)
    with spanbook.llm("gpt-4.1-mini") as call:
        call.usage(input=100, output=5, cache_write=40)
    assert spanbook.flush(30)
    assert b'"gen_ai.usage.cache_write.input_tokens","value":{"intValue":"40"}' in receiver.requests[-1].body


def test_another_endpoints_credentials_do_not_go_to_ours(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "https://vendor.example")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "api-key=the-vendors")
    assert find_target(load_settings(endpoint="http://ours.example"), "traces").headers == {}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SPANBOOK_ENDPOINT", "user:hunter2@host:port"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2%0d%0aother: 1"),
        ("SPANBOOK_ENDPOINT", "false"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "soon"),
    ],
)
def test_a_wrong_endpoint_is_reported_and_the_program_still_records(stopped, monkeypatch, cli, capfd, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SpanbookError):
        spanbook.init("s", strict=True)
    spanbook.init("s")
    send()
    warning = capfd.readouterr().err
    assert "not delivering" in warning
    assert "hunter2" not in warning
    assert cli.rows("SELECT count(*) FROM spans") == [[1]]


def test_https_needs_a_certificate_that_is_trusted(stopped, tls, monkeypatch, tmp_path):
    stopped.start(tls)
    monkeypatch.setenv("SPANBOOK_ENDPOINT", stopped.url.replace("http", "https"))
    spanbook.init("s")
    send(timeout=0)
    spanbook.shutdown()
    assert stopped.requests == []
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tmp_path / "cert"))
    spanbook.init("s")
    eventually(stopped.spans)


@pytest.fixture
def grpc_receiver(monkeypatch):
    """The bodies that have arrived, and the functions that answer the next requests."""
    grpc = pytest.importorskip("grpc")
    bodies, script = [], []

    def export(body, context):
        if script:
            script.pop(0)(context)
        bodies.append(body)
        return b""

    server = grpc.server(ThreadPoolExecutor(2))
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handlers = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
    monkeypatch.setenv("SPANBOOK_ENDPOINT", f"grpc://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    monkeypatch.setenv("SPANBOOK_EXIT_SECONDS", "20")
    server.start()
    yield bodies, script
    spanbook.shutdown()
    server.stop(0).wait()


@pytest.mark.slow
def test_grpc_retries_what_is_retryable_and_splits_what_is_too_large(grpc_receiver):
    from google.protobuf.any_pb2 import Any
    from google.rpc.error_details_pb2 import RetryInfo
    from google.rpc.status_pb2 import Status
    from grpc import StatusCode

    def ask_for_a_pause(context):
        detail = Any()
        detail.Pack(RetryInfo(retry_delay={"nanos": 10**7}))
        context.set_trailing_metadata([("grpc-status-details-bin", Status(details=[detail]).SerializeToString())])
        context.abort(StatusCode.RESOURCE_EXHAUSTED, "busy")

    bodies, script = grpc_receiver
    spanbook.init("s")
    script += [lambda context: context.abort(StatusCode.UNAVAILABLE, "restarting")]
    assert send()
    script += [ask_for_a_pause]
    assert send()
    script += [lambda context: context.abort(StatusCode.RESOURCE_EXHAUSTED, "too large")]
    assert not send()
    assert (len(bodies), spanbook.dropped()) == (2, 1)


@pytest.mark.slow
def test_grpc_outlasts_a_fork_and_the_closing_of_descriptors(grpc_receiver):
    run_python("""
        import os, spanbook
        spanbook.init("forks")
        spanbook.span("parent").start().end()
        assert spanbook.flush(60)
        if os.fork() == 0:
            spanbook.span("child").start().end()
            os._exit(not spanbook.flush(60))
        assert os.wait()[1] == 0
        os.closerange(3, 4096)
        spanbook.span("after").start().end()
        assert spanbook.flush(60)
    """)
    assert [span.name for span in spans_in(b"".join(grpc_receiver[0]))] == ["parent", "child", "after"]
