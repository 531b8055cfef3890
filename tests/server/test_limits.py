import gzip

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from support.cli import codes
from support.server import JSON, PROTOBUF, Server, export_by_grpc, new_trace, protobuf, with_limits
from support.spans import chat, healthy_run, otlp_json, root, tool

from spanbook.interfaces.http import limits
from spanbook.interfaces.http.limits import MIB
from spanbook.interfaces.http.signals import SIGNALS, Export, zstd
from spanbook.model import attrs
from spanbook.otlp.protobuf_bytes import has_more_parts


def field(number, value):
    size, head = len(value), bytearray([number << 3 | 2])
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + value


def test_a_body_past_the_limit_is_refused_before_it_is_sent(server):
    answer = server.post(None, content_length=str(limits.BODY_BYTES + 1))
    assert (answer.status, "64 MiB" in Status.FromString(answer.body).message) == (413, True)


@pytest.mark.slow
def test_the_limit_also_holds_after_decompression(server):
    # Ten gibibytes, were it all unpacked.
    assert server.post(gzip.compress(bytes(10 * MIB)) * 1024, content_encoding="gzip").status == 413
    answer = server.post(zstd.compress(bytes(40 * MIB)) * 60, content_encoding="zstd")
    assert (answer.status, "64 MiB" in Status.FromString(answer.body).message) == (413, True)


def test_many_tiny_records_are_refused_whole(server):
    count = limits.REQUEST_RECORDS + 1
    assert server.post(field(1, field(2, field(2, b"") * count))).status == 413
    assert server.post_json({"resourceSpans": [{"scopeSpans": [{"spans": [0] * count}]}]}).status == 413


@pytest.mark.parametrize("depth", [40, 300, 5000])
def test_deep_nesting_is_cut_or_refused(server, depth):
    value = '{"arrayValue": {"values": [' * depth + "{}" + "]}}" * depth
    text = str(otlp_json([root(trace=new_trace(), **{attrs.DECISION: "HERE"})])).replace("'", '"')
    answer = server.post(text.replace('{"stringValue": "HERE"}', value).encode(), content_type=JSON)
    assert answer.status == (400 if depth == 5000 else 200)
    nested = b""
    for _ in range(depth):
        nested = field(5, field(1, nested))
    [given] = TracesData.FromString(protobuf([root(trace=new_trace())])).resource_spans[0].scope_spans[0].spans
    span = given.SerializeToString() + field(9, field(1, attrs.DECISION.encode()) + field(2, nested))
    assert server.post(field(1, field(2, field(2, span)))).status == (200 if depth == 40 else 400)
    server.api("stats")


def test_a_huge_value_costs_neither_its_span_nor_the_others(server):
    small = [tool(f"t{number}", number, number + 1, trace=(trace := "21" * 16)) for number in range(20)]
    server.send([root(trace=trace), *small, chat("big", 30, 40, trace=trace, system="x" * 10**7)])
    answer = server.post(protobuf([chat("huge", 50, 60, trace=trace, system="x" * (limits.RECORD_BYTES + 1))]))
    assert (answer.status, b"attributes were dropped" in answer.body) == (200, True)
    digest = server.api(f"runs/{trace}")
    assert (digest["spans"], digest["tokens"]["output"]) == (23, 20)


def test_a_resource_or_scope_too_large_to_repeat_is_rejected(server):
    wide = root(trace=new_trace(), resource={"a": "x" * limits.RESOURCE_BYTES})
    answer = server.post_json(otlp_json([wide, root(trace=new_trace(), scope="s" * 2000), root(trace=new_trace())]))
    assert answer.json()["partialSuccess"]["rejectedSpans"] == "2"


@pytest.mark.slow
def test_the_limits_on_runs_fields_swelling_and_bodies_hold(home):
    program = with_limits(RUN_SPANS=10, REQUEST_PARTS=20_000, STORED_BYTES=MIB, BODY_BYTES=MIB)
    with Server(home, grpc=True, program=program) as server:
        calls = [tool(f"t{number}", number, number + 1) for number in range(15)]
        server.send(calls[:8])
        assert server.post_json(otlp_json([*calls[8:], root()])).json()["partialSuccess"]["rejectedSpans"] == "5"
        digest = server.api("runs/last")
        assert (digest["spans"], digest["stop_reason"], "unreadable_source" in codes(digest)) == (11, "done", True)

        resource = {f"spanbook.version.{number}": "x" * 200 for number in range(100)}
        swelling = [root(trace=new_trace(), resource=resource) for _ in range(100)]
        for body, content_type, cause in [
            (field(1, field(2, field(2, field(11, b"") * 30_000))), PROTOBUF, b"fields"),
            (b'{"resourceSpans": [' + b"{}," * 30_000 + b"{}]}", JSON, b"fields"),
            (protobuf(swelling), PROTOBUF, b"each with its resource"),
            (iter([bytes(MIB), b"!"]), PROTOBUF, b"MiB"),
        ]:
            answer = server.post(body, content_type=content_type)
            assert (answer.status, cause in answer.body) == (413, True)
        for compression in (grpc.Compression.NoCompression, grpc.Compression.Gzip):
            with pytest.raises(grpc.RpcError) as refused:
                export_by_grpc(server, protobuf(healthy_run(reason="x" * MIB)), compression=compression)
            assert refused.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert server.api("runs")["total"] == 1
    assert server.errors() == ""


def test_empty_messages_count_for_the_memory_that_they_take():
    events = field(1, field(2, field(2, field(11, b"") * 600)))
    values = field(1, field(2, field(2, field(9, field(2, field(5, field(1, b"\x18\x01") * 450))))))
    assert [has_more_parts(TracesData, body, 1000) for body in (events, values)] == [True, False]


def test_a_refusal_keeps_nothing_that_was_parsed():
    export = Export(SIGNALS[0], body := field(1, field(2, field(2, b"") * (limits.REQUEST_RECORDS + 1))))
    with pytest.raises(limits.Refusal) as refused:
        export.decode(body)
    assert refused.value.__context__ is None


def test_json_that_needs_mending_has_a_lower_limit(monkeypatch):
    monkeypatch.setattr(limits, "LOOSE_JSON_BYTES", 10)
    export = Export(SIGNALS[0], b"", is_json=True)
    assert export.decode(rb'{"a": "\ud83d\ude00"}').records == []
    with pytest.raises(limits.Refusal, match="too large"):
        export.decode(rb'{"a": "\ud83d"}')
