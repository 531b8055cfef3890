"""Agents on the real libraries replay to the same output. benchmarks/replay_repeats.py does so a hundred times."""

import importlib.util
import socket
import threading

import pytest
import uvicorn
from support.leaks import leaks
from support.model_server import ModelServer
from support.replayed_agents import ANSWER, MODES, NAMES, command_for, turns
from support.replaying import program, record, replay

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", NAMES)
def test_an_agent_replays_with_the_server_stopped_and_on_another_store(name, mode, cli, home, tmp_path, monkeypatch):
    if importlib.util.find_spec("langgraph") is None:
        pytest.skip("needs the `frameworks` extra")
    command, log = command_for(name, mode), tmp_path / "tool.log"
    with ModelServer() as server:
        for variable, value in (server.environment() | {"TOOL_LOG": str(log)}).items():
            monkeypatch.setenv(variable, value)
        server.script(*turns())
        output = record(command)
    assert ANSWER in output
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    cli("export", "last", "--format", "recording", "-o", home / "agent.jsonl")
    arguments = [] if mode == "whole" else [home / "agent.jsonl", "--home", tmp_path / "another"]
    assert replay(cli, command, *arguments).output == output
    assert sorted(log.read_text().split()) == ["Lima", "Oslo"]
    assert leaks(home, ["planted.", "example.org", "made-up"]) == []


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
def test_an_mcp_server_over_http_is_not_reached_again(transport, model, cli):
    server = pytest.importorskip("mcp.server.mcpserver").MCPServer("counter", log_level="ERROR")
    calls = []

    @server.tool()
    def count() -> int:
        calls.append(None)
        return len(calls)

    source = """
        from mcp import Client
        from mcp.client.sse import sse_client
        async def main(url):
            async with Client(sse_client(url) if url.endswith("sse") else url) as tools:
                print([(await tools.call_tool("count")).content[0].text for _ in range(2)])
        asyncio.run(main(sys.argv[1]))
    """
    app, path = (server.sse_app(), "sse") if transport == "sse" else (server.streamable_http_app(), "mcp")
    web = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*program(source), f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"]
        thread = threading.Thread(target=web.run, args=([listener],))
        thread.start()
        try:
            output = record(command)
        finally:
            web.should_exit = True
            thread.join()
    assert output == replay(cli, command).output == "['1', '2']\n"
