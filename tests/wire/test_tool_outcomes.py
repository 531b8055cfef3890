"""What the wire shows of how a tool went, with content off."""

import json

import pytest
from support.model_server import Turn
from support.wire import QUESTION, ask, script, traced

import spanbook

SEARCH = ("search", {"query": "refunds"})
RETRY = "\nNow let's retry: take care not to repeat previous errors! If you have retried several times, try a completely different approach.\n"  # noqa: E501
ERRORS = {
    "langgraph": "Error: ValueError('no such order')\n Please fix your mistakes.",
    "langgraph arguments": "Error invoking tool 'search' with kwargs {} with error:\n query: Field required",
    "langchain": "Tool 'search' failed after 3 attempts with ValueError: no such order. Please try again.",
    "openai agents": "An error occurred while running the tool. Please try again. Error: no such order",
    "openai agents timeout": "Tool 'search' timed out after 2 seconds.",
    "pydantic ai": "no such order\n\nFix the errors and try again.",
    "pydantic ai failed": '{"error":"no such order"}',
    "autogen": "Error: tool 'search' not found in any workbench",
    "crewai": "Error executing tool: no such order",
    "llamaindex": "Encountered error: no such order",
    "agno": "Error from MCP tool 'search': no such order",
    "haystack": "Failed to invoke Tool `search` with parameters {}. Error: no such order",
    "strands": [{"type": "text", "text": "Error: ValueError - no such order"}],
    "vercel": "Invalid input for tool search: Type validation failed",
    "mcp": json.dumps({"content": [{"type": "text", "text": "no such order"}], "isError": True}),
}
NO_ERRORS = ["found", "Errors: 0", "The log says: Error executing tool x", '{"error": null}', '{"isError": false}', ""]


def answer(model, result, before=lambda: None):
    model.script(Turn(tools=[SEARCH]))
    message = ask(model).json()["choices"][0]["message"]
    before()
    told = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": result}
    ask(model, messages=[*QUESTION, message, told])


def outcomes(captured):
    return [(each.outcome, each.inferred) for each in captured.digest().tool_sequence]


@pytest.mark.mostly_slow
@pytest.mark.parametrize("framework", ERRORS)
def test_an_error_in_a_frameworks_words_is_an_inferred_failure(framework, model, captured):
    with spanbook.run("r"):
        answer(model, ERRORS[framework])
    assert outcomes(captured) == [("failed", True)]
    assert "Inferred" in captured.digest().findings[0].fact
    assert "no such order" not in repr(captured.spans())


@pytest.mark.parametrize("result", NO_ERRORS)
def test_any_other_result_leaves_the_outcome_unknown(result, model, captured):
    with spanbook.run("r"):
        answer(model, result)
    assert outcomes(captured) == [("unknown", False)]


@pytest.mark.parametrize(
    ("flag", "outcome"), [({"is_error": False}, "ok"), ({"is_error": True}, "failed"), ({}, "unknown")]
)
def test_a_flag_says_how_it_went(flag, outcome, model, captured):
    model.script(Turn(tools=[SEARCH]))
    with spanbook.run("r"):
        content = ask(model, "anthropic").json()["content"]
        result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": "text"} | flag
        turns = [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
        ask(model, "anthropic", messages=[*QUESTION, *turns])
    assert outcomes(captured)[0][0] == outcome


@pytest.mark.parametrize("result", ["found", "Error: line 1 of the log"])
def test_a_tools_own_span_outweighs_the_wire(result, model, captured):
    @spanbook.tool
    def search(query):
        return result

    with spanbook.run("r"):
        answer(model, result, lambda: search("refunds"))
    assert outcomes(captured) == [("ok", False)]


def test_results_in_smolagents_plain_text_are_read(model, captured):
    model.script(*[Turn(tools=[SEARCH])] * 2, Turn(tools=[("final_answer", {})]))
    called = [*QUESTION, {"role": "assistant", "content": "Calling tools:\n[...]"}]
    seen = "Observation:\nfound"
    with spanbook.run("r"):
        ask(model)
        ask(model, messages=[*called, {"role": "user", "content": seen}])
        failed = f"{seen}\nError:\nError executing tool 'search' with arguments {{}}: ValueError{RETRY}"
        ask(model, messages=[*called, {"role": "user", "content": failed}])
    assert outcomes(captured) == [("unknown", False), ("failed", True)]
    assert [each.code for each in captured.digest().findings] == ["tool_failure"]


@pytest.mark.parametrize("turn", [[], [{"role": "assistant", "content": "I will search."}]])
def test_a_result_in_any_other_text_is_no_orphan_and_is_not_checked(turn, model, captured):
    model.script(Turn(tools=[SEARCH]))
    with spanbook.run("r"):
        ask(model)
        ask(model, messages=[*QUESTION, *turn, {"role": "user", "content": "found"}])
    digest = captured.digest()
    assert (digest.findings, [each.check for each in digest.unchecked]) == ([], ["tool failures"])


def test_the_closing_line_says_when_nothing_was_captured(model, tmp_path, cli):
    assert "no model call or tool call was captured" in traced(*script(tmp_path / "idle.py", "print(1)")).stderr
    assert "Nothing to check" in cli("digest").out
