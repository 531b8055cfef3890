"""MCP within one process. test_frameworks.py has a server in another."""

import asyncio

import pytest

import spanbook
from spanbook.model import attrs

pytestmark = pytest.mark.slow


@pytest.fixture
def call_tool():
    mcp = pytest.importorskip("mcp", reason="needs the `frameworks` extra")
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("shop")

    @server.tool()
    def stock(item: str, context: Context) -> str:
        with spanbook.span("query"):
            if item == "unicorn":
                raise LookupError("no such item")
        return str(dict(context.request_context.meta or {}))

    async def call(item, **options):
        async with mcp.Client(server) as client:
            return (await client.call_tool("stock", {"item": item}, **options)).content[0].text

    return lambda item, **options: asyncio.run(call(item, **options))


def test_context_travels_beside_the_programs_own_meta(call_tool, captured):
    with spanbook.run("r") as run:
        seen = call_tool("pen", meta={"tenant": "a"})
    assert run.id in seen
    assert "'tenant': 'a'" in seen
    assert (captured.digest().tool_calls, captured.digest().findings) == (1, [])
    assert {span.trace_id for span in captured.spans()} == {run.id}


def test_a_tool_span_around_the_call_is_enriched_and_an_error_result_fails_it(call_tool, captured):
    with spanbook.run("r"), spanbook.tool("stock"):
        call_tool("unicorn")
    [tool] = [span for span in captured.spans() if span.kind == "tool"]
    assert (tool.status, tool.attributes[attrs.TOOL_OK], tool.attributes[attrs.MCP_METHOD]) == (
        "ok",
        False,
        "tools/call",
    )


def test_nothing_is_added_before_init(call_tool):
    assert "traceparent" not in call_tool("pen")
