"""OTLP as its specification has it."""

import gzip
import json
import zlib

import grpc
import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from support.cli import codes
from support.leaks import API_KEY, EMAIL, PROMPT, leaks
from support.server import JSON, PROTOBUF, export_by_grpc, new_trace, protobuf
from support.spans import T0, chat, healthy_run, hex_id, otlp_json, root, span, tool

from spanbook.interfaces.http.signals import zstd
from spanbook.model import attrs
from spanbook.model.records import Event, Link, Log
from spanbook.otlp.encode import logs_request


def in_two_frames(body):
    return zstd.compress(body[:100]) + zstd.compress(body[100:])


@pytest.mark.mostly_slow
@pytest.mark.parametrize("content_type", [PROTOBUF, JSON, "Application/JSON; charset=utf-8"])
@pytest.mark.parametrize("form", ["identity", "gzip", "deflate", "zstd", "chunked"])
def test_each_encoding_is_stored_and_answered_in_kind(server, content_type, form):
    run = healthy_run(trace := new_trace())
    body = protobuf(run) if content_type == PROTOBUF else json.dumps(otlp_json(run)).encode()
    if form == "chunked":
        answer = server.post(iter([body[:100], body[100:]]), content_type=content_type)
    else:
        packed = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": in_two_frames}.get(form, bytes)(body)
        answer = server.post(packed, content_type=content_type, content_encoding=form)
    expected = (PROTOBUF, b"") if content_type == PROTOBUF else (JSON, b"{}")
    assert (answer.status, answer.headers["Content-Type"], answer.body) == (200, *expected)
    digest = server.api(f"runs/{trace}")
    assert (digest["spans"], digest["cost"]["usd"]) == (5, 0.000112)


@pytest.mark.parametrize("signal", ["traces", "logs", "metrics"])
def test_an_empty_request_succeeds(server, signal):
    answers = [server.post(b"", signal), server.post(b"", signal, JSON), server.post(b"{}", signal, JSON)]
    assert [(each.status, each.body) for each in answers] == [(200, b""), (200, b"{}"), (200, b"{}")]
    assert answers[0].headers["Spanbook-Version"]


def test_langfuses_path_is_taken(server):
    body = gzip.compress(protobuf(healthy_run(trace := new_trace())))
    server.request("POST", "/api/public/otel/v1/traces", body, content_type=PROTOBUF, content_encoding="gzip")
    assert server.api(f"runs/{trace}")["spans"] == 5


def test_what_cannot_be_read_gets_a_status_that_names_the_cause(server):
    body = protobuf(healthy_run(new_trace()))
    cut = server.post(body[:-9])
    assert (cut.status, Status.FromString(cut.body).code) == (400, 3)
    assert "cut short" in Status.FromString(cut.body).message
    for answer, status, cause in [
        (server.post(b'{"resourceSpans": [', content_type=JSON), 400, "cannot read"),
        (server.post(b'{"resourceSpans": 7}', content_type=JSON), 400, "resourceSpans"),
        (server.post(b"[" * 100_000, content_type=JSON), 400, "cannot read"),
        (server.post(gzip.compress(b"{}")[:-3], content_type=JSON, content_encoding="gzip"), 400, "gzip"),
        (server.post(zlib.compress(b"{}")[:-3], content_type=JSON, content_encoding="deflate"), 400, "deflate"),
        (server.post(zstd.compress(b"{}")[:-1], content_type=JSON, content_encoding="zstd"), 400, "zstd"),
        (server.post(b"{}" * 9, content_type=JSON, content_encoding="ZSTD"), 400, "zstd"),
        (server.post(zstd.compress(b"") * 99, content_type=JSON, content_encoding="zstd"), 413, "frames"),
        (server.post(b"{}", content_type=JSON, content_encoding="br"), 415, "Content-Encoding"),
        (server.post(b"{}", content_type="text/plain"), 415, "Content-Type"),
        (server.request("POST", "/", b"{}", content_type=JSON), 404, "/v1/traces"),
        (server.request("GET", "/v1/traces"), 405, "not allowed"),
    ]:
        assert (answer.status, cause in answer.json()["message"]) == (status, True), answer


