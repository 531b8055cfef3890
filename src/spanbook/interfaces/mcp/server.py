"""The tools over MCP, on standard input and output."""

import asyncio
import signal
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from spanbook.interfaces.mcp import tools
from spanbook.version import __version__

_INSTRUCTIONS = (
    "Spanbook has recorded runs of AI agents. Find one with `runs`, read its `digest`, and open the spans that its "
    "findings name with `span`. `transcript` has what was said. "
    "`stats` and `diagnose` cover many runs. In an answer, null is unknown, not zero."
)
_READ_ONLY = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)


def serve(open_source: tools.OpenSource) -> None:
    """Serve until standard input closes. `open_source` is called for each tool call, so that its answer is current."""
    # An orderly stop would wait for the thread that reads standard input, and being killed loses nothing.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(_serve(open_source))


async def _serve(open_source: tools.OpenSource) -> None:
    # A large run takes much memory to analyse, so calls run one at a time.
    lock = asyncio.Lock()

    async def list_tools(context: Any, parameters: Any) -> types.ListToolsResult:
        listed = [
            types.Tool(
                name=name, description=kind.description(), input_schema=tools.input_schema(kind), annotations=_READ_ONLY
            )
            for name, kind in tools.TOOLS.items()
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        async with lock:
            text, is_error = await asyncio.to_thread(tools.call, call.name, call.arguments or {}, open_source)
        # No structured content, which a client would hand to its model without the marking.
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)

    server = Server(
        "spanbook", version=__version__, instructions=_INSTRUCTIONS, on_list_tools=list_tools, on_call_tool=call_tool
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
