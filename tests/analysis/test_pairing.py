"""Copies of a call that share no id and do not nest."""

import pytest
from support.foreign import calls, plain_root, sent, summary
from support.spans import LONG_AFTER, TRACE, analyse, chat, hex_id, root, span, tool

from spanbook.analysis.run import Run

RESPONSE = "msg_01a2b3c4d5e6f7"
NO_USAGE = {"input": None, "output": None}


def wire(label, start, end, **given):
    return chat(label, start, end, nearness=2, scope="spanbook", **given)


def inferred(label, start, end, **given):
    return tool(label, start, end, nearness=-1, scope="spanbook", **{"spanbook.tool.inferred": True} | given)


@pytest.mark.parametrize("framework", [{}, NO_USAGE, {"output": 13}])
def test_a_wire_span_beside_a_frameworks_is_one_call_with_the_wires_usage(framework):
    spans = [
        root(),
        span("node", "other", 0, 99),
        chat("theirs", 0, 99, "node", **framework),
        wire("ours", 5, 90, response=RESPONSE),
    ]
    row = analyse(spans)
    assert (row.llm_calls, row.output) == (1, 10)


@pytest.mark.parametrize("sizes", [range(1, 301), [100] * 300, [None] * 300])
def test_a_wide_fan_out_pairs_off_one_to_one(sizes):
    theirs = [chat(f"theirs{n}", n / 100, 90 + n, input=size) for n, size in enumerate(sizes)]
    ours = [wire(f"ours{n}", 9 + n / 100, 89 + n, input=size or 100) for n, size in enumerate(sizes)]
    assert analyse([root(), *theirs, *ours]).llm_calls == 300


@pytest.mark.parametrize(
    "other",
    [
        wire("b", 5, 90, input=101),
        wire("b", 100, 190),
        wire("b", 5, 90, response="msg_another0123456"),
        wire("b", 5, 90, model="claude-haiku-4-5", **NO_USAGE),
        wire("b", 50, 190, **NO_USAGE),
        chat("b", 5, 90),
    ],
)
def test_calls_that_differ_or_come_from_one_source_stay_apart(other):
    assert analyse([root(), chat("a", 0, 99, response=RESPONSE), other]).llm_calls == 2


def test_a_failed_call_seen_twice_is_one_error():
    failed = {"status": "error", **NO_USAGE}
    row = analyse([root(), chat("theirs", 0, 99, **failed), wire("ours", 5, 90, **failed)])
    assert (row.llm_calls, row.llm_errors) == (1, 1)


@pytest.mark.parametrize(
    "real", [{"call_id": "c1", "tool": "other"}, {"tool": "t"}, {"tool": "server_t"}, {"tool": "t", "call_id": "adk-1"}]
)
def test_an_inferred_tool_gives_way_to_the_real_one(real):
    spans = [
        root(),
        span("node", "other", 0, 99),
        tool("real", 20, 30, "node", **real),
        inferred("guess", 10, 90, tool="t", call_id="c1"),
    ]
    run = Run(TRACE, spans, (), LONG_AFTER)
    [call] = run.calls
    assert (call.span.span_id, call.name) == (hex_id("real"), real["tool"])
    assert "spanbook.tool.inferred" not in call.attributes
    assert [run.tree.spans[number].name for number in call.echoes] == ["guess"]


def test_parallel_inferred_tools_pair_by_arguments_and_those_that_had_no_span_count():
    spans = [
        root(),
        inferred("a", 10, 90, tool="t", arguments="1", ok=False),
        inferred("b", 10, 90, tool="t", arguments="2"),
        inferred("c", 10, 90, tool="undecorated"),
        tool("second", 20, 30, tool="t", arguments="2"),
        tool("first", 40, 50, tool="t", arguments="1", status="error"),
        tool("later", 95, 99, tool="t"),
    ]
    row = analyse(spans)
    assert (row.tool_calls, row.tool_errors) == (4, 1)


def test_an_inferred_tool_leaves_numbered_attempts_as_they_are():
    same = {"name": "t", "call_id": "c1"}
    attempts = [tool("1", 20, 30, attempt=1, status="error", **same), tool("2", 40, 50, attempt=2, **same)]
    row = analyse([root(), *attempts, inferred("guess", 10, 90, tool="t", call_id="c1")])
    assert (row.tool_calls, row.attempts, row.tool_errors) == (1, 2, 0)


def test_copies_each_add_the_split_that_they_know():
    hourly = {"spanbook.usage.cache_write_1h_tokens": 30}
    row = analyse(
        [
            root(),
            chat("a", 0, 99, write=50, **{"gen_ai.usage.reasoning.output_tokens": 4}),
            wire("b", 5, 90, write=50, **hourly),
        ]
    )
    assert (row.reasoning, row.cache_write_1h) == (4, 30)


def logfire_stream(label, start, end, parent="root", **usage):
    asked = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1-mini", "request_data": "{}"}
    counts = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
    return [
        sent(label, start, start + 5, asked | {"logfire.span_type": "span"}, parent, scope="logfire.anthropic"),
        sent(
            f"{label} end", end, end, asked | counts | {"logfire.span_type": "log"}, parent, scope="logfire.anthropic"
        ),
    ]


def test_the_two_halves_of_a_stream_are_one_call_that_lasts_to_its_end():
    found = calls(plain_root(), *logfire_stream("a", 0, 400), *logfire_stream("b", 500, 900))
    assert [((call.span.end_ns - call.start_ns) // 10**6, call.usage.output) for call in found] == [(400, 10)] * 2
    assert summary(plain_root(9000), *logfire_stream("a", 0, 9000)).codes == []


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_stream_is_one_call_with_the_clients_span_inside_it_and_a_frameworks_around_it(wrapped):
    usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
    client = sent("client", 1, 399, usage | {"gen_ai.response.id": RESPONSE}, "a", scope="com.anthropic.sdk.python")
    wrapper = sent("outer", 0, 401, usage if wrapped else {}, scope="pydantic-ai")
    row = summary(plain_root(), wrapper, client, *logfire_stream("a", 0, 400, "outer"))
    assert (row.llm_calls, row.output, row.attempts) == (1, 10, 1)


def test_a_tool_with_an_mcp_clients_and_servers_span_inside_is_one_call():
    method = {"mcp.method.name": "tools/call"}
    row = summary(
        plain_root(),
        sent("outer", 0, 9, {"openinference.span.kind": "TOOL", "tool.name": "travel_get_fare"}),
        sent("send tools/call get_fare", 1, 8, method | {"error.type": "tool_error"}, "outer", scope="mcp"),
        sent("tools/call get_fare", 2, 7, method, "send tools/call get_fare", scope="mcp", remote_parent=True),
    )
    assert (row.tool_calls, row.tool_errors) == (1, 1)


def test_only_the_real_tool_takes_time():
    row = analyse([root(), tool("real", 20, 30, tool="t"), inferred("guess", 10, 90, tool="t")])
    assert (row.tools_ns, row.critical_path_ns) == (10_000_000, 10_000_000)


def test_an_inferred_tool_takes_only_the_time_that_nothing_else_explains():
    row = analyse([root(), span("asked", "approval", 20, 80), inferred("guess", 10, 90, tool="t")])
    assert (row.tools_ns, row.person_ns) == (20_000_000, 60_000_000)
