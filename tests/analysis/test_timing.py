import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.spans import analyse, chat, root, span, tool

from spanbook.model.records import MILLISECOND


def parts(row):
    return [
        each / MILLISECOND for each in (row.model_ns, row.tools_ns, row.person_ns, row.waiting_ns, row.unexplained_ns)
    ]


def plan_search_check(declared):
    def after(*labels):
        return {"after": labels} if declared else {}

    return [
        root(0, 330),
        span("step", "step", 0, 330),
        chat("plan", 0, 80, "step"),
        tool("quick", 80, 200, "step", **after("plan")),
        tool("slow", 80, 280, "step", **after("plan")),
        span("check", "verifier", 290, 330, "step", **after("quick", "slow")),
    ]


def test_parallel_work_is_on_the_critical_path_once():
    for declared in (True, False):
        row = analyse(plan_search_check(declared))
        assert (row.critical_path_ns, row.path_inferred) == (320 * MILLISECOND, not declared)
        assert parts(row) == [80, 240, 0, 0, 10]


def test_declared_edges_beat_the_times():
    spans = [root(0, 300), tool("long", 0, 200), tool("short", 0, 50), tool("last", 200, 300, after=["short"])]
    assert analyse(spans).critical_path_ns == 200 * MILLISECOND


def test_the_innermost_work_takes_the_time():
    spans = [root(0, 100), tool("t", 0, 100), chat("c", 10, 40, "t"), span("ask", "approval", 50, 70, "t")]
    assert parts(analyse(spans)) == [30, 50, 20, 0, 0]


def test_times_to_the_second_give_no_breakdown_of_a_short_run():
    row = analyse([root(0, 2000), tool("t", 0, 300, resolution_ns=10**9)])
    assert (row.tools_ns, row.timing_withheld, row.codes) == (None, "the source's times are too coarse", [])


@st.composite
def nested_spans(draw):
    spans, bounds = [root(0, 100)], {"root": (0, 100)}
    for number in range(draw(st.integers(1, 12))):
        parent = draw(st.sampled_from(list(bounds)))
        start, end = sorted(draw(st.tuples(*[st.integers(*bounds[parent])] * 2)))
        kind = draw(st.sampled_from(["llm", "tool", "approval", "wait", "step"] if number else ["tool"]))
        bounds[str(number)] = (start, end)
        spans.append(span(str(number), kind, start, end, parent))
    return spans


@pytest.mark.slow
@given(nested_spans())
def test_the_split_matches_a_count_of_each_millisecond(spans):
    by_id = {each.span_id: each for each in spans}

    def ancestors(each):
        while (each := by_id.get(each.parent_id)) is not None:
            yield each.span_id

    expected = dict.fromkeys(["llm", "tool", "approval", "wait", None], 0)
    for moment in range(spans[0].start_ns, spans[0].end_ns, MILLISECOND):
        active = [each for each in spans if each.kind in expected and each.start_ns <= moment < each.end_ns]
        outer = {above for each in active for above in ancestors(each)}
        kinds = {each.kind for each in active if each.span_id not in outer}
        expected[next((kind for kind in ("llm", "tool", "wait", "approval") if kind in kinds), None)] += 1
    row = analyse(spans)
    assert parts(row) == list(expected.values())
    assert row.critical_path_ns <= row.duration_ns - row.unexplained_ns
