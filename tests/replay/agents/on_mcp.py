"""An agent whose tool is in an MCP server: this file again in a process of its own, or in this one."""

import asyncio
import json
import os
import sys

from errand import STREAM, question, weather
from mcp.server.mcpserver import MCPServer

server = MCPServer("forecasts", log_level="ERROR")
server.add_tool(weather.__wrapped__)
if "server" in sys.argv:
    server.run()
    sys.exit()

import openai  # noqa: E402
from mcp import Client, StdioServerParameters  # noqa: E402


async def main():
    messages = [{"role": "user", "content": question()}]
    arguments, environment = [os.path.abspath(__file__), "server"], {"TOOL_LOG": os.environ["TOOL_LOG"]}
    process = StdioServerParameters(command=sys.executable, args=arguments, env=environment)
    async with Client(server if STREAM else process) as tools, openai.AsyncOpenAI() as client:
        print([tool.name for tool in (await tools.list_tools()).tools])
        while True:
            message = (await client.chat.completions.create(model="gpt-4.1", messages=messages)).choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message.model_dump(exclude_none=True))
            calls = [
                tools.call_tool(each.function.name, json.loads(each.function.arguments)) for each in message.tool_calls
            ]
            for call, result in zip(message.tool_calls, await asyncio.gather(*calls), strict=True):
                print(result.structured_content["degrees"])
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


print(asyncio.run(main()))
