"""Control flow is no failure, a framework's error text is one, and Vercel's stops and retries are worked out."""

import pytest
from support.cli import codes
from support.spans import T0, chat, root, span, tool, write_otlp

import spanbook
import spanbook.testing
from spanbook.model.records import Event
from spanbook.model.tool_errors import reads_as_error


@pytest.fixture
def digest_of(tmp_path, cli):
    return lambda *spans: cli.json("digest", write_otlp(tmp_path / "run.json", spans))


@pytest.mark.parametrize(
    "raised",
    [
        {"error_type": "GraphInterrupt"},
        {"error_type": "langgraph.errors.ParentCommand"},
        {"message": "GraphInterrupt((Interrupt(value='May I?'),))"},
        {"events": (Event("exception", T0, {"exception.type": "pydantic_ai.exceptions.ApprovalRequired"}),)},
        {"message": "CallDeferred: "},
    ],
)
def test_control_flow_is_no_failure(raised, digest_of):
    digest = digest_of(root(), tool("refund", 0, 9, status="error", **raised))
    assert (digest["tool_errors"], codes(digest)) == (0, [])


def test_an_error_that_only_names_control_flow_is_a_failure(digest_of):
    failed = tool("refund", 0, 9, status="error", error_type="TypeError", message="cannot pickle GraphInterrupt")
    assert codes(digest_of(root(), failed)) == ["tool_failure"]


def test_a_run_that_pauses_is_interrupted(digest_of):
    assert digest_of(root(status="error", error_type="GraphInterrupt"))["stop_reason"] == "interrupted"


def test_the_sdk_takes_an_interrupt_for_a_pause():
    class GraphInterrupt(Exception):
        pass

    class AskFirst(GraphInterrupt):
        pass

    with spanbook.testing.capture() as captured:
        with pytest.raises(AskFirst), spanbook.run("r"), spanbook.tool("refund"):
            raise AskFirst
        digest = captured.digest()
    assert (digest.stop_reason, digest.tool_calls, digest.tool_errors, digest.findings) == ("interrupted", 1, 0, [])


@pytest.mark.parametrize(
    ("given", "errors"),
    [
        ({"result": "An error occurred while running the tool. Please try again."}, 1),
        ({"result": '{"content": [], "isError": true}'}, 1),
        ({"result": "Error executing tool x", "ok": True}, 0),
        ({"result": "Error: the first line of a log"}, 0),
    ],
)
def test_a_span_that_ends_well_may_hold_a_frameworks_error(given, errors, digest_of):
    assert digest_of(root(), tool("t", 0, 9, scope="a framework", **given))["tool_errors"] == errors


def vercel(*steps, finish="tool-calls"):
    """Each step is the tool that it calls, or None for an attempt that fails."""
    own = {"ai.operationId": "ai.generateText", "ai.response.finishReason": finish}
    spans = [span("root", "agent", 0, 100, None, scope="ai", **own)]
    for n, name in enumerate(steps):
        failed = {} if name else {"status": "error", "input": None, "output": None}
        asked = {"ai.operationId": "ai.generateText.doGenerate", **failed}
        spans.append(chat(f"c{n}", n * 10, n * 10 + 5, name="doGenerate", scope="ai", **asked))
        spans += [tool(f"t{n}", n * 10 + 5, n * 10 + 9, tool=name, scope="ai")] if name else []
    return spans


@pytest.mark.parametrize(
    ("spans", "reason"),
    [
        (vercel("search", "search"), "max_steps"),
        (vercel("search", "refund"), "unknown"),
        (vercel("search", "finalAnswer"), "done"),
        (vercel("search", "search", finish="stop"), "done"),
    ],
)
def test_a_vercel_agent_that_still_asks_for_tools_was_cut_off(spans, reason, digest_of):
    assert digest_of(*spans)["stop_reason"] == reason


def test_vercels_attempts_are_one_call(digest_of):
    digest = digest_of(*vercel("search", None, None, "refund"))
    assert (digest["llm_calls"], digest["retries"], digest["llm_errors"]) == (2, 2, 0)


@pytest.mark.parametrize(("resumed", "reason"), [(False, "interrupted"), (True, "done")])
def test_a_pause_that_the_framework_catches_interrupts_the_run_unless_it_goes_on(resumed, reason, digest_of):
    paused = tool("refund", 0, 9, status="error", error_type="GraphInterrupt")
    assert digest_of(root(), paused, *[chat("c", 20, 30)] * resumed)["stop_reason"] == reason


@pytest.mark.parametrize(
    ("raised", "reason"),
    [("MaxTurnsExceeded", "max_steps"), ("UsageLimitExceeded", "budget_exhausted"), ("ValueError", "error")],
)
def test_a_frameworks_limit_is_the_stop_reason_and_orphans_no_tool(raised, reason, digest_of):
    digest = digest_of(root(status="error", error_type=raised), chat("c", 0, 9, requests=[["1", "search"]]))
    assert (digest["stop_reason"], "orphan_tool_call" in codes(digest)) == (reason, reason == "error")


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ('{"success": false, "error": "no such order"}', True),
        ('{"status": "error", "error_message": "no such order"}', True),
        ('{"success": true, "error": null}', False),
        ('{"job": 7, "status": "error"}', False),
    ],
)
def test_an_error_beside_a_flag_of_failure_counts_where_nothing_else_is_known(result, failed):
    assert reads_as_error(result, only_evidence=True) == failed
    assert not reads_as_error(result, only_evidence=False)


@pytest.mark.parametrize(("resumed", "reason"), [(False, "interrupted"), (True, "done")])
def test_the_sdk_notes_a_tools_pause_that_never_leaves_the_run(resumed, reason):
    pause = type("GraphInterrupt", (Exception,), {})
    with spanbook.testing.capture() as captured:
        with spanbook.run("r"):
            with pytest.raises(pause), spanbook.tool("refund"):
                raise pause
            captured.clock.advance(0.1)
            if resumed:
                spanbook.tool("refund").start().end()
        assert captured.digest().stop_reason == reason
