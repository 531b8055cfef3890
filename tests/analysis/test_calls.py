"""Each call counts once, however many spans describe it."""

import pytest
from support.spans import analyse, chat, retry, root, span, tool

UNIQUE = "msg_01a2b3c4d5e6f7"


def tokens(row):
    return row.llm_calls, row.uncached_input, row.output


def test_a_total_repeated_on_a_parent_is_not_added():
    spans = [
        root(input=300, output=20),
        span("step", "step", 0, 9),
        chat("a", 0, 1, "step"),
        chat("b", 1, 2, "step", input=200),
    ]
    assert tokens(analyse(spans)) == (2, 300, 20)
    assert analyse(spans).codes == []
    without_step = [each for each in spans if each.name != "step"]
    assert tokens(analyse(without_step)) == (2, 300, 20)


def test_a_total_with_no_calls_inside_is_the_only_record_of_its_spend():
    assert tokens(analyse([root(input=50, output=5), span("remote", "agent", 0, 9, input=50, output=5)])) == (1, 50, 5)


def test_a_wrapper_that_disagrees_with_its_calls_is_flagged_and_not_counted():
    row = analyse(
        [root(), chat("wrapper", 0, 9, model=None), chat("a", 0, 1, "wrapper"), chat("b", 1, 2, "wrapper", input=200)]
    )
    assert (tokens(row), row.cost_nanos, row.codes) == ((2, 300, 20), 152_000, ["usage_mismatch"])


def test_of_nested_copies_the_inner_one_is_believed():
    assert tokens(analyse([root(), chat("outer", 0, 9, output=13), chat("inner", 1, 8, "outer")])) == (1, 100, 10)


def test_a_copy_without_usage_takes_it_from_the_other():
    assert tokens(analyse([root(), chat("outer", 0, 9), span("inner", "llm", 1, 8, "outer")])) == (1, 100, 10)


def test_a_farther_copy_may_add_the_cache_split():
    assert analyse([root(), chat("outer", 0, 9, read=80), chat("inner", 1, 8, "outer")]).cache_read == 80


def test_of_sibling_copies_the_one_nearest_the_wire_is_believed():
    spans = [root(), chat("far", 0, 9, response=UNIQUE, output=13), chat("near", 1, 8, response=UNIQUE, nearness=1)]
    assert tokens(analyse(spans)) == (1, 100, 10)


@pytest.mark.parametrize(("response", "second_input"), [("chatcmpl-123", 100), (UNIQUE, 200)])
def test_a_server_that_reuses_its_response_ids_is_not_undercounted(response, second_input):
    spans = [root(), chat("a", 0, 1, response=response), chat("b", 2, 3, response=response, input=second_input)]
    assert analyse(spans).llm_calls == 2


def test_a_cached_answer_is_not_taken_for_the_call_that_it_repeats():
    row = analyse([root(), chat("a", 0, 1, response=UNIQUE), chat("b", 2, 3, response=UNIQUE, cached_locally=True)])
    assert (tokens(row), row.cost_nanos) == ((2, 100, 10), 56_000)


def test_a_result_under_another_id_answers_a_request():
    def orphans(answers):
        return analyse([root(), chat("a", 0, 1, requests=[["fc_1", "t"]]), chat("b", 2, 3, answers=answers)])

    assert (orphans(["call_1"]).orphan_tool_calls, orphans([]).orphan_tool_calls) == (0, 1)


def test_a_clients_own_retries_under_one_wrapper_are_attempts():
    refused = span("first", "llm", 0, 1, "wrapper", status="error")
    row = analyse([root(), chat("wrapper", 0, 9), refused, chat("second", 2, 9, "wrapper")])
    assert (tokens(row), row.attempts, row.llm_errors) == ((1, 100, 10), 2, 0)


def test_a_model_call_inside_a_tool_is_a_call_of_its_own():
    assert analyse([root(), chat("a", 0, 9), tool("t", 1, 8, "a"), chat("b", 2, 7, "t")]).llm_calls == 2


def test_a_tool_seen_by_two_instrumentations_is_one_call_that_failed_if_either_says_so():
    spans = [
        root(),
        tool("outer", 0, 9, tool="t", scope="a"),
        tool("inner", 1, 8, "outer", tool="t", scope="b", status="error"),
    ]
    assert (analyse(spans).tool_calls, analyse(spans).tool_errors) == (1, 1)


def test_a_tool_that_calls_itself_is_two_calls():
    assert analyse([root(), tool("outer", 0, 9, tool="t"), tool("inner", 1, 8, "outer", tool="t")]).tool_calls == 2


def test_numbered_siblings_are_one_call_with_two_error_rates():
    def attempt(label, start, number, status):
        return tool(label, start, start + 1, name="fetch", attempt=number, status=status)

    row = analyse([root(), attempt("a", 0, 1, "error"), attempt("b", 2, 2, "ok"), attempt("c", 4, 1, "error")])
    assert (row.tool_calls, row.attempts, row.tool_first_errors, row.tool_errors) == (2, 3, 2, 1)


def test_amplification_uses_the_declared_operations_and_counts_retrievals():
    spans = [root(logical_operations=1), tool("t", 0, 5, events=(retry(1), retry(2))), span("r", "retrieval", 5, 9)]
    row = analyse(spans)
    assert (row.attempts, row.operations, row.tool_calls) == (4, 1, 1)


def test_a_refused_request_does_not_lower_coverage():
    refused = span("refused", "llm", 0, 1, status="error", **{"http.response.status_code": 429})
    row = analyse([root(), refused, chat("c", 1, 2)])
    assert (row.llm_calls, row.llm_errors, row.metered_calls, row.billable_calls) == (2, 1, 1, 1)


def agent(label, start, end, parent):
    return span(label, "agent", start, end, parent, input=100, output=10)


@pytest.mark.parametrize(
    ("spans", "calls"),
    [
        ([agent("a", 0, 9, "absent")], 1),
        ([agent("a", 0, 9, "absent"), agent("b", 0, 9, "absent"), chat("c", 1, 2, "absent")], 3),
        ([root(), agent("a", 0, 9, "root"), tool("t", 1, 2, "absent"), chat("c", 9, 12, "absent")], 2),
        ([root(), agent("a", 0, 9, "root"), chat("c", 0, 9, "absent")], 1),
        ([root(), agent("outer", 0, 9, "root"), agent("inner", 0, 9, "absent")], 1),
        ([agent("outer", 0, 9, "absent"), agent("inner", 0, 9, "absent too")], 1),
    ],
)
def test_a_missing_parent_withholds_only_a_total_whose_calls_may_hang_elsewhere(spans, calls):
    assert tokens(analyse(spans)) == (calls, 100 * calls, 10 * calls)


def test_a_total_of_zero_is_no_call():
    assert analyse([root(), span("chain", "step", 0, 9, input=0, output=0)]).llm_calls == 0


def test_calls_at_the_same_time_under_one_long_id_each_count():
    spans = [root(), chat("a", 0, 5, response=UNIQUE), chat("b", 1, 6, response=UNIQUE, input=200)]
    assert tokens(analyse(spans)) == (2, 300, 20)


def test_another_answer_under_one_long_id_is_not_a_cached_one():
    spans = [root(), chat("a", 0, 1, response=UNIQUE), chat("b", 2, 3, response=UNIQUE, output=20)]
    assert tokens(analyse(spans)) == (2, 200, 30)
