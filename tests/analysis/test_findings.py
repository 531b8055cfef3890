"""Each detector fires on its own cases, and stays quiet on their nearest harmless neighbours."""

import pytest
from support.spans import T0, analyse, chat, hex_id, retry, root, span, tool

from spanbook.analysis.findings.catalog import BY_CODE
from spanbook.model import attrs
from spanbook.model.records import MINUTE


def tools(*calls, **given):
    """Each call is its name, arguments and result, as one letter each."""
    spans = [tool(f"t{n}", n, n + 1, tool=c[0], arguments=c[1], result=c[2], **given) for n, c in enumerate(calls)]
    return [root(), *spans]


def write(**given):
    return [root(), tool("pay", 0, 9, **{"side_effect": "write", "events": (retry(1, error_type="Timeout"),)} | given)]


def failed_writes(message):
    return tools("a1x", "a1y", side_effect="write", status="error", message=message)


def cached(second_start=2, **second):
    first = chat("a", 0, 1, input=5000, write=4900, system="fp:0000:a")
    second = {"input": 5200, "read": 0, "system": "fp:0000:a"} | second
    return [
        root(0, second_start + 1),
        first,
        span("w", "wait", 1, second_start),
        chat("b", second_start, second_start + 1, **second),
    ]


def uncached(**given):
    return [root(), *(chat(f"c{n}", n, n + 1, input=5000 + n, **given) for n in range(4))]


def cut_off(*durations):
    attempts = [
        span(f"c{n}", "llm", 0, ms, status="error", **{"spanbook.timeout.layer": "proxy"})
        for n, ms in enumerate(durations)
    ]
    return [root(0, max(durations)), *attempts]


ASKS = chat("asks", 0, 1, requests=[["id1", "search"]])


def agents(first, second):
    """A framework's two agents, one after the other, with these statuses."""
    framework = {attrs.FRAMEWORK: "agno"}
    return [span("a", "agent", 0, 1, status=first, **framework), span("b", "agent", 2, 3, status=second, **framework)]


def refused(name, start, model="big", **given):
    return span(name, "llm", start, start + 1, status="error", **{"gen_ai.request.model": model}, **given)


GUESSED = {"spanbook.usage.estimated_input_tokens": 120, "spanbook.usage.estimated_output_tokens": 7}
UNREAD = {"spanbook.request.unrecognised": "/v2/rerank", "server.address": "api.example.com"}

