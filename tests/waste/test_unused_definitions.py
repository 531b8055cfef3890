"""Tool definitions that a program sends, as the wire shows them."""

import json

import pytest
from support.model_server import Turn
from support.otlp import write_records
from support.spans import T0
from support.wire import script, traced

from spanbook.model.records import SECOND, Span

AGENT = """
    import httpx2
    names = ("search", "refund", "reset_password", "export")
    tools = [{"name": name, "description": "word " * 1600, "input_schema": {}} for name in names]
    messages = [{"role": "user", "content": "Hello"}]
    while True:
        body = {"model": "claude-sonnet-4-5", "max_tokens": 99, "tools": tools, "messages": messages}
        said = httpx2.post(os.environ["MODEL_URL"] + "/v1/messages", json=body).json()["content"]
        results = [{"type": "tool_result", "tool_use_id": each["id"], "content": "ok"} for each in said if "id" in each]
        if not results:
            break
        messages += [{"role": "assistant", "content": said}, {"role": "user", "content": results}]
"""
# Sonnet 4.5, in dollars for a token.
INPUT = 3e-6


@pytest.mark.slow
def test_only_tools_that_no_run_asked_for_are_waste(model, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_URL", model.url)

    def run_agent(*names):
        model.script(Turn(tools=[(name, {}) for name in names], prompt=8000, cache_read=0))
        model.script(Turn(prompt=8100, cache_read=0))
        traced(*script(tmp_path / "agent.py", AGENT))

    run_agent("search")
    run_agent("refund")
    [item] = cli.json("waste")["items"]
    assert (item["kind"], item["subject"], item["run_count"]) == ("unused_tools", "export, reset_password", 2)
    assert item["usd"] == pytest.approx(4 * 4000 * INPUT, rel=0.02)
    assert "word" not in json.dumps(cli.rows("SELECT attributes FROM spans")).replace("password", "")
    run_agent("search", "refund", "reset_password", "export")
    assert cli.json("waste")["items"] == []


def imported_call(second, definitions, asked):
    answer = [{"type": "tool_call", "id": "c", "name": name} for name in asked or ()]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "claude-sonnet-4-5",
        "gen_ai.usage.input_tokens": 8000 + second,
        "gen_ai.usage.output_tokens": 1,
        "gen_ai.tool.definitions": definitions,
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]),
    }
    if asked is not None:
        attributes["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": answer}])
    start = T0 + second * SECOND
    return Span("a" * 32, f"{second:016x}", "b" * 16, "chat", "", start, attributes, start + 1000)


TOOLS = [{"type": "function", "name": name, "description": "word " * 3200} for name in ("search", "export")]


@pytest.mark.parametrize(
    ("definitions", "asked", "unused"),
    [
        (json.dumps(TOOLS), ["search"], ["export"]),
        ([json.dumps(tool) for tool in TOOLS], ["search"], ["export"]),
        (json.dumps(TOOLS)[:-9], ["search"], []),
        (json.dumps(TOOLS), None, []),
    ],
    ids=["one text", "a text each", "cut short", "answers not sent"],
)
def test_unused_tools_are_found_in_another_tracers_spans(definitions, asked, unused, cli, tmp_path):
    run = Span("a" * 32, "b" * 16, None, "agent", "", T0, {"gen_ai.operation.name": "invoke_agent"}, T0 + 9 * SECOND)
    calls = [imported_call(1, definitions, asked), imported_call(2, definitions, asked and [])]
    cli("import", write_records(tmp_path / "traces.json", [run, *calls]))
    items = cli.json("waste")["items"]
    assert [item["subject"] for item in items] == unused
    assert [item["usd"] for item in items] == pytest.approx([2 * 4000 * INPUT] * len(unused), rel=0.02)
    assert "word" not in json.dumps(cli.rows("SELECT attributes FROM spans"))
