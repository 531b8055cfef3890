"""Tool definitions that a program sends, as the wire shows them."""

import json

import pytest
from support.model_server import Turn
from support.wire import script, traced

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