FIRES = [
    ("failing_model", "medium", "big never answered", [root(), refused("a", 0), refused("b", 2)]),
    ("estimated_usage", "low", "about 120 tokens in and 7 out", [root(), span("a", "llm", 0, 1, **GUESSED)]),
    ("unrecognised_call", "medium", "api.example.com/v2/rerank", [root(), span("a", "llm", 0, 1, **UNREAD)]),
    ("abnormal_stop", "high", "inside t", [root(0, None, abandoned=True), tool("t", 0, None, abandoned=True)]),
    ("abnormal_stop", "high", "in t (boom)", [root(status="error"), tool("t", 0, 9, status="error", message="boom")]),
    ("abnormal_stop", "high", "(KeyError)", [root(status="error", message="[…]", error_type="KeyError")]),
    ("abnormal_stop", "medium", "last agent, b, failed", [root(stop_reason="done"), *agents("ok", "error")]),
    ("abnormal_stop", "medium", "aborted", [root(stop_reason="aborted")]),
    ("orphan_tool_call", "high", "search", [root(), ASKS, chat("next", 2, 3, answers=[])]),
    ("orphan_tool_call", "high", "search", [root(0, None), ASKS]),
    ("orphan_tool_call", "high", "t", [root(0, None), tool("t", 0, None)]),
    ("tool_failure", "medium", "1 of 1", [root(), tool("t", 0, 1, ok=False)]),
    ("tool_failure", "high", "3 of 3", tools("a1x", "a2x", "a3x", status="error")),
    ("spinning", "high", "3 times", tools("a1x", "a1x", "a1x")),
    ("suspected_loop", "medium", "4 times", tools("a1x", "b1x", "a1x", "b2x", "a1x", "b3x", "a1x")),
    ("suspected_loop", "medium", "a > b", tools(*["a1x", "b1x"] * 3)),
    ("false_success", "high", "verdict is fail", [root(verdict="fail")]),
    ("repeated_write", "high", "pay", write()),
    ("repeated_write", "high", "a", tools("a1x", "a1y", side_effect="write", status="error", error_type="ReadTimeout")),
    ("repeated_write", "high", "a", failed_writes("HTTPSConnectionPool(host='pay', port=443): Read timed out.")),
    ("repeated_write", "high", "a", failed_writes("pay:443 timed out after 400 ms")),
    ("retry_waste", "medium", "50%", [root(), chat("c", 0, 9, events=(retry(1, input=100, output=10),))]),
    ("cache_break", "medium", "in the system prompt", cached(system="fp:0000:b")),
    ("cache_break", "medium", "expired: the call came", cached(second_start=400_000)),
    ("cache_break", "medium", "never writes", uncached(read=0)),
    ("context_pressure", "low", "70%", [root(), chat("c", 0, 9, model="gpt-4o", input=90_000)]),
    ("context_pressure", "low", "compacted", [root(), chat("c", 0, 9, **{"gen_ai.conversation.compacted": True})]),
    ("stalled_call", "medium", "no end", [root(0, None, writer="w"), tool("t", 0, None, writer="w")]),
    ("stalled_call", "medium", "in proxy", cut_off(30_010, 30_020, 29_990)),
    (
        "unexplained_time",
        "low",
        "inside step",
        [root(0, 3000), span("step", "step", 0, 3000), tool("t", 0, 1000, "step")],
    ),
    ("unpriced_model", "low", "acme-1", [root(), chat("c", 0, 9, model="acme-1")]),
    ("usage_mismatch", "low", "reports 510", [root(input=500, output=10), chat("c", 0, 9)]),
    ("usage_mismatch", "low", "reports 110", [root(input=100, output=10), chat("a", 0, 1), chat("b", 2, 3)]),
    ("broken_trace", "high", "orphan_span", [root(), tool("t", 0, 1, "gone")]),
]

