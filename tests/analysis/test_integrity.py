import pytest
from support.spans import T0, analyse, chat, healthy_run, root, span, tool

from spanbook.model.records import MINUTE, Link

OTHER_HOST = {"service.name": "elsewhere"}

BROKEN = {
    "orphan_span": [root(), tool("t", 0, 1, "gone")],
    "stray_root": [tool("t", 0, 1, None)],
    "multiple_roots": [root(), span("second", "agent", 1, 2, None)],
    "duplicate_span": [root(), tool("t", 0, 1), tool("t", 2, 3)],
    "negative_duration": [root(), tool("t", 5, 1)],
    "negative_usage": [root(), chat("c", 0, 1, output=-5)],
    "outside_parent": [root(), tool("t", 0, 1005, resource=OTHER_HOST)],
    "parent_cycle": [root(), span("a", "step", 0, 1, "b"), span("b", "step", 0, 1, "a"), tool("t", 0, 1, "b")],
    "dependency_cycle": [
        root(),
        tool("a", 0, 1, after=["b"]),
        tool("b", 1, 2, after=["a"]),
        tool("c", 2, 3, after=["b"]),
    ],
    "unknown_dependency": [root(), tool("t", 0, 1, after=["gone"])],
    "dependency_order": [root(), tool("a", 0, 10), tool("b", 5, 20, after=["a"])],
}

SOUND = {
    "healthy": healthy_run(),
    "a remote parent": [span("server", "agent", 0, 9, "caller", remote_parent=True)],
    "a linked job": [tool("t", 0, 1, None, links=(Link("cd" * 16, "ef" * 8),))],
    "an identical re-send": [*healthy_run(), *healthy_run()],
    "an open span and its end": [root(), tool("t", 0, None), tool("t", 0, 1)],
    "two milliseconds of skew": [root(), tool("t", -2, 1002, resource=OTHER_HOST)],
    "skew within the source's resolution": [root(), tool("t", -500, 1, resolution_ns=10**9)],
    "a job handed to another service": [root(), span("job", "run", 900, 5000, resource=OTHER_HOST, remote_parent=True)],
    "background work": [root(), tool("t", 0, 1500)],
}


@pytest.mark.parametrize("code", BROKEN)
def test_each_problem_is_found_alone_and_no_span_is_lost(code):
    row = analyse(BROKEN[code])
    assert [problem.code for problem in row.problems] == [code]
    assert "broken_trace" in row.codes
    assert row.spans == len(BROKEN[code])


@pytest.mark.parametrize("case", SOUND)
def test_sound_traces_have_no_problem(case):
    assert analyse(SOUND[case]).problems == []


def test_a_clock_fault_gives_its_offset_withholds_timing_and_keeps_the_spend():
    row = analyse([root(), chat("c", -205, 35)])
    assert row.problems[0].offset_ms == -205
    assert (row.duration_ns, row.critical_path_ns, row.model_ns, row.cost_nanos) == (10**9, None, None, 56_000)


def test_background_work_extends_the_run_but_another_clock_does_not():
    assert analyse(SOUND["background work"]).duration_ns == 1_500_000_000
    assert analyse(BROKEN["outside_parent"]).duration_ns == 1_000_000_000


def test_a_missing_root_counts_only_once_the_run_is_quiet():
    early = analyse([tool("t", 0, 1)], now_ns=T0 + 29 * MINUTE)
    late = analyse([tool("t", 0, 1)], now_ns=T0 + 31 * MINUTE)
    assert (early.stop_reason, early.problems) == ("running", [])
    assert (late.stop_reason, late.problems[0].code, late.codes) == ("unknown", "orphan_span", ["broken_trace"])


def test_an_agent_inside_an_http_request_speaks_for_the_run():
    row = analyse(
        [span("POST /chat", "other", 0, 9, None), span("a", "agent", 1, 8, "POST /chat", stop_reason="max_steps")]
    )
    assert (row.name, row.stop_reason) == ("a", "max_steps")


def test_a_trace_without_agent_work_is_not_a_run():
    assert not analyse([span("GET /health", "other", 0, 9, None)]).is_run
