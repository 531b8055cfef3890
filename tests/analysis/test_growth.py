"""At four times the spans, a run of any shape takes about four times the work."""

import pytest
from support.effort import lines_run
from support.long_runs import SHAPES, copies_far_below, wrappers_with_a_call_each
from support.spans import LONG_AFTER, TRACE, analyse

from spanbook.analysis import pairing, retries
from spanbook.analysis.diff import diff, roots_of
from spanbook.analysis.run import Run
from spanbook.analysis.walk import gaps, walk_spans
from spanbook.features.export.perfetto import timeline_events

SPANS = 90


def efforts(spans):
    run = Run(TRACE, spans, (), LONG_AFTER)
    return {
        "analysis": lines_run(lambda: analyse(spans)),
        "diff": lines_run(lambda: diff(roots_of(run), roots_of(run))),
        "walk": lines_run(lambda: (walk_spans(run), list(gaps(run)))),
        "timeline": lines_run(lambda: list(timeline_events(spans, 1))),
    }


@pytest.mark.mostly_slow
@pytest.mark.parametrize("shape", SHAPES)
def test_work_grows_with_the_spans(shape, monkeypatch):
    # Searches that stop after this many look quadratic until they do.
    monkeypatch.setattr(pairing, "_IN_PROGRESS", 8)
    monkeypatch.setattr(retries, "_IN_PROGRESS", 8)
    analyse(shape(9))  # loads the prices
    few, many = efforts(shape(SPANS)), efforts(shape(4 * SPANS))
    assert {name: round(many[name] / few[name], 1) for name in few if many[name] > 5 * few[name]} == {}


def test_calls_under_a_long_chain_of_wrappers_count_once_each():
    assert analyse(wrappers_with_a_call_each(200)).llm_calls == 100


def test_a_copy_deep_in_another_branch_is_an_echo():
    calls = Run(TRACE, copies_far_below(30), (), LONG_AFTER).calls
    assert [len(call.echoes) for call in calls] == [1] * 10
