"""A fake server may give every response and tool call one id."""

import pytest
from support.model_apis import event_bytes
from support.model_server import Turn
from support.wire import QUESTION, ask

import spanbook
from spanbook.testing import capture


@pytest.mark.parametrize("reused", ["1", "B9MBs8CjcvOU2jLn4n570S5qMJKcT"])
def test_runs_keep_the_calls_that_were_seen_on_the_wire(reused, model, cli):
    calls = [{"index": 0, "id": f"call_{reused}", "function": {"name": "search", "arguments": "{}"}}]
    choices = [{"index": 0, "delta": {"tool_calls": calls}, "finish_reason": "tool_calls"}]
    event = {"id": f"chatcmpl-{reused}", "choices": choices, "usage": {"prompt_tokens": 10, "completion_tokens": 1}}
    model.script(*[Turn(chunks=[event_bytes(event), event_bytes("[DONE]")])] * 6)
    answered = [{"role": "assistant", "tool_calls": calls}, {"role": "tool", "tool_call_id": f"call_{reused}"}]
    with capture() as captured:
        with spanbook.run("first"):
            ask(model, stream=True)
            with spanbook.run("meanwhile"):
                ask(model, stream=True)
                ask(model, stream=True, messages=QUESTION + answered)
            ask(model, stream=True, messages=QUESTION + answered)
        captured.digest()
        with spanbook.run("later"):
            ask(model, stream=True)
            ask(model, stream=True, messages=QUESTION + answered)
        [totals] = cli.json("stats", "--home", captured.home)["groups"]
    assert (totals["runs"], totals["llm_calls"], totals["tool_calls"]) == (3, 6, 3)
