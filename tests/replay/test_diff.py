import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.spans import LONG_AFTER, TRACE, chat, root, span, tool, write_otlp

from spanbook.analysis.diff import roots_of
from spanbook.analysis.run import Run
from spanbook.features.diff.diffing import Side, compare_sides


def compared(before, after):
    return compare_sides(*(Side(roots_of(Run(TRACE, spans, (), LONG_AFTER)), {}) for spans in (before, after)))


def steps(*queries, numbered=True):
    spans = [root(end=100 * len(queries))]
    for number, query in enumerate(queries):
        step, start = f"step {number + 1}", 100 * number
        spans += [
            span(step, "step", start, start + 100, name=step if numbered else "step"),
            chat(f"chat {number}", start, start + 50, step, name="chat"),
            tool(f"tool {number}", start + 50, start + 90, step, name="search", arguments=f"fp:0000:{query}"),
        ]
    return spans


def refund(approval=(10, 20), payment=(20, 30), decision="approved", arguments="order 7"):
    spans = [root(), tool("pay", *payment, arguments=arguments)]
    return spans + ([span("ask", "approval", *approval, decision=decision)] if approval else [])


@pytest.mark.slow
def test_removing_an_approval_fails_and_a_slower_tool_or_another_decision_does_not(cli, tmp_path):
    base = write_otlp(tmp_path / "base.json", refund())
    without = write_otlp(tmp_path / "without.json", refund(approval=None))
    result = cli.json("diff", base, without, code=1)
    assert (result["removed"], result["added"], result["changed"]) == (["root/ask"], [], [])
    assert "-   ask" in cli("diff", base, without, code=1).out
    assert cli.json("diff", base, write_otlp(tmp_path / "slow.json", refund(payment=(20, 900))))["changed"] == []
    other = write_otlp(tmp_path / "other.json", refund(decision="denied", arguments="order 8"))
    changes = [(each["path"], each["field"], each["after"]) for each in cli.json("diff", base, other)["changed"]]
    assert changes == [("root/ask", "decision", "denied"), ("root/pay", "arguments", None)]
    cli("import", base)
    assert cli.json("diff", "last", other)["changed"] == cli.json("diff", base, other)["changed"]


def test_an_approval_that_now_comes_after_its_tool_fails():
    result = compared(refund(), refund(approval=(40, 50)))
    assert (result.ok, [(each.path, each.after) for each in result.changed]) == (False, [("root/ask", "after pay")])


@pytest.mark.parametrize("names", [("a", "b"), ("search", "search")])
@pytest.mark.parametrize("overlap", [True, False])
def test_parallel_siblings_that_swap_places_are_no_change(names, overlap):
    def run(first, second):
        asking = chat("chat", 0, 5, requests=None if overlap else [["1", names[0]], ["2", names[1]]])
        length = 50 if overlap else 1
        tools = [
            tool(f"t{n}", at, at + length, name=names[n], arguments=f"fp:0:{n}") for n, at in enumerate((first, second))
        ]
        return [root(), asking, *tools]

    result = compared(run(10, 20), run(20, 10))
    assert (result.ok, result.changed) == (True, [])


@given(st.lists(st.integers(0, 3), max_size=8), st.integers(0, 8), st.booleans())
def test_one_inserted_step_is_the_only_change(queries, position, numbered):
    position = min(position, len(queries))
    longer = [*queries[:position], "new", *queries[position:]]
    result = compared(steps(*queries, numbered=numbered), steps(*longer, numbered=numbered))
    assert (result.removed, result.changed, len(result.added)) == ([], [], 3)
    assert numbered is False or result.added[0] == f"root/step {position + 1}"


@given(*[st.lists(st.integers(0, 3), min_size=5, max_size=5)] * 2)
def test_other_content_in_the_same_structure_never_fails(before, after):
    result = compared(steps(*before), steps(*after))
    assert (result.ok, len(result.changed)) == (True, sum(a != b for a, b in zip(before, after, strict=True)))


def test_fingerprints_under_two_keys_are_not_called_different():
    assert compared(refund(arguments="fp:aaaa:1"), refund(arguments="fp:bbbb:2")).changed == []


@pytest.mark.slow
def test_a_very_deep_run_is_compared():
    deep = [root(), *(span(f"s{n}", "other", 0, 1, f"s{n - 1}" if n else "root", name="s") for n in range(1500))]
    assert len(compared(deep, deep[:-1]).removed) == 1


def test_the_reference_run_with_a_broken_chain_has_one_span_removed_and_one_added(cli, corpus):
    healthy, broken, lagging = (
        corpus / "reference" / f"{name}.json" for name in ("healthy", "broken-chain", "clock-lag")
    )
    result = cli.json("diff", healthy, broken, code=1)
    assert result["removed"] == ["invoke_agent support/step 3/execute_tool ticket.update"]
    assert result["added"] == ["execute_tool ticket.update"]
    assert cli.json("diff", healthy, lagging)["changed"] == []