QUIET = [
    ("failing_model", [root(), refused("a", 0), refused("b", 2, "small")]),
    ("usage_mismatch", [root(input=100, output=10, scope="ai"), chat("a", 0, 1, input=50), chat("b", 2, 3)]),
    ("usage_mismatch", [root(input=100, output=10), chat("c", 0, 1), tool("t", 1, 9), chat("inner", 2, 3, "t")]),
    ("abnormal_stop", [root(stop_reason="interrupted")]),
    ("abnormal_stop", [root(0, None)]),
    ("abnormal_stop", [root(stop_reason="done"), *agents("error", "ok")]),
    ("abnormal_stop", [root(stop_reason="done", verdict="pass"), *agents("ok", "error")]),
    ("orphan_tool_call", [root(), ASKS, tool("search", 1, 2), chat("next", 2, 3)]),
    ("orphan_tool_call", [root(), ASKS, chat("next", 2, 3, answers=["id1"])]),
    ("orphan_tool_call", [root(), ASKS, chat("next", 2, 3)]),
    (
        "orphan_tool_call",
        [root(), ASKS, span("no", "approval", 1, 2, decision="denied"), chat("next", 2, 3, answers=[])],
    ),
    ("orphan_tool_call", [root(), ASKS]),
    ("orphan_tool_call", [root(0, None, writer="w"), tool("t", 0, None, writer="w")]),
    ("tool_failure", [root(), tool("t", 0, 1, result="Error: not found")]),
    ("tool_failure", [root(), tool("t", 0, 1, ok=False, expected_failure=True)]),
    ("tool_failure", [root(), tool("t", 0, 9, events=(retry(1),))]),
    ("spinning", tools("a1x", "a1x", "b1x", "a1x")),
    ("spinning", tools("a1x", "a1y", "a1z")),
    ("spinning", [root(), *(tool(f"t{n}", n, n + 1, tool="a") for n in range(5))]),
    ("suspected_loop", tools(*["a1x"] * 6)),
    ("suspected_loop", tools("a1x", "b1x", "a1y", "b2x", "a1z", "b3x", "a1w")),
    ("false_success", [root(verdict="fail", stop_reason="max_steps")]),
    ("repeated_write", write(key="k-1")),
    ("repeated_write", write(side_effect="read")),
    ("repeated_write", failed_writes("Error code: 409 - the order was cancelled")),
    ("repeated_write", write(events=(retry(1, error_type="ConnectionRefusedError"),))),
    ("retry_waste", [root(), chat("c", 0, 9, events=(retry(1, input=20, output=0),))]),
    ("cache_break", cached(read=4900)),
    ("cache_break", cached(input=1500, system="fp:0000:helper")),
    ("cache_break", cached(model="gpt-4o")),
    ("cache_break", uncached()),
    ("context_pressure", [root(), chat("c", 0, 9, model="acme-1", input=900_000)]),
    ("context_pressure", [root(), *(chat(f"c{n}", n, n + 1, model="gpt-4o", input=50_000) for n in range(3))]),
    ("stalled_call", cut_off(30_010, 12_345, 7_000)),
    ("stalled_call", [root(0, None, abandoned=True), tool("t", 0, None, abandoned=True)]),
    ("unexplained_time", [root(0, 900), tool("t", 0, 1)]),
    ("unexplained_time", [root(0, 30_000), tool("t", 0, 28_000)]),
    ("unexplained_time", [root(0, 30_000)]),
    ("unexplained_time", [root(0, 3000), span("own work", "other", 0, 3000)]),
    ("unpriced_model", [root(), chat("c", 0, 9)]),
    ("usage_mismatch", [root(input=100, output=10), chat("c", 0, 9)]),
]


@pytest.mark.parametrize(("code", "severity", "words", "spans"), FIRES, ids=[case[0] for case in FIRES])
def test_the_detector_fires(code, severity, words, spans):
    [finding] = [each for each in analyse(spans).findings if each.code == code]
    assert finding.severity == severity
    assert words in f"{finding.fact} {finding.hypothesis}"
    assert finding.spans
    assert set(finding.spans) <= {each.span_id for each in spans}


@pytest.mark.parametrize(("code", "spans"), QUIET, ids=[case[0] for case in QUIET])
def test_the_detector_stays_quiet(code, spans):
    assert code not in analyse(spans).codes


def test_every_detector_has_a_case():
    # An unreadable source needs a file, so its case is among the tests of importing.
    assert {case[0] for case in FIRES} | {"unreadable_source"} == set(BY_CODE)


def test_sub_agents_that_make_the_same_call_are_not_spinning():
    agents = [span(f"agent{n}", "agent", n, n + 1) for n in range(3)]
    calls = [tool(f"t{n}", n, n + 1, f"agent{n}", tool="a", arguments="1", result="x") for n in range(3)]
    assert analyse([root(), *agents, *calls]).codes == []


def test_an_open_call_is_looked_at_again_when_it_would_count_as_stalled():
    row = analyse([root(0, None, writer="w"), tool("t", 0, None, writer="w")], now_ns=T0 + MINUTE)
    assert (row.codes, row.review_ns) == ([], T0 + 5 * MINUTE)


def test_an_error_names_where_it_began_and_not_the_spans_that_passed_it_on():
    failing = {"status": "error", "message": "boom"}
    row = analyse([root(**failing), span("step", "step", 0, 999, **failing), tool("t", 0, 9, "step", **failing)])
    assert row.findings[0].spans == [hex_id("t")]