def test_json_that_is_not_otlp_is_not_passed_over_in_silence(server):
    answer = server.post_json({"resource_spans": [{"resource": {}}]})
    assert "nothing was stored" in answer.json()["partialSuccess"]["errorMessage"]


def test_a_bad_span_is_a_partial_success_and_its_run_says_what_it_lacks(server):
    run = healthy_run(trace := new_trace())
    run[-1].start_ns = 0
    answer = server.post(protobuf(run))
    partly = ExportTraceServiceResponse.FromString(answer.body).partial_success
    assert (answer.status, partly.rejected_spans) == (200, 1)
    assert "start time" in partly.error_message
    assert server.post_json(otlp_json(run)).json()["partialSuccess"]["rejectedSpans"] == "1"
    digest = server.api(f"runs/{trace}")
    assert (digest["spans"], "unreadable_source" in codes(digest)) == (4, True)


def test_metrics_are_accepted_with_word_that_they_are_not_stored(server):
    request = {"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "x", "gauge": {}}]}]}]}
    answer = server.post_json(request, "metrics")
    assert (answer.status, list(answer.json()["partialSuccess"])) == (200, ["errorMessage"])
    assert "not stored" in answer.json()["partialSuccess"]["errorMessage"]


def test_logs_are_stored_and_an_evaluation_becomes_a_score(server, cli):
    server.send(healthy_run(trace := new_trace()))
    judged = {"gen_ai.evaluation.name": "relevance", "gen_ai.evaluation.score.value": 0.75}
    logs = [
        Log(T0, "WARN", "slow", {}, trace, hex_id("search")),
        Log(T0, "INFO", "gen_ai.evaluation.result", judged, trace, hex_id("second")),
    ]
    assert server.post(logs_request(logs).SerializeToString(), "logs").status == 200
    assert server.api(f"runs/{trace}")["scores"] == {"relevance": 0.75}
    assert "slow" in [log["event"] for log in cli.json("logs", trace, "--home", server.home)["logs"]]


def test_grpc_stores_and_answers_as_http_does(server):
    run = healthy_run(trace := new_trace())
    run[-1].start_ns = 0
    # Larger than gRPC's own default limit.
    run[2].attributes[attrs.INPUT_MESSAGES] = "x" * 5_000_000
    answer = export_by_grpc(server, protobuf(run), compression=grpc.Compression.Gzip)
    assert ExportTraceServiceResponse.FromString(answer).partial_success.rejected_spans == 1
    assert server.api(f"runs/{trace}")["spans"] == 4
    with pytest.raises(grpc.RpcError) as refused:
        export_by_grpc(server, b"\xff\xff")
    assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_nothing_private_reaches_the_disk(server):
    secret = f"{API_KEY} {EMAIL}"
    call = chat("call", 0, 10, trace=(trace := new_trace()), name=secret, status="error", message=secret)
    call.attributes |= {attrs.INPUT_MESSAGES: PROMPT, "my.note": PROMPT, secret: 1}
    call.events, call.resource = (Event(secret, T0, {"text": PROMPT}),), {"service.name": secret}
    # Claiming to be our SDK does not get past the redactor.
    posing = tool("tool", 10, 20, trace=trace, scope="spanbook", arguments=PROMPT, **{"my.key": secret})
    server.send([root(trace=trace), call, posing])
    server.post(logs_request([Log(T0, "INFO", "", {}, trace, "", PROMPT)]).SerializeToString(), "logs")
    assert server.api(f"runs/{trace}")["spans"] == 3
    assert leaks(server.home) == []


@pytest.mark.parametrize("content_type", [PROTOBUF, JSON])
def test_nul_and_lone_surrogates_are_replaced_and_spoil_no_span(server, cli, content_type):
    odd = tool("odd", 10, 20, trace=(trace := new_trace()), name="a\0b~~~", **{"k\0.~~~": "v\0~~~"})
    run = [root(trace=trace), odd, tool("after", 20, 30, trace=trace)]
    if content_type == PROTOBUF:
        body = protobuf(run).replace(b"~~~", "\ud800".encode(errors="surrogatepass"))
    else:
        body = json.dumps(otlp_json(run)).replace("~~~", "\\ud800").encode()
    assert server.post(body, content_type=content_type).body in (b"", b"{}")
    query = f"SELECT name FROM spans WHERE run = '{trace}' ORDER BY start_ns"
    [[first], [second], [third]] = cli.json("sql", query, "--home", server.home)["rows"]
    assert (first, second[:4], third) == ("root", "a\ufffdb\ufffd", "after")


def test_json_ids_are_hex_in_either_case(server, cli):
    run = [root(trace=(trace := new_trace()), links=(Link("cd" * 16, "ef" * 8),)), tool("child", 0, 5, trace=trace)]
    text = json.dumps(otlp_json(run))
    for identifier in (trace, hex_id("root"), "cd" * 16, "ef" * 8):
        text = text.replace(identifier, identifier.upper())
    server.post(text.encode(), content_type=JSON)
    query = f"SELECT parent_id, links ->> '$[0].trace_id' FROM spans WHERE run = '{trace}' ORDER BY name"
    assert cli.json("sql", query, "--home", server.home)["rows"] == [[hex_id("root"), None], [None, "cd" * 16]]


def test_a_missing_parent_is_a_marked_gap_that_heals(server):
    trace = new_trace()
    server.send([chat("c", 10, 20, "b", trace=trace)])
    assert trace in [each["run"] for each in server.api("runs?limit=10000")["runs"]]
    server.send([root(0, 30, trace=trace)])
    assert "broken_trace" in codes(server.api(f"runs/{trace}"))
    server.send([span("b", "step", 0, 30, trace=trace)])
    assert codes(server.api(f"runs/{trace}")) == []


def test_an_event_from_beyond_time_is_dropped_and_stops_no_ingest(server):
    judged = Event("gen_ai.evaluation.result", 2**64 - 1, {"gen_ai.evaluation.name": "relevance"})
    server.send([root(0, None, trace=(trace := new_trace()), events=(judged,))])
    assert server.api(f"runs/{trace}")["scores"] == {}


def test_a_cost_that_no_column_can_hold_is_unknown_and_stops_no_ingest(server):
    trace, absurd = new_trace(), {"model": "o1-pro", "input": 10**11 - 1, "output": 10**11 - 1}
    server.send([root(trace=trace), *(chat(str(n), n, n + 1, trace=trace, **absurd) for n in range(1000))])
    assert server.api(f"runs/{trace}")["cost"]["usd"] is None


_ODD_VALUES = st.recursive(
    st.one_of(st.text(max_size=8), st.integers(-(2**63), 2**63 - 1), st.floats(), st.booleans(), st.just('{"a":[')),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
_KNOWN_NAMES = sorted(
    {name for name in vars(attrs).values() if isinstance(name, str) and "." in name and " " not in name}
)
_ODD_ATTRIBUTES = st.dictionaries(
    st.sampled_from([*_KNOWN_NAMES, *attrs.RECORD_FIELDS.values()]), _ODD_VALUES, max_size=12
)
_TIMES = st.sampled_from([1, T0, T0 + 1, 7 * 10**18, 2**64 - 1])


@pytest.mark.slow
def test_whatever_a_sender_claims_ingest_goes_on(server):
    @settings(max_examples=30)
    @given(st.lists(st.tuples(st.sampled_from(["run", "llm", "tool"]), _ODD_ATTRIBUTES, _TIMES, _TIMES), max_size=4))
    def post(drawn):
        trace, spans = new_trace(), []
        for number, (kind, attributes, start, end) in enumerate(drawn):
            each = span(str(number), kind, 0, 0, "0" if number else None, trace=trace, resource=attributes)
            each.attributes, each.start_ns, each.end_ns = attributes, start, end
            each.events = (Event("retry", end, attributes),)
            spans.append(each)
        assert server.post(protobuf(spans)).status == 200

    post()
    server.api("stats")
    assert (server.read("/metrics").status, server.request("GET", "/healthz").status) == (200, 200)
